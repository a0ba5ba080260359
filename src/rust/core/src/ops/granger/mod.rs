//! Granger's F test for every pair of series. Centring every column takes care of the intercept.

#[cfg(test)]
mod tests;

use super::pairs::{Rule, all_pairs, centre, features, normalise, update};
use crate::data::{Matrix, Source};
use crate::runtime::simd::{vector, vector_mut};
use crate::runtime::{Job, Worker};
use gpurs_array::{NA, Result};

/// `lm`'s tolerance for an aliased column.
const TOLERANCE: f64 = 1e-7;

/// Removes from `values` its parts along orthonormal columns, twice over for accuracy.
fn project_out(worker: &Worker, basis: &[f64], values: &mut [f64]) -> Result<()> {
    let (columns, mut values) = (basis.chunks(values.len()).map(vector), vector_mut(values));
    for column in columns.clone().chain(columns) {
        worker.check()?;
        values.axpy(-column.dot(&values), &column, 1.0);
    }
    Ok(())
}

/// Makes the columns from `first` on orthonormal to all before them. An aliased one becomes NaN.
fn orthonormalise(worker: &Worker, columns: &mut [f64], rows: usize, first: usize) -> Result<()> {
    for col in first..columns.len() / rows {
        let (basis, rest) = columns.split_at_mut(col * rows);
        let column = &mut rest[..rows];
        normalise(column);
        project_out(worker, basis, column)?;
        if normalise(column) < TOLERANCE {
            column.fill(NA);
        }
    }
    Ok(())
}

/// For each series a basis of its lags, and after that its residual if `with_residual` is set.
fn bases(job: &Job, series: Source, lag: usize, with_residual: bool) -> Result<Matrix> {
    let rows = series.rows() - lag;
    let make = |worker: &Worker, series: &[f64], columns: &mut [f64]| {
        for (start, column) in columns.chunks_mut(rows).enumerate() {
            column.copy_from_slice(&series[start..start + rows]);
            centre(column);
            worker.check()?;
        }
        orthonormalise(worker, columns, rows, 0)
    };
    Ok(features(job, series, (rows, lag + usize::from(with_residual)), make)?.0)
}

/// Entry (i, j) tests whether column j of `causes` helps to predict column i of `effects`. It is NA
/// where the lags are collinear. There must be more than `3 * lag + 1` rows.
pub fn granger(job: &Job, effects: Source, causes: Source, lag: usize) -> Result<Matrix> {
    let (rows, freedom) = (effects.rows() - lag, (effects.rows() - 3 * lag - 1) as f64);
    let mut statistics = job.result(effects.cols(), causes.cols())?;
    let (own, other) = (bases(job, effects, lag, true)?, bases(job, causes, lag, false)?);
    all_pairs(job, Rule::Granger, own.source(), other.source(), &mut statistics)?;

    let directly = |worker: &Worker, i: usize, j: usize| -> Result<f64> {
        let (own, residual) =
            own.values()[i * (lag + 1) * rows..][..(lag + 1) * rows].split_at(lag * rows);
        let causes = &other.values()[j * lag * rows..][..lag * rows];
        let mut basis = worker.listed(own.iter().chain(causes).copied())?;
        orthonormalise(worker, &mut basis, rows, lag)?;
        let (added, mut rest) = (&basis[lag * rows..], worker.listed(residual.iter().copied())?);
        project_out(worker, added, &mut rest)?;
        Ok(added
            .chunks(rows)
            .map(|column| vector(column).dot(&vector(residual)).powi(2))
            .sum::<f64>()
            / vector(&rest).dot(&vector(&rest)))
    };
    update(job, &mut statistics, |worker, i, j, share| {
        let ratio = if share.is_nan() { directly(worker, i, j)? } else { share / (1.0 - share) };
        Ok(if ratio.is_nan() { NA } else { ratio * freedom / lag as f64 })
    })?;
    Ok(statistics)
}
