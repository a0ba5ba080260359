//! Entry points for the course of a generalised linear model, and its settings as R gives them.

use crate::boundary::{call, reported};
use crate::convert::{named, reals, record};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::ops::glm::{Control, Course, Failure, Family, Next};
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
fn native_course_open(settings: Robj, start: Robj) -> Robj {
    call(|_| {
        let start = (!start.is_null()).then(|| reals(&start));
        Ok(ExternalPtr::new(Course::new(control(&settings), start)).into())
    })
}

/// What has happened since the last report, and where the course stands. `next` is an error if the
/// data has ended it, which R raises after it has told of the events.
pub fn report(job: &Job, course: &mut Course, next: Result<Next>) -> Result<Robj> {
    let events = List::from_values(course.events.drain(..).map(|(event, iteration, deviance)| {
        list!(name = event.name(), iteration = iteration as i32, deviance = deviance)
    }));
    Ok(record([
        ("events", events.into()),
        ("wanted", next.map_or_else(reported, |next| next.name().into())),
        ("point", point(job, course)?),
        ("coefficients", copy_reals(job, course.coefficients())?),
        ("deviance", course.deviance.into()),
        ("iter", (course.iteration as i32).into()),
        ("converged", course.converged.into()),
        ("boundary", course.boundary.into()),
    ]))
}

fn point(job: &Job, course: &Course) -> Result<Robj> {
    copy_reals(job, course.point.as_deref().unwrap_or_default().iter().copied())
}

/// Gives a [`report`].
#[extendr]
fn native_course_evaluated(mut course: ExternalPtr<Course>, deviance: Robj, valid: bool) -> Robj {
    call(|job| {
        let next = course.evaluated(reals(&deviance)[0], valid);
        report(job, &mut course, next.map_err(Into::into))
    })
}

/// Gives the point that is to be evaluated.
#[extendr]
fn native_course_solved(mut course: ExternalPtr<Course>, coefficients: Robj) -> Robj {
    call(|job| {
        course.solved(reals(&coefficients));
        point(job, &course)
    })
}

/// Fails unless the sums of a weighing allow the least squares to be solved.
#[extendr]
fn native_check_weighing(counts: Robj) -> Robj {
    call(|_| Ok(Failure::check_weighing(reals(&counts).as_chunks().0[0]).map(Robj::from)?))
}

extendr_module! {
    mod course;
    fn native_course_open;
    fn native_course_evaluated;
    fn native_course_solved;
    fn native_check_weighing;
}
