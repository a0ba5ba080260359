//! Entry points for matrices that stay on the card. `NULL` means that the CPU was chosen.

use crate::altrep;
use crate::boundary::call;
use crate::convert::{Input, matrix, named, on_card, positions, shaped, vector};
use extendr_api::prelude::*;
use gpurs_core::data::Resident;
use gpurs_core::ops::resident::{self, Function, Operator};
use gpurs_core::{Named, Owner};

fn or_null(result: Option<Resident>) -> Robj {
    result.map_or(().into(), on_card)
}

/// Whether the operator or function of this name has a kernel.
#[extendr]
fn native_has_kernel(name: &str) -> bool {
    Operator::from_name(name).is_some() || Function::from_name(name).is_some()
}

#[extendr]
fn native_is_resident(x: Robj) -> bool {
    altrep::resident(&x).is_some()
}

/// `rows` and `cols` may be `NULL`.
#[extendr]
fn native_upload(x: Robj, rows: Robj, cols: Robj) -> Robj {
    call(|job| {
        let (x, rows, cols) = (Input::new(&x), positions(job, &rows)?, positions(job, &cols)?);
        let source = rows.as_ref().map_or(x.source(), |rows| x.source().with_rows(rows));
        resident::copy(job, cols.as_ref().map_or(source, |cols| source.with_cols(cols)), None)
            .map(or_null)
    })
}

#[extendr]
fn native_upload_if_roomy(x: Robj, spare: f64) -> Robj {
    call(|job| resident::copy(job, Input::new(&x).source(), Some(spare as usize)).map(or_null))
}

#[extendr]
fn native_download(x: Robj) -> Robj {
    call(|job| {
        let values = altrep::resident(&x).expect("a resident matrix");
        let mut copy = job.result(values.view().rows(), values.view().cols())?;
        values.download(job, copy.view_mut()).and_then(|()| matrix(job, copy))
    })
}

#[extendr]
fn native_transpose(x: Robj) -> Robj {
    call(|job| resident::transpose(job, Input::new(&x).source()).map(or_null))
}

#[extendr]
fn native_arithmetic(operation: Robj, a: Robj, b: Robj, shape: Vec<i32>) -> Robj {
    call(|job| {
        let (a, b) = (shaped(&a, a.len(), 1), shaped(&b, b.len(), 1));
        resident::arithmetic(job, named(&operation), a, b, (shape[0] as usize, shape[1] as usize))
            .map(or_null)
    })
}

#[extendr]
fn native_mathematics(name: Robj, x: Robj) -> Robj {
    call(|job| {
        let result = resident::mathematics(job, named(&name), Input::new(&x).source())?;
        result.map_or(Ok(().into()), |(values, made_nan)| {
            Ok(list!(values = on_card(values), made_nan = made_nan).into())
        })
    })
}

#[extendr]
fn native_sums(x: Robj, of_rows: bool, mean: bool, skip_nan: bool) -> Robj {
    call(|job| {
        resident::sums(job, Input::new(&x).source(), of_rows, mean, skip_nan)?
            .map_or(Ok(().into()), |sums| vector(job, sums))
    })
}

extendr_module! {
    mod resident;
    fn native_has_kernel;
    fn native_is_resident;
    fn native_upload;
    fn native_upload_if_roomy;
    fn native_download;
    fn native_transpose;
    fn native_arithmetic;
    fn native_mathematics;
    fn native_sums;
}
