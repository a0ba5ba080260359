//! An expression of arithmetic on the card, a kernel for each step.

use super::cellwise;
use super::kernels::{Function, Layout, Operator};
use crate::backend::{Backend, Gpu};
use crate::data::{Data, Source};
use gpurs_array::{Owner, Result};
use gpurs_cuda::Out;

/// Each comes after its operands, and the last is not an operand.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Operand(Source<'a>, Layout),
    Operator(Operator),
    Function(Function),
}

/// An operand as it was given, or as earlier stages have made it.
enum Operand<'a, 'g> {
    Given(Source<'a>, Layout),
    Made(<Gpu<'g> as Backend>::Matrix),
}

impl Operand<'_, '_> {
    fn source(&self) -> (Source<'_>, Layout) {
        match self {
            Self::Given(x, layout) => (*x, *layout),
            Self::Made(made) => {
                let cells = made.view().flat();
                (Source::new(Data::Device(cells), cells.rows(), 1), Layout::Recycled)
            }
        }
    }
}

/// Writes the last stage's values, and takes its stages off the end. Says whether R would give just
/// those, without a warning.
pub fn write<'a, 'g>(gpu: &Gpu<'g>, stages: &mut &[Stage<'a>], out: Out) -> Result<bool> {
    let (rows, cols) = out.shape();
    let (last, mut is_sure) = (*stages.split_off_last().expect("a stage"), true);
    let mut operand = |must_be_whole: bool| -> Result<Operand<'a, 'g>> {
        if let Some(&Stage::Operand(x, layout)) = stages.last()
            && (!must_be_whole || x.rows() == rows * cols)
        {
            stages.split_off_last();
            return Ok(Operand::Given(x, layout));
        }
        let mut made = gpu.matrix(rows, cols)?;
        is_sure &= write(gpu, stages, made.view_mut())?;
        Ok(Operand::Made(made))
    };
    let is_own_sure = match last {
        Stage::Operand(x, layout) => {
            let one = (Source::column(&[1.0]), Layout::Recycled);
            cellwise::arithmetic(gpu, Operator::Multiply, [(x, layout), one], out)?
        }
        Stage::Operator(operator) => {
            let (b, a) = (operand(false)?, operand(false)?);
            cellwise::arithmetic(gpu, operator, [a.source(), b.source()], out)?
        }
        Stage::Function(function) => {
            !cellwise::mathematics(gpu, function, operand(true)?.source().0, out)?
        }
    };
    Ok(is_sure && is_own_sure)
}
