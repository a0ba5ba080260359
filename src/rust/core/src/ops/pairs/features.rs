//! Turns columns into features.

use crate::backend::lapack::norm;
use crate::data::{Matrix, Source};
use crate::runtime::{Job, Worker, simd};
use gpurs_array::{Owner, Result};

/// `width` features for each column of `x`, written by `make(worker, column, features)`, and its
/// results.
pub fn features<R: Send + Default>(
    job: &Job,
    x: Source,
    (rows, width): (usize, usize),
    make: impl Fn(&Worker, &[f64], &mut [f64]) -> Result<R> + Sync,
) -> Result<(Matrix, Vec<R>)> {
    let (x, mut features) = (x.on_host(job)?, job.zeros::<f64>(rows, width * x.cols())?);
    let by_column = features.view_mut().reshape(rows * width, x.cols()).columns_mut();
    let results = job.map_items(by_column, 4 * rows * width.max(1), |worker, col, own| {
        let mut column = worker.filled(0.0, x.rows())?;
        x.fill(col, 0, &mut column);
        worker.check()?;
        make(worker, &column, own)
    })?;
    Ok((features, results))
}

/// An exact factor that keeps the sums and differences of values of this size in range.
pub fn safe_scale(size: f64) -> f64 {
    match size {
        1e150.. => 0.5f64.powi(600),
        ..1e-150 => 2f64.powi(600),
        _ => 1.0,
    }
}

/// Subtracts the mean twice over, which leaves none even if it was huge beside the spread.
pub fn subtract_mean(values: &mut [f64]) {
    for _ in 0..2 {
        let mean = simd::sum_of(values, |value| value) / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
    }
}

/// The same for a statistic that does not depend on scale. Very large or small values are scaled
/// first.
pub fn centre(values: &mut [f64]) {
    let scale = safe_scale(simd::sum_of(values, f64::abs));
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
    subtract_mean(values);
}

/// The features of `Rule::Pearson`. `prepare` centres the values of a column that are not missing.
pub fn moments(job: &Job, x: Source, prepare: fn(&mut [f64])) -> Result<Matrix> {
    let make = |worker: &Worker, column: &[f64], out: &mut [f64]| {
        let rows = (0..column.len()).filter(|&row| !column[row].is_nan());
        let mut known = worker.listed(rows.clone().map(|row| column[row]))?;
        prepare(&mut known);
        for (row, value) in worker.paced(rows.zip(known)) {
            [out[row], out[row + column.len()], out[row + 2 * column.len()]] =
                [1.0, value, value * value];
        }
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 3), make)?.0)
}

/// The values of two columns in the rows that both have.
pub fn shared_rows(worker: &Worker, x: &[f64], y: &[f64]) -> Result<[Vec<f64>; 2]> {
    let shared = x.iter().zip(y).filter(|(a, b)| !a.is_nan() && !b.is_nan());
    Ok([worker.listed(shared.clone().map(|(a, _)| *a))?, worker.listed(shared.map(|(_, b)| *b))?])
}

/// Scales to unit length, and returns the former length.
pub fn normalise(values: &mut [f64]) -> f64 {
    let length = norm(values);
    values.iter_mut().for_each(|value| *value /= length);
    length
}

/// Replaces each value of `matrix` by `update(worker, row, column, value)`, in parallel.
pub fn update(
    job: &Job,
    matrix: &mut Matrix,
    update: impl Fn(&Worker, usize, usize, f64) -> Result<f64> + Sync,
) -> Result<()> {
    let rows = matrix.rows();
    job.try_each_chunk(matrix.values_mut(), 1 << 13, |worker, start, values| {
        for (value, cell) in values.iter_mut().zip(start..) {
            *value = update(worker, cell % rows, cell / rows, *value)?;
        }
        Ok(())
    })
}
