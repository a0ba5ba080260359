//! Estimates a condition number from LU factors.

use crate::backend::{Algebra, Backend, Ref, Staging, Triangle};
use crate::data::Source;
use gpurs_array::{Owner, Result};
use nalgebra::DVector;

/// Hager's estimate of the one-norm of the inverse, with Higham's safeguard: the method behind
/// `rcond()`. Row swaps permute the inverse's columns, which leaves that norm alone.
pub fn inverse_norm<B: Backend>(backend: &B, lu: Ref<B>) -> Result<f64> {
    let n = lu.rows();
    let mut vector = backend.matrix(n, 1)?;
    let mut apply = |values: DVector<f64>, transposed: bool| -> Result<DVector<f64>> {
        backend.load(Source::column(values.as_slice()), vector.view_mut())?;
        let (lower, upper) = (Triangle::UnitLower, Triangle::Upper);
        for triangle in if transposed { [upper, lower] } else { [lower, upper] } {
            backend.substitute(triangle, (lu, transposed), vector.view_mut())?;
        }
        Ok(DVector::from_column_slice(backend.fetch(vector.view())?.values()))
    };

    let mut image = apply(DVector::repeat(n, 1.0 / n as f64), false)?;
    let (mut estimate, mut last) = (image.abs().sum(), None);
    if n == 1 || !estimate.is_finite() {
        return Ok(estimate);
    }
    for _ in 0..4 {
        let slope = apply(image.map(f64::signum), true)?.abs();
        let steepest = (0..n).max_by(|&i, &j| slope[i].total_cmp(&slope[j])).unwrap_or(0);
        if last.replace(steepest).is_some_and(|last| slope[last] >= slope[steepest]) {
            break;
        }
        image = apply(DVector::from_fn(n, |i, _| f64::from(i == steepest)), false)?;
        if image.abs().sum() <= estimate {
            break;
        }
        estimate = image.abs().sum();
    }
    let zigzag = |i: usize, _| [1.0, -1.0][i % 2] * (1.0 + i as f64 / (n - 1) as f64);
    let safeguard = apply(DVector::from_fn(n, zigzag), false)?.abs().sum();
    Ok(estimate.max(2.0 * safeguard / (3.0 * n as f64)))
}
