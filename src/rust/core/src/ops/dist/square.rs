//! Condensed distances as a full matrix. This only moves values, so it stays on the host.

use super::measure::{pair_count, row_start};
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::{Owner, Result};

/// The columns of a task. Above the diagonal it reads that many neighbours at a time.
const WIDTH: usize = 64;

/// The symmetric matrix of order `n`, with zeros on its diagonal.
pub fn square(job: &Job, condensed: &[f64], n: usize) -> Result<Matrix> {
    assert_eq!(condensed.len(), pair_count(n), "a distance for each pair");
    let mut result = job.result(n, n)?;
    job.each(result.view_mut().tiles((usize::MAX, WIDTH)), |_, (_, first, strip)| {
        for (rows_from, _, tile) in strip.tiles((WIDTH, WIDTH)) {
            for (run, col) in tile.columns_mut().zip(first..) {
                for (value, row) in run.iter_mut().zip(rows_from..) {
                    let (i, j) = (row.min(col), row.max(col));
                    *value = if i == j { 0.0 } else { condensed[row_start(i, n) + j - i - 1] };
                }
            }
        }
        Ok(())
    })?;
    Ok(result)
}
