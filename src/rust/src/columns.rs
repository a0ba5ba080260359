//! Copies of a table's columns, which nothing else can change in place.

use crate::boundary::call;
use crate::convert::{record, values_of};
use crate::jump;
use crate::vectors::vector;
use extendr_api::prelude::*;
use extendr_ffi::{Rf_duplicate, SEXP};
use gpurs_core::Error;
use gpurs_core::data::{Values, copy_columns};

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

extendr_module! {
    mod columns;
    fn native_copy_columns;
}
