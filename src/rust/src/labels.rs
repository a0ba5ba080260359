//! Names and levels that are spelled out only when they are read, however often R copies them.
//!
//! R sees an ordinary character vector. Its first datum is one that R itself has put off spelling,
//! or else has the numbers of some rows and then how often each had been drawn before. Its second
//! has the labels that have been asked for, and blanks for the others. Once it has all, the first
//! is gone.

use crate::boundary::call;
use crate::convert::integers;
use crate::vectors::integer_vector;
use extendr_api::prelude::*;
use extendr_ffi::{self as ffi, R_NilValue, R_altrep_class_t, R_xlen_t, Rboolean, SEXP, SEXPTYPE};
use std::cell::Cell;
use std::ffi::c_void;
use std::io::Write;
use std::ptr::null_mut;

thread_local! {
    static CLASS: Cell<R_altrep_class_t> = const { Cell::new(R_altrep_class_t { ptr: null_mut() }) };
}

/// # Safety
/// For this and all below: `vector` must be of our class. No frame holds anything that needs
/// dropping.
unsafe extern "C" fn length(vector: SEXP) -> R_xlen_t {
    // SAFETY: one of the data is always there.
    unsafe {
        let source = ffi::R_altrep_data1(vector);
        match ffi::TYPEOF(source) {
            SEXPTYPE::NILSXP => ffi::Rf_xlength(ffi::R_altrep_data2(vector)),
            SEXPTYPE::STRSXP => ffi::Rf_xlength(source),
            _ => ffi::Rf_xlength(source) / 2,
        }
    }
}

unsafe fn row_name(numbers: SEXP, at: R_xlen_t) -> SEXP {
    // SAFETY: the position is within the first half, and a name has at most 22 bytes.
    unsafe {
        let [row, before] =
            [0, ffi::Rf_xlength(numbers) / 2].map(|k| ffi::INTEGER_ELT(numbers, k + at));
        let mut text = std::io::Cursor::new([0u8; 24]);
        _ = if before == 0 { write!(text, "{row}") } else { write!(text, "{row}.{before}") };
        let (start, bytes) = (text.get_ref().as_ptr().cast(), text.position() as i32);
        ffi::Rf_mkCharLenCE(start, bytes, ffi::cetype_t::CE_NATIVE)
    }
}

unsafe extern "C" fn name_at(vector: SEXP, at: R_xlen_t) -> SEXP {
    // SAFETY: R has checked the position, and the vector is protected while R allocates.
    unsafe {
        let source = ffi::R_altrep_data1(ffi::Rf_protect(vector));
        if ffi::R_altrep_data2(vector) == R_NilValue {
            ffi::R_set_altrep_data2(vector, ffi::Rf_allocVector(SEXPTYPE::STRSXP, length(vector)));
        }
        let labels = ffi::R_altrep_data2(vector);
        if source != R_NilValue && ffi::STRING_ELT(labels, at) == ffi::R_BlankString {
            let is_text = ffi::TYPEOF(source) == SEXPTYPE::STRSXP;
            let label = if is_text { ffi::STRING_ELT(source, at) } else { row_name(source, at) };
            ffi::SET_STRING_ELT(labels, at, label);
        }
        ffi::Rf_unprotect(1);
        ffi::STRING_ELT(labels, at)
    }
}

unsafe fn spelled(vector: SEXP) -> SEXP {
    // SAFETY: see `length`. There is at least one label.
    unsafe {
        if ffi::R_altrep_data1(vector) != R_NilValue {
            (0..length(vector)).for_each(|at| _ = name_at(vector, at));
            ffi::R_set_altrep_data1(vector, R_NilValue);
        }
        ffi::R_altrep_data2(vector)
    }
}

unsafe extern "C" fn values(vector: SEXP, _writable: Rboolean) -> *mut c_void {
    // SAFETY: see `length`.
    unsafe { ffi::DATAPTR_RO(spelled(vector)).cast_mut() }
}

unsafe extern "C" fn set_name_at(vector: SEXP, at: R_xlen_t, name: SEXP) {
    // SAFETY: as in `name_at`.
    unsafe {
        ffi::Rf_protect(name);
        ffi::SET_STRING_ELT(spelled(vector), at, name);
        ffi::Rf_unprotect(1);
    }
}

/// R copies the attributes. Null leaves the values to it too.
unsafe extern "C" fn duplicate(vector: SEXP, _deep: Rboolean) -> SEXP {
    // SAFETY: see `length`. Nothing changes the first datum.
    unsafe {
        if ffi::R_altrep_data1(vector) == R_NilValue {
            return null_mut();
        }
        ffi::R_new_altrep(CLASS.get(), ffi::R_altrep_data1(vector), R_NilValue)
    }
}

pub fn register(library: *mut ffi::DllInfo) {
    // SAFETY: the names end in NUL, and the methods have R's signatures.
    unsafe {
        let class = ffi::R_make_altstring_class(c"labels".as_ptr(), c"gpurs".as_ptr(), library);
        ffi::R_set_altrep_Length_method(class, Some(length));
        ffi::R_set_altrep_Duplicate_method(class, Some(duplicate));
        ffi::R_set_altvec_Dataptr_method(class, Some(values));
        ffi::R_set_altstring_Elt_method(class, Some(name_at));
        ffi::R_set_altstring_Set_elt_method(class, Some(set_name_at));
        CLASS.set(class);
    }
}

#[extendr]
fn native_labels(source: Robj) -> Robj {
    if source.is_empty() {
        return source;
    }
    // SAFETY: the source is protected.
    unsafe { Robj::from_sexp(ffi::R_new_altrep(CLASS.get(), source.get(), R_NilValue)) }
}

/// As `make.unique(as.character(rows))`. `firsts` has the place where each row first appears.
#[extendr]
fn native_row_names(rows: Robj, firsts: Robj) -> Robj {
    call(|job| {
        let (rows, firsts) = (integers(&rows), integers(&firsts));
        let mut drawn = job.filled(0, rows.len())?;
        let numbers = integer_vector(job, SEXPTYPE::INTSXP, 2 * rows.len(), |out| {
            let (own, before) = out.split_at_mut(rows.len());
            own.copy_from_slice(rows);
            for (before, &first) in before.iter_mut().zip(firsts) {
                *before = drawn[first as usize - 1];
                drawn[first as usize - 1] += 1;
            }
            Ok(())
        })?;
        Ok(native_labels(numbers))
    })
}

extendr_module! {
    mod labels;
    fn native_labels;
    fn native_row_names;
}
