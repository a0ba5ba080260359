//! Entry points for Cox models. `cox_cohort()` and `cox_model()` describe their arguments.

use crate::boundary::call;
use crate::convert::{Input, integers, matrix, named, reals, record, with_dim};
use crate::step_control::field;
use crate::vectors::{copy_integers, copy_reals, real_vector, vector};
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::ops::coxph::{self, Cohort, Control, Hazard, Model, Timeline};
use gpurs_core::runtime::Job;

fn optional<'a, T>(vector: &'a Robj, read: fn(&'a Robj) -> &'a [T]) -> Option<&'a [T]> {
    (!vector.is_null()).then(|| read(vector))
}

/// `NULL` if it is not sound.
fn with_cohort(parts: &List, work: impl FnOnce(Cohort) -> Result<Robj>) -> Result<Robj> {
    let [y, strata, weights] = ["y", "strata", "weights"].map(|name| field(parts, name));
    let mut columns = reals(&y).chunks(y.nrows()).rev();
    let cohort = Cohort {
        events: columns.next().expect("a column of events"),
        stops: columns.next().expect("a column of times"),
        starts: columns.next(),
        strata: optional(&strata, integers),
        weights: optional(&weights, reals),
    };
    if cohort.is_sound() { work(cohort) } else { Ok(().into()) }
}

/// `NULL` if there is no such model.
fn with_model(parts: &List, work: impl FnOnce(&Job, &Model) -> Result<Robj>) -> Robj {
    call(|job| {
        let [x, uncentred, ties] = ["x", "uncentred", "ties"].map(|name| field(parts, name));
        with_cohort(parts, |cohort| {
            let x = Input::new(&x);
            let model = Model::new(job, cohort, named(&ties), (x.source(), reals(&uncentred)))?;
            model.map_or(Ok(().into()), |model| work(job, &model))
        })
    })
}

/// `NULL` if there is no such hazard.
fn with_hazard(
    (parts, predictors): (&List, &Robj),
    work: impl FnOnce(&Job, &Model, &Hazard) -> Result<Robj>,
) -> Robj {
    with_model(parts, |job, model| {
        let hazard = model.hazard(job, &model.timeline.in_order(job, reals(predictors))?)?;
        hazard.map_or(Ok(().into()), |hazard| work(job, model, &hazard))
    })
}

/// `control` has the most iterations, and the tolerances of the likelihood and of the rank.
#[extendr]
fn native_cox_fit(parts: List, start: Robj, offset: Robj, control: Robj) -> Robj {
    with_model(&parts, |job, model| {
        let &[most, epsilon, tolerance] = reals(&control) else { panic!("a malformed control") };
        let is_strict = field(&parts, "y").ncols() == 3;
        let control = Control { most_iterations: most as usize, epsilon, tolerance, is_strict };
        let fit = coxph::fit(job, model, (reals(&start), optional(&offset, reals)), control)?;
        let Some(fit) = fit else { return Ok(().into()) };
        let means = model.columns.iter().map(|column| column.means[usize::from(is_strict)]);
        Ok(record([
            ("coefficients", copy_reals(job, fit.coefficients.into_iter())?),
            ("variance", matrix(job, fit.variance)?),
            ("score", copy_reals(job, fit.score.into_iter())?),
            ("means", copy_reals(job, means)?),
            ("loglik", fit.loglik.into()),
            ("test", fit.test.into()),
            ("iterations", (fit.iterations as i32).into()),
            ("shortenings", (fit.shortenings as i32).into()),
            ("has_converged", fit.has_converged.into()),
            ("martingales", vector(job, fit.martingales)?),
        ]))
    })
}

#[extendr]
fn native_cox_scores(parts: List, predictors: Robj, groups: Robj, is_weighted: bool) -> Robj {
    with_hazard((&parts, &predictors), |job, model, hazard| {
        matrix(job, coxph::scores(job, model, hazard, (optional(&groups, integers), is_weighted))?)
    })
}

/// The rows that die, counted from one.
fn dying_rows(job: &Job, timeline: &Timeline) -> Result<Robj> {
    let mut rows = job.vector(timeline.order.len())?;
    rows.extend(timeline.dying().map(|row| timeline.order[row] as i32 + 1));
    copy_integers(job, rows.into_iter())
}

#[extendr]
fn native_cox_schoenfeld(parts: List, predictors: Robj) -> Robj {
    with_hazard((&parts, &predictors), |job, model, hazard| {
        Ok(record([
            ("rows", dying_rows(job, &model.timeline)?),
            ("residuals", matrix(job, coxph::schoenfeld(job, model, hazard)?)?),
        ]))
    })
}

#[extendr]
fn native_cox_trend(parts: List, predictors: Robj, multipliers: Robj) -> Robj {
    with_hazard((&parts, &predictors), |job, model, hazard| {
        let (score, information) = coxph::trend(job, model, hazard, reals(&multipliers))?;
        Ok(record([
            ("score", copy_reals(job, score.into_iter())?),
            ("information", matrix(job, information)?),
            ("rows", dying_rows(job, &model.timeline)?),
            ("residuals", matrix(job, coxph::schoenfeld(job, model, hazard)?)?),
            ("deaths", matrix(job, coxph::informative_deaths(job, model)?)?),
        ]))
    })
}

#[extendr]
fn native_cox_curve(parts: List, predictors: Robj, places: Robj, count: usize) -> Robj {
    with_hazard((&parts, &predictors), |job, model, hazard| {
        let (steps, means) = coxph::curve(job, model, hazard, (integers(&places), count))?;
        Ok(record([("steps", matrix(job, steps)?), ("means", matrix(job, means)?)]))
    })
}

/// The counts have a column for each stratum.
#[extendr]
fn native_concordance(parts: List, predictors: Robj) -> Robj {
    call(|job| {
        with_cohort(&parts, |cohort| {
            let timeline = Timeline::new(job, cohort)?;
            let (counts, changes) = coxph::concordance(job, &timeline, reals(&predictors))?;
            let values = copy_reals(job, counts.as_flattened().iter().copied())?;
            Ok(record([
                ("counts", with_dim(values, 6, counts.len())),
                ("changes", vector(job, changes)?),
            ]))
        })
    })
}

/// The values of a survival object with its near ties merged, or `NULL` if it has none.
#[extendr]
fn native_merge_near_ties(y: Robj, tolerance: f64) -> Robj {
    call(|job| {
        let (times, events) = reals(&y).split_at(y.len() - y.nrows());
        coxph::merge_near_ties(job, times, tolerance)?.map_or(Ok(().into()), |merged| {
            real_vector(job, y.len(), |out| {
                out[..merged.len()].copy_from_slice(&merged);
                out[merged.len()..].copy_from_slice(events);
                Ok(())
            })
        })
    })
}

extendr_module! {
    mod coxph;
    fn native_cox_fit;
    fn native_cox_scores;
    fn native_cox_schoenfeld;
    fn native_cox_trend;
    fn native_cox_curve;
    fn native_concordance;
    fn native_merge_near_ties;
}
