//! Entry points that copy or summarise the columns of a table.

use crate::boundary::call;
use crate::convert::{addresses, items, record, string_bytes, values_of};
use crate::jump;
use crate::session::new_vector;
use crate::vectors::{SHALLOW_DUPLICATE_ATTRIB, copy_integers, copy_reals, like, vector};
use extendr_api::prelude::*;
use extendr_ffi::{Rf_duplicate, SET_STRING_ELT, SEXP, SEXPTYPE};
use gpurs_core::data::digest::{Column, as_digest, digest_rows, hash_bytes, notable_places};
use gpurs_core::data::spill::Cell;
use gpurs_core::data::{Values, copy_columns};
use gpurs_core::runtime::Job;
use gpurs_core::{Error, Result};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    /// It copies a vector's values and shares its attributes, so names are not spelled out.
    fn Rf_shallow_duplicate(x: SEXP) -> SEXP;
}

#[extendr]
fn native_copy_columns(columns: Robj) -> Robj {
    call(|job| {
        let (copy, known) = copied_columns(job, &columns)?;
        Ok(record([("copy", copy), ("known", known.into())]))
    })
}

/// A copy of a list with a copy of each item, and which of those are known to hold no NaN.
pub fn copied_columns(job: &Job, columns: &Robj) -> Result<(Robj, Vec<bool>)> {
    /// R copies fewer values sooner than threads would start.
    const LEAST: usize = 1 << 14;
    let items = items(columns);
    let long: Vec<Option<&[f64]>> = items
        .iter()
        .map(|item| match (item.is_real() && item.len() >= LEAST).then(|| values_of(item)) {
            Some(Values::Real(values)) => Some(values),
            _ => None,
        })
        .collect();
    let sources: Vec<&[f64]> = long.iter().flatten().copied().collect();
    let mut made = copy_columns(job, &sources)?.into_iter();
    let (mut copy, mut known) = (List::new(items.len()), Vec::new());
    for (index, (item, long)) in items.iter().zip(long).enumerate() {
        // SAFETY: both objects are protected while R allocates, and a jump is caught.
        let (own, is_complete) = unsafe {
            match long.and_then(|_| made.next()) {
                Some((values, is_complete)) => {
                    let own = vector(job, values)?;
                    SHALLOW_DUPLICATE_ATTRIB(own.get(), item.get());
                    (own, is_complete)
                }
                None => {
                    let duplicate =
                        if item.is_list() { Rf_duplicate } else { Rf_shallow_duplicate };
                    let own = jump::catch(|| duplicate(item.get()));
                    (Robj::from_sexp(own.ok_or_else(Error::interrupted)?), false)
                }
            }
        };
        copy.set_elt(index, own).expect("a place in the list");
        known.push(is_complete);
    }
    // SAFETY: both are protected.
    unsafe { SHALLOW_DUPLICATE_ATTRIB(copy.get(), columns.get()) };
    Ok((copy.into(), known))
}

fn fill_reversed<T: Cell>(job: &Job, parts: &[Robj], mut rest: &mut [T]) -> Result<()> {
    for from in parts.iter().rev().map(|part| T::all(values_of(part)).expect("parts of one type")) {
        let to = rest.split_off_mut(..from.len()).expect("room for each part");
        job.each_chunk(to, 1 << 16, |start, to| {
            let from = from[..from.len() - start].iter().rev();
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        })?;
    }
    Ok(())
}

/// The `values` of a list of vectors of one type, from the very last to the first. They have the
/// attributes of the first vector.
#[extendr]
fn native_reversed(parts: Robj) -> Robj {
    call(|job| {
        let parts = items(&parts);
        let len = parts.iter().map(|part| part.len()).sum();
        let all = if parts[0].is_string() {
            let bytes = job.require::<usize>(len, 1)?;
            let all =
                new_vector(SEXPTYPE::STRSXP, len).ok_or_else(|| Error::host_shortage(bytes))?;
            // SAFETY: the list keeps the strings alive, and the new vector has room for all.
            unsafe {
                for (place, &string) in parts.iter().flat_map(addresses).rev().enumerate() {
                    SET_STRING_ELT(all.get(), place as isize, string as SEXP);
                }
                SHALLOW_DUPLICATE_ATTRIB(all.get(), parts[0].get());
            }
            all
        } else {
            let of_reals = |all: &mut [f64]| fill_reversed(job, &parts, all);
            like(job, &parts[0], len, of_reals, |all| fill_reversed(job, &parts, all))?
        };
        Ok(record([("values", all)]))
    })
}

/// See `digest_rows`. `labels` has the levels of each column that is a factor, and else `NULL`.
#[extendr]
fn native_digest_rows(columns: Robj, labels: Robj, rows: usize, is_rounded: bool) -> Robj {
    call(|job| {
        let columns = items(&columns);
        // SAFETY: the list keeps the strings alive.
        let hash = |&string: &usize| hash_bytes(unsafe { string_bytes(string) });
        let mut described = Vec::new();
        for (values, labels) in columns.iter().map(values_of).zip(items(&labels)) {
            let hashes = || job.listed(addresses(&labels).iter().map(hash));
            let labels = labels.is_string().then(hashes).transpose()?;
            described.push(Column { values, labels, is_rounded });
        }
        copy_reals(job, digest_rows(job, &described, rows)?.into_iter())
    })
}

#[extendr]
fn native_digest_bytes(bytes: &[u8], skipped: usize) -> f64 {
    as_digest(hash_bytes(Some(&bytes[skipped..])))
}

/// The rows in which some numeric vectors have their least and greatest values, and a missing one.
#[extendr]
fn native_notable_rows(columns: Robj) -> Robj {
    call(|job| {
        let columns = items(&columns);
        let steps = columns.first().map_or(0, |column| column.len());
        let values: Vec<Values> = columns.iter().map(values_of).collect();
        let places = job.map(values.len(), steps, |k| notable_places(values[k]))?;
        let rows: Vec<i32> = places.iter().flatten().flatten().map(|&at| at as i32 + 1).collect();
        copy_integers(job, rows.into_iter())
    })
}

extendr_module! {
    mod columns;
    fn native_digest_bytes;
    fn native_digest_rows;
    fn native_notable_rows;
    fn native_reversed;
    fn native_copy_columns;
}
