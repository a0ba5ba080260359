//! Finds the ends of records, through quotes and comments.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

/// What some programs of Windows write after the last line.
const END_OF_FILE: u8 = 0x1a;

/// A line that is not blank, or several if quotes hold the breaks between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    /// The line of the file on which it begins, counted from one.
    pub line: usize,
    /// Where it ends in its excerpt, not counting the excerpt's prefix.
    pub end: usize,
}

/// An excerpt ends with the first record at which it has both its bytes and its records.
pub struct Request {
    pub path: PathBuf,
    pub prefix: Vec<u8>,
    pub bytes: usize,
    pub records: usize,
    /// The bytes of each excerpt to pass over first, which are another reader's.
    pub skipped: Vec<usize>,
}

/// How a file marks its fields, quotes and comments.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Without one, any of the usual separators may come before a quoted field.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    pub comment: Option<u8>,
}

/// What was found in one excerpt.
#[derive(Default)]
pub struct Contents {
    pub records: Vec<Record>,
    /// Whether a field holds a doubled quote.
    pub has_doubled_quote: bool,
    /// Whether the file has ended.
    pub is_last: bool,
    /// Comments and lines of white space, which become empty lines. The parser would count them.
    pub(super) blanks: Vec<Range<usize>>,
    /// The bytes scanned so far, and where the last line among them begins.
    pub(super) len: usize,
    pub(super) line_start: usize,
    /// Where the comment that is being passed over begins.
    comment_start: Option<usize>,
}

fn push<T>(list: &mut Vec<T>, item: T) -> io::Result<()> {
    list.try_reserve(1).map_err(|_| io::ErrorKind::OutOfMemory)?;
    list.push(item);
    Ok(())
}

pub(super) struct Scanner {
    dialect: Dialect,
    pub(super) quoted: bool,
    /// The last byte of this record that is not white space, or a line feed if there is none.
    last: u8,
    /// How many quotes have directly followed a backslash within a quoted field.
    escaped: u8,
    line: usize,
    pub(super) record_line: usize,
}

impl Scanner {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self { dialect, quoted: false, last: b'\n', escaped: 0, line: 1, record_line: 1 }
    }

    fn is_separator(&self, byte: u8) -> bool {
        let is_usual = matches!(byte, b',' | b';' | b'\t' | b'|');
        self.dialect.separator.map_or(is_usual, |separator| separator == byte)
    }

    /// At the end of a field, two quotes after a backslash are an escaped one and the closing one.
    pub(super) fn end_escape(&mut self, next: u8) {
        if self.escaped == 2 && (self.is_separator(next) || matches!(next, b'\r' | b'\n')) {
            self.quoted = false;
        }
        self.escaped = 0;
    }

    fn pass(&mut self, text: &[u8]) {
        if let Some(&next) = text.first().filter(|_| self.escaped > 0) {
            self.end_escape(next);
        }
        let is_padding = |byte: u8| match byte {
            b'\t' => self.dialect.separator.is_some_and(|separator| separator != byte),
            _ => matches!(byte, b' ' | b'\r' | END_OF_FILE),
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
        if self.escaped > 0 || (self.quoted && self.last == b'\\') {
            self.escaped = self.escaped.saturating_add(1);
        }
        let opens = self.is_separator(self.last) || self.last == b'\n' || self.last == quote;
        found.has_doubled_quote |= !self.quoted && (self.last == quote || self.last == STRAY);
        self.last = if self.quoted || opens { quote } else { STRAY };
        self.quoted = !self.quoted && opens;
    }

    /// Ends a line whose text stops at `stop`, and which ends at `end`. Says if it was a record.
    pub(super) fn end_line(
        &mut self,
        stop: usize,
        end: usize,
        found: &mut Contents,
    ) -> io::Result<bool> {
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

    /// Scans `text` up to the record that completes so many bytes and records. Returns that
    /// record's end.
    pub(super) fn scan(
        &mut self,
        text: &[u8],
        (bytes, records): (usize, usize),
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
                self.end_escape(b'\n');
                self.line += 1;
                let end = found.len + from;
                if !self.quoted
                    && self.end_line(end - 1, end, found)?
                    && end >= bytes
                    && found.records.len() >= records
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
