//! A double vector whose values are on the card.
//!
//! R sees an ordinary vector, and the values are downloaded if it asks for them. The class has no
//! serialised state of its own, so `saveRDS()` writes plain numbers that any R can read back.

use crate::{boundary, jump};
use extendr_api::prelude::*;
use extendr_ffi::{self as ffi, R_altrep_class_t, R_xlen_t, Rboolean, SEXP};
use gpurs_core::Owner;
use gpurs_core::data::Resident;
use std::cell::Cell;
use std::ffi::{c_char, c_void};

unsafe extern "C" {
    fn Rf_error(format: *const c_char, ...) -> !;
}

thread_local! {
    static CLASS: Cell<R_altrep_class_t> = const { Cell::new(R_altrep_class_t { ptr: std::ptr::null_mut() }) };
}

/// # Safety
/// `vector` must be of our class, and outlive `'a`.
unsafe fn contents<'a>(vector: SEXP) -> &'a Resident {
    // SAFETY: `new` put a boxed `Resident` there, which only the finalizer takes away.
    unsafe { &*ffi::R_ExternalPtrAddr(ffi::R_altrep_data1(vector)).cast() }
}

unsafe extern "C" fn length(vector: SEXP) -> R_xlen_t {
    // SAFETY: R calls our methods on our class alone.
    unsafe { contents(vector) }.view().len() as R_xlen_t
}

unsafe extern "C" fn values_if_here(vector: SEXP) -> *const c_void {
    // SAFETY: as in `length`.
    unsafe { contents(vector) }
        .downloaded()
        .map_or(std::ptr::null(), |values| values.as_ptr().cast())
}

/// The vector is marked as shared, so R copies it before writing.
unsafe extern "C" fn values(vector: SEXP, _writable: Rboolean) -> *mut c_void {
    let mut message = [0u8; 256];
    // SAFETY: as in `length`. Nothing that needs dropping is alive when R jumps.
    unsafe {
        if values_if_here(vector).is_null()
            && let Err(error) = boundary::attempt(|job| contents(vector).host_copy(job).map(drop))
        {
            message
                .iter_mut()
                .zip(error.message.bytes().take(255))
                .for_each(|(to, byte)| *to = byte);
        }
        if jump::take_caught() {
            jump::resume();
        }
        if message[0] != 0 {
            Rf_error(c"%s".as_ptr(), message.as_ptr());
        }
        values_if_here(vector).cast_mut()
    }
}

unsafe extern "C" fn finalize(pointer: SEXP) {
    // SAFETY: R finalizes each pointer once, when nothing can reach it.
    drop(unsafe { Box::from_raw(ffi::R_ExternalPtrAddr(pointer).cast::<Resident>()) });
}

pub fn register(library: *mut ffi::DllInfo) {
    // SAFETY: the names end in NUL, and the methods have R's signatures.
    unsafe {
        let class = ffi::R_make_altreal_class(c"resident".as_ptr(), c"gpurs".as_ptr(), library);
        ffi::R_set_altrep_Length_method(class, Some(length));
        ffi::R_set_altvec_Dataptr_method(class, Some(values));
        ffi::R_set_altvec_Dataptr_or_null_method(class, Some(values_if_here));
        CLASS.set(class);
    }
}

pub fn new(resident: Resident) -> Robj {
    // SAFETY: the pointer is protected while R allocates, and its finalizer owns the box.
    unsafe {
        let address = Box::into_raw(Box::new(resident)).cast();
        let pointer =
            Robj::from_sexp(ffi::R_MakeExternalPtr(address, ffi::R_NilValue, ffi::R_NilValue));
        ffi::R_RegisterCFinalizerEx(pointer.get(), Some(finalize), Rboolean::FALSE);
        let vector =
            Robj::from_sexp(ffi::R_new_altrep(CLASS.get(), pointer.get(), ffi::R_NilValue));
        ffi::MARK_NOT_MUTABLE(vector.get());
        vector
    }
}

pub fn resident(vector: &Robj) -> Option<&Resident> {
    // SAFETY: the class is checked, and the borrow keeps the vector alive.
    unsafe {
        let is_ours = ffi::R_altrep_inherits(vector.get(), CLASS.get()) != Rboolean::FALSE;
        is_ours.then(|| contents(vector.get()))
    }
}
