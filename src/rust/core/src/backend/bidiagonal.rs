//! The card's reduction to a bidiagonal matrix. It is one kernel for many steps, where cuSOLVER's
//! spends most of its time between the launches of each step.

use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{Band, Context, Grid, Out, Precision, Prelude, Program, kernels};

/// The threads of a block.
const BLOCK_SIZE: usize = 1024;
/// The values that are passed over between two looks for an interrupt.
const CELLS_PER_LAUNCH: usize = 1 << 31;

kernels! {
    struct Kernels<T> in ["bidiagonal.cu"];
    fn reduce(
        a: Out<T>, done: usize, until: usize, steps: Out, squares: Out, sums: Out, image: Out,
        arrivals: Out<u32>,
    );
}

impl<T: Precision> Kernels<T> {
    fn new() -> Self {
        Self::with(Prelude::default().define("BLOCK_SIZE", BLOCK_SIZE))
    }
}

pub fn program<T: Precision>() -> Program {
    Kernels::<T>::new().program
}

/// See [`super::Backend::gebrd`].
pub fn reduce<T: Precision>(context: &Context, mut a: Out<T>) -> Result<(Band, [Vec<f64>; 2])> {
    let (rows, order) = a.shape();
    assert!(rows >= order, "gebrd: wide");
    let blocks = context.card().processors;
    let (mut steps, mut squares) = (context.matrix(order, 6)?, context.matrix(blocks, 2)?);
    let (mut sums, mut image) = (context.workspace(rows, blocks)?, context.matrix(rows, 1)?);
    for part in ranges(order + 1, (CELLS_PER_LAUNCH / a.len()).max(1)) {
        context.finish()?;
        Kernels::new().reduce(
            context,
            Grid::blocks(blocks, 1).of(BLOCK_SIZE).together(),
            a.view_mut(),
            part.start,
            part.end,
            steps.view_mut(),
            squares.view_mut(),
            sums.view_mut(),
            image.view_mut(),
            context.send(&[0])?.view_mut(),
        )?;
    }
    let found = context.fetch(steps.view().col_range(0..4))?;
    let column = |k: usize, len: usize| found[k * order..][..len].to_vec();
    let band = Band { diagonal: column(0, order), beside: column(1, order - 1) };
    Ok((band, [column(2, order), column(3, order - 1)]))
}
