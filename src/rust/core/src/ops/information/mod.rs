//! Mutual information with B-spline bins, in which a value shares its weight among `order` bins.

#[cfg(test)]
mod tests;

use super::pairs::{Rule, all_pairs, entropy, features, safe_scale, update};
use crate::data::{Matrix, Source};
use crate::runtime::Job;
use gpurs_array::Result;

/// Writes the B-splines that are not zero at `z`, on clamped knots at `0..=spans`. Returns the
/// number of the first.
fn splines(z: f64, spans: usize, values: &mut [f64]) -> usize {
    let span = (z as usize).min(spans - 1);
    let knot = |steps: isize| span.saturating_add_signed(steps).min(spans) as f64;
    values[0] = 1.0;
    for degree in 1..values.len() {
        let mut carried = 0.0;
        for (index, value) in values[..degree].iter_mut().enumerate() {
            let (low, high) =
                (knot(index as isize + 1 - degree as isize), knot(index as isize + 1));
            let share = *value / (high - low);
            (*value, carried) = (carried + (high - z) * share, (z - low) * share);
        }
        values[degree] = carried;
    }
    span
}

/// The bin weights of every column, and each column's entropy.
fn binned(job: &Job, x: Source, bins: usize, order: usize) -> Result<(Matrix, Vec<f64>)> {
    let (n, spans) = (x.rows(), bins - order + 1);
    features(job, x, (n, bins), |worker, column, weights| {
        let (low, high) =
            column.iter().fold((f64::MAX, f64::MIN), |(l, h), &v| (l.min(v), h.max(v)));
        let scale = safe_scale(low.abs().max(high.abs()));
        let (low, high) = (scale * low, scale * high);
        let (mut values, root) = (worker.filled(0.0, order)?, (n as f64).sqrt());
        for (row, value) in worker.paced(column.iter().map(|value| scale * value).enumerate()) {
            let z = if high > low { (value - low) / (high - low) * spans as f64 } else { 0.0 };
            let first = splines(z, spans, &mut values);
            values
                .iter()
                .zip(first..)
                .for_each(|(value, bin)| weights[row + bin * n] = value / root);
        }
        Ok(entropy(&worker.listed(weights.chunks(n).map(|bin| bin.iter().sum::<f64>() / root))?))
    })
}

/// In bits, with a row for each column of `x`. Values must be finite, and `order` at most `bins`.
pub fn mutual_information(
    job: &Job,
    x: Source,
    y: Option<Source>,
    bins: usize,
    order: usize,
) -> Result<Matrix> {
    let mut result = job.result(x.cols(), y.unwrap_or(x).cols())?;
    let (x, y) =
        (binned(job, x, bins, order)?, y.map(|y| binned(job, y, bins, order)).transpose()?);
    let y = y.as_ref().unwrap_or(&x);
    all_pairs(job, Rule::Information, x.0.source(), y.0.source(), &mut result)?;
    update(job, &mut result, |_, i, j, joint| Ok(x.1[i] + y.1[j] - joint))?;
    Ok(result)
}
