//! Keeps NA apart from NaN in a product. Libraries and float32 may lose the difference.

use super::tiled::{Side, shape};
use crate::runtime::Job;
use gpurs_array::{NA, Result, ViewMut, is_na};

/// Makes NA of each NaN to which an NA contributed.
pub fn restore(job: &Job, a: Side, b: Side, result: ViewMut) -> Result<()> {
    let rows_with_na = |(source, transposed): Side| -> Result<Vec<bool>> {
        let (source, mut found) =
            (source.on_host(job)?, job.filled(false, shape((source, transposed)).0)?);
        for col in 0..source.cols() {
            job.check()?;
            source.read(col, 0..source.rows(), |first, run| {
                for (row, _) in (first..).zip(run).filter(|(_, value)| is_na(**value)) {
                    found[if transposed { col } else { row }] = true;
                }
            });
        }
        Ok(found)
    };
    let (in_row, in_col) = (rows_with_na(a)?, rows_with_na((b.0, !b.1))?);
    job.each_run(result, |col, first, run| {
        for (value, row) in run.iter_mut().zip(first..) {
            if in_row[row] || in_col[col] {
                *value = NA;
            }
        }
    })
}
