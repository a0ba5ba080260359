//! A double or logical vector whose values are on the card.
//!
//! R sees an ordinary vector. Its first datum points to the [`Kept`] values, which copies share and
//! nothing changes. Its second is a copy on the host, made when R asks for a pointer. What is done
//! through a writable pointer cannot be seen, so a vector that gives one lets go of the card, and
//! is from then on its second datum alone.
//!
//! The classes have no serialised state, so `saveRDS()` writes plain values that any R can read.

use crate::boundary::or_raise;
use crate::session::call_back;
use crate::vectors::{integer_vector, vector as as_vector};
use extendr_api::prelude::*;
use extendr_ffi::{self as ffi, R_NilValue, R_altrep_class_t, R_xlen_t, Rboolean, SEXP, SEXPTYPE};
use gpurs_core::data::Resident;
use gpurs_core::runtime::Job;
use gpurs_core::{Owner, Result, ViewMut};
use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::ptr::{null, null_mut};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn gpurs_altrep_kind(vector: SEXP) -> SEXP;
}

struct Kept {
    /// Logical values are 0, 1 and NA.
    values: Resident,
    /// How many values have been fetched one at a time.
    reads: Cell<usize>,
}

thread_local! {
    /// For doubles, then for logicals.
    static CLASSES: Cell<[R_altrep_class_t; 2]> = const { Cell::new([R_altrep_class_t { ptr: null_mut() }; 2]) };
    /// The classes of R's own that it puts around a shared vector to change its attributes.
    static WRAPPERS: OnceCell<Vec<SEXP>> = const { OnceCell::new() };
}

/// # Safety
/// For this and all below: `vector` must be of our classes, and outlive `'a`.
unsafe fn kept<'a>(vector: SEXP) -> Option<&'a Kept> {
    // SAFETY: `new` put a boxed `Kept` there, which only the finalizer takes away.
    unsafe {
        let pointer = ffi::R_altrep_data1(vector);
        (pointer != R_NilValue).then(|| &*ffi::R_ExternalPtrAddr(pointer).cast())
    }
}

unsafe fn on_host(vector: SEXP) -> Option<SEXP> {
    // SAFETY: see `kept`.
    unsafe { Some(ffi::R_altrep_data2(vector)).filter(|&copy| copy != R_NilValue) }
}

fn as_logical(value: f64) -> i32 {
    if value.is_nan() { i32::MIN } else { value as i32 }
}

/// The values as an ordinary vector of doubles or logicals.
pub fn download(job: &Job, values: &Resident, is_logical: bool) -> Result<Robj> {
    let mut copy = job.result(values.view().len(), 1)?;
    values.download(job, 0, copy.view_mut())?;
    if !is_logical {
        return as_vector(job, copy);
    }
    integer_vector(job, SEXPTYPE::LGLSXP, copy.rows(), |out| {
        job.each_chunk(out, 1 << 18, |start, out| {
            out.iter_mut().zip(&copy.values()[start..]).for_each(|(to, &v)| *to = as_logical(v));
        })
    })
}

unsafe extern "C" fn length(vector: SEXP) -> R_xlen_t {
    // SAFETY: R calls our methods on our classes alone, and one of the data is always there.
    unsafe {
        match kept(vector) {
            Some(kept) => kept.values.view().len() as R_xlen_t,
            None => ffi::Rf_xlength(ffi::R_altrep_data2(vector)),
        }
    }
}

unsafe extern "C" fn values_if_here(vector: SEXP) -> *const c_void {
    // SAFETY: as in `length`.
    unsafe { on_host(vector).map_or(null(), |copy| ffi::DATAPTR_RO(copy)) }
}

unsafe extern "C" fn values(vector: SEXP, writable: Rboolean) -> *mut c_void {
    // SAFETY: as in `length`. This frame holds nothing that needs dropping.
    unsafe {
        if let (None, Some(kept)) = (on_host(vector), kept(vector)) {
            let is_logical = ffi::TYPEOF(vector) == SEXPTYPE::LGLSXP;
            or_raise(|job| {
                download(job, &kept.values, is_logical)
                    .map(|copy| ffi::R_set_altrep_data2(vector, copy.get()))
            });
        }
        if writable != Rboolean::FALSE {
            ffi::R_set_altrep_data1(vector, R_NilValue);
        }
        values_if_here(vector).cast_mut()
    }
}

/// One value, unless the host has them all. Once single reads have cost about as much as a download
/// would, that is made instead.
unsafe fn fetched(vector: SEXP, at: R_xlen_t) -> Option<f64> {
    // SAFETY: as in `values`.
    unsafe {
        let kept = kept(vector).filter(|_| on_host(vector).is_none())?;
        if kept.reads.replace(kept.reads.get() + 1) > 8 + (kept.values.view().len() >> 16) {
            values(vector, Rboolean::FALSE);
            return None;
        }
        Some(or_raise(|job| {
            let mut value = [0.0];
            kept.values
                .download(job, at as usize, ViewMut::new(&mut value, 1, 1))
                .map(|()| value[0])
        }))
    }
}

unsafe extern "C" fn real_at(vector: SEXP, at: R_xlen_t) -> f64 {
    // SAFETY: as in `length`. R has checked the position.
    unsafe {
        fetched(vector, at).unwrap_or_else(|| *values_if_here(vector).cast::<f64>().offset(at))
    }
}

unsafe extern "C" fn logical_at(vector: SEXP, at: R_xlen_t) -> i32 {
    // SAFETY: as in `real_at`.
    unsafe {
        let here = || *values_if_here(vector).cast::<i32>().offset(at);
        fetched(vector, at).map_or_else(here, as_logical)
    }
}

/// R copies the attributes. Null leaves the values to it too.
unsafe extern "C" fn duplicate(vector: SEXP, _deep: Rboolean) -> SEXP {
    // SAFETY: as in `length`. The original keeps the pointer alive.
    unsafe {
        if on_host(vector).is_some() {
            return null_mut();
        }
        let class = CLASSES.get()[usize::from(ffi::TYPEOF(vector) == SEXPTYPE::LGLSXP)];
        ffi::R_new_altrep(class, ffi::R_altrep_data1(vector), R_NilValue)
    }
}

unsafe extern "C" fn finalize(pointer: SEXP) {
    // SAFETY: R finalizes each pointer once, when nothing can reach it.
    drop(unsafe { Box::from_raw(ffi::R_ExternalPtrAddr(pointer).cast::<Kept>()) });
}

pub fn register(library: *mut ffi::DllInfo) {
    // SAFETY: the names end in NUL, and the methods have R's signatures.
    unsafe {
        let real = ffi::R_make_altreal_class(c"resident".as_ptr(), c"gpurs".as_ptr(), library);
        let logical = ffi::R_make_altlogical_class(c"mask".as_ptr(), c"gpurs".as_ptr(), library);
        for class in [real, logical] {
            ffi::R_set_altrep_Length_method(class, Some(length));
            ffi::R_set_altrep_Duplicate_method(class, Some(duplicate));
            ffi::R_set_altvec_Dataptr_method(class, Some(values));
            ffi::R_set_altvec_Dataptr_or_null_method(class, Some(values_if_here));
        }
        ffi::R_set_altreal_Elt_method(real, Some(real_at));
        ffi::R_set_altlogical_Elt_method(logical, Some(logical_at));
        CLASSES.set([real, logical]);
    }
}

/// Learns the classes of R's wrappers from some vectors that it has wrapped.
fn wrapper_classes() -> Vec<SEXP> {
    let samples = call_back("wrapped_vectors", &[]).and_then(|samples| samples.as_list());
    // SAFETY: each is checked to have a class, and R keeps its classes for good.
    let class = |sample: Robj| unsafe {
        (ffi::ALTREP(sample.get()) != 0).then(|| gpurs_altrep_kind(sample.get()))
    };
    samples.iter().flat_map(List::values).filter_map(class).collect()
}

pub fn new(values: Resident, is_logical: bool) -> Robj {
    WRAPPERS.with(|classes| _ = classes.get_or_init(wrapper_classes));
    let class = CLASSES.get()[usize::from(is_logical)];
    // SAFETY: the pointer is protected while R allocates, and its finalizer owns the box.
    unsafe {
        let address = Box::into_raw(Box::new(Kept { values, reads: Cell::new(0) })).cast();
        let pointer = Robj::from_sexp(ffi::R_MakeExternalPtr(address, R_NilValue, R_NilValue));
        ffi::R_RegisterCFinalizerEx(pointer.get(), Some(finalize), Rboolean::FALSE);
        Robj::from_sexp(ffi::R_new_altrep(class, pointer.get(), R_NilValue))
    }
}

/// A vector's values on the card, if it is ours or R's wrapper around ours.
///
/// # Safety
/// `vector` must outlive `'a`, and give no writable pointer meanwhile.
pub unsafe fn resident<'a>(mut vector: SEXP) -> Option<&'a Resident> {
    // SAFETY: the classes are checked, and a wrapper keeps what it wraps in its first datum.
    unsafe {
        while ffi::ALTREP(vector) != 0 {
            let is_of = |class| ffi::R_altrep_inherits(vector, class) != Rboolean::FALSE;
            if CLASSES.get().into_iter().any(is_of) {
                return kept(vector).map(|kept| &kept.values);
            }
            let class = gpurs_altrep_kind(vector);
            if !WRAPPERS.with(|known| known.get().is_some_and(|known| known.contains(&class))) {
                break;
            }
            vector = ffi::R_altrep_data1(vector);
        }
        None
    }
}
