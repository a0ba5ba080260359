//! Cox's proportional hazards, with survival's definitions.
//!
//! Threads sort the rows and sum the risk sets, which takes a few steps for each value. The
//! cross-products of the information take as many as there are columns, and are the device's work.

mod concordance;
mod hazard;
mod information;
mod model;
mod newton;
mod permutation;
mod residuals;
mod risk_sets;
#[cfg(test)]
mod tests;
mod timeline;

pub use concordance::concordance;
pub use hazard::{Hazard, Ties};
pub use model::Model;
pub use newton::{Control, Fit};
pub use residuals::{curve, informative_deaths, schoenfeld, scores};
pub use timeline::{Cohort, Timeline, merge_near_ties};

use super::operation::{DenseOperation, Operation};
use super::product::PRODUCT;
use super::qr::NARROW;
use crate::backend::Backend;
use crate::data::Matrix;
use crate::runtime::dispatch::{Cost, Profile, Work};
use crate::runtime::system::with_quiet_blas;
use crate::runtime::{Job, recycling};
use gpurs_array::Result;
use information::{Differentiator, count_means};

/// That of finding the information so many times.
fn cost(model: &Model, times: usize) -> Cost {
    let [n, p, means, times] =
        [model.x.rows(), model.x.cols(), count_means(model), times].map(|count| count as f64);
    let values = times * (n + means) * p;
    Cost::new(Work { blas: values * p, loops: 0.0, bytes: 24.0 * values, steps: 40.0 * times })
        .reading_bytes(8.0 * (n * p + times * (n + means * p)), false)
}

/// Runs `work`, which finds the information again and again. Our threads and those of the BLAS take
/// turns in that if the model is wide.
fn in_turns<R>(model: &Model, work: impl FnOnce() -> R) -> R {
    recycling(|| if model.x.cols() > NARROW { with_quiet_blas(work) } else { work() })
}

struct Fitting<'a> {
    model: &'a Model,
    start: &'a [f64],
    offset: &'a [f64],
    control: Control,
}

impl DenseOperation for Fitting<'_> {
    type Output = Option<Fit>;

    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        cost(self.model, 1 + self.control.most_iterations.min(4))
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Fit>> {
        let Self { model, start, offset, control } = *self;
        in_turns(model, || newton::fit(backend, model, (start, offset), control))
    }
}

/// `None` if it does not converge. The `offset` is in the cohort's order.
pub fn fit(
    job: &Job,
    model: &Model,
    (start, offset): (&[f64], Option<&[f64]>),
    control: Control,
) -> Result<Option<Fit>> {
    let offset = &match offset {
        Some(offset) => model.timeline.in_order(job, offset)?,
        None => job.zeroed(model.x.rows(), 1)?,
    };
    Fitting { model, start, offset, control }.run(job)
}

struct Trend<'a> {
    model: &'a Model,
    hazard: &'a Hazard<'a>,
    multipliers: &'a [f64],
}

impl DenseOperation for Trend<'_> {
    type Output = (Vec<f64>, Matrix);

    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        cost(self.model, 3)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Self::Output> {
        let Self { model, hazard, multipliers } = *self;
        let mut differentiator = Differentiator::new(backend, model)?;
        // Cross-products need multipliers that are not negative, so those are raised and put back.
        let least = multipliers.iter().copied().fold(0.0, f64::min);
        let [plain, raised, squared] = in_turns(model, || {
            Result::Ok([
                differentiator.at(hazard, |_| 1.0)?,
                differentiator.at(hazard, |time| multipliers[time] - least)?,
                differentiator.at(hazard, |time| multipliers[time].powi(2))?,
            ])
        })?;
        let p = model.x.cols();
        let trend = raised.score.iter().zip(&plain.score).map(|(of, plain)| of + least * plain);
        let mut information = backend.job().zeros(2 * p, 2 * p)?;
        for (row, col) in (0..2 * p).flat_map(|col| (0..2 * p).map(move |row| (row, col))) {
            let cell = (row % p, col % p);
            information[(row, col)] = match row / p + col / p {
                0 => plain.information[cell],
                1 => raised.information[cell] + least * plain.information[cell],
                _ => squared.information[cell],
            };
        }
        Ok((plain.score.iter().copied().chain(trend).collect(), information))
    }
}

/// The score and information of the columns, and beside them of their products with a function of
/// time. That has a finite value for each of the cohort's rows.
pub fn trend(
    job: &Job,
    model: &Model,
    hazard: &Hazard,
    function: &[f64],
) -> Result<(Vec<f64>, Matrix)> {
    let Timeline { deaths, order, .. } = &model.timeline;
    let first_to_die = deaths.iter().map(|rows| order[rows.start as usize] as usize);
    let multipliers = &job.listed(first_to_die.map(|row| function[row]))?;
    Trend { model, hazard, multipliers }.run(job)
}
