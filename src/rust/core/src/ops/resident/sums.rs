//! Sums and means of rows and columns.

use super::kernels::Kernels;
use crate::backend::{Backend, Gpu, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Owner, Result};
use gpurs_cuda::Grid;

pub fn sums(gpu: &Gpu, x: Source, of_rows: bool, mean: bool, skip_nan: bool) -> Result<Matrix> {
    let (a, (rows, cols)) = (gpu.hold(x)?, x.shape());
    // Each sum is split into as many parts as it takes to fill the card.
    let (count, (parts, grid)) = if of_rows {
        let across = rows.div_ceil(Grid::THREADS);
        let parts = (512 / across).min(cols / 64).max(1);
        (rows, (parts, Grid::blocks(across, parts)))
    } else {
        (cols, Grid::down_columns(x.shape()))
    };
    let kernel = if of_rows { Kernels::row_sums } else { Kernels::column_sums };
    let mut partial = gpu.matrix(parts, 2 * count)?;
    kernel(&Kernels::new(), &gpu.context, grid, a.view(), skip_nan, partial.view_mut())?;
    let partial = gpu.fetch(partial.view())?;
    let total = |col: usize| partial.column(col).iter().sum::<f64>();
    let mut sums = gpu.job().result(count, 1)?;
    for (index, sum) in sums.values_mut().iter_mut().enumerate() {
        *sum = total(2 * index) / if mean { total(2 * index + 1) } else { 1.0 };
    }
    Ok(sums)
}
