//! Entry points for statistics of columns, and of pairs of them.

use crate::boundary::call;
use crate::convert::{Input, array, integers, matrix, named, record};
use crate::vectors::{copy_integers, copy_reals, integer_vector};
use extendr_api::prelude::*;
use extendr_ffi::SEXPTYPE;
use gpurs_core::Result;
use gpurs_core::ops::cov::{self, Method, Request};
use gpurs_core::ops::scale::{self, Moments};
use gpurs_core::ops::{cor, granger, information};
use gpurs_core::runtime::Job;

/// What `work` makes of a list of `x`, `y`, any `rows` from `native_complete_rows`, the `method`, and
/// whether it is `pairwise` and `single`.
fn with_request(request: &List, work: impl FnOnce(&Job, Request) -> Result<Robj>) -> Robj {
    call(|job| {
        let [x, y, rows, method, pairwise, single] =
            ["x", "y", "rows", "method", "pairwise", "single"]
                .map(|name| request.iter().find(|part| part.0 == name).expect("a part").1);
        let (x, y) = (Input::new(&x), Input::optional(&y));
        // SAFETY: every bit pattern is valid in both types, which have one size.
        let rows = (!rows.is_null()).then(|| unsafe { integers(&rows).align_to::<u32>().1 });
        let [x, y] = [Some(&x), y.as_ref()].map(|input| {
            input.map(Input::source).map(|all| rows.map_or(all, |rows| all.with_rows(rows)))
        });
        let [pairwise, single] = [pairwise, single].map(|flag| flag.as_bool().expect("a flag"));
        work(
            job,
            Request { x: x.expect("x is given"), y, method: named(&method), pairwise, single },
        )
    })
}

/// The rows without a missing value, counted from zero.
#[extendr]
fn native_complete_rows(x: Robj, y: Robj) -> Robj {
    call(|job| {
        let inputs = [Some(Input::new(&x)), Input::optional(&y)];
        let sides: Vec<_> = inputs.iter().flatten().map(Input::source).collect();
        let is_complete = cov::complete_rows(job, &sides)?;
        let rows = (0..).zip(&is_complete).filter(|(_, is)| **is);
        integer_vector(job, SEXPTYPE::INTSXP, rows.clone().count(), |out| {
            out.iter_mut().zip(rows).for_each(|(out, (row, _))| *out = row);
            Ok(())
        })
    })
}

/// With `tests`, also the `pairs` and any `ts`.
#[extendr]
fn native_cor(request: List, tests: bool) -> Robj {
    with_request(&request, |job, request| {
        let (rows, cols) = request.shape();
        job.require::<[f64; 3]>(rows, if tests { cols } else { 0 })?;
        let pairs = tests.then(|| cor::pair_counts(job, request)).transpose()?;
        let found = cor::cor(job, request)?;
        let tested = pairs.as_ref().filter(|_| request.method != Method::Kendall);
        let ts =
            tested.map(|pairs| cor::t_statistics(job, &found.coefficients, pairs)).transpose()?;
        let [ts, pairs] =
            [ts, pairs].map(|part| part.map_or(Ok(().into()), |part| matrix(job, part)));
        Ok(record([
            ("coefficients", matrix(job, found.coefficients)?),
            ("ts", ts?),
            ("pairs", pairs?),
            ("met_constant", found.met_constant.into()),
        ]))
    })
}

#[extendr]
fn native_cov(request: List, resident: bool) -> Robj {
    with_request(&request, |job, request| {
        let found = cov::cov(job, request, resident)?;
        let [x, y] =
            found.gaps.map(|cols| copy_integers(job, cols.into_iter().map(|col| col as i32 + 1)));
        Ok(record([("values", array(job, found.values)?), ("x_gaps", x?), ("y_gaps", y?)]))
    })
}

/// Of the values of each column that are not missing.
#[extendr]
fn native_column_summaries(x: Robj) -> Robj {
    call(|job| {
        let x = Input::new(&x);
        let found = scale::moments(job, x.source(), Some(&job.filled(0.0, x.source().cols())?))?;
        let field = |get: fn(&Moments) -> f64| copy_reals(job, found.iter().map(get));
        Ok(record([
            ("count", field(|of| of.count)?),
            ("sum", field(|of| of.sum)?),
            ("least", field(|of| of.least)?),
            ("greatest", field(|of| of.greatest)?),
        ]))
    })
}

/// The same, with the bits of R's own loops.
#[extendr]
fn native_column_statistic(x: Robj, statistic: Robj) -> Robj {
    call(|job| {
        let found = scale::sums(job, Input::new(&x).source(), named(&statistic))?;
        let [values, count] = [0, 1].map(|k| copy_reals(job, found.iter().map(|sums| sums[k])));
        Ok(record([("values", values?), ("count", count?)]))
    })
}

#[extendr]
fn native_scale(x: Robj, resident: bool) -> Robj {
    call(|job| array(job, scale::scale(job, Input::new(&x).source(), resident)?))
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
    fn native_complete_rows;
    fn native_cor;
    fn native_column_summaries;
    fn native_column_statistic;
    fn native_scale;
    fn native_cov;
    fn native_granger;
    fn native_mutual_information;
}
