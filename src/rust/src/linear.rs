//! Entry points for products and solves.

use crate::boundary::call;
use crate::convert::{Input, array, reals, shaped};
use crate::vectors::{copy_reals, vector};
use extendr_api::prelude::*;
use gpurs_core::NA;
use gpurs_core::ops::{product, qr, scale, solve};

/// `sizes` holds the result's rows, the inner dimension and the result's columns.
#[extendr]
fn native_product(
    a: Robj,
    ta: bool,
    b: Robj,
    tb: bool,
    sizes: Vec<i32>,
    single: bool,
    resident: bool,
) -> Robj {
    call(|job| {
        let [m, k, n] = [0, 1, 2].map(|index| sizes[index] as usize);
        let side = |x, rows, cols, transposed| {
            (if transposed { shaped(x, cols, rows) } else { shaped(x, rows, cols) }, transposed)
        };
        let right = (!b.is_null()).then(|| side(&b, k, n, tb));
        product::product(job, side(&a, m, k, ta), right, single, resident)
            .and_then(|found| array(job, found))
    })
}

/// A matrix or a design, times a matrix.
#[extendr]
fn native_design_product(x: Robj, b: Robj) -> Robj {
    call(|job| {
        let (x, b) = (Input::new(&x), Input::new(&b));
        product::product(job, (x.source(), false), Some((b.source(), false)), false, false)
            .and_then(|found| array(job, found))
    })
}

/// `(x %*% b)^2 %*% weights`, for a matrix or a design.
#[extendr]
fn native_row_squares(x: Robj, b: Robj, weights: Robj) -> Robj {
    call(|job| {
        product::row_squares(job, Input::new(&x).source(), Input::new(&b).source(), reals(&weights))
            .and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_solve(a: Robj, b: Robj, tol: f64, single: bool, resident: bool) -> Robj {
    call(|job| {
        let (a, b) = (Input::new(&a), Input::optional(&b));
        solve::solve(job, a.source(), b.as_ref().map(Input::source), tol, single, resident)
            .and_then(|found| array(job, found))
    })
}

#[extendr]
fn native_pseudo_inverse(a: Robj, tol: f64, single: bool, resident: bool) -> Robj {
    call(|job| {
        qr::pseudo_inverse(job, Input::new(&a).source(), tol, single, resident)
            .and_then(|found| array(job, found))
    })
}

#[extendr]
fn native_is_finite(x: Robj) -> Robj {
    call(|job| Ok(scale::is_finite(job, Input::new(&x).source())?.into()))
}

#[extendr]
fn native_is_binary(x: Robj) -> Robj {
    call(|job| Ok(Input::new(&x).source().is_binary(job)?.into()))
}

/// `rep(value, count)`, whose new pages cost R several times as much.
#[extendr]
fn native_repeated(value: f64, count: i32) -> Robj {
    call(|job| vector(job, job.repeated(value, count as usize, 1)?))
}

/// The numbers that the bits of an `integer64` vector stand for.
#[extendr]
fn native_from_integer64(x: Robj) -> Robj {
    let number = |bits: &f64| match bits.to_bits() as i64 {
        i64::MIN => NA,
        whole => whole as f64,
    };
    call(|job| copy_reals(job, reals(&x).iter().map(number)))
}

extendr_module! {
    mod linear;
    fn native_product;
    fn native_design_product;
    fn native_row_squares;
    fn native_solve;
    fn native_pseudo_inverse;
    fn native_is_finite;
    fn native_is_binary;
    fn native_repeated;
    fn native_from_integer64;
}
