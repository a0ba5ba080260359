//! A copy of a matrix with some cells changed.

use super::kernels::Kernels;
use crate::backend::{Gpu, Staging};
use crate::data::Source;
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Grid, Out};

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Where the rows and columns cross, none of them listed twice. The values are recycled.
    Block { rows: &'a [u32], cols: &'a [u32], values: Source<'a> },
    /// Where a mask of the same size is one.
    Where { mask: Source<'a>, value: f64 },
}

pub fn write(gpu: &Gpu, x: Source, change: Change, mut out: Out) -> Result<()> {
    let (context, kernels) = (&gpu.context, Kernels::new());
    gpu.load(x, out.view_mut())?;
    match change {
        Change::Block { rows, cols, values } => {
            let is_within = |list: &[u32], len| list.iter().all(|&at| (at as usize) < len);
            assert!(is_within(rows, x.rows()) && is_within(cols, x.cols()), "outside the matrix");
            let (grid, values) = (Grid::cells((rows.len(), cols.len())), gpu.hold(values)?);
            let (rows, cols) = (gpu.send(rows)?, gpu.send(cols)?);
            kernels.put_block(context, grid, values.view().flat(), rows.view(), cols.view(), out)
        }
        Change::Where { mask, value } => {
            assert_eq!(mask.shape(), x.shape());
            let (grid, mask) = (Grid::cells(x.shape()), gpu.hold(mask)?);
            kernels.put_where(context, grid, value, mask.view(), out)
        }
    }
}
