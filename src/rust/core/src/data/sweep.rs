//! Parallel passes over a source on the host.

use super::source::Source;
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Real, Result, ViewMut, tiles};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

impl Source<'_> {
    pub(crate) fn write_to<T: Real>(&self, job: &Job, to: ViewMut<T>) -> Result<()> {
        assert_eq!(self.shape(), to.shape());
        let source = self.on_host(job)?;
        job.each_run(to, |col, first, run| source.fill(col, first, run))
    }

    /// Whether every value is finite.
    pub fn is_finite(&self, job: &Job) -> Result<bool> {
        Ok(self.count(job, |value| !value.is_finite())? == 0)
    }

    /// Whether every value is less than `bound` from zero.
    pub(crate) fn is_within(&self, job: &Job, bound: f64) -> Result<bool> {
        Ok(self.count(job, |value| value.is_nan() | (value.abs() >= bound))? == 0)
    }

    /// Whether every value is 0 or 1.
    pub fn is_binary(&self, job: &Job) -> Result<bool> {
        Ok(self.count(job, |value| (value != 0.0) & (value != 1.0))? == 0)
    }

    /// How many values are neither NA nor NaN.
    pub fn count_known(&self, job: &Job) -> Result<usize> {
        self.count(job, |value| !value.is_nan())
    }

    fn count(&self, job: &Job, holds: impl Fn(f64) -> bool + Sync) -> Result<usize> {
        let (source, total) = (self.on_host(job)?, AtomicUsize::new(0));
        job.each(tiles(self.shape(), job.tile_for(self.shape())), |_, (rows, cols)| {
            let mut count = 0;
            for col in cols {
                source.read(col, rows.clone(), |_, run| {
                    count += simd::vectorised(
                        #[inline(always)]
                        || run.iter().map(|&value| usize::from(holds(value))).sum::<usize>(),
                    );
                });
            }
            total.fetch_add(count, Relaxed);
            Ok(())
        })?;
        Ok(total.into_inner())
    }

    /// Adds the product of this matrix and `vector` to `sum`, on the host.
    pub fn add_product(&self, job: &Job, vector: &[f64], sum: &mut [f64]) -> Result<()> {
        assert_eq!(self.shape(), (sum.len(), vector.len()));
        let source = self.on_host(job)?;
        job.each_chunk(sum, (GRAIN / vector.len().max(1)).max(2048), |start, sum| {
            for (col, &factor) in vector.iter().enumerate() {
                source.read(col, start..start + sum.len(), |first, run| {
                    sum[first - start..].iter_mut().zip(run).for_each(|(s, v)| *s += factor * v);
                });
            }
        })
    }
}
