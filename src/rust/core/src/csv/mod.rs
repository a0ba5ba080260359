//! Cuts a text file into excerpts of whole records, for a parser that needs a file of its own.
//!
//! The file is read once, front to back, so an excerpt costs the same wherever it lies.

mod cutter;
mod reader;
mod scanner;

pub use reader::RecordReader;
pub use scanner::{Contents, Dialect, Record, Request};
