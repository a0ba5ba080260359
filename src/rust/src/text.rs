//! Entry points that look at every string of a column, where R would take longer than the fit.

use crate::boundary::call;
use crate::convert::{addresses, copy_integers, integer_vector, with_attribute};
use extendr_api::prelude::*;
use extendr_ffi::{R_CHAR, R_NaString, Rf_xlength, SEXP};
use gpurs_core::shortage;
use std::collections::HashMap;

/// Numbers the distinct strings in order of appearance. `firsts` says where each first appears.
#[extendr]
fn native_code_text(x: Robj) -> Robj {
    call(|job| {
        let (mut known, mut recent, mut firsts) =
            (HashMap::new(), [(0, 0); 251], job.vector(x.len())?);
        let codes = integer_vector(job, x.len(), |codes| {
            for ((code, &address), row) in job.paced(codes.iter_mut().zip(addresses(&x)).zip(1..)) {
                let slot = &mut recent[address % 251];
                if slot.0 != address {
                    if known.len() == known.capacity() {
                        let bytes = job.require::<[usize; 5]>(known.len(), 1)?;
                        known.try_reserve(1).map_err(|_| shortage(bytes))?;
                    }
                    let new = || {
                        firsts.push(row);
                        firsts.len() as i32
                    };
                    *slot = (address, *known.entry(address).or_insert_with(new));
                }
                *code = slot.1;
            }
            job.check()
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

/// Of the strings that are neither missing nor empty: their count, how many are numbers with either
/// decimal mark, and the place of the first that is not a number with `mark`, or 0.
#[extendr]
fn native_count_numbers(x: Robj, mark: &[u8]) -> Robj {
    call(|job| {
        let (mut known, mut numbers, mut first) = (0, 0, 0);
        for (&address, place) in job.paced(addresses(&x).iter().zip(1..)) {
            let string = address as SEXP;
            // SAFETY: `x` keeps the string alive, and a string has its length in bytes.
            let text = unsafe {
                let len = if string == R_NaString { 0 } else { Rf_xlength(string) as usize };
                std::slice::from_raw_parts(R_CHAR(string).cast::<u8>(), len).trim_ascii()
            };
            if !text.is_empty() {
                let is_sound = is_number(text, mark[0]);
                known += 1;
                numbers += i32::from(is_sound || is_number(text, b'.') || is_number(text, b','));
                first = if first == 0 && !is_sound { place } else { first };
            }
        }
        job.check().map(|()| [known, numbers, first].into())
    })
}

extendr_module! {
    mod text;
    fn native_code_text;
    fn native_count_numbers;
}
