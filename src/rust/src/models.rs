//! Entry points for QR, least squares and the models built on them.

use crate::boundary::{Outcome, call};
use crate::convert::{
    Input, copy_integers, copy_reals, matrix, positions, reals, record, shaped, vector,
};
use extendr_api::prelude::*;
use gpurs_core::glm::{Column, Family, Irls, Link, Step, Variance};
use gpurs_core::least_squares::{self, Details, Solution, System};
use gpurs_core::{Job, Source, multinom};

/// Without details, `qr` holds only the rows that R occupies.
fn fit_list(job: &Job, solution: Solution, details: Option<Details>) -> Outcome {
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
    work: impl FnOnce(&Job, System) -> Outcome,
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
            return fit_list(job, least_squares::summarise(job, system, tol, single)?, None);
        }
        let (solution, details) = least_squares::fit(job, system, tol, single)?;
        fit_list(job, solution, Some(details))
    })
}

/// `y` and `scale` may be `NULL`.
#[extendr]
fn native_reduce(x: Robj, y: Robj, scale: Robj) -> Robj {
    with_system(&x, &y, &().into(), &scale, |job, system| {
        least_squares::reduce(job, system).and_then(|found| matrix(job, found))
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

type Handle = ExternalPtr<Option<Irls>>;

fn with_irls(handle: &Handle, work: impl FnOnce(&Job, &Irls) -> Outcome) -> Robj {
    call(|job| work(job, Option::as_ref(handle).expect("the fit is still open")))
}

#[extendr]
fn native_irls_open(x: Robj, single: bool) -> Robj {
    call(|job| Ok(Handle::new(Some(Irls::new(job, Input::new(&x).source(), single)?)).into()))
}

/// Frees the fit's memory now, rather than when R next collects.
#[extendr]
fn native_irls_close(mut handle: ExternalPtr<Option<Irls>>) {
    *handle = None;
}

#[extendr]
fn native_irls_set(handle: ExternalPtr<Option<Irls>>, column: usize, values: Robj) -> Robj {
    with_irls(&handle, |job, irls| {
        irls.set(job, Column::ALL[column - 1], shaped(&values, values.len(), 1)).map(Robj::from)
    })
}

#[extendr]
fn native_irls_get(handle: ExternalPtr<Option<Irls>>, column: usize) -> Robj {
    with_irls(&handle, |job, irls| {
        irls.get(job, Column::ALL[column - 1]).and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_irls_predict(handle: ExternalPtr<Option<Irls>>, x: Robj, coefficients: Robj) -> Robj {
    with_irls(&handle, |job, irls| {
        irls.predict(job, Input::new(&x).source(), reals(&coefficients)).map(Robj::from)
    })
}

/// `family` holds the link's number, its exponent, the variance's number and its shape.
#[extendr]
fn native_irls_step(handle: ExternalPtr<Option<Irls>>, family: Vec<f64>, weigh: bool) -> Robj {
    with_irls(&handle, |job, irls| {
        let (link, variance) =
            (Link::ALL[family[0] as usize - 1], Variance::ALL[family[2] as usize - 1]);
        let family = Family { link, lambda: family[1], variance, theta: family[3] };
        Ok(irls.step(job, &family, if weigh { Step::Weigh } else { Step::Evaluate })?.into())
    })
}

#[extendr]
fn native_irls_solve(handle: ExternalPtr<Option<Irls>>, x: Robj, rows: Robj, tol: f64) -> Robj {
    with_irls(&handle, |job, irls| {
        irls.solve(job, Input::new(&x).source(), positions(job, &rows)?.as_deref(), tol)
            .and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_irls_reduce(handle: ExternalPtr<Option<Irls>>, x: Robj) -> Robj {
    with_irls(&handle, |job, irls| {
        irls.reduce(job, Input::new(&x).source()).and_then(|found| matrix(job, found))
    })
}

#[extendr]
fn native_irls_decompose(handle: ExternalPtr<Option<Irls>>, x: Robj, rows: Robj, tol: f64) -> Robj {
    with_irls(&handle, |job, irls| {
        let (solution, details) =
            irls.decompose(job, Input::new(&x).source(), positions(job, &rows)?.as_deref(), tol)?;
        fit_list(job, solution, Some(details))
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
    fn native_reduce;
    fn native_linear_predictor;
    fn native_irls_open;
    fn native_irls_close;
    fn native_irls_set;
    fn native_irls_get;
    fn native_irls_predict;
    fn native_irls_step;
    fn native_irls_solve;
    fn native_irls_reduce;
    fn native_irls_decompose;
    fn native_multinom;
}
