//! Entry points for products and solves.

use crate::boundary::call;
use crate::convert::{Input, array, shaped};
use extendr_api::prelude::*;
use gpurs_core::{product, solve};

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
        product::product(job, side(&a, m, k, ta), right, single, resident).map(array)
    })
}

#[extendr]
fn native_solve(a: Robj, b: Robj, tol: f64, single: bool, resident: bool) -> Robj {
    call(|job| {
        let (a, b) = (Input::new(&a), (!b.is_null()).then(|| Input::new(&b)));
        solve::solve(job, a.source(), b.as_ref().map(Input::source), tol, single, resident)
            .map(array)
    })
}

#[extendr]
fn native_pseudo_inverse(a: Robj, tol: f64, single: bool, resident: bool) -> Robj {
    call(|job| {
        solve::pseudo_inverse(job, Input::new(&a).source(), tol, single, resident).map(array)
    })
}

#[extendr]
fn native_cholesky(a: Robj) -> Robj {
    call(|job| solve::cholesky(job, Input::new(&a).source(), true).map(array))
}

#[extendr]
fn native_is_finite(x: Robj) -> Robj {
    call(|job| Ok(Input::new(&x).source().is_finite(job)?.into()))
}

#[extendr]
fn native_is_binary(x: Robj) -> Robj {
    call(|job| Ok(Input::new(&x).source().is_binary(job)?.into()))
}

extendr_module! {
    mod linear;
    fn native_product;
    fn native_solve;
    fn native_pseudo_inverse;
    fn native_cholesky;
    fn native_is_finite;
    fn native_is_binary;
}
