//! Entry points for reading a file in pieces.

use crate::boundary::call;
use extendr_api::prelude::*;
use gpurs_core::pieces::{Dialect, Pieces, Request, find_words};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

type Handle = ExternalPtr<Option<Pieces>>;

fn open(handle: &mut Handle) -> &mut Pieces {
    Option::as_mut(handle).expect("the file is still open")
}

/// Paths come as bytes, since they need not be UTF-8.
fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Each mark is one byte, or none.
#[extendr]
fn native_pieces_open(path: &[u8], separator: &[u8], quote: &[u8], comment: &[u8]) -> Robj {
    call(|_| {
        let [separator, quote, comment] =
            [separator, quote, comment].map(|mark| mark.first().copied());
        let pieces = Pieces::open(as_path(path), Dialect { separator, quote, comment })?;
        Ok(Handle::new(Some(pieces)).into())
    })
}

#[extendr]
fn native_pieces_close(mut handle: ExternalPtr<Option<Pieces>>) {
    *handle = None;
}

#[extendr]
fn native_pieces_start(
    mut handle: ExternalPtr<Option<Pieces>>,
    path: &[u8],
    prefix: &[u8],
    bytes: f64,
    records: usize,
) -> Robj {
    call(|_| {
        let (path, prefix) = (as_path(path).into(), prefix.into());
        open(&mut handle).start(Request { path, prefix, bytes: bytes as usize, records })?;
        Ok(().into())
    })
}

/// Gives the number of `records` in the piece, and whether it has a `doubled` quote.
#[extendr]
fn native_pieces_finish(mut handle: ExternalPtr<Option<Pieces>>) -> Robj {
    call(|job| {
        open(&mut handle).finish(job)?;
        let found = &open(&mut handle).contents;
        Ok(list!(records = found.records.len() as f64, doubled = found.has_doubled_quote).into())
    })
}

/// The lines and the ends of some records of the finished piece, counted from one.
#[extendr]
fn native_pieces_records(mut handle: ExternalPtr<Option<Pieces>>, numbers: Vec<i32>) -> Robj {
    call(|_| {
        let records = &open(&mut handle).contents.records;
        let picked = numbers.iter().map(|&number| records[number as usize - 1]);
        let (lines, ends): (Vec<f64>, Vec<f64>) =
            picked.map(|record| (record.line as f64, record.end as f64)).unzip();
        Ok(list!(line = lines, end = ends).into())
    })
}

/// Whether each of the words, which are raw vectors, occurs in a piece's file.
#[extendr]
fn native_pieces_have(path: &[u8], words: List) -> Robj {
    call(|job| {
        let words: Vec<Robj> = words.values().collect();
        let words: Vec<&[u8]> = words.iter().filter_map(Robj::as_raw_slice).collect();
        Ok(find_words(job, as_path(path), &words)?.into())
    })
}

extendr_module! {
    mod pieces;
    fn native_pieces_open;
    fn native_pieces_close;
    fn native_pieces_start;
    fn native_pieces_finish;
    fn native_pieces_records;
    fn native_pieces_have;
}
