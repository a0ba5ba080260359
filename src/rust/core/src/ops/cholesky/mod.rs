//! The Cholesky factor, and the inverse from it.
//!
//! Each gives `None` where values that are not finite arise. How those spread is a matter of the
//! library, so only R's own gives R's result.

mod factor;
mod inverse;
#[cfg(test)]
mod tests;

pub(super) use factor::has_faint_pivot;
pub(super) use inverse::invert;

use super::operation::{DenseOperation, Operation};
use super::solve::SOLVE;
use crate::backend::{Backend, Staging};
use crate::data::{Array, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile};
use gpurs_array::Result;

struct Cholesky<'a> {
    a: Source<'a>,
    /// Whether `a` is a factor already, and its product is to be inverted.
    inverts: bool,
    single: bool,
    resident: bool,
}

impl DenseOperation for Cholesky<'_> {
    type Output = Option<Array>;

    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        let thirds = if self.inverts { 2.0 } else { 1.0 };
        Cost::of_factoring(&self.a, (self.a.rows() as f64).powi(3) * thirds / 3.0)
            .writing(self.a.bytes(), self.resident)
            .single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Array>> {
        let mut result = backend.output(self.a.rows(), self.a.rows(), self.resident)?;
        let write = if self.inverts { inverse::write } else { factor::write };
        Ok(write(backend, self.a, result.target())?.then_some(result))
    }
}

/// The upper factor, from the upper triangle of `a`.
pub fn factor(job: &Job, a: Source, single: bool, resident: bool) -> Result<Option<Array>> {
    Cholesky { a, inverts: false, single, resident }.run(job)
}

/// The inverse of `R'R`, where `R` is the upper triangle of `a`.
pub fn inverse(job: &Job, a: Source, single: bool, resident: bool) -> Result<Option<Array>> {
    Cholesky { a, inverts: true, single, resident }.run(job)
}
