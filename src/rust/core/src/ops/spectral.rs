//! What eigenvalues and singular values share: the signs of vectors, and when to try again.

use crate::backend::{Backend, Cpu, Ref, TOO_HARD_FOR_SINGLE};
use gpurs_array::{Kind, Real, Result};

/// Up to this order R's LAPACK finishes the work on either device, so the signs are R's. Beyond it
/// they are [`Backend::leading_signs`].
pub const MOST_SMALL_ORDER: usize = 512;

pub const BY_LAPACK: &str = "with R's own LAPACK for the last step, to give R's signs";
pub const REDONE: &str = "again on the CPU, as the values were extreme or did not converge";

/// Whether squares of the values stay within the backend's range. LAPACK scales for itself.
pub fn is_in_range<B: Backend>(backend: &B, a: Ref<B>) -> Result<bool> {
    let range = if B::Real::SINGLE { 1e-10..1e15 } else { 1e-100..1e100 };
    Ok(backend.device().is_none() || range.contains(&backend.one_norm(a)?))
}

pub trait Iterative {
    type Output;

    /// Gives `None` if the values are out of range or do not converge.
    fn attempt<B: Backend>(&self, backend: &B) -> Result<Option<Self::Output>>;

    /// What float32 cannot do is done in float64, and what a device cannot on the CPU.
    fn persist<B: Backend>(&self, backend: &B) -> Result<Self::Output> {
        if let Some(found) = self.attempt(backend)? {
            return Ok(found);
        }
        if B::Real::SINGLE {
            backend.job().note.set(Some(TOO_HARD_FOR_SINGLE));
            return self.persist(&backend.double());
        }
        if backend.device().is_none() {
            return Err(Kind::Input.error("the decomposition overflowed or did not converge"));
        }
        let found = self.persist(&Cpu(backend.job()));
        backend.job().note.set(Some(REDONE));
        found
    }
}
