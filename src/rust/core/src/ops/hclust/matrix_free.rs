//! Exact single and Ward linkage in memory proportional to the points.
//!
//! Both rest on one search, in `nearest`, which gives the same lists on both devices. The
//! merging itself runs on the host, so the trees are the same too, ties included.

use super::failure::{missing_distance, overflow};
use super::linkage::Method;
use super::nearest::{Key, Search};
use super::tree::{Merge, Tree};
use super::{boruvka, ward};
use crate::backend::{Backend, Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::ops::dist::tile::{self, Panels};
use crate::ops::dist::{Measure, Metric};
use crate::runtime::Job;
use crate::runtime::sort::{ordinal, sort};
use gpurs_array::{Owner, Result};
use std::hash::{DefaultHasher, Hasher};

#[derive(Clone, Copy)]
pub struct MatrixFree<'a> {
    pub points: Source<'a>,
    pub measure: Measure,
    /// Otherwise the linkage is single.
    pub is_ward: bool,
}

impl<'a> MatrixFree<'a> {
    /// `None` if the method needs a matrix for these points.
    pub fn new(points: Source<'a>, measure: Measure, method: Method) -> Option<Self> {
        let way = Self { points, measure, is_ward: method == Method::Ward2 };
        (method == Method::Single || (way.is_ward && way.is_plain_euclidean())).then_some(way)
    }

    pub fn is_plain_euclidean(&self) -> bool {
        self.measure.metric == Metric::Euclidean && !self.measure.gaps
    }

    pub fn cluster(&self, job: &Job, search: Search) -> Result<Tree> {
        let Self { points, measure, is_ward } = *self;
        job.note.set(Some("without a distance matrix"));
        if points.cols() == 0 {
            return Err(missing_distance(0, 1));
        }
        let mut distinct = Distinct::new(job, points, measure)?;
        let squared =
            self.is_plain_euclidean() && distinct.points.values().iter().all(|v| v.abs() < 1e140);
        let found = match is_ward {
            true if !squared => return Err(overflow()),
            true => ward::merges(job, search, distinct.points, distinct.sizes)?,
            false => {
                let key = if squared { Key::Squared } else { Key::Distance(measure) };
                boruvka::merges(job, search, &distinct.points, key)?
            }
        };
        for Merge { a, b, height } in found {
            let (a, b) = (distinct.rows[a as usize], distinct.rows[b as usize]);
            if height < 0.0 {
                return Err(missing_distance(a as usize, b as usize));
            }
            distinct.merges.push(Merge {
                a,
                b,
                height: if squared { height.sqrt() } else { height },
            });
        }
        // Equal heights keep their order, so a cluster is still made before it is used.
        let heights = distinct.merges.iter().map(|merge| ordinal(merge.height));
        let mut order = job.listed(heights.zip(0..distinct.merges.len()))?;
        sort(job, &mut order)?;
        Tree::new(job, &job.listed(order.iter().map(|step| distinct.merges[step.1]))?, true)
    }
}

/// The points without their duplicates, which would fill every neighbour list with ties.
struct Distinct {
    /// One column per point.
    points: Matrix,
    /// Each point's row in the input, and how many rows are equal to it.
    rows: Vec<u32>,
    sizes: Vec<u32>,
    /// The merges of equal rows.
    merges: Vec<Merge>,
}

impl Distinct {
    fn new(job: &Job, points: Source, measure: Measure) -> Result<Self> {
        let ((n, p), cpu) = (points.shape(), Cpu(job));
        let mut all = job.zeros::<f64>(p, n)?;
        cpu.transpose(cpu.hold(points)?.view(), all.view_mut())?;
        let bits = |row: u32| all.column(row as usize).iter().map(|value| (value + 0.0).to_bits());
        let mut order = job.map(n, 4 * p, |row| {
            let mut hasher = DefaultHasher::new();
            bits(row as u32).for_each(|word| hasher.write_u64(word));
            (hasher.finish(), row as u32)
        })?;
        sort(job, &mut order)?;

        let (mut sizes, mut merges) = (job.filled(1, n)?, job.vector(n - 1)?);
        let mut copies = job.vector(n)?;
        let tile = tile::for_measure::<f64>(measure);
        for equal in job
            .paced(order.chunk_by(|a, b| a.0 == b.0 && bits(a.1).eq(bits(b.1))))
            .filter(|equal| equal.len() > 1)
        {
            let a = equal[0].1;
            // A row may have no distance even to its own copy, as when all of it is missing.
            let own = Panels::new(job, 1, p, |k, _, out| out[0] = all[(k, a as usize)])?;
            if tile(job, own.get(0), own.get(0), measure.power)[0][0].is_nan() {
                return Err(missing_distance(a as usize, equal[1].1 as usize));
            }
            for &(_, b) in &equal[1..] {
                sizes[b as usize] = 0;
                copies.push((a, b));
            }
            sizes[a as usize] = equal.len() as u32;
        }
        sort(job, &mut copies)?;
        merges.extend(copies.into_iter().map(|(a, b)| Merge { a, b, height: 0.0 }));

        let rows = job.listed((0..n as u32).filter(|&row| sizes[row as usize] > 0))?;
        sizes.retain(|&size| size > 0);
        if rows.len() < n {
            all = cpu.copy(all.source().with_cols(&rows))?;
        }
        Ok(Self { points: all, rows, sizes, merges })
    }
}
