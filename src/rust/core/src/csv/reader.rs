//! Reads and decompresses each excerpt on another thread, while the caller works on the one before.

use super::cutter::Cutter;
use super::scanner::{Contents, Dialect, Request, Scanner};
use crate::runtime::system;
use flate2::bufread::MultiGzDecoder;
use gpurs_array::{Error, Kind, Result};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

/// Small enough to stay in cache between reading, scanning and writing.
const BUFFER: usize = 1 << 20;

const NOT_TEXT: &str = "it is not plain text, but perhaps an Excel workbook, a zip archive or UTF-16. \
    Save it as CSV in UTF-8, and compress it only with gzip. For Parquet, use gpuParquet()";

type Text = Box<dyn BufRead + Send>;

fn buffered(input: impl Read + Send + 'static) -> Text {
    Box::new(BufReader::with_capacity(BUFFER, input))
}

/// Gives line feeds to a text whose lines end in carriage returns.
struct Returns(Text);

impl Read for Returns {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        buffer[..len].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(len)
    }
}

type Outcome = (Cutter, io::Result<Contents>);

/// An open file. Calls to `start` and `finish` must alternate.
pub struct RecordReader {
    idle: Option<Cutter>,
    busy: Option<Receiver<Outcome>>,
    /// Of the excerpt that was last finished.
    pub contents: Contents,
}

impl RecordReader {
    /// The file may be compressed with gzip.
    pub fn open(path: &Path, dialect: Dialect) -> Result<Self> {
        let open = || -> io::Result<Text> {
            let mut text = buffered(File::open(path)?);
            if text.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                text = buffered(MultiGzDecoder::new(text));
            }
            let start = text.fill_buf()?;
            if start.iter().take(1000).any(|&byte| byte == 0) {
                return Err(io::Error::other(NOT_TEXT));
            }
            let ends_in_returns = start.contains(&b'\r') && !start.contains(&b'\n');
            Ok(if ends_in_returns { buffered(Returns(text)) } else { text })
        };
        let input =
            open().map_err(|error| Kind::Input.error(format!("it cannot be read: {error}")))?;
        Ok(Self {
            idle: Some(Cutter { input, scanner: Scanner::new(dialect) }),
            busy: None,
            contents: Contents::default(),
        })
    }

    pub fn start(&mut self, request: Request, on_thread: bool) -> Result<()> {
        let (mut cutter, (sender, receiver)) =
            (self.idle.take().expect("no excerpt is under way"), channel());
        self.busy = Some(receiver);
        // A thread that made the file could do so while the caller is removing its folder.
        let file = File::options().write(true).create(true).truncate(false).open(&request.path);
        let mut work = Some(move || {
            let contents = file.and_then(|file| cutter.cut_to_file(&request, file));
            sender.send((cutter, contents)).ok();
        });
        if let Some(work) = work.take_if(|_| on_thread) {
            system::spawn(work).map_err(|_| Error::host_shortage(BUFFER))?;
        }
        work.into_iter().for_each(|work| work());
        Ok(())
    }

    /// Waits for the excerpt, while `check` passes. The last may have no records.
    pub fn finish(&mut self, check: impl Fn() -> Result<()>) -> Result<()> {
        let receiver = self.busy.take().expect("an excerpt is under way");
        let (cutter, contents) = loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => check()?,
                outcome => break outcome.expect("the reading thread reports"),
            }
        };
        let line = cutter.scanner.record_line;
        self.idle = Some(cutter);
        self.contents = contents.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory | io::ErrorKind::StorageFull => Kind::HostMemory
                .error("a chunk does not fit in memory or in tempdir(). Lower `chunkBytes`"),
            _ => Kind::Input
                .error(format!("reading stopped at line {line}, so it may be truncated: {error}"))
                .with("line", line as f64),
        })?;
        Ok(())
    }
}
