//! Granger's F test for every pair of series. Centring every column takes care of the intercept.

use super::{Rule, all_pairs, centre, features, normalise, update};
use crate::{Job, Matrix, NA, Result, Source, simd};

/// `lm`'s tolerance for an aliased column.
const TOLERANCE: f64 = 1e-7;

/// Removes from `vector` its parts along orthonormal columns, twice over for accuracy.
fn project_out(job: &Job, basis: &[f64], vector: &mut [f64]) -> Result<()> {
    for column in basis.chunks(vector.len()).chain(basis.chunks(vector.len())) {
        job.check()?;
        let along = simd::dot(column, vector);
        vector.iter_mut().zip(column).for_each(|(value, b)| *value -= along * b);
    }
    Ok(())
}

/// Makes the columns from `first` on orthonormal to all before them. An aliased one becomes NaN.
fn orthonormalise(job: &Job, columns: &mut [f64], rows: usize, first: usize) -> Result<()> {
    for col in first..columns.len() / rows {
        let (basis, rest) = columns.split_at_mut(col * rows);
        let vector = &mut rest[..rows];
        normalise(vector);
        project_out(job, basis, vector)?;
        if normalise(vector) < TOLERANCE {
            vector.fill(NA);
        }
    }
    Ok(())
}

/// For each series a basis of its lags, and after that its residual if `with_residual` is set.
fn bases(job: &Job, series: Source, lag: usize, with_residual: bool) -> Result<Matrix> {
    let rows = series.rows() - lag;
    let make = |series: &[f64], columns: &mut [f64]| {
        for (start, column) in columns.chunks_mut(rows).enumerate() {
            column.copy_from_slice(&series[start..start + rows]);
            centre(column);
            job.check()?;
        }
        orthonormalise(job, columns, rows, 0)
    };
    Ok(features(job, series, (rows, lag + usize::from(with_residual)), make)?.0)
}

/// Entry (i, j) tests whether column j of `causes` helps to predict column i of `effects`. It is NA
/// where the lags are collinear. There must be more than `3 * lag + 1` rows.
pub fn granger(job: &Job, effects: Source, causes: Source, lag: usize) -> Result<Matrix> {
    let (rows, freedom) = (effects.rows() - lag, (effects.rows() - 3 * lag - 1) as f64);
    let mut statistics = job.result(effects.cols(), causes.cols())?;
    let (own, other) = (bases(job, effects, lag, true)?, bases(job, causes, lag, false)?);
    all_pairs(job, Rule::Granger, own.source(), other.source(), &statistics)?;

    let directly = |i: usize, j: usize| -> Result<f64> {
        let (own, residual) =
            own.values()[i * (lag + 1) * rows..][..(lag + 1) * rows].split_at(lag * rows);
        let causes = &other.values()[j * lag * rows..][..lag * rows];
        let mut basis = job.listed(own.iter().chain(causes).copied())?;
        orthonormalise(job, &mut basis, rows, lag)?;
        let (added, mut rest) = (&basis[lag * rows..], job.listed(residual.iter().copied())?);
        project_out(job, added, &mut rest)?;
        Ok(added.chunks(rows).map(|column| simd::dot(column, residual).powi(2)).sum::<f64>()
            / simd::dot(&rest, &rest))
    };
    update(job, &mut statistics, |i, j, share| {
        let ratio = if share.is_nan() { directly(i, j)? } else { share / (1.0 - share) };
        Ok(if ratio.is_nan() { NA } else { ratio * freedom / lag as f64 })
    })?;
    Ok(statistics)
}
