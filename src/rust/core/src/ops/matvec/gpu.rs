//! Dense products in a given order on the card. See `matvec.cu`.

use super::order::{BLOCK, Order};
use crate::backend::{Backend, Gpu};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Choice, Grid, In, Out, Prelude, kernels};

kernels! {
    pub struct Kernels<T> in ["matvec.cu"];
    fn sum_terms(a: In, is_transposed: bool, order: Choice<Order>, x: In, y: Out);
    fn sum_blocks(a: In, x: In, sums: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(Prelude::default().declare::<Order>().define("BLOCK", BLOCK))
    }
}

pub fn sums(gpu: &Gpu, (a, is_transposed): (In, bool), order: Order, x: In, y: Out) -> Result<()> {
    // Small blocks spread a few long sums over the whole card.
    let (context, kernels) = (&gpu.context, Kernels::new());
    let grid = Grid::blocks(y.rows().div_ceil(32), 1).of(32);
    if order != Order::Lanes {
        return kernels.sum_terms(context, grid, a, is_transposed, order.into(), x, y);
    }
    let mut blocks = gpu.matrix(y.rows(), x.rows().div_ceil(BLOCK))?;
    let lanes = Grid::blocks((4 * blocks.view().len()).div_ceil(Grid::THREADS), 1);
    kernels.sum_blocks(context, lanes, a, x, blocks.view_mut())?;
    kernels.sum_terms(context, grid, blocks.view(), false, Order::InTurn.into(), In::empty(), y)
}
