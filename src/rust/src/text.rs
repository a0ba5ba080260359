//! Entry points that look at every string of a column, where R would take longer than the fit.

use crate::boundary::call;
use crate::convert::{addresses, shaped, string_bytes, with_attribute};
use crate::vectors::{copy_integers, integer_vector};
use extendr_api::prelude::*;
use extendr_ffi::SEXPTYPE;
use gpurs_core::Error;
use std::collections::HashMap;

/// Most columns repeat a few strings, so what is known of recent ones is kept by their address.
const RECENT: usize = 256;
/// Strings between two looks for an interrupt.
const RUN: usize = 1 << 14;

fn slot_of(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - RECENT.ilog2())
}

/// Numbers the distinct strings in order of appearance. `firsts` says where each first appears.
#[extendr]
fn native_code_text(x: Robj) -> Robj {
    call(|job| {
        let (mut known, mut recent, mut firsts) =
            (HashMap::new(), [(0, 0); RECENT], job.vector(x.len())?);
        let codes = integer_vector(job, SEXPTYPE::INTSXP, x.len(), |codes| {
            let runs = codes.chunks_mut(RUN).zip(addresses(&x).chunks(RUN));
            for ((codes, run), start) in runs.zip((1..).step_by(RUN)) {
                job.check()?;
                for ((code, &address), row) in codes.iter_mut().zip(run).zip(start..) {
                    let slot = &mut recent[slot_of(address)];
                    if slot.0 != address {
                        if known.len() == known.capacity() {
                            let bytes = job.require::<[usize; 5]>(known.len(), 1)?;
                            known.try_reserve(1).map_err(|_| Error::host_shortage(bytes))?;
                        }
                        let new = || {
                            firsts.push(row);
                            firsts.len() as i32
                        };
                        *slot = (address, *known.entry(address).or_insert_with(new));
                    }
                    *code = slot.1;
                }
            }
            Ok(())
        })?;
        Ok(with_attribute(
            codes,
            Symbol::from_string("firsts"),
            copy_integers(job, firsts.into_iter())?,
        ))
    })
}

/// Whether `text` is a number with the decimal mark given.
fn is_number(text: &[u8], mark: u8) -> bool {
    let mut digits = [0; 64];
    let may_be = text.first().is_some_and(|&first| b"0123456789+-.,".contains(&first));
    if !may_be || text.len() > digits.len() || (mark != b'.' && text.contains(&b'.')) {
        return false;
    }
    digits
        .iter_mut()
        .zip(text)
        .for_each(|(to, &byte)| *to = if byte == mark { b'.' } else { byte });
    str::from_utf8(&digits[..text.len()]).is_ok_and(|digits| digits.parse::<f64>().is_ok())
}

/// For each string, 2 if it is a number with the decimal `mark`, 1 if with the other, and else 0.
#[extendr]
fn native_number_kinds(x: Robj, mark: &[u8]) -> Robj {
    let kind = |&string: &usize| {
        // SAFETY: `x` keeps the string alive.
        let text = unsafe { string_bytes(string) }.unwrap_or_default().trim_ascii();
        let is_either = || is_number(text, b'.') || is_number(text, b',');
        if is_number(text, mark[0]) { 2 } else { i32::from(is_either()) }
    };
    call(|job| copy_integers(job, addresses(&x).iter().map(kind)))
}

/// How many values of a numeric or logical vector are not missing.
#[extendr]
fn native_count_known(x: Robj) -> Robj {
    call(|job| Ok((shaped(&x, x.len(), 1).count_known(job)? as f64).into()))
}

extendr_module! {
    mod text;
    fn native_code_text;
    fn native_number_kinds;
    fn native_count_known;
}
