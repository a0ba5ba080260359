//! Dense linear algebra, as one interface over the CPU and the GPU.
//!
//! A [`Backend`] supplies memory, transfers and single library calls. [`Algebra`] builds on those
//! so that no call runs long enough to delay an interrupt.

mod algebra;
mod cpu;
mod gpu;
pub(crate) mod lapack;

pub use algebra::Algebra;
pub use cpu::Cpu;
pub use gpu::Gpu;
pub use gpurs_cuda::Triangle;

use crate::matrix::Target;
use crate::{Array, Job, Matrix, Resident, Result, Source};
use gpurs_cuda::{Block, Real};

pub type View<'a, B> = Block<'a, <B as Backend>::Real, <B as Backend>::Space>;
/// A view, and whether it stands for its transpose.
pub type Operand<'a, B> = (View<'a, B>, bool);

/// A matrix in a backend's memory.
pub enum Held<'a, B: Backend> {
    Borrowed(View<'a, B>),
    Owned(B::Matrix),
}

impl<B: Backend> Held<'_, B> {
    pub fn view(&self) -> View<'_, B> {
        match self {
            Self::Borrowed(view) => *view,
            Self::Owned(matrix) => B::view(matrix),
        }
    }
}

/// Work is queued in order and may finish later; `load`, `store` and `fetch` wait as needed.
pub trait Backend: Sized {
    type Real: Real;
    type Space: 'static;
    type Matrix;
    /// A point in the queue.
    type Mark;
    /// The same device in float64.
    type Double: Backend<Real = f64>;

    fn job(&self) -> &Job<'_>;
    fn double(&self) -> Self::Double;
    /// Floating-point operations that take a small part of a second.
    fn quantum(&self) -> f64;
    /// The same, for a routine that waits for memory, as those on few columns do.
    fn narrow_quantum(&self) -> f64;
    /// Lets queued work finish, and fails if the user has interrupted.
    fn pause(&self) -> Result<()>;
    fn mark(&self) -> Result<Self::Mark>;
    /// The values in a panel that travels while another is used, if there is any travelling.
    fn panel(&self) -> Option<usize>;

    /// How many of `wanted` values there is room for.
    fn room(&self, wanted: usize) -> Result<usize>;
    fn allocate(&self, rows: usize, cols: usize) -> Result<Self::Matrix>;
    fn view(matrix: &Self::Matrix) -> View<'_, Self>;
    /// A result, which stays on the card if `resident` is set and there is one.
    fn output(&self, rows: usize, cols: usize, resident: bool) -> Result<Array>;
    /// A copy on the card of the source's whole data, if that saves uploads and leaves room.
    fn keep(&self, source: Source) -> Result<Option<Resident>>;
    /// The source's own memory, if it can be used where it lies. It must only be read.
    fn borrow<'a>(&self, source: Source<'a>) -> Option<View<'a, Self>>;
    /// The target's own memory, if it can be worked in.
    fn alias<'a>(&self, target: Target<'a>) -> Option<View<'a, Self>>;
    /// Copies in, once the work before `mark` is done. Later work must not use `to`.
    fn load_after(&self, mark: &Self::Mark, from: Source, to: View<Self>) -> Result<()>;
    /// Copies out, once the work before `mark` is done. Storing an alias does nothing.
    fn store_after(&self, mark: &Self::Mark, from: View<Self>, to: Target) -> Result<()>;

    /// Sets the cells whose row is their column plus `shift` to `diagonal`, and the rest to zero.
    fn fill(&self, diagonal: f64, shift: usize, to: View<Self>) -> Result<()>;
    /// Writes the transpose, or only its part under the diagonal, in which case `to` may be `from`.
    fn transpose(&self, from: View<Self>, lower_only: bool, to: View<Self>) -> Result<()>;
    /// Multiplies what lies under each column's diagonal by its factor. Zero clears it.
    fn scale_below(&self, factors: &[f64], a: View<Self>) -> Result<()>;
    /// Swaps each row `i` in turn with row `swaps[i]`.
    fn swap_rows(&self, swaps: &[usize], a: View<Self>) -> Result<()>;
    /// The greatest sum of absolute values in a column, or NaN if there is one.
    fn one_norm(&self, a: View<Self>) -> Result<f64>;

    // One library call each, on blocks that are not empty. `Algebra` documents them.
    fn gemm(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        c: View<Self>,
    ) -> Result<()>;
    fn syrk(&self, alpha: f64, a: Operand<Self>, beta: f64, c: View<Self>) -> Result<()>;
    fn trsm(&self, triangle: Triangle, a: Operand<Self>, b: View<Self>) -> Result<()>;
    fn getrf(&self, a: View<Self>) -> Result<(Vec<usize>, Option<usize>)>;
    fn geqrf(&self, a: View<Self>) -> Result<Vec<f64>>;
    fn ormqr(&self, a: Operand<Self>, tau: &[f64], c: View<Self>) -> Result<()>;
    fn potrf(&self, a: View<Self>) -> Result<Option<usize>>;

    /// A working matrix whose values are not set.
    fn matrix(&self, rows: usize, cols: usize) -> Result<Held<'static, Self>> {
        self.allocate(rows, cols).map(Held::Owned)
    }

    fn load(&self, from: Source, to: View<Self>) -> Result<()> {
        self.load_after(&self.mark()?, from, to)
    }

    fn store(&self, from: View<Self>, to: Target) -> Result<()> {
        self.store_after(&self.mark()?, from, to)
    }

    /// A working copy of the source.
    fn copy(&self, source: Source) -> Result<Held<'static, Self>> {
        let copy = self.matrix(source.rows(), source.cols())?;
        self.load(source, copy.view())?;
        Ok(copy)
    }

    /// The source, to be read only, without a copy if possible.
    fn hold<'a>(&self, source: Source<'a>) -> Result<Held<'a, Self>> {
        self.borrow(source).map_or_else(|| self.copy(source), |view| Ok(Held::Borrowed(view)))
    }

    /// Room to compute what will be stored in `target`.
    fn stage<'a>(&self, target: Target<'a>) -> Result<Held<'a, Self>> {
        let (rows, cols) = target.shape();
        self.alias(target).map_or_else(|| self.matrix(rows, cols), |view| Ok(Held::Borrowed(view)))
    }

    fn fetch(&self, from: View<Self>) -> Result<Matrix> {
        let copy = self.job().zeros(from.rows(), from.cols())?;
        self.store(from, copy.target())?;
        Ok(copy)
    }
}

/// The greatest value, or NaN if there is one.
fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| if value > most || value.is_nan() { value } else { most })
}
