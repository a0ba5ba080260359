//! The Cholesky factor, or the minor at which there is none.

use crate::backend::{Algebra, Backend, Cpu, Ref, Staging};
use crate::data::{Matrix, Source, Target};
use crate::ops::solve::condition::{CHOLESKY, gives_way, rcond};
use gpurs_array::{Kind, Owner, Result};

/// Rounding decides whether a matrix on the edge of definiteness has a factor. Up to this order,
/// where that costs little, R's own LAPACK is asked whenever a device comes near the edge.
const MOST_RECHECKED: usize = 512;

/// Whether some pivot is next to nothing beside the value on the diagonal that it came from.
pub fn has_faint_pivot<B: Backend>(backend: &B, r: Ref<B>, diagonal: &Matrix) -> Result<bool> {
    let roots = backend.fetch(r.diagonal())?;
    Ok(roots
        .values()
        .iter()
        .zip(diagonal.values())
        .any(|(root, value)| root * root < 1e-10 * value))
}

/// Says whether all was finite.
pub fn write<B: Backend>(backend: &B, a: Source, mut target: Target) -> Result<bool> {
    let mut staged = backend.stage(target.whole())?;
    let mut factor = staged.view_mut();
    backend.load(a, factor.view_mut())?;
    let may_recheck = backend.device().is_some() && a.rows() <= MOST_RECHECKED;
    let diagonal = may_recheck.then(|| backend.fetch(factor.view().diagonal())).transpose()?;
    let failed = backend.cholesky(factor.view_mut())?;
    if failed.is_some() {
        // A library may go on past the failure, and make NaN of its own.
        backend.load(a, factor.view_mut())?;
    }
    backend.keep_upper(factor.view_mut())?;
    let r = factor.view();
    let condition = || match failed {
        Some(_) => Ok(0.0),
        None => rcond(backend, (r, CHOLESKY), backend.one_norm(r)?.powi(2)),
    };
    if gives_way(backend, condition)? {
        drop(staged);
        return write(&backend.double(), a, target);
    }
    // Every value of a whole factor has entered its diagonal.
    if !backend.one_norm(if failed.is_some() { r } else { r.diagonal() })?.is_finite() {
        return Ok(false);
    }
    if let Some(diagonal) = diagonal
        && (failed.is_some() || has_faint_pivot(backend, r, &diagonal)?)
    {
        drop(staged);
        let mut on_host = backend.job().zeros(a.rows(), a.cols())?;
        let is_finite = write(&Cpu(backend.job()), a, Target::Host(on_host.view_mut()))?;
        return backend.set(target, on_host.source()).map(|()| is_finite);
    }
    if let Some(order) = failed.map(|pivot| pivot + 1) {
        let message = format!(
            "`x` is not positive definite: its leading minor of order {order} is not positive"
        );
        return Err(Kind::Singular.error(message).with("order", order as f64));
    }
    staged.finish(backend).map(|()| true)
}
