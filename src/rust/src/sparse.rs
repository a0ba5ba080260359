//! Entry points for sparse matrices, which come as the list of slots that `sparse_slots()` makes.

use crate::boundary::call;
use crate::convert::{Input, array, integers, matrix, named, reals, record, shaped};
use extendr_api::prelude::*;
use gpurs_core::ops::sparse::{self, OnCard, Sparse, Timing};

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

extendr_module! {
    mod sparse;
    fn native_sparse_check;
    fn native_sparse_is_resident;
    fn native_sparse_upload;
    fn native_sparse_product;
    fn native_sparse_trial;
}
