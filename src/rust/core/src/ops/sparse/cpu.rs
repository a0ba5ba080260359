//! Sparse products on the host.

use super::matrix::Sparse;
use crate::backend::{Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::{GRAIN, Job};
use gpurs_array::Result;

pub fn product(job: &Job, a: Sparse, transposed: bool, b: Source) -> Result<Matrix> {
    let rows = if transposed { a.cols } else { a.rows };
    let (mut result, held) = (job.result(rows, b.cols())?, Cpu(job).hold(b)?);
    for col in 0..b.cols() {
        job.progress(col, b.cols());
        multiply_vector(job, (a, transposed), held.view().column(col), result.column_mut(col))?;
    }
    Ok(result)
}

pub fn multiply_vector(
    job: &Job,
    (a, transposed): (Sparse, bool),
    x: &[f64],
    y: &mut [f64],
) -> Result<()> {
    if transposed { gather(job, a, x, y) } else { scatter(job, a, x, y) }
}

/// The same, with each sum taken in the order of its terms.
pub fn multiply_in_turn(
    job: &Job,
    (a, transposed): (Sparse, bool),
    x: &[f64],
    y: &mut [f64],
) -> Result<()> {
    if transposed {
        return gather(job, a, x, y);
    }
    // A thread owns a band of rows, which it must find in every column.
    let bands = (a.values.len() / (24 * a.cols).max(GRAIN)).clamp(1, job.settings.threads);
    job.each_chunk(y, a.rows.div_ceil(bands), |first, y| {
        y.fill(0.0);
        for (col, factor) in x.iter().enumerate() {
            let (rows, values) = (&a.indices[a.entries(col)], &a.values[a.entries(col)]);
            let from = if first == 0 { 0 } else { rows.partition_point(|&row| row < first as i32) };
            for (&row, value) in rows[from..].iter().zip(&values[from..]) {
                let Some(sum) = y.get_mut(row as usize - first) else { break };
                *sum += value * factor;
            }
        }
    })
}

/// `y = a' * x`.
fn gather(job: &Job, a: Sparse, x: &[f64], y: &mut [f64]) -> Result<()> {
    job.each_chunk(y, GRAIN / (1 + a.values.len() / a.cols.max(1)), |first, y| {
        for (y, col) in y.iter_mut().zip(first..) {
            let entries = a.indices[a.entries(col)].iter().zip(&a.values[a.entries(col)]);
            *y = entries.fold(0.0, |sum, (&row, value)| sum + value * x[row as usize]);
        }
    })
}

/// `y = a * x`. Groups of columns are summed apart and then added. Their number depends on the
/// matrix alone, so that the bits do not depend on the threads.
fn scatter(job: &Job, a: Sparse, x: &[f64], y: &mut [f64]) -> Result<()> {
    let entries = a.values.len();
    let groups = (entries / (4 * a.rows).max(GRAIN)).clamp(1, 16);
    let boundary = |group: usize| {
        a.starts[..a.cols].partition_point(|&start| (start as usize) < entries * group / groups)
    };
    let mut sums = job.zeros::<f64>(a.rows, groups)?;
    job.each_chunk(sums.values_mut(), a.rows, |first, sum| {
        let cols = boundary(first / a.rows)..boundary(first / a.rows + 1);
        for (col, factor) in cols.clone().zip(&x[cols]) {
            for (&row, value) in a.indices[a.entries(col)].iter().zip(&a.values[a.entries(col)]) {
                sum[row as usize] += value * factor;
            }
        }
    })?;
    y.fill(0.0);
    sums.source().add_product(job, &vec![1.0; groups], y)
}
