//! The pseudo-inverse by QR. Its transpose is Q times the inverse transpose of R.

use super::factor::factor;
use crate::backend::{Algebra, Backend, Staging, Triangle};
use crate::data::{Source, Target};
use gpurs_array::{Owner, Result};

pub fn write<B: Backend>(backend: &B, a: Source, tol: f64, target: Target) -> Result<()> {
    let (n, p) = a.shape();
    let mut work = backend.matrix(n, p)?;
    let Some(factors) = factor(backend, a, tol, work.view_mut())? else {
        drop(work);
        return write(&backend.double(), a, tol, target);
    };
    factors.require_full_rank()?;
    let mut transposed = backend.matrix(n, p)?;
    backend.fill(1.0, transposed.view_mut())?;
    let r = work.view().row_range(0..p);
    backend.substitute(Triangle::Upper, (r, true), transposed.view_mut().row_range(0..p))?;
    backend.reflect((work.view_mut(), false), &factors.tau, transposed.view_mut())?;
    let mut inverse = work.view_mut().reshape(p, n);
    backend.transpose(transposed.view(), inverse.view_mut())?;
    backend.store(inverse.view(), target)
}
