//! The ranks of every column.

use crate::data::{Matrix, Source};
use crate::ops::pairs::features;
use crate::runtime::sort::{ordinal, sort};
use crate::runtime::{Job, Worker};
use gpurs_array::{NA, Owner, Result};

pub const MISSING: u32 = u32::MAX;

/// Up to so many rows, every sum of products of centred ranks is exact in float64.
pub const MOST_EXACT_ROWS: usize = 300_000;

pub struct Ranks {
    /// The number of smaller values in the column, or `MISSING`.
    pub ranks: Matrix<u32>,
    /// The rows by rank, missing ones last.
    pub order: Matrix<u32>,
}

/// Calls `visit(row, the number of smaller values, the number of equal ones)` on the rows that
/// have a value, in its order.
fn each_rank(
    worker: &Worker,
    column: &[f64],
    mut visit: impl FnMut(u32, usize, usize),
) -> Result<()> {
    let known = column.iter().zip(0..column.len() as u32).filter(|(value, _)| !value.is_nan());
    let mut sorted = worker.listed(known.map(|(&value, row)| (ordinal(value), row)))?;
    sort(worker, &mut sorted)?;
    let mut smaller = 0;
    for tied in worker.paced(sorted.chunk_by(|a, b| a.0 == b.0)) {
        worker.paced(tied.iter()).for_each(|&(_, row)| visit(row, smaller, tied.len()));
        smaller += tied.len();
    }
    worker.check()
}

/// The ranks within each column. Ties share their mean, and missing values stay missing.
pub fn mean_ranks(job: &Job, x: Source) -> Result<Matrix> {
    let ranked = features(job, x, (x.rows(), 1), |worker, column, out| {
        out.fill(NA);
        each_rank(worker, column, |row, smaller, tied| {
            out[row as usize] = smaller as f64 + (tied + 1) as f64 / 2.0;
        })
    })?;
    Ok(ranked.0)
}

/// For each column, the pairs of rows whose values differ, each counted in both orders.
pub fn untied_pairs(job: &Job, x: Source) -> Result<Vec<f64>> {
    let counted = features(job, x, (x.rows(), 0), |worker, column, _| {
        let mut count = 0;
        each_rank(worker, column, |_, smaller, _| count += 2 * smaller)?;
        Ok(count as f64)
    })?;
    Ok(counted.1)
}

impl Ranks {
    pub fn new(job: &Job, x: Source) -> Result<Self> {
        let ((n, p), x) = (x.shape(), x.on_host(job)?);
        let unset = || job.filled(MISSING, n * p).map(|values| Matrix::from_vec(values, n, p));
        let (mut ranks, mut order) = (unset()?, unset()?);
        let columns = ranks.view_mut().columns_mut().zip(order.view_mut().columns_mut());
        job.map_items(columns, 32 * n, |worker, col, (ranks, order)| {
            let mut column = worker.filled(0.0, n)?;
            x.fill(col, 0, &mut column);
            let mut known = 0;
            each_rank(worker, &column, |row, smaller, _| {
                (ranks[row as usize], order[known]) = (smaller as u32, row);
                known += 1;
            })?;
            let missing = (0..n as u32).filter(|&row| ranks[row as usize] == MISSING);
            order[known..].iter_mut().zip(missing).for_each(|(place, row)| *place = row);
            Ok(())
        })?;
        Ok(Self { ranks, order })
    }

    /// The runs of tied rows of a column, in order, until an interrupt.
    pub fn ties(&self, worker: &Worker, col: usize) -> impl Iterator<Item = &[u32]> {
        let (ranks, mut rest) = (self.ranks.column(col), self.order.column(col));
        worker.paced(std::iter::from_fn(move || {
            let rank = Some(ranks[*rest.first()? as usize]).filter(|&rank| rank != MISSING)?;
            let tied =
                worker.paced(rest.iter()).take_while(|&&row| ranks[row as usize] == rank).count();
            rest.split_off(..tied)
        }))
    }

    /// Calls `visit(row, twice its rank)` on the rows that `other` has too. Returns their number.
    pub fn rank_shared(
        &self,
        worker: &Worker,
        col: usize,
        other: &[u32],
        mut visit: impl FnMut(usize, f64),
    ) -> f64 {
        self.ties(worker, col).fold(0.0, |seen, run| {
            let shared = || {
                worker
                    .paced(run.iter())
                    .map(|&row| row as usize)
                    .filter(|&row| other[row] != MISSING)
            };
            let tied = shared().count() as f64;
            shared().for_each(|row| visit(row, 2.0 * seen + tied + 1.0));
            seen + tied
        })
    }
}
