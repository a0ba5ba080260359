//! Matrices in host memory.

use crate::{Data, Job, Resident, Result, Source, Values, shortage};
use gpurs_cuda::{DeviceBlock, HostBlock, Real};
use std::alloc::{Layout, alloc_zeroed};
use std::any::Any;
use std::ops::{Index, IndexMut, Range};

/// R's missing value: the NaN whose low word is 1954.
pub const NA: f64 = f64::from_bits(0x7ff8_0000_0000_07a2);

pub(crate) fn is_na(value: f64) -> bool {
    value.is_nan() && value.to_bits() as u32 == NA.to_bits() as u32
}

/// A contiguous column-major matrix, in Rust's memory or the interpreter's.
///
/// Values may be written through [`Matrix::block`] while no slice of them is held.
pub struct Matrix<T = f64> {
    start: *mut T,
    rows: usize,
    cols: usize,
    /// Keeps the memory alive.
    owner: Box<dyn Any>,
}

// SAFETY: a shared reference gives no access to `owner`.
unsafe impl<T: Sync> Sync for Matrix<T> {}

impl<T: Copy + 'static> Matrix<T> {
    /// # Safety
    /// `start` must address `rows * cols` values, used by nothing else, while `owner` lives.
    pub unsafe fn adopt(owner: Box<dyn Any>, start: *mut T, rows: usize, cols: usize) -> Self {
        Self { start, rows, cols, owner }
    }

    pub fn from_vec(mut values: Vec<T>, rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { start: values.as_mut_ptr(), rows, cols, owner: Box::new(values) }
    }

    pub fn into_owner(self) -> Box<dyn Any> {
        self.owner
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn block(&self) -> HostBlock<'_, T> {
        // SAFETY: the memory has this shape and lives as long as the borrow.
        unsafe { HostBlock::from_raw(self.start, self.rows, self.cols) }
    }

    pub fn values(&self) -> &[T] {
        // SAFETY: as in `block`.
        unsafe { std::slice::from_raw_parts(self.start, self.rows * self.cols) }
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `block`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.rows * self.cols) }
    }

    pub fn column(&self, col: usize) -> &[T] {
        &self.values()[col * self.rows..][..self.rows]
    }

    pub fn column_mut(&mut self, col: usize) -> &mut [T] {
        let rows = self.rows;
        &mut self.values_mut()[col * rows..][..rows]
    }
}

impl Matrix {
    pub fn source(&self) -> Source<'_> {
        Source::new(Data::Dense(Values::Real(self.values())), self.rows, self.cols)
    }
}

impl<T: Copy + 'static> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (row, col): (usize, usize)) -> &T {
        &self.column(col)[row]
    }
}

impl<T: Copy + 'static> IndexMut<(usize, usize)> for Matrix<T> {
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut T {
        &mut self.column_mut(col)[row]
    }
}

/// A result that is either in the interpreter's memory or stays on the card.
pub enum Array {
    Host(Matrix),
    Resident(Resident),
}

/// Where values are to be written.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Host(HostBlock<'a>),
    Device(DeviceBlock<'a>),
}

impl Array {
    pub(crate) fn target(&self) -> Target<'_> {
        match self {
            Self::Host(matrix) => matrix.target(),
            Self::Resident(resident) => Target::Device(resident.block()),
        }
    }
}

impl Matrix {
    pub(crate) fn target(&self) -> Target<'_> {
        Target::Host(self.block())
    }
}

impl Target<'_> {
    pub fn shape(self) -> (usize, usize) {
        match self {
            Self::Host(block) => block.shape(false),
            Self::Device(block) => block.shape(false),
        }
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        match self {
            Self::Host(block) => Self::Host(block.part(rows, cols)),
            Self::Device(block) => Self::Device(block.part(rows, cols)),
        }
    }
}

pub(crate) enum Advice {
    HugePages,
    Populate,
}

/// Advises the system about large ranges of addresses, and says whether it listened. Page faults
/// cost more than copying the values, and neither advice changes what the memory holds.
pub(crate) fn advise(addresses: Range<usize>, advice: Advice) -> bool {
    #[cfg(target_os = "linux")]
    {
        const PAGE: usize = 4096;
        let (start, end) = (addresses.start.next_multiple_of(PAGE), addresses.end / PAGE * PAGE);
        let (advice, least) = match advice {
            Advice::HugePages => (libc::MADV_HUGEPAGE, 4 << 20),
            Advice::Populate => (libc::MADV_POPULATE_WRITE, PAGE),
        };
        // SAFETY: these two leave the contents alone, and fail cleanly on unmapped addresses.
        end >= start + least && unsafe { libc::madvise(start as _, end - start, advice) } == 0
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (addresses, advice);
        false
    }
}

impl Job<'_> {
    /// A working matrix of zeros.
    pub(crate) fn zeros<T: Real>(&self, rows: usize, cols: usize) -> Result<Matrix<T>> {
        let (bytes, len) = (self.require::<T>(rows, cols)?, rows * cols);
        if len == 0 {
            return Ok(Matrix::from_vec(Vec::new(), rows, cols));
        }
        let layout = Layout::array::<T>(len).map_err(|_| shortage(bytes))?;
        // SAFETY: the size is not zero. `vec!` would end the process on failure.
        let start = unsafe { alloc_zeroed(layout) };
        if start.is_null() {
            return Err(shortage(bytes));
        }
        advise(start as usize..start as usize + bytes, Advice::HugePages);
        // SAFETY: the global allocator gave `len` values of this layout, and zero bits are 0.0.
        Ok(Matrix::from_vec(unsafe { Vec::from_raw_parts(start.cast(), len, len) }, rows, cols))
    }
}
