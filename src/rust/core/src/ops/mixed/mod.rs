//! Linear and generalised linear mixed models, in lme4's formulation.
//!
//! The random effects are `Λ u`, where `u` is spherical and `Λ` has a small triangle for each
//! level. A criterion needs the Cholesky factor of the penalised cross-products of `[Z Λ, X]`, and
//! its gradient a part of their inverse. Both are sparse but for the block of the crossed factors,
//! which is the work of the device.

mod criterion;
mod design;
mod factor;
mod inverse;
mod laplace;
mod layout;
mod linear;
mod model;
mod ordering;
mod rows;
mod search;
mod terms;
#[cfg(test)]
mod tests;
mod trust;

pub use design::Random;
pub use model::{Fit, Likelihood, Model, Problem};
pub use terms::Term;

use super::operation::{DenseOperation, Operation};
use super::solve::SOLVE;
use crate::backend::Backend;
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work};
use crate::runtime::system::with_quiet_blas;
use factor::Factor;
use gpurs_array::Result;

/// That of factoring the dense block so many times, and of inverting it so many.
fn cost(model: &Model, factors: f64, inverses: f64) -> Cost {
    let layout = &model.design.layout;
    let [order, full] =
        [layout.dense_effects().len(), layout.full_columns.len()].map(|len| len as f64);
    let (bytes, factors) =
        (8.0 * order * (order + full), factors * if model.is_linear() { 1.0 } else { 5.0 });
    let blas = (factors + 2.0 * inverses) * order * order * (order / 3.0 + full);
    let work = Work { blas, ..Work::default() };
    // Each is several calls, which wait for their results.
    Cost::new(work)
        .on_gpu(Work { steps: (factors + inverses) * (200.0 + order), ..work })
        .reading_bytes(factors * bytes, false)
        .writing(inverses * bytes, false)
}

enum Task {
    Evaluate { with_gradient: bool },
    Search { is_near: bool, wants_hessian: bool },
}

struct Fitting<'a>(&'a Model, &'a [f64], Task);

impl DenseOperation for Fitting<'_> {
    type Output = Option<Fit>;

    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        let evaluations = 8.0 + 2.0 * self.1.len() as f64;
        match self.2 {
            Task::Evaluate { with_gradient } => cost(self.0, 1.0, f64::from(with_gradient)),
            Task::Search { .. } => cost(self.0, evaluations, evaluations),
        }
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Fit>> {
        match self.2 {
            Task::Evaluate { with_gradient } => self.0.at(backend, self.1, with_gradient),
            Task::Search { is_near, wants_hessian } => {
                let search = || self.0.search(backend, (self.1, is_near), wants_hessian);
                let is_threaded = self.0.design.layout.dense_effects().len() >= 128;
                if is_threaded { with_quiet_blas(search) } else { search() }
            }
        }
    }
}

/// The model at some parameters, or `None` if it has no criterion there.
pub fn evaluate(
    job: &Job,
    model: &Model,
    parameters: &[f64],
    with_gradient: bool,
) -> Result<Option<Fit>> {
    Fitting(model, parameters, Task::Evaluate { with_gradient }).run(job)
}

/// The model at its least criterion, or `None` if the search fails. It chooses its own start for
/// the terms, unless `start` is near or has fixed effects. The Hessian is rough unless it is
/// wanted.
pub fn search(
    job: &Job,
    model: &Model,
    (start, is_near): (&[f64], bool),
    wants_hessian: bool,
) -> Result<Option<Fit>> {
    Fitting(model, start, Task::Search { is_near, wants_hessian }).run(job)
}

struct Covariances<'a>(&'a Model, &'a [f64]);

impl DenseOperation for Covariances<'_> {
    type Output = Option<Vec<f64>>;

    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        cost(self.0, 1.0, 1.0)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Self::Output> {
        let (job, layout) = (backend.job(), &self.0.design.layout);
        let (mut factor, lambdas) =
            (Factor::new(backend, layout)?, terms::lambdas(&layout.terms, self.1));
        if factor.update(&lambdas, self.0.products().0)?.is_none() {
            return Ok(None);
        }
        let matrix = layout.sandwich(job, (&lambdas, false), &factor.inverse(false)?)?;
        let mut blocks =
            job.vector(layout.terms.iter().map(|term| term.levels * term.size.pow(2)).sum())?;
        for &effect in &layout.place_of {
            let level = layout.level_of[effect as usize] as usize;
            if layout.firsts[level] == effect as usize {
                blocks.extend(layout.own_block(level, &matrix));
            }
        }
        Ok(Some(blocks))
    }
}

/// The relative covariance of each level's effects, given the data and the fixed effects.
pub fn covariances(job: &Job, model: &Model, theta: &[f64]) -> Result<Option<Vec<f64>>> {
    Covariances(model, theta).run(job)
}
