//! Entry points for mixed models.

use crate::boundary::call;
use crate::convert::{Input, integers, reals, record};
use crate::step_control::{family, field};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::ops::mixed::{self, Fit, Likelihood, Model, Problem, Random, Term};
use gpurs_core::runtime::Job;

fn with_model(
    model: ExternalPtr<Option<Model>>,
    work: impl FnOnce(&Job, &Model) -> Result<Robj>,
) -> Robj {
    call(|job| work(job, Option::as_ref(&model).expect("the model is still open")))
}

/// A model, or the reason why there is none. `open_model()` describes the `parts`.
#[extendr]
fn native_mixed_open(parts: List) -> Robj {
    call(|job| {
        let [sizes, levels, starts, effects, values] =
            ["sizes", "levels", "starts", "effects", "values"].map(|name| field(&parts, name));
        let [x, y, weights, offset, start, laplace] =
            ["x", "y", "weights", "offset", "start", "family"].map(|name| field(&parts, name));
        let terms = integers(&sizes).iter().zip(integers(&levels));
        let terms =
            terms.map(|(&size, &levels)| Term { size: size as usize, levels: levels as usize });
        let (terms, x) = (&job.listed(terms)?, Input::new(&x));
        let flag = |name: &str| field(&parts, name).as_bool() == Some(true);
        let number = |name: &str| reals(&field(&parts, name))[0];
        let problem = Problem {
            random: Random {
                terms,
                starts: integers(&starts),
                effects: integers(&effects),
                values: reals(&values),
            },
            x: x.source(),
            y: reals(&y),
            weights: reals(&weights),
            offset: reals(&offset),
            likelihood: match laplace.as_list().filter(|_| !laplace.is_null()) {
                None => Likelihood::Linear { reml: number("reml") as usize },
                Some(laplace) => Likelihood::Laplace {
                    family: family(&laplace),
                    start: reals(&start),
                    tolerance: number("tolerance"),
                    most_steps: number("most_steps") as usize,
                    solves_fixed: flag("solves_fixed"),
                },
            },
        };
        Ok(Model::new(job, &problem)?
            .map_or_else(Robj::from, |model| ExternalPtr::new(Some(model)).into()))
    })
}

/// Frees the model's memory now, rather than when R next collects.
#[extendr]
fn native_mixed_close(mut model: ExternalPtr<Option<Model>>) {
    *model = None;
}

fn fit_record(job: &Job, fit: Option<Fit>) -> Result<Robj> {
    let Some(fit) = fit else { return Ok(().into()) };
    Ok(record([
        ("par", copy_reals(job, fit.parameters.into_iter())?),
        ("value", fit.value.into()),
        ("gradient", copy_reals(job, fit.gradient.into_iter())?),
        ("hessian", copy_reals(job, fit.hessian.into_iter())?),
        ("evaluations", (fit.evaluations as i32).into()),
        ("u", copy_reals(job, fit.spherical.into_iter())?),
        ("determinant", fit.determinant.into()),
        ("penalised", fit.penalised.into()),
        ("beta", copy_reals(job, fit.coefficients.into_iter())?),
        ("fixed_factor", copy_reals(job, fit.fixed_factor.into_iter())?),
    ]))
}

#[extendr]
fn native_mixed_evaluate(model: ExternalPtr<Option<Model>>, parameters: Robj) -> Robj {
    with_model(model, |job, model| {
        fit_record(job, mixed::evaluate(job, model, reals(&parameters), false)?)
    })
}

#[extendr]
fn native_mixed_search(
    model: ExternalPtr<Option<Model>>,
    start: Robj,
    is_near: bool,
    wants_hessian: bool,
) -> Robj {
    with_model(model, |job, model| {
        fit_record(job, mixed::search(job, model, (reals(&start), is_near), wants_hessian)?)
    })
}

#[extendr]
fn native_mixed_covariances(model: ExternalPtr<Option<Model>>, theta: Robj) -> Robj {
    with_model(model, |job, model| {
        let blocks = mixed::covariances(job, model, reals(&theta))?;
        blocks.map_or(Ok(().into()), |blocks| copy_reals(job, blocks.into_iter()))
    })
}

#[extendr]
fn native_mixed_likelihood(model: ExternalPtr<Option<Model>>, deviance: f64) -> Robj {
    with_model(model, |_, model| Ok(model.likelihood(deviance).into()))
}

#[extendr]
fn native_mixed_seconds(model: ExternalPtr<Option<Model>>) -> Robj {
    with_model(model, |job, model| copy_reals(job, model.seconds().into_iter()))
}

extendr_module! {
    mod mixed;
    fn native_mixed_open;
    fn native_mixed_close;
    fn native_mixed_evaluate;
    fn native_mixed_search;
    fn native_mixed_covariances;
    fn native_mixed_likelihood;
    fn native_mixed_seconds;
}
