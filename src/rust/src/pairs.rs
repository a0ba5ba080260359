//! Entry points for statistics of pairs of columns.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, record};
use extendr_api::prelude::*;
use gpurs_core::ops::{cor, granger, information};

#[extendr]
fn native_cor(x: Robj, y: Robj, method: Robj, pairwise: bool, single: bool) -> Robj {
    call(|job| {
        let (x, y) = (Input::new(&x), (!y.is_null()).then(|| Input::new(&y)));
        let method = named(&method);
        let found =
            cor::cor(job, x.source(), y.as_ref().map(Input::source), method, pairwise, single)?;
        Ok(record([
            ("coefficients", matrix(job, found.coefficients)?),
            ("ts", found.ts.map_or(Ok(().into()), |ts| matrix(job, ts))?),
            ("pairs", matrix(job, found.pairs)?),
            ("met_constant", found.met_constant.into()),
        ]))
    })
}

#[extendr]
fn native_granger(effects: Robj, causes: Robj, lag: usize) -> Robj {
    call(|job| {
        granger::granger(job, Input::new(&effects).source(), Input::new(&causes).source(), lag)
            .and_then(|found| matrix(job, found))
    })
}

#[extendr]
fn native_mutual_information(x: Robj, y: Robj, bins: usize, order: usize) -> Robj {
    call(|job| {
        let (x, y) = (Input::new(&x), (!y.is_null()).then(|| Input::new(&y)));
        information::mutual_information(job, x.source(), y.as_ref().map(Input::source), bins, order)
            .and_then(|found| matrix(job, found))
    })
}

extendr_module! {
    mod pairs;
    fn native_cor;
    fn native_granger;
    fn native_mutual_information;
}
