//! Entry points for QR, least squares and the multinomial model.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, record, shaped};
use crate::vectors::{copy_integers, copy_reals, vector};
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::data::Source;
use gpurs_core::ops::multinom;
use gpurs_core::ops::qr::{self, Details, Solution, Stored, System};
use gpurs_core::runtime::Job;

/// Without details, `qr` holds only the rows that R occupies.
pub fn fit_list(job: &Job, solution: Solution, details: Option<Details>) -> Result<Robj> {
    let Solution { factors, qraux, coefficients } = solution;
    let (qr, effects, residuals) = match details {
        Some(details) => {
            (details.qr, vector(job, details.effects)?, vector(job, details.residuals)?)
        }
        None => (factors.top, ().into(), ().into()),
    };
    Ok(record([
        ("qr", matrix(job, qr)?),
        ("rank", (factors.rank as i32).into()),
        ("qraux", copy_reals(job, qraux.into_iter())?),
        ("pivot", copy_integers(job, factors.pivot.iter().map(|&col| col as i32 + 1))?),
        ("coefficients", matrix(job, coefficients)?),
        ("effects", effects),
        ("residuals", residuals),
    ]))
}

fn with_system(
    x: &Robj,
    y: &Robj,
    rows: &Robj,
    scale: &Robj,
    work: impl FnOnce(&Job, System) -> Result<Robj>,
) -> Robj {
    call(|job| {
        let (x, y, rows) =
            (Input::new(x), (!y.is_null()).then(|| Input::new(y)), positions(job, rows)?);
        let y =
            y.as_ref().map_or_else(|| Source::without_columns(x.source().rows()), Input::source);
        let [x, y] = [x.source(), y].map(|source| {
            let source = if scale.is_null() { source } else { source.scaled(reals(scale)) };
            rows.as_ref().map_or(source, |rows| source.with_rows(rows))
        });
        work(job, System { x, y })
    })
}

/// `y`, `rows` and `scale` may be `NULL`.
#[extendr]
fn native_least_squares(
    x: Robj,
    y: Robj,
    rows: Robj,
    scale: Robj,
    tol: f64,
    single: bool,
    detailed: bool,
) -> Robj {
    with_system(&x, &y, &rows, &scale, |job, system| {
        if !detailed {
            return fit_list(job, qr::summarise(job, system, tol, single)?, None);
        }
        let (solution, details) = qr::fit(job, system, tol, single)?;
        fit_list(job, solution, Some(details))
    })
}

/// The least-squares coefficients of a tall matrix, which must have full rank.
#[extendr]
fn native_solve_tall(x: Robj, y: Robj, tol: f64, single: bool) -> Robj {
    with_system(&x, &y, &().into(), &().into(), |job, system| {
        let solution = qr::summarise(job, system, tol, single)?;
        solution.factors.require_full_rank()?;
        matrix(job, solution.coefficients)
    })
}

/// `y` and `scale` may be `NULL`.
#[extendr]
fn native_reduce(x: Robj, y: Robj, scale: Robj) -> Robj {
    with_system(&x, &y, &().into(), &scale, |job, system| {
        qr::reduce(job, system).and_then(|found| matrix(job, found))
    })
}

/// `y` may be `NULL`, for `cols` columns of the identity. Gives `NULL` if a value is not finite.
#[extendr]
fn native_apply_q(qr: Robj, qraux: Robj, rank: usize, action: Robj, y: Robj, cols: usize) -> Robj {
    call(|job| {
        let qr = Input::new(&qr);
        let q = Stored::new(qr.source(), reals(&qraux), rank);
        let y = (!y.is_null()).then(|| shaped(&y, qr.source().rows(), cols));
        qr::apply(job, q, named(&action), y, cols)?
            .map_or(Ok(().into()), |found| matrix(job, found))
    })
}

#[extendr]
fn native_leverages(qr: Robj, qraux: Robj, rank: usize) -> Robj {
    call(|job| {
        qr::leverages(job, Stored::new(Input::new(&qr).source(), reals(&qraux), rank))
            .and_then(|found| vector(job, found))
    })
}

/// The design times a vector, on the host.
#[extendr]
fn native_linear_predictor(x: Robj, coefficients: Robj) -> Robj {
    call(|job| {
        let x = Input::new(&x);
        let mut sum = job.result(x.source().rows(), 1)?;
        sum.values_mut().fill(0.0);
        x.source().add_product(job, reals(&coefficients), sum.values_mut())?;
        vector(job, sum)
    })
}

#[extendr]
fn native_multinom(
    x: Robj,
    counts: Robj,
    offset: Robj,
    most_iterations: usize,
    single: bool,
) -> Robj {
    call(|job| {
        let (x, classes) = (Input::new(&x), counts.ncols());
        let problem = multinom::Problem {
            x: x.source(),
            counts: reals(&counts),
            offset: reals(&offset),
            classes,
            most_iterations,
        };
        let fit = multinom::fit(job, &problem, single)?;
        Ok(record([
            ("coefficients", matrix(job, fit.coefficients)?),
            ("probabilities", matrix(job, fit.probabilities)?),
            ("hessian", matrix(job, fit.hessian)?),
            ("deviance", fit.deviance.into()),
            ("iterations", (fit.iterations as i32).into()),
            ("converged", fit.converged.into()),
            ("separated", fit.separated.into()),
        ]))
    })
}

extendr_module! {
    mod models;
    fn native_least_squares;
    fn native_solve_tall;
    fn native_reduce;
    fn native_apply_q;
    fn native_leverages;
    fn native_linear_predictor;
    fn native_multinom;
}
