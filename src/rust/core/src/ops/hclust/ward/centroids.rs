//! The centroids of clusters.
//!
//! Rounding moves a centroid by a share of its distance from zero, which is too much for a tight
//! cluster that lies far out. Each is then kept *split*: as its first point, and an offset from that.

use crate::backend::{Cpu, Staging};
use crate::data::Matrix;
use crate::ops::nearest::Key;
use crate::runtime::sort::sort;
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Owner, Result};

/// Points up to this many times their spacing from zero keep eleven digits of their heights.
const FAR: f64 = 1e4;

/// The items at places that rise.
pub fn picked<I: Iterator>(
    mut items: I,
    places: impl ExactSizeIterator<Item = u32>,
) -> impl ExactSizeIterator<Item = I::Item> {
    let mut next = 0;
    places.map(move |place| {
        items.nth((place - std::mem::replace(&mut next, place + 1)) as usize).expect("an item")
    })
}

pub struct Centroids<'a> {
    /// One column per cluster, with any offset under the point.
    pub values: &'a mut Matrix,
    pub key: Key,
}

impl Centroids<'_> {
    /// Splits points that have not moved yet, if one is far out beside its own `spacing`.
    pub fn split_if_far(&mut self, job: &Job, spacing: impl Fn(usize) -> f64 + Sync) -> Result<()> {
        let (p, n) = self.values.shape();
        let is_far = |point: usize| {
            let bound = FAR * spacing(point) / (p as f64).sqrt();
            self.values.column(point).iter().any(|value| value.abs() >= bound)
        };
        if job.map(n, p + 16, is_far)?.contains(&true) {
            let mut split = job.zeros(2 * p, n)?;
            Cpu(job).load(self.values.source(), split.view_mut().row_range(0..p))?;
            (*self.values, self.key) = (split, Key::SquaredOfSplit);
        }
        Ok(())
    }

    /// The squared distance of two, as a search finds it.
    pub fn squared(&self, a: u32, b: u32) -> f64 {
        let [a, b] = [a, b].map(|cluster| self.values.column(cluster as usize));
        let (p, add) = (self.key.coordinates(a.len()), |sum: f64, gap: f64| sum + gap * gap);
        let gaps =
            |rows: std::ops::Range<usize>| a[rows.clone()].iter().zip(&b[rows]).map(|(x, y)| x - y);
        if p == a.len() {
            return gaps(0..p).fold(0.0, add);
        }
        gaps(0..p).zip(gaps(p..2 * p)).map(|(points, offsets)| points + offsets).fold(0.0, add)
    }

    /// Gives the first cluster of each pair the centroid of both.
    pub fn join(&mut self, job: &Job, pairs: &[(u32, u32)], sizes: &[u32]) -> Result<()> {
        let (rows, p) = (self.values.rows(), self.key.coordinates(self.values.rows()));
        let name = |at: usize| if at.is_multiple_of(2) { pairs[at / 2].0 } else { pairs[at / 2].1 };
        let mut names = job.listed((0..2 * pairs.len()).map(|at| (name(at), at as u32)))?;
        sort(job, &mut names)?;
        let all = self.values.values_mut().chunks_mut(rows);
        let mut columns: Vec<&mut [f64]> = job.listed(names.iter().map(|_| Default::default()))?;
        for (column, &(_, at)) in picked(all, names.iter().map(|name| name.0)).zip(&names) {
            columns[at as usize] = column;
        }
        job.each_chunk(columns.as_chunks_mut().0, GRAIN / (4 * rows + 256), |first, columns| {
            for ([own, other], &(kept, gone)) in columns.iter_mut().zip(&pairs[first..]) {
                let [si, sj] = [kept, gone].map(|cluster| f64::from(sizes[cluster as usize]));
                let share = sj / (si + sj);
                if p == rows {
                    own.iter_mut()
                        .zip(&**other)
                        .for_each(|(own, other)| *own += (other - *own) * share);
                }
                for k in 0..rows - p {
                    own[p + k] += ((other[k] - own[k]) + (other[p + k] - own[p + k])) * share;
                }
            }
        })
    }
}
