//! Entry points that look at every string of a column, where R would take longer than the fit.

use crate::boundary::call;
use crate::convert::{addresses, shaped, with_attribute};
use crate::vectors::{copy_integers, integer_vector};
use extendr_api::prelude::*;
use extendr_ffi::SEXPTYPE;
use extendr_ffi::{R_CHAR, R_NaString, Rf_xlength, SEXP};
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

/// Whether a string is neither missing nor empty, a number with either decimal mark, and a number
/// with `mark`.
///
/// # Safety
/// `address` must be that of a live string.
unsafe fn classify(address: usize, mark: u8) -> [bool; 3] {
    let string = address as SEXP;
    // SAFETY: a string has its length in bytes.
    let text = unsafe {
        let len = if string == R_NaString { 0 } else { Rf_xlength(string) as usize };
        std::slice::from_raw_parts(R_CHAR(string).cast::<u8>(), len).trim_ascii()
    };
    let is_sound = is_number(text, mark);
    [!text.is_empty(), is_sound || is_number(text, b'.') || is_number(text, b','), is_sound]
}

/// The strings of a run that begins at the place `start`, each with its first place and its count.
/// One may be listed again if many others came between.
fn counted(run: &[usize], start: usize, found: &mut Vec<(usize, u32, u32)>) {
    let mut recent = [(0, 0); RECENT];
    for (&address, place) in run.iter().zip(start..) {
        let slot = &mut recent[slot_of(address)];
        if slot.0 != address {
            *slot = (address, found.len());
            found.push((address, place as u32, 0));
        }
        found[slot.1].2 += 1;
    }
}

/// Of the strings that are neither missing nor empty: their count, how many are numbers with either
/// decimal mark, and the place of the first that is not a number with `mark`, or 0.
#[extendr]
fn native_count_numbers(x: Robj, mark: &[u8]) -> Robj {
    call(|job| {
        let (mut known, mut numbers, mut first) = (0, 0, 0);
        // Any thread may compare addresses, but only this one reads the strings.
        let runs = job.map_items(addresses(&x).chunks(RUN), RUN, |worker, number, run| {
            let mut found = worker.vector(run.len())?;
            counted(run, 1 + number * RUN, &mut found);
            found.shrink_to_fit();
            Ok(found)
        })?;
        for (address, place, count) in job.paced(runs.into_iter().flatten()) {
            // SAFETY: `x` keeps the string alive.
            let [is_known, is_number, is_sound] = unsafe { classify(address, mark[0]) };
            known += i32::from(is_known) * count as i32;
            numbers += i32::from(is_number) * count as i32;
            first = if first == 0 && is_known && !is_sound { place as i32 } else { first };
        }
        job.check()?;
        Ok([known, numbers, first].into())
    })
}

/// How many values of a numeric or logical vector are not missing.
#[extendr]
fn native_count_known(x: Robj) -> Robj {
    call(|job| Ok((shaped(&x, x.len(), 1).count_known(job)? as f64).into()))
}

extendr_module! {
    mod text;
    fn native_code_text;
    fn native_count_numbers;
    fn native_count_known;
}
