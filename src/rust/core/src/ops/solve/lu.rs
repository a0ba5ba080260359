//! Solves by LU, after checking the condition number.

use super::condition::{LU, gives_way, rcond};
use super::strips::substitute_in_strips;
use crate::backend::{Algebra, Backend, Staging, Triangle};
use crate::data::{Source, Target};
use gpurs_array::{Kind, Owner, Real, Result};

pub fn solve<B: Backend>(
    backend: &B,
    a: Source,
    b: Option<Source>,
    tol: f64,
    target: Target,
) -> Result<()> {
    let mut factors = backend.copy(a)?;
    let norm = backend.one_norm(factors.view())?;
    if !norm.is_finite() && !B::Real::SINGLE && !a.is_finite(backend.job())? {
        return Err(Kind::Input.error("`x` has missing or infinite values"));
    }
    let (swaps, zero) = backend.lu(factors.view_mut())?;
    let lu = factors.view();
    let rcond = if zero.is_some() { 0.0 } else { rcond(backend, (lu, LU), norm)? };
    if gives_way(backend, || Ok(rcond))? {
        drop(factors);
        return solve(&backend.double(), a, b, tol, target);
    }
    if let Some(pivot) = zero.map(|pivot| pivot + 1) {
        let message = format!("`x` is exactly singular: pivot {pivot} is zero");
        return Err(Kind::Singular.error(message).with("pivot", pivot as f64).with("rcond", 0.0));
    }
    if rcond < tol || (rcond.is_nan() && tol > 0.0) {
        let message = format!(
            "`x` is computationally singular: its reciprocal condition number is {rcond:.3e}, under `tol`"
        );
        return Err(Kind::Singular.error(message).with("rcond", rcond));
    }

    let mut staged = backend.stage(target)?;
    let mut solution = staged.view_mut();
    match b {
        Some(b) => backend.load(b, solution.view_mut())?,
        None => backend.fill(1.0, solution.view_mut())?,
    }
    backend.swap_rows(&swaps, solution.view_mut())?;
    backend.substitute(Triangle::UnitLower, (lu, false), solution.view_mut())?;
    substitute_in_strips(backend, Triangle::Upper, (lu, false), &mut staged)
}
