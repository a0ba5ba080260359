//! Entry points for statistics of columns, and of pairs of them.

use crate::boundary::call;
use crate::convert::{Input, array, matrix, named, reals, record};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::ops::scale::{self, Moments};
use gpurs_core::ops::{cor, cov, granger, information};

#[extendr]
fn native_cor(x: Robj, y: Robj, method: Robj, pairwise: bool, single: bool) -> Robj {
    call(|job| {
        let (x, y) = (Input::new(&x), Input::optional(&y));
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

/// Without `centres`, they are about the means.
#[extendr]
fn native_moments(x: Robj, centres: Robj) -> Robj {
    call(|job| {
        let centres = (!centres.is_null()).then(|| reals(&centres));
        let found = scale::moments(job, Input::new(&x).source(), centres)?;
        let field = |get: fn(&Moments) -> f64| copy_reals(job, found.iter().map(get));
        Ok(record([
            ("centre", field(|of| of.centre)?),
            ("count", field(|of| of.count)?),
            ("squares", field(|of| of.squares)?),
            ("least", field(|of| of.least)?),
            ("greatest", field(|of| of.greatest)?),
        ]))
    })
}

#[extendr]
fn native_scale(x: Robj, resident: bool) -> Robj {
    call(|job| array(job, scale::scale(job, Input::new(&x).source(), resident)?))
}

#[extendr]
fn native_mean_ranks(x: Robj) -> Robj {
    call(|job| matrix(job, cov::mean_ranks(job, Input::new(&x).source())?))
}

/// Kendall's covariances, or else Pearson's on the rows that each pair has.
#[extendr]
fn native_cov(x: Robj, y: Robj, is_kendall: bool) -> Robj {
    call(|job| {
        let (x, y) = (Input::new(&x), Input::optional(&y));
        let statistic = if is_kendall { cov::kendall } else { cov::pairwise };
        matrix(job, statistic(job, x.source(), y.as_ref().map(Input::source))?)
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
        let (x, y) = (Input::new(&x), Input::optional(&y));
        information::mutual_information(job, x.source(), y.as_ref().map(Input::source), bins, order)
            .and_then(|found| matrix(job, found))
    })
}

extendr_module! {
    mod pairs;
    fn native_cor;
    fn native_moments;
    fn native_scale;
    fn native_mean_ranks;
    fn native_cov;
    fn native_granger;
    fn native_mutual_information;
}
