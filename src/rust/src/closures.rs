//! Changes a function's code in place, so that all who hold the function see it.
//!
//! A closure and a piece of byte code each have the layout of a pair. Its second member is the
//! closure's code, or the byte code's constants. `R/accelerate-stubs.R` checks that before it writes.

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, SET_TAG, SETCDR, SEXP, SEXPTYPE, TAG, TYPEOF};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn SETCAR(pair: SEXP, value: SEXP) -> SEXP;
}

fn is_known(x: &Robj) -> bool {
    // SAFETY: any object has a type.
    matches!(unsafe { TYPEOF(x.get()) }, SEXPTYPE::CLOSXP | SEXPTYPE::BCODESXP)
}

/// A closure's code, or the constants of byte code. Otherwise `NULL`.
#[extendr]
fn native_contents(x: Robj) -> Robj {
    // SAFETY: see above.
    if is_known(&x) { unsafe { Robj::from_sexp(CDR(x.get())) } } else { ().into() }
}

#[extendr]
fn native_set_contents(x: Robj, contents: Robj) {
    if is_known(&x) {
        // SAFETY: see above. The call counts references, and tells the collector.
        unsafe { SETCDR(x.get(), contents.get()) };
    }
}

/// Makes a closure the same as another, for all who hold it.
#[extendr]
fn native_become(f: Function, other: Function) {
    // SAFETY: see above. The R side gives closures.
    unsafe {
        let (f, other) = (f.get(), other.get());
        SETCAR(f, CAR(other));
        SETCDR(f, CDR(other));
        SET_TAG(f, TAG(other));
    }
}

extendr_module! {
    mod closures;
    fn native_contents;
    fn native_set_contents;
    fn native_become;
}
