//! Columns whose pieces wait in memory or in files, and can be read by any thread.

use super::source::Values;
use crate::runtime::Job;
use gpurs_array::{Kind, NA, Result};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

/// So many values fit the stack and the cache.
pub const BLOCK: usize = 1 << 12;

/// The numbers that a column holds. Every pattern of their bits is valid.
pub trait Cell: Copy + Default + Send + Sync {
    const IS_REAL: bool;
    fn of_integer(value: i32) -> Self;
    fn all(values: Values<'_>) -> Option<&[Self]>;
}

impl Cell for f64 {
    const IS_REAL: bool = true;

    fn of_integer(value: i32) -> Self {
        if value == i32::MIN { NA } else { value.into() }
    }

    fn all(values: Values<'_>) -> Option<&[Self]> {
        if let Values::Real(values) = values { Some(values) } else { None }
    }
}

impl Cell for i32 {
    const IS_REAL: bool = false;

    fn of_integer(value: i32) -> Self {
        value
    }

    fn all(values: Values<'_>) -> Option<&[Self]> {
        if let Values::Integer(values) = values { Some(values) } else { None }
    }
}

/// What a table has for a factor's code, which counts from one and may be missing.
pub(super) fn of_code<T: Copy>(table: &[T], code: i32) -> Option<T> {
    table.get((code as usize).wrapping_sub(1)).copied()
}

pub fn bytes_of(values: Values<'_>) -> &[u8] {
    // SAFETY: numbers have no padding.
    match values {
        Values::Real(x) => unsafe { x.align_to().1 },
        Values::Integer(x) => unsafe { x.align_to().1 },
    }
}

/// Adds each of some runs of bytes to the end of a file, and gives where it begins.
pub fn append(path: &Path, runs: &[&[u8]]) -> io::Result<Vec<u64>> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let mut end = file.metadata()?.len();
    let write = |run: &&[u8]| {
        end += run.len() as u64;
        file.write_all(run).map(|()| end - run.len() as u64)
    };
    runs.iter().map(write).collect()
}

pub enum Home<'a> {
    Memory(Values<'a>),
    File { path: &'a Path, offset: u64, is_real: bool },
}

/// Some values of a vector. Those of a factor are replaced by their `codes`, counted from one.
pub struct Piece<'a> {
    pub home: Home<'a>,
    pub places: Range<usize>,
    pub codes: Option<&'a [i32]>,
}

impl Piece<'_> {
    fn is_real(&self) -> bool {
        matches!(self.home, Home::Memory(Values::Real(_)) | Home::File { is_real: true, .. })
    }

    /// Reads values that are of the type `T` as they lie.
    fn copy<T: Cell>(&self, start: usize, to: &mut [T]) -> io::Result<()> {
        match self.home {
            Home::Memory(values) => {
                to.copy_from_slice(&T::all(values).expect("the piece's type")[start..][..to.len()]);
                Ok(())
            }
            Home::File { path, offset, .. } => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(offset + (start * size_of::<T>()) as u64))?;
                // SAFETY: any bytes make a cell.
                file.read_exact(unsafe { to.align_to_mut().1 })
            }
        }
    }

    fn read<T: Cell>(&self, start: usize, to: &mut [T]) -> io::Result<()> {
        if self.is_real() == T::IS_REAL && self.codes.is_none() {
            return self.copy(start, to);
        }
        assert!(!self.is_real(), "doubles cannot become integers");
        let coded = |x: i32| self.codes.map_or(x, |codes| of_code(codes, x).unwrap_or(i32::MIN));
        let mut whole = [0; BLOCK];
        for (to, start) in to.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
            self.copy(start, &mut whole[..to.len()])?;
            to.iter_mut().zip(&whole).for_each(|(to, &value)| *to = T::of_integer(coded(value)));
        }
        Ok(())
    }
}

/// Some pieces, one after another.
pub struct Column<'a> {
    pieces: Vec<Piece<'a>>,
    ends: Vec<usize>,
}

impl<'a> From<Values<'a>> for Column<'a> {
    fn from(values: Values<'a>) -> Self {
        Self::new(vec![Piece {
            home: Home::Memory(values),
            places: 0..values.count(),
            codes: None,
        }])
    }
}

impl<'a> Column<'a> {
    pub fn new(pieces: Vec<Piece<'a>>) -> Self {
        let add = |end: &mut usize, piece: &Piece| {
            *end += piece.places.len();
            Some(*end)
        };
        Self { ends: pieces.iter().scan(0, add).collect(), pieces }
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Fills `to` from a row on. It must be of doubles if any piece is.
    pub fn read<T: Cell>(&self, mut row: usize, mut to: &mut [T]) -> Result<()> {
        while !to.is_empty() {
            let k = self.ends.partition_point(|&end| end <= row);
            let (piece, left) = (&self.pieces[k], self.ends[k] - row);
            let part = to.split_off_mut(..left.min(to.len())).expect("a part of the rest");
            piece
                .read(piece.places.end - left, part)
                .map_err(|error| Kind::Input.error(format!("a temporary file is lost: {error}")))?;
            row += part.len();
        }
        Ok(())
    }

    pub fn read_all<T: Cell>(&self, job: &Job, to: &mut [T]) -> Result<()> {
        job.try_each_chunk(to, 64 * BLOCK, |_, row, to| self.read(row, to))
    }
}
