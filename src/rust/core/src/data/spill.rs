//! Columns that wait in files, and are joined again from their pieces on all threads.

use super::Values;
use crate::runtime::Job;
use gpurs_array::{Error, Kind, NA, Result, ranges};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

const RUN: usize = 1 << 18;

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

    fn read<T: Cell>(&self, start: usize, to: &mut [T]) -> io::Result<()> {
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
}

/// Fills `joined` with the pieces, one after another. It must be of doubles if any of them is.
pub fn join<T: Cell>(job: &Job, pieces: &[Piece], mut joined: &mut [T]) -> Result<()> {
    let lost = |error| -> Error { Kind::Input.error(format!("a temporary file is lost: {error}")) };
    let runs = pieces.iter().flat_map(|piece| {
        ranges(piece.places.len(), RUN).map(move |run| (piece, piece.places.start + run.start, run))
    });
    let runs = runs.map(|(piece, start, run)| {
        (piece, start, joined.split_off_mut(..run.len()).expect("room for each piece"))
    });
    job.each(runs.collect::<Vec<_>>().into_iter(), |worker, (piece, start, to)| {
        if piece.is_real() == T::IS_REAL && piece.codes.is_none() {
            return piece.read(start, to).map_err(lost);
        }
        assert!(!piece.is_real(), "doubles cannot become integers");
        let mut whole = worker.filled(0i32, to.len())?;
        piece.read(start, &mut whole).map_err(lost)?;
        let coded = |value: i32| {
            let code = |codes: &[i32]| codes.get((value as usize).wrapping_sub(1)).copied();
            piece.codes.map_or(value, |codes| code(codes).unwrap_or(i32::MIN))
        };
        to.iter_mut().zip(whole).for_each(|(to, value)| *to = T::of_integer(coded(value)));
        Ok(())
    })
}
