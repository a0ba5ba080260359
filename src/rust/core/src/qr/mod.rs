//! QR with the rank rule, pivoting and signs of R's `qr()`, from an unpivoted blocked QR.

mod triangle;

pub(crate) use triangle::{inflation, solve_normal};

use crate::dense::{Algebra, Backend, View};
use crate::{Error, Job, Matrix, Result, Source};
use gpurs_cuda::Real;

pub(crate) const TOO_HARD_FOR_SINGLE: &str = "in float64, as it is too ill-conditioned for float32";
/// The largest `inflation` at which a float32 factor still has four digits.
const MOST_SINGLE_INFLATION: f64 = 1e3;

pub struct Factors {
    /// The reflectors' scalars, which are LINPACK's `qraux` for all but the last row.
    pub(crate) tau: Vec<f64>,
    /// The original position of each column.
    pub pivot: Vec<u32>,
    pub rank: usize,
    /// The leading rows of the factored matrix. Their upper triangle is R.
    pub top: Matrix,
}

impl Factors {
    pub(crate) fn require_full_rank(&self) -> Result<()> {
        match self.pivot.len() {
            cols if cols == self.rank => Ok(()),
            cols => Err(Error::Singular(format!("`x` has rank {} but {cols} columns", self.rank))),
        }
    }

    /// LINPACK's `qraux` for a matrix of `rows` rows. It makes no reflection for the last row, and
    /// leaves there what remains of each column's norm.
    pub(crate) fn qraux(&self, job: &Job, rows: usize) -> Result<Vec<f64>> {
        let entry = |col: usize| match rows.checked_sub(1) {
            None => 0.0,
            Some(last) if col >= last => self.top[(last, col)].abs(),
            Some(_) => self.tau[col],
        };
        job.listed((0..self.pivot.len()).map(entry))
    }
}

/// Factors `x` into `work`, in LAPACK's layout but with LINPACK's reflections and column order.
/// Returns `None` if the backend works in float32 and that is not enough.
pub(crate) fn factor<B: Backend>(
    backend: &B,
    x: Source,
    tol: f64,
    work: View<B>,
) -> Result<Option<Factors>> {
    let job = backend.job();
    let (mut tau, mut top) = unpivoted(backend, x, work)?;
    let norms = triangle::column_norms(job, &top)?;
    if B::Real::SINGLE {
        let square = top.rows();
        let in_range = norms.iter().all(|norm| (1e-15..1e15).contains(norm));
        if !in_range
            || inflation(job, top.block().col_range(0..square), &norms)? > MOST_SINGLE_INFLATION
        {
            job.note.set(Some(TOO_HARD_FOR_SINGLE));
            return Ok(None);
        }
    } else if let Some(col) = norms.iter().position(|norm| !norm.is_finite()) {
        return Err(not_finite(job, x, col)?);
    }
    let (pivot, rank) = triangle::apply_rank_rule(job, &top, &norms, tol)?;
    if !pivot.is_sorted() {
        (tau, top) = unpivoted(backend, x.with_cols(&pivot), work)?;
    }

    // LAPACK leaves a column alone if it is already zero under the diagonal. LINPACK reflects it
    // all the same, which negates that row of R and nothing else.
    let mut negated = false;
    for row in 0..tau.len().min(x.rows().saturating_sub(1)) {
        if tau[row] == 0.0 && top[(row, row)] != 0.0 {
            (tau[row], negated) = (2.0, true);
            (row..top.cols()).for_each(|col| top[(row, col)] *= -1.0);
        }
    }
    if negated {
        backend.load(top.source(), work.row_range(0..top.rows()))?;
    }
    Ok(Some(Factors { tau, pivot, rank, top }))
}

fn unpivoted<B: Backend>(backend: &B, x: Source, work: View<B>) -> Result<(Vec<f64>, Matrix)> {
    backend.load(x, work)?;
    // LAPACK takes a reflection's sign from that of a zero, and LINPACK does not.
    let mut diagonal = backend.fetch(work.diagonal())?;
    if diagonal.values().iter().any(|value| *value == 0.0 && value.is_sign_negative()) {
        diagonal.values_mut().iter_mut().for_each(|value| *value += 0.0);
        backend.load(diagonal.source(), work.diagonal())?;
    }
    let tau = backend.householder(work)?;
    let top = backend.fetch(work.row_range(0..tau.len()))?;
    Ok((tau, top))
}

/// The error for a factor whose first column that is not finite is `col`.
fn not_finite(job: &Job, x: Source, col: usize) -> Result<Error> {
    if x.scale.is_none() {
        for col in col..x.cols() {
            if !x.col_range(col..col + 1).is_finite(job)? {
                return Ok(Error::InputAt("column {1} has missing or infinite values", vec![col]));
            }
        }
    }
    Ok(Error::InputAt("column {1} has missing, infinite or overflowing values", vec![col]))
}
