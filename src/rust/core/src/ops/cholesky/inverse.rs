//! The inverse of `R'R`, a strip of columns at a time.
//!
//! From its diagonal down, a strip needs only the rows and columns of `R` from its own on. The rest
//! follows by symmetry, so the whole takes a third of the work of two full solves.

use crate::backend::{Algebra, Backend, Cpu, Ref, Staging, Triangle};
use crate::data::{Source, Target};
use crate::ops::solve::condition::{CHOLESKY, gives_way, rcond, require_diagonal};
use gpurs_array::{Result, ranges};

/// Says whether all was finite.
pub fn write<B: Backend>(backend: &B, r: Source, target: Target) -> Result<bool> {
    let held = backend.hold(r)?;
    let factor = held.view();
    let condition = || rcond(backend, (factor, CHOLESKY), backend.one_norm(factor)?.powi(2));
    if gives_way(backend, condition)? {
        drop(held);
        return write(&backend.double(), r, target);
    }
    require_diagonal(backend, factor)?;
    invert(backend, factor, target)
}

/// The same for a factor in the backend's memory, with no zero on its diagonal.
pub fn invert<B: Backend>(backend: &B, factor: Ref<B>, mut target: Target) -> Result<bool> {
    let n = factor.rows();
    // One call of LAPACK's is faster, where it is short enough not to delay an interrupt.
    let most = if backend.job().uses_faer() { 1e6 } else { backend.limits().quantum };
    let is_short = (n as f64).powi(3) * 2.0 / 3.0 <= most;
    if let (None, true, Target::Host(inverse)) = (backend.device(), is_short, &mut target) {
        let cpu = Cpu(backend.job());
        backend.store(factor, Target::Host(inverse.view_mut()))?;
        cpu.potri(inverse.view_mut())?;
        cpu.mirror(inverse.view_mut())?;
        return Ok(cpu.one_norm(inverse.view().diagonal())?.is_finite());
    }
    let (mut staged, mut finished) = (backend.stage(target)?, Vec::new());
    let mut inverse = staged.view_mut();
    // A device's solves need wide strips to fill it, while narrow ones waste less arithmetic.
    let count = if backend.limits().panel.is_some() { 8 } else { 24 };
    for strip in ranges(n, n.div_ceil(count).next_multiple_of(backend.limits().alignment)) {
        backend.job().progress(strip.start, n);
        let (rest, width) = (strip.start..n, strip.len());
        let (mut own, later) =
            inverse.view_mut().part(rest.clone(), rest.clone()).split_cols(width);
        backend.fill(1.0, own.view_mut())?;
        for transposed in [true, false] {
            let corner = (factor.part(rest.clone(), rest.clone()), transposed);
            backend.substitute(Triangle::Upper, corner, own.view_mut())?;
        }
        let (square, below) = own.split_rows(width);
        backend.mirror(square)?;
        finished.push((strip, backend.mark()?));
        backend.transpose(below.view(), later.row_range(0..width))?;
        backend.job().check()?;
    }
    staged.deliver(backend, finished)?;
    // No value exceeds those on the diagonal, and every value of `R` has entered them.
    Ok(backend.one_norm(staged.view_mut().view().diagonal())?.is_finite())
}
