//! Entry points for the steps of a generalised linear model.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, shaped};
use crate::models::fit_list;
use crate::vectors::vector;
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::data::Resident;
use gpurs_core::ops::glm::{self, Family, Formulas, Irls, Parent};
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

#[extendr]
fn native_irls_set(handle: ExternalPtr<Option<Irls>>, column: Robj, values: Robj) -> Robj {
    with_irls(handle, |job, irls| {
        irls.set(job, named(&column), shaped(&values, values.len(), 1)).map(Robj::from)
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

/// A step for a family whose formulas are native. See `native_family()`.
#[extendr]
fn native_irls_step(
    handle: ExternalPtr<Option<Irls>>,
    step: Robj,
    link: Robj,
    lambda: f64,
    variance: Robj,
    theta: f64,
) -> Robj {
    with_irls(handle, |job, irls| {
        let family = Family { link: named(&link), lambda, variance: named(&variance), theta };
        Ok(irls.step(job, named(&step), Formulas::Native(family))?.into())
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
fn native_irls_solve(handle: ExternalPtr<Option<Irls>>, x: Robj, rows: Robj, tol: f64) -> Robj {
    with_irls(handle, |job, irls| {
        irls.solve(job, Input::new(&x).source(), positions(job, &rows)?.as_deref(), tol)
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
fn native_irls_decompose(handle: ExternalPtr<Option<Irls>>, x: Robj, rows: Robj, tol: f64) -> Robj {
    with_irls(handle, |job, irls| {
        let (solution, details) =
            irls.decompose(job, Input::new(&x).source(), positions(job, &rows)?.as_deref(), tol)?;
        fit_list(job, solution, Some(details))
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
    fn native_irls_step;
    fn native_irls_step_given;
    fn native_irls_solve;
    fn native_irls_reduce;
    fn native_irls_decompose;
}
