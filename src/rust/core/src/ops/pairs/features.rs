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

/// Subtracts the mean twice over, which leaves none even if it was huge beside the spread. Very large
/// or small values are scaled first, so this is for a statistic that does not depend on scale.
pub fn centre(values: &mut [f64]) {
    let scale = safe_scale(simd::sum_of(values, f64::abs));
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
    for _ in 0..2 {
        let mean = simd::sum_of(values, |value| value) / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
    }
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
    let most = (1 << 13, (1 << 13) / matrix.rows().max(1));
    job.each(matrix.view_mut().tiles(most), |worker, (top, left, tile)| {
        for (column, col) in tile.columns_mut().zip(left..) {
            for (value, row) in column.iter_mut().zip(top..) {
                *value = update(worker, row, col, *value)?;
            }
        }
        Ok(())
    })
}
