//! Triangular systems.

#[cfg(test)]
mod tests;

use super::operation::{DenseOperation, Operation};
use super::solve::SOLVE;
use super::solve::condition::{gives_way, rcond, require_diagonal};
use super::solve::strips::substitute_in_strips;
use crate::backend::{Backend, Staging, Triangle};
use crate::data::{Array, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work};
use gpurs_array::Result;

/// The system `r * x = b` for a triangle of the square `r`, or for its transpose.
pub struct Backsolve<'a> {
    pub r: Source<'a>,
    pub b: Source<'a>,
    pub upper: bool,
    pub transposed: bool,
    pub single: bool,
    pub resident: bool,
}

impl DenseOperation for Backsolve<'_> {
    type Output = Option<Array>;

    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        let (n, bytes) = (self.r.rows() as f64, self.r.bytes() / 8.0 + self.b.bytes());
        Cost::new(Work { blas: n * n * self.b.cols() as f64, bytes, ..Work::default() })
            .reading([&self.r, &self.b])
            .writing(self.b.bytes(), self.resident)
            .single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Array>> {
        let held = backend.hold(self.r)?;
        let (r, triangle) =
            (held.view(), if self.upper { Triangle::Upper } else { Triangle::Lower });
        let condition = || rcond(backend, (r, &[(triangle, false)]), backend.one_norm(r)?);
        if gives_way(backend, condition)? {
            drop(held);
            return self.on(&backend.double());
        }
        require_diagonal(backend, r)?;
        let mut result = backend.output(self.b.rows(), self.b.cols(), self.resident)?;
        let mut staged = backend.stage(result.target())?;
        backend.load(self.b, staged.view_mut())?;
        substitute_in_strips(backend, triangle, (r, self.transposed), &mut staged)?;
        let is_finite = backend.one_norm(staged.view_mut().view())?.is_finite();
        drop(staged);
        Ok(is_finite.then_some(result))
    }
}

/// The solution, or `None` if it is not finite. How such values spread is a matter of the library,
/// so only R's own gives R's result.
pub fn backsolve(job: &Job, system: Backsolve) -> Result<Option<Array>> {
    system.run(job)
}
