//! Cuts a text file into pieces of whole records, for a parser that needs a file of its own.
//!
//! The file is read once, front to back, so a piece costs the same wherever it lies. Each piece is
//! read and decompressed on another thread, while the caller works on the one before.

use crate::{Error, Job, Result, shortage, startable_threads};
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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

/// How a file marks its fields, quotes and comments.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Without one, any of the usual separators may come before a quoted field.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    pub comment: Option<u8>,
}

/// What was found in one piece.
#[derive(Default)]
pub struct Contents {
    pub records: Vec<Record>,
    /// Whether a field holds a doubled quote.
    pub has_doubled_quote: bool,
    /// Comments and lines of white space, which become empty lines. The parser would count them.
    blanks: Vec<Range<usize>>,
    /// The bytes scanned so far, and where the last line among them begins.
    len: usize,
    line_start: usize,
    /// Where the comment that is being passed over begins.
    comment_start: Option<usize>,
}

fn push<T>(list: &mut Vec<T>, item: T) -> io::Result<()> {
    list.try_reserve(1).map_err(|_| io::ErrorKind::OutOfMemory)?;
    list.push(item);
    Ok(())
}

/// Finds the ends of records in a stream of bytes.
struct Scanner {
    dialect: Dialect,
    quoted: bool,
    /// The last byte of this record that is not white space, or a line feed if there is none.
    last: u8,
    line: usize,
    record_line: usize,
}

impl Scanner {
    fn new(dialect: Dialect) -> Self {
        Self { dialect, quoted: false, last: b'\n', line: 1, record_line: 1 }
    }

    fn pass(&mut self, text: &[u8]) {
        let is_padding = |byte: u8| match byte {
            b'\t' => self.dialect.separator.is_some_and(|separator| separator != byte),
            _ => matches!(byte, b' ' | b'\r'),
        };
        self.last = text.iter().rev().copied().find(|&byte| !is_padding(byte)).unwrap_or(self.last);
        // Spaces are separators only after a field.
        if text.last() == Some(&b' ') && self.dialect.separator == Some(b' ') && self.last != b'\n'
        {
            self.last = b' ';
        }
    }

    /// A quote opens a field, or reopens one as the second of a doubled pair.
    fn meet_quote(&mut self, quote: u8, found: &mut Contents) {
        /// Stands for a quote in the middle of a field.
        const STRAY: u8 = 0;
        let after_separator = match self.dialect.separator {
            Some(separator) => self.last == separator,
            None => matches!(self.last, b',' | b';' | b'\t' | b'|'),
        };
        let opens = after_separator || self.last == b'\n' || self.last == quote;
        found.has_doubled_quote |= !self.quoted && (self.last == quote || self.last == STRAY);
        self.last = if self.quoted || opens { quote } else { STRAY };
        self.quoted = !self.quoted && opens;
    }

    /// Ends a line whose text stops at `stop`, and which ends at `end`. Says if it was a record.
    fn end_line(&mut self, stop: usize, end: usize, found: &mut Contents) -> io::Result<bool> {
        let line = std::mem::replace(&mut self.record_line, self.line);
        let is_record = std::mem::replace(&mut self.last, b'\n') != b'\n';
        let (start, comment) = (found.line_start, found.comment_start.take());
        let blank = if is_record { comment.unwrap_or(stop) } else { start }..stop;
        found.line_start = end;
        if !blank.is_empty() {
            push(&mut found.blanks, blank)?;
        }
        if is_record {
            push(&mut found.records, Record { line, end })?;
        }
        Ok(is_record)
    }

    /// Scans `text` up to the record that completes the request. Returns that record's end.
    fn scan(
        &mut self,
        text: &[u8],
        request: &Request,
        found: &mut Contents,
    ) -> io::Result<Option<usize>> {
        let [quote, comment] =
            [self.dialect.quote, self.dialect.comment].map(|b| b.unwrap_or(b'\n'));
        let mut from = 0;
        for at in memchr::memchr3_iter(b'\n', quote, comment, text) {
            if found.comment_start.is_none() {
                self.pass(&text[from..at]);
            }
            from = at + 1;
            if text[at] == b'\n' {
                self.line += 1;
                let end = found.len + from;
                if !self.quoted
                    && self.end_line(end - 1, end, found)?
                    && end >= request.bytes
                    && found.records.len() >= request.records
                {
                    return Ok(Some(from));
                }
            } else if found.comment_start.is_none() && text[at] == quote {
                self.meet_quote(quote, found);
            } else if !self.quoted {
                found.comment_start.get_or_insert(found.len + at);
            }
        }
        if found.comment_start.is_none() {
            self.pass(&text[from..]);
        }
        Ok(None)
    }
}

struct Cutter {
    input: Box<dyn BufRead + Send>,
    scanner: Scanner,
}

impl Cutter {
    fn cut(&mut self, request: &Request, out: &mut (impl Write + Seek)) -> io::Result<Contents> {
        let mut found = Contents::default();
        out.write_all(&request.prefix)?;
        loop {
            let text = self.input.fill_buf()?;
            if (text.is_empty() && self.scanner.quoted)
                || found.len - found.line_start > LONGEST_RECORD
            {
                return Err(io::Error::other("a quote is never closed, or a line never ends"));
            }
            if text.is_empty() {
                self.scanner.end_line(found.len, found.len, &mut found)?;
                break;
            }
            let stop = self.scanner.scan(text, request, &mut found)?;
            let used = stop.unwrap_or(text.len());
            out.write_all(&text[..used])?;
            self.input.consume(used);
            found.len += used;
            if stop.is_some() {
                break;
            }
        }
        for blank in std::mem::take(&mut found.blanks) {
            out.seek(SeekFrom::Start((request.prefix.len() + blank.start) as u64))?;
            io::copy(&mut io::repeat(b'\n').take(blank.len() as u64), out)?;
        }
        Ok(found)
    }

    /// Writing over an earlier piece reuses its pages, which is much faster than new ones.
    fn cut_to_file(&mut self, request: &Request) -> io::Result<Contents> {
        let mut file =
            File::options().write(true).create(true).truncate(false).open(&request.path)?;
        let found = self.cut(request, &mut file)?;
        file.set_len((request.prefix.len() + found.len) as u64).map(|()| found)
    }
}

type Outcome = (Cutter, io::Result<Contents>);

/// An open file. Calls to `start` and `finish` must alternate.
pub struct Pieces {
    idle: Option<Cutter>,
    busy: Option<Receiver<Outcome>>,
    /// Of the piece that was last finished.
    pub contents: Contents,
}

impl Pieces {
    /// The file may be compressed with gzip.
    pub fn open(path: &Path, dialect: Dialect) -> Result<Self> {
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
            idle: Some(Cutter { input, scanner: Scanner::new(dialect) }),
            busy: None,
            contents: Contents::default(),
        })
    }

    pub fn start(&mut self, request: Request) -> Result<()> {
        let (mut cutter, (sender, receiver)) =
            (self.idle.take().expect("no piece is under way"), channel());
        self.busy = Some(receiver);
        let mut work = Some(move || {
            let contents = cutter.cut_to_file(&request);
            sender.send((cutter, contents)).ok();
        });
        if let Some(work) = work.take_if(|_| startable_threads(2) == 2) {
            std::thread::Builder::new().spawn(work).map_err(|_| shortage(BUFFER))?;
        }
        work.into_iter().for_each(|work| work());
        Ok(())
    }

    /// Waits for the piece. It has no records once the file has ended.
    pub fn finish(&mut self, job: &Job) -> Result<()> {
        let receiver = self.busy.take().expect("a piece is under way");
        let (cutter, contents) = loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => job.check()?,
                outcome => break outcome.expect("the reading thread reports"),
            }
        };
        let line = cutter.scanner.record_line;
        self.idle = Some(cutter);
        self.contents = contents.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory | io::ErrorKind::StorageFull => Error::HostMemory(
                "a chunk does not fit in memory or in tempdir(). Lower `chunkBytes`".into(),
            ),
            _ => Error::Input(format!(
                "reading stopped at line {line}, so it may be truncated: {error}"
            )),
        })?;
        Ok(())
    }
}

/// Whether each of the words occurs anywhere in a file.
pub fn find_words(job: &Job, path: &Path, words: &[&[u8]]) -> Result<Vec<bool>> {
    const BLOCK: usize = 1 << 18;
    let unreadable = |error| Error::Input(format!("a chunk cannot be read back: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let len = file.metadata().map_err(unreadable)?.len() as usize;
    let overlap = words.iter().map(|word| word.len()).max().unwrap_or(0);
    let found: Vec<AtomicBool> = words.iter().map(|_| AtomicBool::new(false)).collect();
    job.try_map(len.div_ceil(BLOCK), BLOCK, |index| {
        let mut text = job.filled(0, (BLOCK + overlap).min(len - index * BLOCK))?;
        file.read_exact_at(&mut text, (index * BLOCK) as u64).map_err(unreadable)?;
        for (word, found) in words.iter().zip(&found).filter(|pair| !pair.1.load(Relaxed)) {
            found.fetch_or(memchr::memmem::find(&text, word).is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(found.into_iter().map(AtomicBool::into_inner).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAS: Dialect = Dialect { separator: Some(b','), quote: Some(b'"'), comment: None };

    /// The lines on which records begin, the pieces joined, and whether a quote is doubled.
    type Found = (Vec<usize>, String, bool);

    fn cut_all(
        text: &'static str,
        dialect: Dialect,
        buffer: usize,
        bytes: usize,
    ) -> io::Result<Found> {
        let input = Box::new(BufReader::with_capacity(buffer, text.as_bytes()));
        let mut cutter = Cutter { input, scanner: Scanner::new(dialect) };
        let request = Request { path: PathBuf::new(), prefix: Vec::new(), bytes, records: 1 };
        let mut all = Found::default();
        loop {
            let mut out = io::Cursor::new(Vec::new());
            let found = cutter.cut(&request, &mut out)?;
            all.0.extend(found.records.iter().map(|record| record.line));
            all.1 += &String::from_utf8(out.into_inner()).unwrap();
            all.2 |= found.has_doubled_quote;
            if found.records.is_empty() {
                return Ok(all);
            }
        }
    }

    fn assert_cut(text: &'static str, dialect: Dialect, expected: (&[usize], &str, bool)) {
        for (buffer, bytes) in (1..12).flat_map(|buffer| (1..50).map(move |bytes| (buffer, bytes)))
        {
            let (lines, out, doubled) = cut_all(text, dialect, buffer, bytes).unwrap();
            assert_eq!((&lines[..], &out[..], doubled), expected);
        }
    }

    #[test]
    fn records_do_not_depend_on_where_buffers_and_pieces_end() {
        let text = "a,b\r\n \r\n1, \"x\n\n\"\"y\n\"\n2,5\" by 3\"\"\n\n\"\"\n4,z";
        assert_cut(text, COMMAS, (&[1, 3, 7, 9, 10], &text.replace(" \r", "\n\n"), true));
    }

    #[test]
    fn comments_and_white_space_become_empty_lines() {
        let text = "# \"a\n1,\"#\" # b#\n\t \n2,\"\"\n #";
        let expected = "\n\n\n\n\n1,\"#\" \n\n\n\n\n\n\n\n2,\"\"\n\n\n";
        assert_cut(text, Dialect { comment: Some(b'#'), ..COMMAS }, (&[2, 4], expected, false));
    }

    #[test]
    fn a_space_may_separate_quoted_fields() {
        let (text, spaces) =
            ("1 \"a\nb\" \"c\"\n  \n2 x\" y\n", Dialect { separator: Some(b' '), ..COMMAS });
        assert_cut(text, spaces, (&[1, 4], &text.replace("  ", "\n\n"), false));
    }

    #[test]
    fn an_open_quote_at_the_end_is_an_error() {
        assert!(cut_all("a,b\n1,\"x\n2,y\n", COMMAS, 4, 100).is_err());
    }
}
