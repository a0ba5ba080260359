//! Entry points for reading a file in excerpts. Paths come as bytes.

use crate::boundary::call;
use crate::convert::reals;
use extendr_api::prelude::*;
use gpurs_core::csv::{Dialect, RecordReader, Request};
use gpurs_core::runtime::system::{keep_freed, path_of, startable_threads};

type Handle = ExternalPtr<Option<RecordReader>>;

fn open(handle: &mut Handle) -> &mut RecordReader {
    Option::as_mut(handle).expect("the file is still open")
}

/// Each mark is one byte, or none.
#[extendr]
fn native_csv_open(path: &[u8], separator: &[u8], quote: &[u8], comment: &[u8]) -> Robj {
    call(|_| {
        let [separator, quote, comment] =
            [separator, quote, comment].map(|mark| mark.first().copied());
        let reader = RecordReader::open(path_of(path), Dialect { separator, quote, comment })?;
        Ok(Handle::new(Some(reader)).into())
    })
}

#[extendr]
fn native_csv_close(mut handle: ExternalPtr<Option<RecordReader>>) {
    *handle = None;
}

#[extendr]
fn native_csv_start(
    mut handle: ExternalPtr<Option<RecordReader>>,
    path: &[u8],
    prefix: &[u8],
    bytes: f64,
    records: usize,
    skipped: Robj,
) -> Robj {
    call(|_| {
        let (path, prefix) = (path_of(path).into(), prefix.into());
        let skipped = reals(&skipped).iter().map(|&bytes| bytes as usize).collect();
        let request = Request { path, prefix, bytes: bytes as usize, records, skipped };
        open(&mut handle).start(request, startable_threads(2) == 2)?;
        Ok(().into())
    })
}

/// Gives the number of `records` in the excerpt, whether it has a `doubled` quote, and whether it
/// `is_last`.
#[extendr]
fn native_csv_finish(mut handle: ExternalPtr<Option<RecordReader>>) -> Robj {
    call(|job| {
        open(&mut handle).finish(|| job.check())?;
        let found = &open(&mut handle).contents;
        let (records, doubled) = (found.records.len() as f64, found.has_doubled_quote);
        Ok(list!(records = records, doubled = doubled, is_last = found.is_last).into())
    })
}

/// The lines and the ends of some records of the finished excerpt, counted from one.
#[extendr]
fn native_csv_records(mut handle: ExternalPtr<Option<RecordReader>>, numbers: Vec<i32>) -> Robj {
    call(|_| {
        let records = &open(&mut handle).contents.records;
        let picked = numbers.iter().map(|&number| records[number as usize - 1]);
        let (lines, ends): (Vec<f64>, Vec<f64>) =
            picked.map(|record| (record.line as f64, record.end as f64)).unzip();
        Ok(list!(line = lines, end = ends).into())
    })
}

#[extendr]
fn native_keep_freed(bytes: f64) {
    keep_freed(bytes as usize);
}

extendr_module! {
    mod csv;
    fn native_csv_open;
    fn native_csv_close;
    fn native_csv_start;
    fn native_csv_finish;
    fn native_csv_records;
    fn native_keep_freed;
}
