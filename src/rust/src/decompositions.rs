//! Entry points for decompositions. `NULL` means that values arose that are not finite.

use crate::boundary::call;
use crate::convert::{Input, array, record};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::data::Array;
use gpurs_core::ops::backsolve::{Backsolve, backsolve};
use gpurs_core::ops::{cholesky, determinant, eigen, svd};
use gpurs_core::runtime::Job;

fn or_null(job: &Job, found: Option<Array>) -> Result<Robj> {
    found.map_or(Ok(().into()), |found| array(job, found))
}

#[extendr]
fn native_cholesky(a: Robj, single: bool, resident: bool) -> Robj {
    call(|job| or_null(job, cholesky::factor(job, Input::new(&a).source(), single, resident)?))
}

/// Reads the first `size` rows and columns.
#[extendr]
fn native_cholesky_inverse(r: Robj, size: usize, single: bool, resident: bool) -> Robj {
    call(|job| {
        let r = Input::new(&r);
        or_null(job, cholesky::inverse(job, r.source().part(0..size, 0..size), single, resident)?)
    })
}

/// Reads the first `size` rows of both, and as many columns of `r`.
#[extendr]
fn native_backsolve(
    r: Robj,
    b: Robj,
    size: usize,
    upper: bool,
    transposed: bool,
    single: bool,
    resident: bool,
) -> Robj {
    call(|job| {
        let (r, b) = (Input::new(&r), Input::new(&b));
        let (r, b) = (r.source().part(0..size, 0..size), b.source().row_range(0..size));
        or_null(job, backsolve(job, Backsolve { r, b, upper, transposed, single, resident })?)
    })
}

/// Numbers whose product is the determinant.
#[extendr]
fn native_determinant(a: Robj, single: bool) -> Robj {
    call(|job| {
        let factors = determinant::factors(job, Input::new(&a).source(), single)?;
        factors.map_or(Ok(().into()), |factors| copy_reals(job, factors.into_iter()))
    })
}

#[extendr]
fn native_asymmetry(a: Robj) -> Robj {
    call(|job| Ok(eigen::asymmetry(job, Input::new(&a).source())?.into()))
}

#[extendr]
fn native_eigen(a: Robj, vectors: bool, single: bool, resident: bool) -> Robj {
    call(|job| {
        let found = eigen::eigen(job, Input::new(&a).source(), vectors, single, resident)?;
        Ok(record([
            ("values", copy_reals(job, found.values.into_iter())?),
            ("vectors", array(job, found.vectors)?),
        ]))
    })
}

#[extendr]
fn native_svd(x: Robj, nu: usize, nv: usize, single: bool, resident: bool) -> Robj {
    call(|job| {
        let found = svd::svd(job, Input::new(&x).source(), [nu, nv], single, resident)?;
        let [u, v] = found.vectors;
        Ok(record([
            ("d", copy_reals(job, found.values.into_iter())?),
            ("u", array(job, u)?),
            ("v", array(job, v)?),
        ]))
    })
}

extendr_module! {
    mod decompositions;
    fn native_cholesky;
    fn native_cholesky_inverse;
    fn native_backsolve;
    fn native_determinant;
    fn native_asymmetry;
    fn native_eigen;
    fn native_svd;
}
