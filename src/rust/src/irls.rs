//! Entry points for the numerical steps of a generalised linear model.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, record, shaped};
use crate::course::family;
use crate::models::fit_list;
use crate::vectors::{copy_integers, vector};
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::data::Resident;
use gpurs_core::ops::glm::{self, Course, Formulas, Irls, Parent};
use gpurs_core::runtime::Job;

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

/// Unless `parent` is `NULL`, `x` is those `columns` of it, and `copy` is the room for it.
#[extendr]
fn native_irls_open(x: Robj, single: bool, parent: Robj, columns: Robj, copy: Robj) -> Robj {
    call(|job| {
        let (x, whole) = (Input::new(&x), Input::optional(&parent));
        let columns = positions(job, &columns)?.unwrap_or_default();
        let mut copy = ExternalPtr::<Option<Resident>>::try_from(copy).ok();
        let parent = whole.as_ref().zip(copy.as_deref_mut());
        let parent = parent.map(|(x, copy)| Parent { x: x.source(), columns: &columns, copy });
        Ok(Handle::new(Some(glm::open(job, x.source(), parent, single)?)).into())
    })
}

/// Frees the fit's memory now, rather than when R next collects.
#[extendr]
fn native_irls_close(mut handle: ExternalPtr<Option<Irls>>) {
    *handle = None;
}

/// `columns` is a list of vectors, named for the columns that they are.
#[extendr]
fn native_irls_set(handle: ExternalPtr<Option<Irls>>, columns: List) -> Robj {
    with_irls(handle, |job, irls| {
        for (name, values) in columns.iter() {
            irls.set(job, named(&name.into()), shaped(&values, values.len(), 1))?;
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

/// Takes a course to its end, for a family whose formulas are native.
#[extendr]
fn native_irls_follow(
    handle: ExternalPtr<Option<Irls>>,
    x: Robj,
    parts: List,
    mut course: ExternalPtr<Course>,
) -> Robj {
    with_irls(handle, |job, irls| {
        irls.follow(job, Input::new(&x).source(), family(&parts), &mut course).map(Robj::from)
    })
}

/// One step for such a family.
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

/// Gives the `fit` of the last least squares, and its `rows` or `NULL` for all.
#[extendr]
fn native_irls_decompose(handle: ExternalPtr<Option<Irls>>, x: Robj, tol: f64) -> Robj {
    with_irls(handle, |job, irls| {
        let (solution, details) = irls.decompose(job, Input::new(&x).source(), tol)?;
        let rows = irls.informative().map(|rows| rows.iter().map(|&row| row as i32 + 1));
        let rows = rows.map_or(Ok(().into()), |rows| copy_integers(job, rows))?;
        Ok(record([("fit", fit_list(job, solution, Some(details))?), ("rows", rows)]))
    })
}

extendr_module! {
    mod irls;
    fn native_parent_open;
    fn native_parent_close;
    fn native_irls_open;
    fn native_irls_close;
    fn native_irls_set;
    fn native_irls_get;
    fn native_irls_predict;
    fn native_irls_follow;
    fn native_irls_step;
    fn native_irls_step_given;
    fn native_irls_solve;
    fn native_irls_reduce;
    fn native_irls_decompose;
}
