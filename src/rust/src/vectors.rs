//! Makes R's vectors, in ways that can fail for want of memory.

use crate::session::new_vector;
use extendr_api::prelude::*;
use extendr_ffi::{INTEGER, RAW, SEXP, SEXPTYPE};
use gpurs_core::data::Matrix;
use gpurs_core::runtime::Job;
use gpurs_core::{Error, Result};

/// A vector of `len` values, which `fill` sets.
///
/// # Safety
/// `start` must give the values of a vector of that kind.
unsafe fn filled<T>(
    job: &Job,
    (kind, start): (SEXPTYPE, unsafe extern "C" fn(SEXP) -> *mut T),
    len: usize,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Robj> {
    let bytes = job.require::<T>(len, 1)?;
    let vector = new_vector(kind, len).ok_or_else(|| Error::host_shortage(bytes))?;
    // SAFETY: the new vector has that many values. An empty one's pointer is not aligned.
    let values: &mut [T] = if len == 0 {
        &mut []
    } else {
        unsafe { std::slice::from_raw_parts_mut(start(vector.get()), len) }
    };
    job.expect_writes(values);
    fill(values)?;
    Ok(vector)
}

/// The `kind` is integer or logical.
pub fn integer_vector(
    job: &Job,
    kind: SEXPTYPE,
    len: usize,
    fill: impl FnOnce(&mut [i32]) -> Result<()>,
) -> Result<Robj> {
    // SAFETY: both kinds hold integers.
    unsafe { filled(job, (kind, INTEGER), len, fill) }
}

pub fn raw_vector(
    job: &Job,
    len: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Robj> {
    // SAFETY: the two belong together.
    unsafe { filled(job, (SEXPTYPE::RAWSXP, RAW), len, fill) }
}

pub fn copy_integers(job: &Job, values: impl ExactSizeIterator<Item = i32>) -> Result<Robj> {
    integer_vector(job, SEXPTYPE::INTSXP, values.len(), |out| {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(())
    })
}

pub fn real_vector(
    job: &Job,
    len: usize,
    fill: impl FnOnce(&mut [f64]) -> Result<()>,
) -> Result<Robj> {
    let mut values = job.result(len, 1)?;
    fill(values.values_mut())?;
    vector(job, values)
}

pub fn copy_reals(job: &Job, values: impl ExactSizeIterator<Item = f64>) -> Result<Robj> {
    real_vector(job, values.len(), |out| {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(())
    })
}

/// The values as a vector: R's own if R allocated them, and otherwise a copy.
pub fn vector(job: &Job, matrix: Matrix) -> Result<Robj> {
    match matrix.into_owner().downcast::<Robj>() {
        Ok(vector) => Ok(*vector),
        Err(other) => copy_reals(
            job,
            other.downcast::<Vec<f64>>().expect("a matrix of R's or Rust's").into_iter(),
        ),
    }
}

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    pub fn SHALLOW_DUPLICATE_ATTRIB(to: SEXP, from: SEXP);
}

/// A vector with the type and attributes of a numeric or logical `example`, which one of the
/// functions fills.
pub fn like(
    job: &Job,
    example: &Robj,
    len: usize,
    fill_reals: impl FnOnce(&mut [f64]) -> Result<()>,
    fill_integers: impl FnOnce(&mut [i32]) -> Result<()>,
) -> Result<Robj> {
    let made = if example.is_real() {
        real_vector(job, len, fill_reals)?
    } else {
        let kind = if example.is_logical() { SEXPTYPE::LGLSXP } else { SEXPTYPE::INTSXP };
        integer_vector(job, kind, len, fill_integers)?
    };
    // SAFETY: both are protected.
    unsafe { SHALLOW_DUPLICATE_ATTRIB(made.get(), example.get()) };
    Ok(made)
}
