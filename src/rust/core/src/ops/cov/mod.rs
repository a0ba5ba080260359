//! The covariances that are more than a product of centred columns.

#[cfg(test)]
mod tests;

use super::pairs::{Rule, features, on_shared_rows, shared_rows, subtract_mean, update};
use super::ranks::{self, each_rank};
use crate::backend::{Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::{Job, simd};
use gpurs_array::{NA, Result};

/// Each pair uses the rows that both columns have. No value may be infinite.
pub fn pairwise(job: &Job, x: Source, y: Option<Source>) -> Result<Matrix> {
    let (mut found, cpu) =
        (on_shared_rows(job, Rule::Covariance, (x, y), subtract_mean)?, Cpu(job));
    let (left, right) = (cpu.hold(x)?, cpu.hold(y.unwrap_or(x))?);
    let (left, right) = (left.view(), right.view());
    update(job, &mut found, |worker, i, j, value| {
        if value.is_finite() {
            return Ok(value);
        }
        worker.check()?;
        let [mut x, mut y] = shared_rows(worker, left.column(i), right.column(j))?;
        subtract_mean(&mut x);
        subtract_mean(&mut y);
        let sum = simd::vector(&x).dot(&simd::vector(&y));
        Ok(if x.len() < 2 { NA } else { sum / (x.len() - 1) as f64 })
    })?;
    Ok(found)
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

/// Concordant less discordant pairs of rows, each counted in both orders, for complete columns.
/// This is the numerator of tau-b, a whole number, so rounding recovers it exactly.
pub fn kendall(job: &Job, x: Source, y: Option<Source>) -> Result<Matrix> {
    let untied_pairs = |x: Source| {
        let counted = features(job, x, (x.rows(), 0), |worker, column, _| {
            let mut count = 0;
            each_rank(worker, column, |_, smaller, _| count += 2 * smaller)?;
            Ok(count as f64)
        });
        counted.map(|(_, counts)| counts)
    };
    let (of_x, of_y) = (untied_pairs(x)?, y.map(untied_pairs).transpose()?);
    let of_y = of_y.as_ref().unwrap_or(&of_x);
    let mut found = job.result(of_x.len(), of_y.len())?;
    ranks::correlate(job, x, y, true, &mut found)?;
    update(job, &mut found, |_, i, j, tau| {
        Ok(if tau.is_nan() { 0.0 } else { (tau * (of_x[i] * of_y[j]).sqrt()).round() + 0.0 })
    })?;
    Ok(found)
}
