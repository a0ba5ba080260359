//! A borrowed view of a column-major matrix, in host or device memory.

use std::marker::PhantomData;
use std::ops::Range;

/// Marks memory that the CPU can address.
pub enum Host {}
/// Marks memory on a card.
pub enum Device {}

/// `rows` by `cols` values whose columns start `stride` apart. Views may overlap, as BLAS needs.
///
/// The layout is that of `Block` in `common.cuh`, so a device block is a kernel argument.
#[repr(C)]
pub struct Block<'a, T, Space> {
    start: *mut T,
    rows: usize,
    cols: usize,
    /// At least `rows`, and at least 1.
    stride: usize,
    owner: PhantomData<(&'a T, Space)>,
}

pub type HostBlock<'a, T = f64> = Block<'a, T, Host>;
pub type DeviceBlock<'a, T = f64> = Block<'a, T, Device>;

impl<T, S> Clone for Block<'_, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Block<'_, T, S> {}

// SAFETY: a block is an address and a shape. Reaching its values is `unsafe`, and those callers
// answer for races.
unsafe impl<T: Send, S> Send for Block<'_, T, S> {}
// SAFETY: as above.
unsafe impl<T: Sync, S> Sync for Block<'_, T, S> {}

impl<T, S> Block<'_, T, S> {
    /// # Safety
    /// `start` must address `rows * cols` values in `S` for the block's lifetime. If they belong to
    /// a shared reference, the block must only be read.
    pub unsafe fn from_raw(start: *mut T, rows: usize, cols: usize) -> Self {
        Self { start, rows, cols, stride: rows.max(1), owner: PhantomData }
    }

    /// A block of no values, which kernels read as an absent argument.
    pub fn empty() -> Self {
        // SAFETY: no value is addressed.
        unsafe { Self::from_raw(std::ptr::dangling_mut(), 0, 0) }
    }

    pub fn start(self) -> *mut T {
        self.start
    }

    pub fn rows(self) -> usize {
        self.rows
    }

    pub fn cols(self) -> usize {
        self.cols
    }

    pub fn stride(self) -> usize {
        self.stride
    }

    pub fn len(self) -> usize {
        self.rows * self.cols
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn is_contiguous(self) -> bool {
        self.cols <= 1 || self.stride == self.rows.max(1)
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows, "rows outside the block");
        assert!(cols.start <= cols.end && cols.end <= self.cols, "columns outside the block");
        let start = self.start.wrapping_add(rows.start + cols.start * self.stride);
        Self { start, rows: rows.len(), cols: cols.len(), ..self }
    }

    pub fn row_range(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.cols)
    }

    pub fn col_range(self, cols: Range<usize>) -> Self {
        self.part(0..self.rows, cols)
    }

    pub fn col(self, col: usize) -> Self {
        self.col_range(col..col + 1)
    }

    /// The first `rows * cols` values of a contiguous block, in another shape.
    pub fn reshape(self, rows: usize, cols: usize) -> Self {
        assert!(self.is_contiguous() && rows * cols <= self.len(), "the shape does not fit");
        Self { rows, cols, stride: rows.max(1), ..self }
    }

    /// The diagonal, as one row.
    pub fn diagonal(self) -> Self {
        let cols = self.rows.min(self.cols);
        Self { rows: cols.min(1), cols, stride: self.stride + 1, ..self }
    }

    /// The rows and columns of this block, or of its transpose.
    pub fn shape(self, transposed: bool) -> (usize, usize) {
        if transposed { (self.cols, self.rows) } else { (self.rows, self.cols) }
    }
}

impl<'a, T> HostBlock<'a, T> {
    pub fn new(values: &'a mut [T], rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols);
        // SAFETY: the slice is borrowed exclusively for 'a and has that many values.
        unsafe { Self::from_raw(values.as_mut_ptr(), rows, cols) }
    }

    /// The values `rows` of column `col`.
    ///
    /// # Safety
    /// Nothing may write them while the slice lives.
    pub unsafe fn run(self, col: usize, rows: Range<usize>) -> &'a [T] {
        let part = self.part(rows, col..col + 1);
        // SAFETY: `part` checked the bounds.
        unsafe { std::slice::from_raw_parts(part.start, part.rows) }
    }

    /// The values `rows` of column `col`, to be written.
    ///
    /// # Safety
    /// Nothing else may use them while the slice lives.
    pub unsafe fn run_mut(self, col: usize, rows: Range<usize>) -> &'a mut [T] {
        let part = self.part(rows, col..col + 1);
        // SAFETY: `part` checked the bounds.
        unsafe { std::slice::from_raw_parts_mut(part.start, part.rows) }
    }
}
