//! What correlations need of single columns, and of a single pair.

use crate::data::{Matrix, Source};
use crate::ops::pairs::{centre, features, normalise, shared_rows};
use crate::ops::ranks::each_rank;
use crate::runtime::simd::vector;
use crate::runtime::{Job, Worker};
use gpurs_array::Result;

/// What is known of one column.
#[derive(Default)]
pub struct Column {
    pub has_gaps: bool,
    pub constant: bool,
}

impl Column {
    /// An infinity has a rank like any other value, but no deviation.
    pub fn new(values: &[f64], ranked: bool) -> Self {
        let mut known = values.iter().filter(|value| !value.is_nan());
        Self {
            has_gaps: values.iter().any(|value| value.is_nan()),
            constant: known.next().is_some_and(|first| {
                (ranked || first.is_finite()) && known.all(|value| value == first)
            }),
        }
    }
}

/// One for each value that is not missing, so that products count the rows that columns share.
pub fn presence(job: &Job, x: Source) -> Result<Matrix> {
    let make = |_: &Worker, column: &[f64], out: &mut [f64]| {
        out.iter_mut().zip(column).for_each(|(out, value)| *out = f64::from(!value.is_nan()));
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 1), make)?.0)
}

/// Centred columns of unit length, whose products are correlations. Others become zeros.
pub fn standardised(job: &Job, x: Source, ranked: bool) -> Result<Matrix> {
    let make = |worker: &Worker, column: &[f64], out: &mut [f64]| {
        out.copy_from_slice(column);
        if ranked {
            each_rank(worker, column, |row, smaller, tied| {
                out[row as usize] = (2 * smaller + tied) as f64;
            })?;
        }
        centre(out);
        if normalise(out) == 0.0 || column.iter().any(|value| value.is_nan()) {
            out.fill(0.0);
        }
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 1), make)?.0)
}

/// Centres values and gives them unit length.
pub fn standardise(values: &mut [f64]) {
    centre(values);
    normalise(values);
}

/// Pearson's correlation of the shared rows, or `None` if a column does not vary there.
pub fn directly(worker: &Worker, x: &[f64], y: &[f64]) -> Result<Option<f64>> {
    let [mut x, mut y] = shared_rows(worker, x, y)?;
    for values in [&mut x, &mut y] {
        worker.check()?;
        if Column::new(values, false).constant {
            return Ok(None);
        }
        standardise(values);
    }
    Ok(Some(vector(&x).dot(&vector(&y))))
}
