//! Operators and functions, cell by cell.

use super::kernels::{Function, Kernels, Layout, Operator};
use crate::backend::{Backend, Gpu, Held, Staging};
use crate::data::Source;
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, View};
use gpurs_cuda::{Grid, Out};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The value of every cell off the diagonal, if they all have one. The pass ends soon if not.
pub fn off_diagonal(job: &Job, x: View) -> Result<Option<f64>> {
    let Some(&value) = x.column(0).get(1) else { return Ok(None) };
    let is_same = |run: &[f64]| {
        simd::vectorised(
            #[inline(always)]
            || run.iter().fold(0, |odd, other| odd | (other.to_bits() ^ value.to_bits())) == 0,
        )
    };
    let holds_in = |col: usize| {
        let (above, rest) = x.column(col).split_at(col.min(x.rows()));
        is_same(above) && is_same(rest.get(1..).unwrap_or_default())
    };
    let holds = AtomicBool::new(holds_in(0));
    if holds.load(Relaxed) {
        job.map(x.cols(), x.rows(), |col| {
            holds.fetch_and(holds.load(Relaxed) && holds_in(col), Relaxed)
        })?;
    }
    Ok(holds.into_inner().then_some(value))
}

/// What the kernel needs of an operand, with as little as possible uploaded.
fn bring<'a, 'g>(
    gpu: &Gpu<'g>,
    (x, layout): (Source<'a>, Layout),
    (rows, cols): (usize, usize),
) -> Result<(Held<'a, Gpu<'g>>, Layout, f64)> {
    // A scalar travels with the launch, since an upload would wait for the card.
    if x.shape() == (1, 1) && !x.is_resident() {
        let mut scalar = [0.0];
        x.fill(0, 0, &mut scalar);
        return Ok((gpu.hold(x.row_range(0..0))?, Layout::Scalar, scalar[0]));
    }
    // Scripts add `diag(n)` and its multiples.
    let whole = x.host_view().filter(|x| layout == Layout::Recycled && x.len() == rows * cols);
    if let Some(whole) = whole.map(|whole| whole.reshape(rows, cols))
        && let Some(scalar) = off_diagonal(gpu.job(), whole)?
    {
        let diagonal = gpu.job().listed(whole.diagonal().matrix().iter().copied())?;
        return Ok((Held::Copied(gpu.send(&diagonal)?), Layout::Diagonal, scalar));
    }
    Ok((gpu.hold(x)?, layout, 0.0))
}

/// Says whether the result is sure to be R's.
pub fn arithmetic(
    gpu: &Gpu,
    operator: Operator,
    operands: [(Source, Layout); 2],
    out: Out,
) -> Result<bool> {
    let [a, b] = operands.map(|operand| bring(gpu, operand, out.shape()));
    let ((a, layout_a, scalar_a), (b, layout_b, scalar_b)) = (a?, b?);
    // Only these can raise the flag, and reading it waits for the card.
    let may_doubt = matches!(operator, Operator::Remainder | Operator::Quotient);
    let mut is_delicate = gpu.context.send(if may_doubt { &[0][..] } else { &[] })?;
    #[rustfmt::skip]
    Kernels::new().arithmetic(
        &gpu.context, Grid::over(out.len()), operator.into(),
        a.view().flat(), layout_a.into(), scalar_a,
        b.view().flat(), layout_b.into(), scalar_b,
        out, is_delicate.view_mut(),
    )?;
    Ok(!may_doubt || gpu.context.fetch(is_delicate.view())?[0] == 0)
}

/// Says whether the function made NaN of a number.
pub fn mathematics(gpu: &Gpu, function: Function, x: Source, out: Out) -> Result<bool> {
    let (a, mut made_nan) = (gpu.hold(x)?, gpu.context.send(&[0i32])?);
    let (grid, a, flag) = (Grid::over(out.len()), a.view().flat(), made_nan.view_mut());
    Kernels::new().mathematics(&gpu.context, grid, function.into(), a, out.flat(), flag)?;
    Ok(gpu.context.fetch(made_nan.view())?[0] != 0)
}
