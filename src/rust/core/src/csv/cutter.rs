//! Copies an excerpt to a file, with its comments and blank lines emptied.

use super::scanner::{Contents, Request, Scanner};
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

/// A longer record is taken to come from a quote that is never closed.
const LONGEST_RECORD: usize = 64 << 20;

const UNCLOSED: &str =
    "a quote is never closed, or a line never ends. If quotes are plain text, give `quote = \"\"`";

pub struct Cutter {
    pub input: Box<dyn BufRead + Send>,
    pub scanner: Scanner,
}

impl Cutter {
    /// Copies the next excerpt of at least so many bytes and records.
    fn copy(&mut self, least: (usize, usize), out: &mut impl Write) -> io::Result<Contents> {
        let mut found = Contents::default();
        loop {
            let text = self.input.fill_buf()?;
            if text.is_empty() {
                self.scanner.end_escape(b'\n');
            }
            if (text.is_empty() && self.scanner.quoted)
                || found.len - found.line_start > LONGEST_RECORD
            {
                return Err(io::Error::other(UNCLOSED));
            }
            if text.is_empty() {
                self.scanner.end_line(found.len, found.len, &mut found)?;
                found.is_last = true;
                return Ok(found);
            }
            let stop = self.scanner.scan(text, least, &mut found)?;
            let used = stop.unwrap_or(text.len());
            out.write_all(&text[..used])?;
            self.input.consume(used);
            found.len += used;
            if stop.is_some() {
                return Ok(found);
            }
        }
    }

    fn cut(&mut self, request: &Request, out: &mut (impl Write + Seek)) -> io::Result<Contents> {
        for &bytes in &request.skipped {
            self.copy((bytes, request.records), &mut io::sink())?;
        }
        out.write_all(&request.prefix)?;
        let mut found = self.copy((request.bytes, request.records), out)?;
        for blank in std::mem::take(&mut found.blanks) {
            out.seek(SeekFrom::Start((request.prefix.len() + blank.start) as u64))?;
            io::copy(&mut io::repeat(b'\n').take(blank.len() as u64), out)?;
        }
        Ok(found)
    }

    /// Writing over an earlier excerpt reuses its pages, which is much faster than new ones.
    pub fn cut_to_file(&mut self, request: &Request, mut file: File) -> io::Result<Contents> {
        let found = self.cut(request, &mut file)?;
        file.set_len((request.prefix.len() + found.len) as u64).map(|()| found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::csv::scanner::Dialect;
    use std::io::BufReader;
    use std::path::PathBuf;

    const COMMAS: Dialect = Dialect { separator: Some(b','), quote: Some(b'"'), comment: None };

    /// The lines on which records begin, the excerpts joined, and whether a quote is doubled.
    type Found = (Vec<usize>, String, bool);

    fn cutter(text: &'static str, dialect: Dialect, buffer: usize) -> Cutter {
        let input = Box::new(BufReader::with_capacity(buffer, text.as_bytes()));
        Cutter { input, scanner: Scanner::new(dialect) }
    }

    fn request(bytes: usize, skipped: usize) -> Request {
        let skipped = vec![bytes; skipped];
        Request { path: PathBuf::new(), prefix: Vec::new(), bytes, records: 1, skipped }
    }

    fn cut_all(
        text: &'static str,
        dialect: Dialect,
        buffer: usize,
        bytes: usize,
    ) -> io::Result<Found> {
        let (mut cutter, request) = (cutter(text, dialect, buffer), request(bytes, 0));
        let mut all = Found::default();
        loop {
            let mut out = io::Cursor::new(Vec::new());
            let found = cutter.cut(&request, &mut out)?;
            all.0.extend(found.records.iter().map(|record| record.line));
            all.1 += &String::from_utf8(out.into_inner()).unwrap();
            all.2 |= found.has_doubled_quote;
            if found.is_last {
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
    fn records_do_not_depend_on_where_buffers_and_excerpts_end() {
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
    fn readers_that_take_turns_find_each_record_once() {
        let text = "1,\"a\n2,b\n\"\n\n3,c\n4,\"\"\"\n\"\n5,d\n6,e";
        for (readers, bytes) in (1..5).flat_map(|count| (1..40).map(move |bytes| (count, bytes))) {
            let mut lines = Vec::new();
            for turn in 0..readers {
                let mut cutter = cutter(text, COMMAS, 3);
                for skipped in [turn].into_iter().chain([readers - 1; 6]) {
                    let mut out = io::Cursor::new(Vec::new());
                    let found = cutter.cut(&request(bytes, skipped), &mut out).unwrap();
                    lines.extend(found.records.iter().map(|record| record.line));
                }
            }
            lines.sort_unstable();
            assert_eq!(lines, [1, 5, 6, 8, 9]);
        }
    }

    #[test]
    fn a_field_may_end_in_a_quote_that_a_backslash_escapes() {
        let text = "\"5\\\"\",\"a\nb\"\n1,\"6\\\"\"\n\"c\\\",\"7\\\"\"";
        assert_cut(text, COMMAS, (&[1, 3, 4], text, true));
    }

    #[test]
    fn an_open_quote_at_the_end_is_an_error() {
        assert!(cut_all("a,b\n1,\"x\n2,y\n", COMMAS, 4, 100).is_err());
    }
}
