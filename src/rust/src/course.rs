//! Entry points for the course of a generalised linear model, and its settings as R gives them.

use crate::boundary::call;
use crate::convert::{named, reals, record};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::Named;
use gpurs_core::ops::glm::{Control, Course, Failure, Family, Next};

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

/// Gives the name of what is to be done next.
#[extendr]
fn native_course_evaluated(mut course: ExternalPtr<Course>, deviance: Robj, valid: bool) -> Robj {
    call(|_| Ok(course.evaluated(reals(&deviance)[0], valid).map(Next::name)?.into()))
}

#[extendr]
fn native_course_solved(mut course: ExternalPtr<Course>, coefficients: Robj) -> Robj {
    call(|_| {
        course.solved(reals(&coefficients));
        Ok(().into())
    })
}

/// Fails unless the sums of a weighing allow the least squares to be solved.
#[extendr]
fn native_check_weighing(counts: Robj) -> Robj {
    call(|_| Ok(Failure::check_weighing(reals(&counts).as_chunks().0[0]).map(Robj::from)?))
}

/// What has happened since this was last asked.
#[extendr]
fn native_course_events(mut course: ExternalPtr<Course>) -> List {
    List::from_values(course.events.drain(..).map(|(event, iteration, deviance)| {
        list!(name = event.name(), iteration = iteration as i32, deviance = deviance)
    }))
}

#[extendr]
fn native_course_state(course: ExternalPtr<Course>) -> Robj {
    call(|job| {
        Ok(record([
            (
                "point",
                copy_reals(job, course.point.as_deref().unwrap_or_default().iter().copied())?,
            ),
            ("coefficients", copy_reals(job, course.coefficients())?),
            ("deviance", course.deviance.into()),
            ("iter", (course.iteration as i32).into()),
            ("converged", course.converged.into()),
            ("boundary", course.boundary.into()),
        ]))
    })
}

extendr_module! {
    mod course;
    fn native_course_open;
    fn native_course_evaluated;
    fn native_course_solved;
    fn native_check_weighing;
    fn native_course_events;
    fn native_course_state;
}
