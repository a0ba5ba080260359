//! What each device must supply.

use crate::data::{Resident, Source, Target};
use crate::runtime::Job;
use gpurs_array::{Owner, Real, Result, View, ViewMut};
use gpurs_cuda::{Band, Triangle};

/// A read-only view of a backend's memory.
pub type Ref<'a, B> = View<'a, <B as Backend>::Real, <B as Backend>::Space>;
/// A mutable one.
pub type Mut<'a, B> = ViewMut<'a, <B as Backend>::Real, <B as Backend>::Space>;
/// A view, and whether it stands for its transpose.
pub type Operand<'a, B> = (Ref<'a, B>, bool);

/// A number that may still be on its way.
pub type Later<'a> = Box<dyn FnOnce() -> Result<f64> + 'a>;

/// Symmetry often gives a vector two greatest values of opposite sign. This margin keeps rounding
/// from choosing between them.
pub const LEADING: f64 = 1.0 - 1e-8;

/// The sizes at which algorithms cut their work.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Floating-point operations that take a small part of a second.
    pub quantum: f64,
    /// The same, for a routine that waits for memory, as those on few columns do.
    pub narrow_quantum: f64,
    /// The values in a panel that travels while another is used, if there is any travelling.
    pub panel: Option<usize>,
    /// Cuts fall on multiples of this, where the libraries are fastest.
    pub alignment: usize,
}

impl Limits {
    /// The columns in a strip of a result that travels while the next is computed.
    pub fn strip_width(self, (rows, cols): (usize, usize)) -> usize {
        self.panel.map_or(cols, |panel| (panel / rows).max(1).next_multiple_of(2 * self.alignment))
    }
}

/// Work is queued in order and may finish later; transfers wait as needed.
pub trait Backend: Sized {
    type Real: Real;
    type Space: 'static;
    type Matrix: Owner<Self::Real, Self::Space>;
    /// A point in the queue.
    type Mark;
    /// The same device in float64.
    type Double: Backend<Real = f64>;

    fn job(&self) -> &Job<'_>;
    fn double(&self) -> Self::Double;
    fn limits(&self) -> Limits;
    /// Whether `gemm` emulates a product of so many rows, columns and terms. No other routine can.
    fn emulates(&self, shape: [usize; 3]) -> Result<bool>;
    /// Whether a large spectrum is found from `sytrd` or `gebrd`, and not by one call of LAPACK's.
    fn reduces_to_bands(&self) -> bool {
        true
    }
    /// Lets queued work finish, and fails if the user has interrupted.
    fn pause(&self) -> Result<()>;
    fn mark(&self) -> Result<Self::Mark>;

    /// What tells this device's residents from others'. The CPU has none.
    fn device(&self) -> Option<usize>;
    /// How many of `wanted` values there is room for.
    fn room(&self, wanted: usize) -> Result<usize>;
    /// A working matrix whose values are not set.
    fn matrix(&self, rows: usize, cols: usize) -> Result<Self::Matrix>;
    /// The same in float64, to outlive the call, if this is a device.
    fn resident(&self, rows: usize, cols: usize) -> Result<Option<Resident>>;
    /// Frees the residents that nothing can reach, if many have gathered.
    fn sweep(&self);
    /// The source's own memory, if it can be used where it lies.
    fn borrow<'a>(&self, source: Source<'a>) -> Option<Ref<'a, Self>>;
    /// The target's own memory if it can be worked in, and otherwise the target again.
    fn alias<'a>(&self, target: Target<'a>) -> std::result::Result<Mut<'a, Self>, Target<'a>>;
    /// Copies in, once the work before `mark` is done. Later work must not use `to`.
    fn load_after(&self, mark: &Self::Mark, from: Source, to: Mut<Self>) -> Result<()>;
    /// Copies out, once the work before `mark` is done.
    fn store_after(&self, mark: &Self::Mark, from: Ref<Self>, to: Target) -> Result<()>;

    /// Sets the diagonal to `diagonal`, and the rest to zero.
    fn fill(&self, diagonal: f64, to: Mut<Self>) -> Result<()>;
    /// Copies within the backend's memory.
    fn assign(&self, from: Ref<Self>, to: Mut<Self>) -> Result<()>;
    fn transpose(&self, from: Ref<Self>, to: Mut<Self>) -> Result<()>;
    /// Copies what lies above the diagonal of a square matrix to below it.
    fn mirror(&self, a: Mut<Self>) -> Result<()>;
    /// Multiplies what lies under each column's diagonal by its factor. Zero clears it.
    fn scale_below(&self, factors: &[f64], a: Mut<Self>) -> Result<()>;
    /// Multiplies each column by its factor.
    fn scale_columns(&self, factors: &[f64], a: Mut<Self>) -> Result<()>;
    /// Replaces each negative zero by a positive one.
    fn unsign_zeros(&self, a: Mut<Self>) -> Result<()>;
    /// Replaces each value by its square.
    fn square_cells(&self, a: Mut<Self>) -> Result<()>;
    /// For each column, the sign of its first value whose size is [`LEADING`] times the greatest or
    /// more.
    fn leading_signs(&self, a: Ref<Self>) -> Result<Vec<f64>>;
    /// Swaps each row `i` in turn with row `swaps[i]`.
    fn swap_rows(&self, swaps: &[usize], a: Mut<Self>) -> Result<()>;
    /// The greatest sum of absolute values in a column, or NaN if there is one.
    fn one_norm(&self, a: Ref<Self>) -> Result<f64> {
        self.one_norm_later(a)?()
    }
    /// The same, to be collected once other work has been done.
    fn one_norm_later(&self, a: Ref<Self>) -> Result<Later<'_>>;

    // One library call each, on matrices that are not empty. `Algebra` documents them.
    fn gemm(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        c: Mut<Self>,
    ) -> Result<()>;
    fn syrk(&self, alpha: f64, a: Operand<Self>, beta: f64, c: Mut<Self>) -> Result<()>;
    fn trsm(&self, triangle: Triangle, a: Operand<Self>, b: Mut<Self>) -> Result<()>;
    fn getrf(&self, a: Mut<Self>) -> Result<(Vec<usize>, Option<usize>)>;
    fn geqrf(&self, a: Mut<Self>) -> Result<Vec<f64>>;
    fn ormqr(&self, a: (Mut<Self>, bool), tau: &[f64], c: Mut<Self>) -> Result<()>;
    fn potrf(&self, a: Mut<Self>) -> Result<Option<usize>>;
    /// Reduces the symmetric matrix in the lower triangle to three diagonals. The reflections lie
    /// from the second row down, and their scalars are returned. It cannot be halved.
    fn sytrd(&self, a: Mut<Self>) -> Result<(Band, Vec<f64>)>;
    /// Reduces a matrix that is not wide to an upper bidiagonal one. The left reflections lie as in
    /// `geqrf`, and the right ones in the rows, from the second column on. It cannot be halved.
    fn gebrd(&self, a: Mut<Self>) -> Result<(Band, [Vec<f64>; 2])>;
}

/// The greatest value, or NaN if there is one.
pub fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| if value > most || value.is_nan() { value } else { most })
}
