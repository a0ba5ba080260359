//! Entry points that rearrange, sort and summarise arrays. Their results have no attributes.

use crate::boundary::call;
use crate::convert::{Input, integers, items, matrix, named, reals, values_of};
use crate::vectors::{copy_reals, integer_vector, real_vector};
use extendr_api::prelude::*;
use extendr_ffi::SEXPTYPE;
use gpurs_core::Owner;
use gpurs_core::data::Values;
use gpurs_core::ops::arrays;
use gpurs_core::ops::product::flat_product;

/// A vector of `len` values of the type of `x`. The same `fill` is compiled for each type.
macro_rules! rearranged {
    ($job:ident, $x:ident, $len:expr, |$from:ident, $out:ident| $fill:expr) => {
        match values_of(&$x) {
            Values::Real($from) => real_vector($job, $len, |$out| $fill),
            Values::Integer($from) => {
                let kind = if $x.is_logical() { SEXPTYPE::LGLSXP } else { SEXPTYPE::INTSXP };
                integer_vector($job, kind, $len, |$out| $fill)
            }
        }
    };
}

#[extendr]
fn native_permute(x: Robj, shape: Robj, order: Robj) -> Robj {
    call(|job| {
        let shape: Vec<usize> = integers(&shape).iter().map(|&len| len as usize).collect();
        let order: Vec<usize> = integers(&order).iter().map(|&axis| axis as usize - 1).collect();
        rearranged!(job, x, x.len(), |from, out| arrays::permute(job, from, (&shape, &order), out))
    })
}

#[extendr]
fn native_submatrix(x: Robj, rows: Robj, cols: Robj) -> Robj {
    call(|job| {
        let (picks, len) = ([integers(&rows), integers(&cols)], rows.len() * cols.len());
        rearranged!(job, x, len, |from, out| arrays::gather(job, (from, x.nrows()), picks, out))
    })
}

#[extendr]
fn native_flat_product(a: Robj, b: Robj) -> Robj {
    call(|job| {
        let fill = |out: &mut [f64]| flat_product(job, (reals(&a), a.nrows()), reals(&b), out);
        real_vector(job, a.nrows() * b.ncols(), fill)
    })
}

#[extendr]
fn native_lower_triangle(x: Robj) -> Robj {
    let n = x.nrows();
    call(|job| {
        real_vector(job, n * (n - 1) / 2, |out| arrays::lower_triangle(job, reals(&x), n, out))
    })
}

#[extendr]
fn native_order(x: Robj, is_falling: bool) -> Robj {
    call(|job| {
        let fill = |out: &mut [i32]| arrays::order(job, reals(&x), is_falling, out);
        integer_vector(job, SEXPTYPE::INTSXP, x.len(), fill)
    })
}

#[extendr]
fn native_rank(x: Robj, ties: Robj) -> Robj {
    call(|job| real_vector(job, x.len(), |out| arrays::rank(job, reals(&x), named(&ties), out)))
}

/// Also gives `NULL` for a zero among zeros of both signs, since R's depends on how it sorts.
#[extendr]
fn native_select(x: Robj, places: Robj) -> Robj {
    call(|job| {
        let places = job.listed(reals(&places).iter().map(|&place| place as usize - 1))?;
        let found = arrays::select(job, reals(&x), &places)?;
        let found =
            found.filter(|found| !found.contains(&0.0) || !arrays::has_negative_zero(reals(&x)));
        found.map_or(Ok(().into()), |found| copy_reals(job, found.into_iter()))
    })
}

#[extendr]
fn native_summarise(x: Robj, of_rows: bool, summary: Robj, skips_gaps: bool) -> Robj {
    call(|job| {
        let (input, how) = (Input::new(&x), (named(&summary), skips_gaps));
        let lines = if of_rows { x.nrows() } else { x.ncols() };
        real_vector(job, lines, |out| arrays::summarise(job, (input.source(), of_rows), how, out))
    })
}

#[extendr]
fn native_spline_basis(x: Robj, knots: Robj, order: usize, reflectors: Robj, cols: usize) -> Robj {
    call(|job| {
        let reflectors = items(&reflectors);
        let reflectors = &job.listed(reflectors.iter().map(reals))?;
        let mut basis = job.result(x.len(), cols)?;
        let splines = arrays::Splines { knots: reals(&knots), order, reflectors };
        splines.write(job, reals(&x), basis.view_mut())?;
        matrix(job, basis)
    })
}

extendr_module! {
    mod arrays;
    fn native_permute;
    fn native_submatrix;
    fn native_flat_product;
    fn native_lower_triangle;
    fn native_order;
    fn native_rank;
    fn native_select;
    fn native_summarise;
    fn native_spline_basis;
}
