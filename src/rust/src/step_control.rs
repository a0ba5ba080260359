//! Entry points for the step control of a generalised linear model, and its settings as R gives them.

use crate::boundary::{call, reported};
use crate::convert::{named, reals, record};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::ops::glm::{Control, Failure, Family, Next, StepControl};
use gpurs_core::runtime::Job;
use gpurs_core::{Named, Result};

/// An element of a list, or `NULL`.
pub fn field(list: &List, name: &str) -> Robj {
    list.iter().find(|(found, _)| *found == name).map_or(().into(), |(_, value)| value)
}

/// From what `native_family()` gives.
pub fn family(parts: &List) -> Family {
    let [link, lambda, variance, theta] =
        ["link", "lambda", "variance", "theta"].map(|name| field(parts, name));
    let (lambda, theta) = (reals(&lambda)[0], reals(&theta)[0]);
    Family { link: named(&link), lambda, variance: named(&variance), theta }
}

/// From what `native_control()` gives.
pub fn control(settings: &Robj) -> Control {
    let [epsilon, most, trace] = reals(settings).as_chunks().0[0];
    Control { epsilon, most_iterations: (most as usize).max(1), trace: trace != 0.0 }
}

/// `start` may be `NULL`.
#[extendr]
fn native_step_control_open(settings: Robj, start: Robj) -> Robj {
    call(|_| {
        let start = (!start.is_null()).then(|| reals(&start));
        Ok(ExternalPtr::new(StepControl::new(control(&settings), start)).into())
    })
}

/// What has happened since the last report, and where the step control stands. `next` is an error if the
/// data has ended it, which R raises after it has told of the events.
pub fn report(job: &Job, step_control: &mut StepControl, next: Result<Next>) -> Result<Robj> {
    let events =
        List::from_values(step_control.events.drain(..).map(|(event, iteration, deviance)| {
            list!(name = event.name(), iteration = iteration as i32, deviance = deviance)
        }));
    Ok(record([
        ("events", events.into()),
        ("wanted", next.map_or_else(reported, |next| next.name().into())),
        ("point", point(job, step_control)?),
        ("coefficients", copy_reals(job, step_control.coefficients())?),
        ("deviance", step_control.deviance.into()),
        ("iter", (step_control.iteration as i32).into()),
        ("converged", step_control.converged.into()),
        ("boundary", step_control.boundary.into()),
    ]))
}

fn point(job: &Job, step_control: &StepControl) -> Result<Robj> {
    copy_reals(job, step_control.point.as_deref().unwrap_or_default().iter().copied())
}

/// Gives a [`report`].
#[extendr]
fn native_step_control_evaluated(
    mut step_control: ExternalPtr<StepControl>,
    deviance: Robj,
    valid: bool,
) -> Robj {
    call(|job| {
        let next = step_control.evaluated(reals(&deviance)[0], valid);
        report(job, &mut step_control, next.map_err(Into::into))
    })
}

/// Gives the point that is to be evaluated.
#[extendr]
fn native_step_control_solved(
    mut step_control: ExternalPtr<StepControl>,
    coefficients: Robj,
) -> Robj {
    call(|job| {
        step_control.solved(reals(&coefficients));
        point(job, &step_control)
    })
}

/// Fails unless the sums of a weighing allow the least squares to be solved.
#[extendr]
fn native_check_weighing(counts: Robj) -> Robj {
    call(|_| Ok(Failure::check_weighing(reals(&counts).as_chunks().0[0]).map(Robj::from)?))
}

extendr_module! {
    mod step_control;
    fn native_step_control_open;
    fn native_step_control_evaluated;
    fn native_step_control_solved;
    fn native_check_weighing;
}
