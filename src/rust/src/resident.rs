//! Entry points for matrices that stay on the card. `NULL` means that the CPU was chosen.

use crate::altrep;
use crate::boundary::call;
use crate::convert::{Input, items, named, on_card, positions, reals, resident, shaped};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::Named;
use gpurs_core::data::{Resident, Source};
use gpurs_core::ops::resident::{self, Change, Function, Layout, Operator, Stage};

fn or_null(result: Option<Resident>, is_logical: bool) -> Robj {
    result.map_or(().into(), |values| on_card(values, is_logical))
}

fn flat(x: &Robj) -> Source<'_> {
    shaped(x, x.len(), 1)
}

/// The matrix, or without `cols` all its values as one column.
fn subscripted<'a>(x: &'a Input, all: &'a Robj, cols: &Robj) -> Source<'a> {
    if cols.is_null() { flat(all) } else { x.source() }
}

/// Whether the operator or function of this name has a kernel.
#[extendr]
fn native_has_kernel(name: &str) -> bool {
    Operator::from_name(name).is_some() || Function::from_name(name).is_some()
}

#[extendr]
fn native_is_resident(x: Robj) -> bool {
    resident(&x).is_some()
}

/// For tests: see [`gpurs_core::bytes_moved`].
#[extendr]
fn native_bytes_moved() -> Vec<f64> {
    gpurs_core::bytes_moved().map(|bytes| bytes as f64).to_vec()
}

/// For the benchmark: see [`gpurs_core::take_most_held`].
#[extendr]
fn native_take_most_held() -> f64 {
    gpurs_core::take_most_held() as f64
}

#[extendr]
fn native_upload(x: Robj) -> Robj {
    call(|job| Ok(or_null(resident::copy(job, Input::new(&x).source(), None)?, x.is_logical())))
}

#[extendr]
fn native_upload_if_roomy(x: Robj, spare: f64) -> Robj {
    call(|job| {
        Ok(or_null(resident::copy(job, Input::new(&x).source(), Some(spare as usize))?, false))
    })
}

/// The values of a resident vector, without attributes.
#[extendr]
fn native_download(x: Robj) -> Robj {
    call(|job| altrep::download(job, resident(&x).expect("a resident matrix"), x.is_logical()))
}

/// `x[rows, cols]`, or `x[rows]` as a column if `cols` is `NULL`.
#[extendr]
fn native_gather(x: Robj, rows: Robj, cols: Robj) -> Robj {
    call(|job| {
        let (input, listed) = (Input::new(&x), [positions(job, &rows)?, positions(job, &cols)?]);
        let source = subscripted(&input, &x, &cols);
        let source = listed[0].as_ref().map_or(source, |rows| source.with_rows(rows));
        let source = listed[1].as_ref().map_or(source, |cols| source.with_cols(cols));
        Ok(or_null(resident::copy(job, source, None)?, x.is_logical()))
    })
}

/// `x` with the same cells set to the values.
#[extendr]
fn native_scatter(x: Robj, rows: Robj, cols: Robj, values: Robj) -> Robj {
    call(|job| {
        let (input, listed) = (Input::new(&x), [positions(job, &rows)?, positions(job, &cols)?]);
        let source = subscripted(&input, &x, &cols);
        let [rows, cols] = listed.each_ref().map(|list| list.as_deref().unwrap_or(&[0]));
        let change = Change::Block { rows, cols, values: flat(&values) };
        Ok(or_null(resident::assign(job, source, change)?, x.is_logical()))
    })
}

#[extendr]
fn native_set_where(x: Robj, mask: Robj, value: Robj) -> Robj {
    call(|job| {
        let change = Change::Where { mask: flat(&mask), value: reals(&value)[0] };
        Ok(or_null(resident::assign(job, flat(&x), change)?, x.is_logical()))
    })
}

#[extendr]
fn native_transpose(x: Robj) -> Robj {
    call(|job| Ok(or_null(resident::transpose(job, Input::new(&x).source())?, x.is_logical())))
}

/// `parts` is a list of matrices.
#[extendr]
fn native_bind(parts: List, by_rows: bool, is_logical: bool) -> Robj {
    call(|job| {
        let parts = job.listed(parts.values())?;
        let inputs = job.listed(parts.iter().map(Input::new))?;
        let sources = job.listed(inputs.iter().map(Input::source))?;
        Ok(or_null(resident::bind(job, &sources, by_rows)?, is_logical))
    })
}

/// With `by_column`, `b` has a value for each column.
#[extendr]
fn native_arithmetic(
    operation: Robj,
    a: Robj,
    b: Robj,
    by_column: bool,
    shape: Vec<i32>,
    is_logical: bool,
) -> Robj {
    call(|job| {
        let shape = (shape[0] as usize, shape[1] as usize);
        assert!(!by_column || b.len() == shape.1, "one value for each column");
        let layout = if by_column { Layout::ByColumn } else { Layout::Recycled };
        let operands = [(flat(&a), Layout::Recycled), (flat(&b), layout)];
        Ok(or_null(resident::arithmetic(job, named(&operation), operands, shape)?, is_logical))
    })
}

/// Each stage is the name of a function, or a list of an operand and its layout.
#[extendr]
fn native_evaluate(stages: Robj, shape: Vec<i32>) -> Robj {
    call(|job| {
        let listed = |stage: Robj| if stage.is_list() { items(&stage) } else { vec![stage] };
        let parts: Vec<Vec<Robj>> = items(&stages).into_iter().map(listed).collect();
        let stages = parts.iter().map(|parts| match parts[0].as_str().map(Operator::from_name) {
            None => Stage::Operand(flat(&parts[0]), named(&parts[1])),
            Some(Some(operator)) => Stage::Operator(operator),
            Some(None) => Stage::Function(named(&parts[0])),
        });
        let shape = (shape[0] as usize, shape[1] as usize);
        Ok(or_null(resident::evaluate(job, &stages.collect::<Vec<_>>(), shape)?, false))
    })
}

#[extendr]
fn native_mathematics(name: Robj, x: Robj, is_logical: bool) -> Robj {
    call(|job| {
        let result = resident::mathematics(job, named(&name), Input::new(&x).source())?;
        result.map_or(Ok(().into()), |(values, made_nan)| {
            Ok(list!(values = on_card(values, is_logical), made_nan = made_nan).into())
        })
    })
}

#[extendr]
fn native_sums(x: Robj, statistic: Robj, of_rows: bool, skip_nan: bool) -> Robj {
    call(|job| {
        resident::sums(job, Input::new(&x).source(), named(&statistic), of_rows, skip_nan)?
            .map_or(Ok(().into()), |sums| copy_reals(job, sums.iter().map(|sums| sums[0])))
    })
}

extendr_module! {
    mod resident;
    fn native_has_kernel;
    fn native_is_resident;
    fn native_bytes_moved;
    fn native_take_most_held;
    fn native_upload;
    fn native_upload_if_roomy;
    fn native_download;
    fn native_gather;
    fn native_scatter;
    fn native_set_where;
    fn native_transpose;
    fn native_bind;
    fn native_arithmetic;
    fn native_evaluate;
    fn native_mathematics;
    fn native_sums;
}
