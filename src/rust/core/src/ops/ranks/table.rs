//! The ranks of every column.

use crate::data::{Matrix, Source};
use crate::runtime::sort::{ordinal, sort};
use crate::runtime::{Job, Worker};
use gpurs_array::{Owner, Result};

pub const MISSING: u32 = u32::MAX;

pub struct Ranks {
    /// The number of smaller values in the column, or `MISSING`.
    pub ranks: Matrix<u32>,
    /// The rows by rank, missing ones last.
    pub order: Matrix<u32>,
}

/// Calls `visit(row, the number of smaller values, the number of equal ones)` on the rows that
/// have a value, in its order.
pub fn each_rank(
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
