//! Entry points for matrices that stay on the card. `NULL` means that the CPU was chosen.

use crate::altrep;
use crate::boundary::{Outcome, call};
use crate::convert::{Input, array, matrix, positions, shaped, vector};
use extendr_api::prelude::*;
use gpurs_core::{Array, Job, resident};

fn or_null(job: &Job, result: Option<Array>) -> Outcome {
    result.map_or(Ok(().into()), |result| array(job, result))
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
        resident::copy(job, cols.as_ref().map_or(source, |cols| source.with_cols(cols)))
            .and_then(|found| or_null(job, found))
    })
}

#[extendr]
fn native_upload_if_roomy(x: Robj, spare: f64) -> Robj {
    call(|job| {
        resident::copy_if_roomy(job, Input::new(&x).source(), spare as usize)
            .and_then(|found| or_null(job, found))
    })
}

#[extendr]
fn native_download(x: Robj) -> Robj {
    call(|job| {
        let values = altrep::resident(&x).expect("a resident matrix");
        let copy = job.result(values.block().rows(), values.block().cols())?;
        values.download(job, &copy).and_then(|()| matrix(job, copy))
    })
}

#[extendr]
fn native_transpose(x: Robj) -> Robj {
    call(|job| {
        resident::transpose(job, Input::new(&x).source()).and_then(|found| or_null(job, found))
    })
}

#[extendr]
fn native_arithmetic(operation: i32, a: Robj, b: Robj, shape: Vec<i32>) -> Robj {
    call(|job| {
        let (a, b) = (shaped(&a, a.len(), 1), shaped(&b, b.len(), 1));
        resident::arithmetic(job, operation - 1, a, b, (shape[0] as usize, shape[1] as usize))
            .and_then(|found| or_null(job, found))
    })
}

#[extendr]
fn native_mathematics(function_number: i32, x: Robj) -> Robj {
    call(|job| {
        let result = resident::mathematics(job, function_number - 1, Input::new(&x).source())?;
        result.map_or(Ok(().into()), |(values, made_nan)| {
            Ok(list!(values = array(job, values)?, made_nan = made_nan).into())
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
    fn native_is_resident;
    fn native_upload;
    fn native_upload_if_roomy;
    fn native_download;
    fn native_transpose;
    fn native_arithmetic;
    fn native_mathematics;
    fn native_sums;
}
