//! Entry points for reading a file in pieces.

use crate::boundary::call;
use extendr_api::prelude::*;
use gpurs_core::pieces::{Pieces, Request};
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

#[extendr]
fn native_pieces_open(path: &[u8], quote: &[u8]) -> Robj {
    call(|_| {
        let pieces = Pieces::open(as_path(path), quote.first().copied().unwrap_or(b'\n'))?;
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
        open(&mut handle).start(Request { path, prefix, bytes: bytes as usize, records });
        Ok(().into())
    })
}

/// Gives the number of records in the piece.
#[extendr]
fn native_pieces_finish(mut handle: ExternalPtr<Option<Pieces>>) -> Robj {
    call(|job| {
        open(&mut handle).finish(job)?;
        Ok((open(&mut handle).records.len() as f64).into())
    })
}

/// The line and the end of a record of the finished piece. Record 0 ends where the piece begins.
#[extendr]
fn native_pieces_record(mut handle: ExternalPtr<Option<Pieces>>, number: usize) -> Robj {
    call(|_| {
        let record = number.checked_sub(1).map(|index| open(&mut handle).records[index]);
        let (line, end) = record.map_or((0, 0), |record| (record.line, record.end));
        Ok(list!(line = line as f64, end = end as f64).into())
    })
}

extendr_module! {
    mod pieces;
    fn native_pieces_open;
    fn native_pieces_close;
    fn native_pieces_start;
    fn native_pieces_finish;
    fn native_pieces_record;
}
