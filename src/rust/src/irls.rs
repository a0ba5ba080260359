//! Entry points for a generalised linear model: a whole fit, or its numerical steps.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, record, shaped};
use crate::models::fit_list;
use crate::step_control::{control, family, field, report};
use crate::vectors::{copy_integers, vector};
use extendr_api::prelude::*;
use gpurs_core::data::Resident;
use gpurs_core::ops::glm::{self, Column, Formulas, Irls, Next, Parent, Whole};
use gpurs_core::ops::qr::{Details, Solution};
use gpurs_core::runtime::Job;
use gpurs_core::{Kind, Named, Result};

type Handle = ExternalPtr<Option<Irls>>;

fn with_irls(mut handle: Handle, work: impl FnOnce(&Job, &mut Irls) -> Result<Robj>) -> Robj {
    call(|job| work(job, Option::as_mut(&mut handle).expect("the fit is still open")))
}

/// Room for a design that several fits choose their columns from.
#[extendr]
fn native_parent_open() -> ExternalPtr<Option<Resident>> {
    ExternalPtr::new(None)
}

#[extendr]
fn native_parent_close(mut copy: ExternalPtr<Option<Resident>>) {
    *copy = None;
}

/// `parent` is `NULL`, or has a `design` of which `x` is some `columns`, and the room for its `copy`.
fn open(job: &Job, x: &Input, single: bool, parent: &Robj) -> Result<Irls> {
    let Some(parent) = parent.as_list().filter(|_| !parent.is_null()) else {
        return glm::open(job, x.source(), None, single);
    };
    let [whole, columns, copy] = ["design", "columns", "copy"].map(|name| field(&parent, name));
    let (whole, columns) = (Input::new(&whole), &positions(job, &columns)?.unwrap_or_default());
    let mut copy = ExternalPtr::<Option<Resident>>::try_from(copy).expect("room for a copy");
    let parent = Parent { x: whole.source(), columns, copy: &mut copy };
    glm::open(job, x.source(), Some(parent), single)
}

/// The vectors of a list, which are named for the columns that they are. It leaves out `NULL`.
fn given_columns(columns: &List) -> Vec<(Column, Robj)> {
    let given = columns.iter().filter(|(_, values)| !values.is_null());
    given.map(|(name, values)| (Column::from_name(name).expect("a column"), values)).collect()
}

/// The `fit` of the last least squares, and its `rows` or `NULL` for all.
fn decomposition(job: &Job, irls: &Irls, (solution, details): (Solution, Details)) -> Result<Robj> {
    let rows = irls.informative().map(|rows| rows.iter().map(|&row| row as i32 + 1));
    let rows = rows.map_or(Ok(().into()), |rows| copy_integers(job, rows))?;
    Ok(record([("fit", fit_list(job, solution, Some(details))?), ("rows", rows)]))
}

/// A whole fit. `fit_by_irls()` makes the `request`.
#[extendr]
fn native_glm_fit(x: Robj, single: bool, parent: Robj, columns: List, request: List) -> Robj {
    call(|job| {
        let (x, given) = (Input::new(&x), given_columns(&columns));
        let columns =
            given.iter().map(|(column, values)| (*column, shaped(values, values.len(), 1)));
        let [parts, settings, start, ending] =
            ["parts", "control", "start", "ending"].map(|name| field(&request, name));
        let whole = Whole {
            x: x.source(),
            columns: &columns.collect::<Vec<_>>(),
            start: (!start.is_null()).then(|| reals(&start)),
            family: family(&parts.as_list().expect("a list")),
            control: control(&settings),
            ending: named(&ending),
        };
        let mut irls = open(job, &x, single, &parent)?;
        let (mut step_control, fitted) = whole.fit(job, &mut irls);
        let fitted = match fitted {
            Err(error) if error.kind == Kind::Input => {
                return Ok(record([("step_control", report(job, &mut step_control, Err(error))?)]));
            }
            outcome => outcome?,
        };
        let last = match (fitted.triangle, fitted.decomposition) {
            (Some(triangle), _) => matrix(job, triangle)?,
            (_, Some(found)) => decomposition(job, &irls, found)?,
            _ => ().into(),
        };
        Ok(record([
            ("step_control", report(job, &mut step_control, Ok(Next::Stop))?),
            ("eta", vector(job, fitted.eta)?),
            ("mu", vector(job, fitted.mu)?),
            ("residuals", vector(job, fitted.residuals)?),
            ("weights", vector(job, fitted.weights)?),
            ("last", last),
        ]))
    })
}

/// A fit that R takes a step at a time.
#[extendr]
fn native_irls_open(x: Robj, single: bool, parent: Robj) -> Robj {
    call(|job| Ok(Handle::new(Some(open(job, &Input::new(&x), single, &parent)?)).into()))
}

/// Frees the fit's memory now, rather than when R next collects.
#[extendr]
fn native_irls_close(mut handle: ExternalPtr<Option<Irls>>) {
    *handle = None;
}

#[extendr]
fn native_irls_set(handle: ExternalPtr<Option<Irls>>, columns: List) -> Robj {
    with_irls(handle, |job, irls| {
        for (column, values) in given_columns(&columns) {
            irls.set(job, column, shaped(&values, values.len(), 1))?;
        }
        Ok(().into())
    })
}

#[extendr]
fn native_irls_get(handle: ExternalPtr<Option<Irls>>, column: Robj) -> Robj {
    with_irls(handle, |job, irls| {
        irls.get(job, named(&column)).and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_irls_predict(handle: ExternalPtr<Option<Irls>>, x: Robj, coefficients: Robj) -> Robj {
    with_irls(handle, |job, irls| {
        irls.predict(job, Input::new(&x).source(), reals(&coefficients)).map(Robj::from)
    })
}

/// A step for a family whose formulas are native.
#[extendr]
fn native_irls_step(handle: ExternalPtr<Option<Irls>>, step: Robj, parts: List) -> Robj {
    with_irls(handle, |job, irls| {
        Ok(irls.step(job, named(&step), Formulas::Native(family(&parts)))?.into())
    })
}

/// The same step, given the two vectors that it needs of another family.
#[extendr]
fn native_irls_step_given(
    handle: ExternalPtr<Option<Irls>>,
    step: Robj,
    first: Robj,
    second: Robj,
) -> Robj {
    with_irls(handle, |job, irls| {
        let given = [&first, &second].map(|values| shaped(values, values.len(), 1));
        Ok(irls.step(job, named(&step), Formulas::Given(&given))?.into())
    })
}

#[extendr]
fn native_irls_solve(handle: ExternalPtr<Option<Irls>>, x: Robj, counts: Robj, tol: f64) -> Robj {
    with_irls(handle, |job, irls| {
        irls.solve(job, Input::new(&x).source(), reals(&counts).as_chunks().0[0], tol)
            .and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_irls_reduce(handle: ExternalPtr<Option<Irls>>, x: Robj) -> Robj {
    with_irls(handle, |job, irls| {
        irls.reduce(job, Input::new(&x).source()).and_then(|found| matrix(job, found))
    })
}

#[extendr]
fn native_irls_decompose(handle: ExternalPtr<Option<Irls>>, x: Robj, tol: f64) -> Robj {
    with_irls(handle, |job, irls| {
        let found = irls.decompose(job, Input::new(&x).source(), tol)?;
        decomposition(job, irls, found)
    })
}

extendr_module! {
    mod irls;
    fn native_parent_open;
    fn native_parent_close;
    fn native_glm_fit;
    fn native_irls_open;
    fn native_irls_close;
    fn native_irls_set;
    fn native_irls_get;
    fn native_irls_predict;
    fn native_irls_step;
    fn native_irls_step_given;
    fn native_irls_solve;
    fn native_irls_reduce;
    fn native_irls_decompose;
}
