//! Covariances as R's `cov` gives them.

mod loops;
mod pearson;
#[cfg(test)]
mod tests;

pub(super) use loops::each_shared;
pub(super) use pearson::{COV, Columns, Side, length};

use super::pairs::update;
use super::ranks::{self, MOST_EXACT_ROWS, Statistic, mean_ranks};
use crate::data::{Array, Matrix, Source};
use crate::runtime::{Extended, Job};
use gpurs_array::{Result, named};

named! {
    pub enum Method {
        Pearson = "pearson",
        Kendall = "kendall",
        Spearman = "spearman",
    }
}

/// What `cov` or `cor` is asked for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub x: Source<'a>,
    /// Without it, `x` is paired with itself.
    pub y: Option<Source<'a>>,
    pub method: Method,
    /// Whether each pair uses the rows that both its columns have.
    pub pairwise: bool,
    pub single: bool,
}

impl Request<'_> {
    pub fn shape(&self) -> (usize, usize) {
        (self.x.cols(), self.y.unwrap_or(self.x).cols())
    }

    /// What `work` makes of the columns, or of their ranks if the method goes by those. A result
    /// that cannot fit is refused first.
    pub(super) fn with_columns<R>(
        &self,
        job: &Job,
        work: impl FnOnce(&Columns) -> Result<R>,
    ) -> Result<R> {
        job.require::<f64>(self.shape().0, self.shape().1)?;
        if self.method == Method::Pearson {
            return work(&Columns::new(job, self.x, self.y)?);
        }
        let (x, y) = (mean_ranks(job, self.x)?, self.y.map(|y| mean_ranks(job, y)).transpose()?);
        work(&Columns::new(job, x.source(), y.as_ref().map(Matrix::source))?)
    }

    /// The covariances of ranks, on all the rows. Their sums are exact in any order.
    pub(super) fn of_ranks(&self, job: &Job, ranks: &Columns) -> Result<Matrix> {
        let n = ranks.rows();
        if self.method == Method::Kendall {
            let [x, y] = ranks.sides().map(|side| side.source);
            return ranks::of_pairs(job, x, self.y.and(Some(y)), Statistic::Concordance);
        }
        if n > MOST_EXACT_ROWS {
            return Ok(ranks.by_loops(job, false, false)?.into_host());
        }
        let (centre, divisor) = ((n + 1) as f64 / 2.0, (n - 1) as f64);
        let mut sums = ranks.products(job, |_| [centre, 1.0], self.single, false)?.into_host();
        // A quotient by a number of ten bits is never so near a tie that rounding it twice matters.
        update(job, &mut sums, |_, _, _, sum| {
            Ok(if n <= 1 << 10 { sum / divisor } else { Extended::of(sum).over(divisor) } + 0.0)
        })?;
        Ok(sums)
    }
}

/// Whether each row has a value in every column of every side.
pub fn complete_rows(job: &Job, sides: &[Source]) -> Result<Vec<bool>> {
    let mut is_complete = job.filled(true, sides[0].rows())?;
    for side in sides {
        let side = side.on_host(job)?;
        job.each_chunk(&mut is_complete, 1 << 12, |start, flags| {
            for col in 0..side.cols() {
                side.read(col, start..start + flags.len(), |first, run| {
                    flags[first - start..]
                        .iter_mut()
                        .zip(run)
                        .for_each(|(is, v)| *is &= !v.is_nan());
                });
            }
        })?;
    }
    Ok(is_complete)
}

pub struct Covariances {
    pub values: Array,
    /// For each side, the columns whose values are yet to be set to NA.
    pub gaps: [Vec<usize>; 2],
}

/// There must be two rows or more, and columns. Only Pearson's method can be `pairwise`.
pub fn cov(job: &Job, request: Request, resident: bool) -> Result<Covariances> {
    let Request { method, pairwise, single, .. } = request;
    request.with_columns(job, |columns| {
        let values = if method != Method::Pearson {
            Array::Host(request.of_ranks(job, columns)?)
        } else if columns.needs_loops(single) {
            columns.by_loops(job, pairwise, resident)?
        } else if pairwise && columns.has_gaps() {
            Array::Host(columns.pairwise_by_products(job, false)?)
        } else {
            let root = (columns.rows() as f64 - 1.0).sqrt();
            columns.products(job, |of| [of.centre, root], single, resident)?
        };
        let [x, y] = columns.sides().map(|side| {
            job.listed((0..side.source.cols()).filter(|&col| !pairwise && side.has_gaps(col)))
        });
        Ok(Covariances { values, gaps: [x?, y?] })
    })
}
