//! The points without their duplicates, which would fill every search with ties.

use super::failure::missing_distance;
use super::tree::{Merge, Tree};
use crate::backend::{Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::ops::dist::tile::{self, Panels};
use crate::ops::dist::{Measure, as_columns, first_copies};
use crate::runtime::Job;
use crate::runtime::sort::{ordinal, sort};
use gpurs_array::Result;

pub struct Distinct {
    /// One column per point.
    pub points: Matrix,
    /// Each point's row in the input, and how many rows are equal to it.
    rows: Vec<u32>,
    pub sizes: Vec<u32>,
    /// The merges of equal rows.
    merges: Vec<Merge>,
}

impl Distinct {
    pub fn new(job: &Job, points: Source, measure: Measure) -> Result<Self> {
        if points.cols() == 0 {
            return Err(missing_distance(0, 1));
        }
        let (n, cpu, mut all) = (points.rows(), Cpu(job), as_columns(job, points)?);
        let (mut sizes, mut merges) = (job.filled(0, n)?, job.vector(n - 1)?);
        let mut copies = job.vector(n)?;
        for (a, b) in job.paced(first_copies(job, &all)?.into_iter().zip(0..)) {
            sizes[a as usize] += 1;
            // A row may have no distance even to its own copy, as when all of it is missing.
            if sizes[a as usize] == 2 && between(job, &all, [a, a], measure)?.is_nan() {
                return Err(missing_distance(a as usize, b as usize));
            }
            copies.extend((a != b).then_some((a, b)));
        }
        job.check()?;
        sort(job, &mut copies)?;
        merges.extend(copies.into_iter().map(|(a, b)| Merge { a, b, height: 0.0 }));

        let rows = job.listed((0..n as u32).filter(|&row| sizes[row as usize] > 0))?;
        sizes.retain(|&size| size > 0);
        if rows.len() < n {
            all = cpu.copy(all.source().with_cols(&rows))?;
        }
        Ok(Self { points: all, rows, sizes, merges })
    }

    /// Whether the merge of two equal rows is tied with another, or with the first of those `found`.
    pub fn has_ties(&self, found: &[Merge]) -> bool {
        self.merges.len() + usize::from(found.first().is_some_and(|first| first.height == 0.0)) > 1
    }

    /// The tree of all rows, from the merges of the distinct ones, each after those of its parts. A
    /// negative height stands for a missing distance.
    pub fn tree(mut self, job: &Job, found: Vec<Merge>, is_squared: bool) -> Result<Tree> {
        for Merge { a, b, height } in found {
            let (a, b) = (self.rows[a as usize], self.rows[b as usize]);
            if height < 0.0 {
                return Err(missing_distance(a as usize, b as usize));
            }
            self.merges.push(Merge {
                a,
                b,
                height: if is_squared { height.sqrt() } else { height },
            });
        }
        // Equal heights keep their order, so a cluster is still made before it is used.
        let heights = self.merges.iter().map(|merge| ordinal(merge.height));
        let mut order = job.listed(heights.zip(0..self.merges.len()))?;
        sort(job, &mut order)?;
        Tree::new(job, &job.listed(order.iter().map(|step| self.merges[step.1]))?, true)
    }
}

/// The distance of two columns, which may be NaN.
pub fn between(job: &Job, points: &Matrix, pair: [u32; 2], measure: Measure) -> Result<f64> {
    let both = Panels::new(job, 2, points.rows(), |k, _, out| {
        out.copy_from_slice(&pair.map(|point| points[(k, point as usize)]));
    })?;
    Ok((tile::Routines::<f64>::new(measure).tile)(job, both.get(0), both.get(0), measure.power)[0]
        [1])
}
