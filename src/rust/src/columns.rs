//! Entry points that copy or summarise the columns of a table.

use crate::boundary::call;
use crate::convert::{addresses, items, reals, record, string_bytes, values_of};
use crate::jump;
use crate::session::new_vector;
use crate::vectors::{copy_integers, copy_reals, integer_vector, vector};
use extendr_api::prelude::*;
use extendr_ffi::{Rf_duplicate, SET_STRING_ELT, SEXP, SEXPTYPE, TYPEOF};
use gpurs_core::data::digest::{Column, as_digest, digest_rows, hash_bytes, notable_places};
use gpurs_core::data::{Values, copy_columns};
use gpurs_core::runtime::Job;
use gpurs_core::{Error, Result};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn SHALLOW_DUPLICATE_ATTRIB(to: SEXP, from: SEXP);
}

/// The `copy` of a list with a copy of each item, and which of those are `known` to hold no NaN.
#[extendr]
fn native_copy_columns(columns: List) -> Robj {
    /// R copies fewer values sooner than threads would start.
    const LEAST: usize = 1 << 14;
    call(|job| {
        let items: Vec<Robj> = columns.values().collect();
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
                        let own = jump::catch(|| Rf_duplicate(item.get()));
                        (Robj::from_sexp(own.ok_or_else(Error::interrupted)?), false)
                    }
                }
            };
            copy.set_elt(index, own).expect("a place in the list");
            known.push(is_complete);
        }
        // SAFETY: both are protected.
        unsafe { SHALLOW_DUPLICATE_ATTRIB(copy.get(), columns.get()) };
        Ok(record([("copy", copy.into()), ("known", known.into())]))
    })
}

/// Integers or logicals.
fn whole_numbers(vector: &Robj) -> &[i32] {
    let Values::Integer(values) = values_of(vector) else { panic!("integers were expected") };
    values
}

fn fill_reversed<T: Copy + Send + Sync>(
    job: &Job,
    parts: &[Robj],
    values: fn(&Robj) -> &[T],
    mut rest: &mut [T],
) -> Result<()> {
    for from in parts.iter().rev().map(values) {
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
        // SAFETY: the list keeps its vectors alive, and the new one has room for all their values.
        unsafe {
            let all = match TYPEOF(parts[0].get()) {
                SEXPTYPE::REALSXP => {
                    let mut all = job.result(len, 1)?;
                    fill_reversed(job, &parts, reals, all.values_mut())?;
                    vector(job, all)?
                }
                SEXPTYPE::STRSXP => {
                    let bytes = job.require::<usize>(len, 1)?;
                    let all = new_vector(SEXPTYPE::STRSXP, len);
                    let all = all.ok_or_else(|| Error::host_shortage(bytes))?;
                    for (place, &string) in parts.iter().flat_map(addresses).rev().enumerate() {
                        SET_STRING_ELT(all.get(), place as isize, string as SEXP);
                    }
                    all
                }
                kind => integer_vector(job, kind, len, |all| {
                    fill_reversed(job, &parts, whole_numbers, all)
                })?,
            };
            SHALLOW_DUPLICATE_ATTRIB(all.get(), parts[0].get());
            Ok(record([("values", all)]))
        }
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
