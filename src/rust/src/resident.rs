//! Entry points for matrices that stay on the card. `NULL` means that the CPU was chosen.

use crate::altrep;
use crate::boundary::call;
use crate::convert::{Input, array, matrix, positions, shaped};
use extendr_api::prelude::*;
use gpurs_core::{Array, resident};

fn or_null(result: Option<Array>) -> Robj {
    result.map_or(().into(), array)
}

#[extendr]
fn native_is_resident(x: Robj) -> bool {
    altrep::resident(&x).is_some()
}

/// `rows` and `cols` may be `NULL`.
#[extendr]
fn native_upload(x: Robj, rows: Robj, cols: Robj) -> Robj {
    call(|job| {
        let (x, rows, cols) = (Input::new(&x), positions(&rows), positions(&cols));
        let source = rows.as_ref().map_or(x.source(), |rows| x.source().with_rows(rows));
        resident::copy(job, cols.as_ref().map_or(source, |cols| source.with_cols(cols)))
            .map(or_null)
    })
}

#[extendr]
fn native_upload_if_roomy(x: Robj, spare: f64) -> Robj {
    call(|job| resident::copy_if_roomy(job, Input::new(&x).source(), spare as usize).map(or_null))
}

#[extendr]
fn native_download(x: Robj) -> Robj {
    call(|job| {
        let values = altrep::resident(&x).expect("a resident matrix");
        let copy = job.result(values.block().rows(), values.block().cols())?;
        values.download(job, &copy).map(|()| matrix(copy))
    })
}

#[extendr]
fn native_transpose(x: Robj) -> Robj {
    call(|job| resident::transpose(job, Input::new(&x).source()).map(or_null))
}

#[extendr]
fn native_arithmetic(operation: i32, a: Robj, b: Robj, shape: Vec<i32>) -> Robj {
    call(|job| {
        let (a, b) = (shaped(&a, a.len(), 1), shaped(&b, b.len(), 1));
        resident::arithmetic(job, operation - 1, a, b, (shape[0] as usize, shape[1] as usize))
            .map(or_null)
    })
}

#[extendr]
fn native_mathematics(function_number: i32, x: Robj) -> Robj {
    call(|job| {
        let result = resident::mathematics(job, function_number - 1, Input::new(&x).source())?;
        Ok(result.map_or(().into(), |(values, made_nan)| {
            list!(values = array(values), made_nan = made_nan).into()
        }))
    })
}

#[extendr]
fn native_sums(x: Robj, of_rows: bool, mean: bool, skip_nan: bool) -> Robj {
    call(|job| {
        Ok(resident::sums(job, Input::new(&x).source(), of_rows, mean, skip_nan)?
            .map_or(().into(), Robj::from))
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
