//! The arguments of a call as its caller stores them. Each constructor gives `None` for what the
//! routine would refuse, and for an empty matrix.

use crate::backend::{Algebra, Backend, Staging};
use crate::data::{Data, Source};
use gpurs_array::{Owner, Result, View, ViewMut};
use std::ffi::c_char;
use std::ops::Range;

/// Whether a letter is among `yes` rather than among `no`, in either case.
pub fn is_among(letter: c_char, yes: &[u8], no: &[u8]) -> Option<bool> {
    let letter = letter.to_ne_bytes()[0].to_ascii_uppercase();
    (yes.contains(&letter) || no.contains(&letter)).then(|| yes.contains(&letter))
}

pub fn is_transposed(letter: c_char) -> Option<bool> {
    is_among(letter, b"TC", b"N")
}

pub fn is_left(letter: c_char) -> Option<bool> {
    is_among(letter, b"L", b"R")
}

/// A matrix in the caller's memory. It may overlap others, so it is borrowed only for a step.
#[derive(Clone, Copy)]
pub struct Stored {
    start: *mut f64,
    pub rows: usize,
    pub cols: usize,
    stride: usize,
}

impl Stored {
    /// # Safety
    /// The values must be there for as long as this lives, and be writable if they are an output.
    pub unsafe fn new(start: *const f64, (rows, cols): (i32, i32), stride: i32) -> Option<Self> {
        let [rows, cols, stride] = [rows, cols, stride].map(|size| size.max(0) as usize);
        (rows > 0 && cols > 0 && stride >= rows).then_some(Self {
            start: start.cast_mut(),
            rows,
            cols,
            stride,
        })
    }

    /// The same for an operand of this shape once it is transposed, if the letter says so.
    ///
    /// # Safety
    /// As for [`Stored::new`].
    pub unsafe fn operand(
        letter: c_char,
        start: *const f64,
        (rows, cols): (i32, i32),
        stride: i32,
    ) -> Option<(Self, bool)> {
        let transposed = is_transposed(letter)?;
        let shape = if transposed { (cols, rows) } else { (rows, cols) };
        // SAFETY: the caller vouches for the memory.
        Some((unsafe { Self::new(start, shape, stride) }?, transposed))
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: see `new`. Nothing is written while a step reads.
        unsafe { View::from_strided(self.start, (self.rows, self.cols), self.stride) }
    }

    /// # Safety
    /// It must be an output, and no view of memory that it overlaps may be in use.
    pub unsafe fn view_mut(&self) -> ViewMut<'_> {
        // SAFETY: the caller vouches for that.
        unsafe { ViewMut::from_strided(self.start, (self.rows, self.cols), self.stride) }
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(Data::Host(self.view()), self.rows, self.cols)
    }

    pub fn bytes(&self) -> f64 {
        self.source().bytes()
    }

    pub fn addresses(&self) -> Range<usize> {
        let span = (self.cols - 1) * self.stride + self.rows;
        self.start.addr()..self.start.addr() + span * size_of::<f64>()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (self.addresses(), other.addresses());
        own.start < other.end && other.start < own.end
    }

    /// A working copy of the matrix, or of its transpose.
    pub fn copy<B: Backend>(&self, backend: &B, transposed: bool) -> Result<B::Matrix> {
        match transposed {
            true => backend.transposed(backend.hold(self.source())?.view()),
            false => backend.copy(self.source()),
        }
    }
}

/// The cells of a matrix that a routine reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// A `unit` triangle leaves out its diagonal, which counts as ones.
    Triangle {
        upper: bool,
        unit: bool,
    },
}

impl Part {
    pub fn triangle(uplo: c_char, diag: c_char) -> Option<Self> {
        Some(Self::Triangle {
            upper: is_among(uplo, b"U", b"L")?,
            unit: is_among(diag, b"U", b"N")?,
        })
    }

    /// A triangle with its diagonal.
    pub fn half(uplo: c_char) -> Option<Self> {
        Self::triangle(uplo, b'N' as c_char)
    }

    pub fn is_lower(self) -> bool {
        matches!(self, Self::Triangle { upper: false, .. })
    }

    pub fn is_unit(self) -> bool {
        matches!(self, Self::Triangle { unit: true, .. })
    }

    /// Those of some `rows` that belong to it in a column.
    pub fn within(self, col: usize, rows: Range<usize>) -> Range<usize> {
        let clamped = |row: usize| row.clamp(rows.start, rows.end);
        match self {
            Self::Whole => rows,
            Self::Triangle { upper: true, unit } => rows.start..clamped(col + usize::from(!unit)),
            Self::Triangle { upper: false, unit } => clamped(col + usize::from(unit))..rows.end,
        }
    }

    /// A working copy of this part of `a`. A triangle becomes an upper one with zeros below it, so a
    /// lower one is transposed.
    pub fn copy<B: Backend>(self, backend: &B, a: &Stored) -> Result<B::Matrix> {
        let mut copy = a.copy(backend, self.is_lower())?;
        if self != Self::Whole {
            backend.keep_upper(copy.view_mut())?;
        }
        if self.is_unit() {
            let ones = backend.copy(Source::column(&backend.job().filled(1.0, a.cols)?))?;
            backend.assign(ones.view().reshape(1, a.cols), copy.view_mut().diagonal())?;
        }
        Ok(copy)
    }
}
