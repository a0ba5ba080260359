//! Cuts a text file into pieces of whole records, for a parser that needs a file of its own.
//!
//! The file is read once, front to back, so a piece costs the same wherever it lies. Each piece is
//! read and decompressed on another thread, while the caller works on the one before.

use crate::{Error, Job, Result};
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

/// Small enough to stay in cache between reading, scanning and writing.
const BUFFER: usize = 1 << 20;
/// A longer record is taken to come from a quote that is never closed.
const LONGEST_RECORD: usize = 64 << 20;

/// A line that is not blank, or several if quotes hold the breaks between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    /// The line of the file on which it begins, counted from one.
    pub line: usize,
    /// Where it ends in its piece, not counting the piece's prefix.
    pub end: usize,
}

/// A piece ends with the first record at which it has both its bytes and its records.
pub struct Request {
    pub path: PathBuf,
    pub prefix: Vec<u8>,
    pub bytes: usize,
    pub records: usize,
}

/// Finds the ends of records in a stream of bytes.
struct Scanner {
    quote: u8,
    quoted: bool,
    /// The last byte of this record that is not white space, or a line feed if there is none.
    last: u8,
    line: usize,
    record_line: usize,
}

impl Scanner {
    fn new(quote: u8) -> Self {
        Self { quote, quoted: false, last: b'\n', line: 1, record_line: 1 }
    }

    fn pass(&mut self, text: &[u8]) {
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\r');
        self.last = text.iter().rev().find(|byte| !is_padding(byte)).copied().unwrap_or(self.last);
    }

    /// Scans until `ended(line, end)` says to stop after a record. Returns that record's end.
    fn scan(&mut self, text: &[u8], mut ended: impl FnMut(usize, usize) -> bool) -> Option<usize> {
        let mut from = 0;
        for at in memchr::memchr2_iter(b'\n', self.quote, text) {
            self.pass(&text[from..at]);
            from = at + 1;
            if text[at] != b'\n' {
                // A quote opens a field, or reopens one as the second of a doubled pair.
                let opens = matches!(self.last, b',' | b';' | b'\t' | b'|' | b'\n')
                    || self.last == self.quote;
                self.last = if self.quoted || opens { self.quote } else { b'x' };
                self.quoted = !self.quoted && opens;
                continue;
            }
            self.line += 1;
            if !self.quoted {
                let line = std::mem::replace(&mut self.record_line, self.line);
                if std::mem::replace(&mut self.last, b'\n') != b'\n' && ended(line, from) {
                    return Some(from);
                }
            }
        }
        self.pass(&text[from..]);
        None
    }
}

struct Cutter {
    input: Box<dyn BufRead + Send>,
    scanner: Scanner,
}

impl Cutter {
    fn cut(&mut self, request: &Request, out: &mut impl Write) -> io::Result<Vec<Record>> {
        let (mut records, mut written) = (Vec::<Record>::new(), 0);
        out.write_all(&request.prefix)?;
        loop {
            let text = self.input.fill_buf()?;
            let record_bytes = written - records.last().map_or(0, |record| record.end);
            if (text.is_empty() && self.scanner.quoted) || record_bytes > LONGEST_RECORD {
                return Err(io::Error::other("a quote is never closed, or a line never ends"));
            }
            if text.is_empty() {
                let unended = std::mem::replace(&mut self.scanner.last, b'\n') != b'\n';
                records.extend(
                    unended.then_some(Record { line: self.scanner.record_line, end: written }),
                );
                return Ok(records);
            }
            let stop = self.scanner.scan(text, |line, end| {
                records.push(Record { line, end: written + end });
                written + end >= request.bytes && records.len() >= request.records
            });
            let used = stop.unwrap_or(text.len());
            out.write_all(&text[..used])?;
            self.input.consume(used);
            written += used;
            if stop.is_some() {
                return Ok(records);
            }
        }
    }

    /// Writing over an earlier piece reuses its pages, which is much faster than new ones.
    fn cut_to_file(&mut self, request: &Request) -> io::Result<Vec<Record>> {
        let mut file =
            File::options().write(true).create(true).truncate(false).open(&request.path)?;
        let records = self.cut(request, &mut file)?;
        let len = io::Seek::stream_position(&mut file)?;
        file.set_len(len).map(|()| records)
    }
}

type Outcome = (Cutter, io::Result<Vec<Record>>);

/// An open file. Calls to `start` and `finish` must alternate.
pub struct Pieces {
    idle: Option<Cutter>,
    busy: Option<Receiver<Outcome>>,
    /// The records of the piece that was last finished.
    pub records: Vec<Record>,
}

impl Pieces {
    /// The file may be compressed with gzip. A line feed as `quote` means that there is none.
    pub fn open(path: &Path, quote: u8) -> Result<Self> {
        let open = || -> io::Result<Box<dyn BufRead + Send>> {
            let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
            Ok(if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(file)))
            } else {
                Box::new(file)
            })
        };
        let input = open().map_err(|error| Error::Input(format!("it cannot be read: {error}")))?;
        Ok(Self {
            idle: Some(Cutter { input, scanner: Scanner::new(quote) }),
            busy: None,
            records: Vec::new(),
        })
    }

    pub fn start(&mut self, request: Request) {
        let (mut cutter, (sender, receiver)) =
            (self.idle.take().expect("no piece is under way"), channel());
        self.busy = Some(receiver);
        std::thread::spawn(move || {
            let records = cutter.cut_to_file(&request);
            sender.send((cutter, records)).ok();
        });
    }

    /// Waits for the piece. It has no records once the file has ended.
    pub fn finish(&mut self, job: &Job) -> Result<()> {
        let receiver = self.busy.take().expect("a piece is under way");
        let (cutter, records) = loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => job.check()?,
                outcome => break outcome.expect("the reading thread reports"),
            }
        };
        let line = cutter.scanner.record_line;
        self.idle = Some(cutter);
        self.records = records.map_err(|error| {
            Error::Input(format!("reading stopped at line {line}, so it may be truncated: {error}"))
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut_all(
        text: &'static str,
        buffer: usize,
        bytes: usize,
    ) -> io::Result<(Vec<usize>, String)> {
        let input = Box::new(BufReader::with_capacity(buffer, text.as_bytes()));
        let mut cutter = Cutter { input, scanner: Scanner::new(b'"') };
        let request = Request { path: PathBuf::new(), prefix: Vec::new(), bytes, records: 1 };
        let (mut lines, mut out) = (Vec::new(), Vec::new());
        loop {
            match cutter.cut(&request, &mut out)? {
                records if records.is_empty() => {
                    return Ok((lines, String::from_utf8(out).unwrap()));
                }
                records => lines.extend(records.iter().map(|record| record.line)),
            }
        }
    }

    #[test]
    fn records_do_not_depend_on_where_buffers_and_pieces_end() {
        let text = "a,b\r\n \r\n1, \"x\n\n\"\"y\n\"\n2,5\" by 3\"\"\n\n\"\"\n4,z";
        for (buffer, bytes) in (1..12).flat_map(|buffer| (1..50).map(move |bytes| (buffer, bytes)))
        {
            assert_eq!(cut_all(text, buffer, bytes).unwrap(), (vec![1, 3, 7, 9, 10], text.into()));
        }
    }

    #[test]
    fn an_open_quote_at_the_end_is_an_error() {
        assert!(cut_all("a,b\n1,\"x\n2,y\n", 4, 100).is_err());
    }
}
