//! Entry points that take sparse matrices, which come as the list of slots that `sparse_slots()` makes.

use crate::boundary::call;
use crate::convert::{Input, array, integers, items, matrix, named, reals, record, shaped};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::ops::lanczos::{self, Control, Leading, Problem};
use gpurs_core::ops::sparse::{self, OnCard, Sparse, Stored, Timing};

pub fn parts(slots: List) -> Vec<Robj> {
    slots.values().collect()
}

pub fn borrow(parts: &[Robj]) -> Sparse<'_> {
    let [rows, cols] = [0, 1].map(|margin| integers(&parts[0])[margin] as usize);
    Sparse {
        rows,
        cols,
        starts: integers(&parts[1]),
        indices: integers(&parts[2]),
        values: reals(&parts[3]),
    }
}

/// The copy that a handle stands for. A handle that was saved and read back has none.
fn on_card(handle: &Robj) -> Option<ExternalPtr<OnCard>> {
    // SAFETY: the type is checked first.
    let is_live = handle.is_external_pointer()
        && !unsafe { extendr_ffi::R_ExternalPtrAddr(handle.get()) }.is_null();
    is_live.then(|| ExternalPtr::try_from(handle).ok()).flatten()
}

#[extendr]
fn native_sparse_check(slots: List) -> Robj {
    call(|job| borrow(&parts(slots)).check(job).map(Robj::from))
}

#[extendr]
fn native_sparse_is_resident(handle: Robj) -> bool {
    on_card(&handle).is_some()
}

/// Gives a handle, or `NULL` if the CPU was chosen.
#[extendr]
fn native_sparse_upload(slots: List) -> Robj {
    call(|job| {
        Ok(sparse::upload(job, borrow(&parts(slots)))?
            .map_or(().into(), |copy| ExternalPtr::new(copy).into()))
    })
}

/// `count` is the number of columns of `b`.
#[extendr]
fn native_sparse_product(
    slots: List,
    transposed: bool,
    handle: Robj,
    b: Robj,
    count: usize,
    resident: bool,
) -> Robj {
    call(|job| {
        let parts = parts(slots);
        let a = borrow(&parts);
        let b = shaped(&b, if transposed { a.rows } else { a.cols }, count);
        sparse::product(job, (a, transposed), on_card(&handle).as_deref(), b, resident)
            .and_then(|found| array(job, found))
    })
}

/// For tests and training: see [`Timing`]. A kernel of `NULL` is the dispatcher's choice.
#[extendr]
fn native_sparse_trial(
    slots: List,
    handle: Robj,
    b: Robj,
    kernel: Robj,
    products: usize,
    measure: bool,
) -> Robj {
    call(|job| {
        let timing =
            Timing { kernel: (!kernel.is_null()).then(|| named(&kernel)), products, measure };
        let kept = on_card(&handle).expect("a matrix on the card");
        let (values, seconds) =
            sparse::try_out(job, borrow(&parts(slots)), &kept, Input::new(&b).source(), timing)?;
        Ok(record([("values", matrix(job, values)?), ("seconds", seconds.into())]))
    })
}

/// The means of the columns, or about a `centre` their sums of squares.
#[extendr]
fn native_sparse_moments(slots: List, centre: Robj) -> Robj {
    call(|job| {
        let (parts, centre) = (parts(slots), reals(&centre));
        let a = borrow(&parts);
        let found = match centre {
            [] => a.column_sums(job, |_, value| value / a.rows as f64),
            _ => a.column_sums(job, |col, value| (value - centre[col]).powi(2)),
        };
        copy_reals(job, found?.into_iter())
    })
}

/// `a` is dense, or else the handle of the matrix that has these `slots`.
pub fn with_stored<R>(a: &Robj, slots: &Robj, work: impl FnOnce(Stored) -> R) -> R {
    match slots.as_list().filter(|_| !slots.is_null()) {
        Some(slots) => work(Stored::Sparse(borrow(&parts(slots)), on_card(a).as_deref())),
        None => work(Stored::Dense(Input::new(a).source())),
    }
}

/// `counts` are the left vectors, the right ones, the columns of a basis and the most restarts.
#[extendr]
fn native_lanczos(
    a: Robj,
    slots: Robj,
    standard: Robj,
    start: Robj,
    counts: Robj,
    tolerance: f64,
) -> Robj {
    call(|job| {
        let standard = items(&standard);
        let [left, right, work, most_restarts] =
            [0, 1, 2, 3].map(|at| integers(&counts)[at] as usize);
        let solve = |a: Stored| {
            lanczos::leading(
                job,
                Problem {
                    a,
                    centre: reals(&standard[0]),
                    scale: reals(&standard[1]),
                    start: reals(&start),
                    control: Control { wanted: [left, right], work, tolerance, most_restarts },
                },
            )
        };
        let Leading { values, vectors: [u, v], restarts, products, has_converged } =
            with_stored(&a, &slots, solve)?;
        Ok(record([
            ("d", copy_reals(job, values.into_iter())?),
            ("u", matrix(job, u)?),
            ("v", matrix(job, v)?),
            ("iter", (restarts as i32).into()),
            ("mprod", (products as i32).into()),
            ("has_converged", has_converged.into()),
        ]))
    })
}

extendr_module! {
    mod sparse;
    fn native_sparse_check;
    fn native_sparse_is_resident;
    fn native_sparse_upload;
    fn native_sparse_product;
    fn native_sparse_trial;
    fn native_sparse_moments;
    fn native_lanczos;
}
