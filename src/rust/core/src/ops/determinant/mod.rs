//! Determinants by LU.

#[cfg(test)]
mod tests;

use super::operation::{DenseOperation, Operation};
use super::solve::SOLVE;
use super::solve::condition::{LU, gives_way, rcond};
use crate::backend::{Algebra, Backend, Staging};
use crate::data::Source;
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile};
use gpurs_array::{Owner, Result};

struct Determinant<'a> {
    a: Source<'a>,
    single: bool,
}

impl DenseOperation for Determinant<'_> {
    type Output = Option<Vec<f64>>;

    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        Cost::of_factoring(&self.a, (self.a.rows() as f64).powi(3) * 2.0 / 3.0).single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Vec<f64>>> {
        let mut lu = backend.copy(self.a)?;
        // On the CPU the library is R's own, so its pivots show all that R would see.
        let norm = if backend.device().is_some() { backend.one_norm(lu.view())? } else { 1.0 };
        let (swaps, zero) = backend.lu(lu.view_mut())?;
        let condition = || zero.map_or_else(|| rcond(backend, (lu.view(), LU), norm), |_| Ok(0.0));
        if gives_way(backend, condition)? {
            drop(lu);
            return self.on(&backend.double());
        }
        let pivots = backend.fetch(lu.view().diagonal())?;
        let signed = |(row, (&pivot, swap)): (usize, (&f64, usize))| {
            if swap == row { pivot } else { -pivot }
        };
        let factors = match zero {
            Some(_) => vec![0.0],
            None => pivots.values().iter().zip(swaps).enumerate().map(signed).collect(),
        };
        Ok(Some(factors).filter(|all| norm.is_finite() && all.iter().all(|one| one.is_finite())))
    }
}

/// Numbers whose product is the determinant, or `None` if values that are not finite arise. How
/// those spread is a matter of the library, so only R's own gives R's result.
pub fn factors(job: &Job, a: Source, single: bool) -> Result<Option<Vec<f64>>> {
    Determinant { a, single }.run(job)
}
