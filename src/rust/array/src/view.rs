//! Borrowed views of a column-major matrix, in host or device memory.
//!
//! A [`View`] is `Copy` and can only be read. A [`ViewMut`] is neither, and is divided by
//! splitting, so no two views can write one value. On the host, each is one of nalgebra's strided
//! views for the asking.
//!
//! ```
//! let mut values = [0.0; 4];
//! let (left, right) = gpurs_array::ViewMut::new(&mut values, 2, 2).split_cols(1);
//! left.matrix_mut().fill(1.0);
//! right.matrix_mut().fill(2.0);
//! assert_eq!(values, [1.0, 1.0, 2.0, 2.0]);
//! ```
//!
//! Parts that may overlap cannot be held together:
//!
//! ```compile_fail
//! let mut values = [0.0; 4];
//! let mut whole = gpurs_array::ViewMut::new(&mut values, 2, 2);
//! let (column, all) = (whole.view_mut().col(0), whole.view());
//! column.matrix_mut().fill(all.matrix()[(0, 1)]);
//! ```

use crate::ranges::tiles;
use crate::real::Real;
use nalgebra::{Const, DMatrixView, DMatrixViewMut, Dyn, ViewStorage, ViewStorageMut};
use std::marker::PhantomData;
use std::ops::Range;

/// Marks memory that the CPU can address.
pub enum Host {}
/// Marks memory that only a device can address.
pub enum Device {}

pub enum ReadOnly {}
pub enum Writable {}

/// `rows` by `cols` values whose columns start `stride` apart.
///
/// The layout is that of `Strided` in `common.cuh`, so a view of a device is a kernel's argument.
#[repr(C)]
pub struct Strided<'a, T, Space, Access> {
    start: *mut T,
    rows: usize,
    cols: usize,
    /// At least `rows`, and at least 1.
    stride: usize,
    borrow: PhantomData<(&'a T, Space, Access)>,
}

pub type View<'a, T = f64, Space = Host> = Strided<'a, T, Space, ReadOnly>;
pub type ViewMut<'a, T = f64, Space = Host> = Strided<'a, T, Space, Writable>;

/// What lends views of a whole matrix.
pub trait Owner<T, Space> {
    fn view(&self) -> View<'_, T, Space>;
    fn view_mut(&mut self) -> ViewMut<'_, T, Space>;
}

impl<T, S> Clone for View<'_, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for View<'_, T, S> {}

// SAFETY: a view is a shared or an exclusive borrow, as a slice is.
unsafe impl<T: Send + Sync, S, A> Send for Strided<'_, T, S, A> {}
// SAFETY: a shared reference to a view can only read.
unsafe impl<T: Sync, S, A> Sync for Strided<'_, T, S, A> {}

impl<'a, T, S, A> Strided<'a, T, S, A> {
    /// # Safety
    /// `start` must address `rows * cols` values in `S`, which are borrowed for `'a` as `A` says.
    pub unsafe fn from_raw(start: *mut T, rows: usize, cols: usize) -> Self {
        Self { start, rows, cols, stride: rows.max(1), borrow: PhantomData }
    }

    /// The same, for columns that start `stride` apart.
    ///
    /// # Safety
    /// As for [`Strided::from_raw`]. What lies between the columns is not borrowed.
    pub unsafe fn from_strided(start: *mut T, (rows, cols): (usize, usize), stride: usize) -> Self {
        assert!(stride >= rows.max(1), "the columns overlap");
        Self { start, rows, cols, stride, borrow: PhantomData }
    }

    /// A view of no values, which kernels read as an absent argument.
    pub fn empty() -> Self {
        // SAFETY: no value is addressed.
        unsafe { Self::from_raw(std::ptr::dangling_mut(), 0, 0) }
    }

    /// The same addresses, taken to be in another space.
    ///
    /// # Safety
    /// They must be valid there.
    pub unsafe fn in_space<Other>(self) -> Strided<'a, T, Other, A> {
        let Self { start, rows, cols, stride, .. } = self;
        Strided { start, rows, cols, stride, borrow: PhantomData }
    }

    pub fn as_ptr(&self) -> *const T {
        self.start
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// The rows and columns of this matrix, or of its transpose.
    pub fn shape_if(&self, transposed: bool) -> (usize, usize) {
        if transposed { (self.cols, self.rows) } else { self.shape() }
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The rows, the columns and the stride as the 32-bit integers that libraries take. R's own
    /// dimensions are such too, though their products are not.
    pub fn dimensions(&self) -> [i32; 3] {
        [self.rows, self.cols, self.stride]
            .map(|size| i32::try_from(size).expect("a dimension exceeds 2^31 - 1"))
    }

    pub fn len(&self) -> usize {
        self.rows * self.cols
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_contiguous(&self) -> bool {
        self.cols <= 1 || self.stride == self.rows.max(1)
    }

    /// Callers see to it that writable parts do not overlap while they live.
    fn lend<'b, B>(&self, rows: Range<usize>, cols: Range<usize>) -> Strided<'b, T, S, B> {
        assert!(rows.start <= rows.end && rows.end <= self.rows, "rows outside the matrix");
        assert!(cols.start <= cols.end && cols.end <= self.cols, "columns outside the matrix");
        Strided {
            start: self.start.wrapping_add(rows.start + cols.start * self.stride),
            rows: rows.len(),
            cols: cols.len(),
            stride: self.stride,
            borrow: PhantomData,
        }
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.lend(rows, cols)
    }

    pub fn row_range(self, rows: Range<usize>) -> Self {
        self.lend(rows, 0..self.cols)
    }

    pub fn col_range(self, cols: Range<usize>) -> Self {
        self.lend(0..self.rows, cols)
    }

    pub fn col(self, col: usize) -> Self {
        self.col_range(col..col + 1)
    }

    /// The rows before `at`, and the others.
    pub fn split_rows(self, at: usize) -> (Self, Self) {
        (self.lend(0..at, 0..self.cols), self.lend(at..self.rows, 0..self.cols))
    }

    /// The columns before `at`, and the others.
    pub fn split_cols(self, at: usize) -> (Self, Self) {
        (self.lend(0..self.rows, 0..at), self.lend(0..self.rows, at..self.cols))
    }

    /// The parts that [`tiles`] describes, each after its first row and its first column.
    pub fn tiles(
        self,
        most: (usize, usize),
    ) -> impl ExactSizeIterator<Item = (usize, usize, Self)> {
        tiles(self.shape(), most)
            .map(move |(rows, cols)| (rows.start, cols.start, self.lend(rows, cols)))
    }

    /// The first `rows * cols` values of a contiguous view, in another shape.
    pub fn reshape(self, rows: usize, cols: usize) -> Self {
        assert!(self.is_contiguous() && rows * cols <= self.len(), "the shape does not fit");
        Self { rows, cols, stride: rows.max(1), ..self }
    }

    /// All the values of a contiguous view, as one column.
    pub fn flat(self) -> Self {
        let len = self.len();
        self.reshape(len, 1)
    }

    /// The diagonal, as one row.
    pub fn diagonal(self) -> Self {
        let cols = self.rows.min(self.cols);
        Self { rows: cols.min(1), cols, stride: self.stride + 1, ..self }
    }
}

impl<'a, S, A> Strided<'a, f64, S, A> {
    /// The view as one of `T`, if that is float64 too.
    pub fn in_precision<T: Real>(self) -> Result<Strided<'a, T, S, A>, Self> {
        let Self { start, rows, cols, stride, .. } = self;
        let same = Strided { start: start.cast(), rows, cols, stride, borrow: PhantomData };
        if T::SINGLE { Err(self) } else { Ok(same) }
    }
}

impl<T, S> ViewMut<'_, T, S> {
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start
    }

    pub fn view(&self) -> View<'_, T, S> {
        self.lend(0..self.rows, 0..self.cols)
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T, S> {
        self.lend(0..self.rows, 0..self.cols)
    }
}

impl<'a, T> View<'a, T> {
    pub fn new(values: &'a [T], rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols, "shape and length");
        // SAFETY: the slice is borrowed for 'a and has that many values.
        unsafe { Self::from_raw(values.as_ptr().cast_mut(), rows, cols) }
    }

    pub fn column(self, col: usize) -> &'a [T] {
        // SAFETY: `col` checks the bounds, and the values are borrowed for 'a.
        unsafe { std::slice::from_raw_parts(self.col(col).start, self.rows) }
    }

    pub fn matrix(self) -> DMatrixView<'a, T> {
        let (shape, strides) = ((Dyn(self.rows), Dyn(self.cols)), (Const, Dyn(self.stride)));
        // SAFETY: this describes the same borrow.
        DMatrixView::from_data(unsafe { ViewStorage::from_raw_parts(self.start, shape, strides) })
    }
}

impl<'a, T> ViewMut<'a, T> {
    pub fn new(values: &'a mut [T], rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols, "shape and length");
        // SAFETY: the slice is borrowed exclusively for 'a and has that many values.
        unsafe { Self::from_raw(values.as_mut_ptr(), rows, cols) }
    }

    pub fn column_mut(self, col: usize) -> &'a mut [T] {
        let column = self.col(col);
        // SAFETY: `col` checks the bounds, and the values are borrowed exclusively for 'a.
        unsafe { std::slice::from_raw_parts_mut(column.start, column.rows) }
    }

    pub fn columns_mut(self) -> impl ExactSizeIterator<Item = &'a mut [T]> {
        (0..self.cols).map(move |col| self.lend(0..self.rows, col..col + 1).column_mut(0))
    }

    pub fn matrix_mut(self) -> DMatrixViewMut<'a, T> {
        let (shape, strides) = ((Dyn(self.rows), Dyn(self.cols)), (Const, Dyn(self.stride)));
        // SAFETY: this describes the same borrow, which it takes over.
        DMatrixViewMut::from_data(unsafe {
            ViewStorageMut::from_raw_parts(self.start, shape, strides)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_of_a_part_cover_each_of_its_values_once() {
        for ((rows, cols), most) in
            (0..7 * 6 * 5 * 4).map(|case| ((case % 7, case / 7 % 6), (case / 42 % 5, case / 210)))
        {
            let mut values = [0; 9 * 8];
            let part = ViewMut::new(&mut values, 9, 8).part(1..1 + rows, 2..2 + cols);
            for (row, col, tile) in part.tiles(most) {
                assert!(tile.rows() <= most.0.max(1) && tile.cols() <= most.1.max(1));
                for (column, col) in tile.columns_mut().zip(col..) {
                    column
                        .iter_mut()
                        .zip(row..)
                        .for_each(|(value, row)| *value += 1 + row + 9 * col);
                }
            }
            let mut expected = nalgebra::DMatrix::zeros(9, 8);
            let numbered = nalgebra::DMatrix::from_fn(rows, cols, |row, col| 1 + row + 9 * col);
            expected.view_mut((1, 2), (rows, cols)).copy_from(&numbered);
            assert_eq!(View::new(&values, 9, 8).matrix(), expected);
        }
    }

    #[test]
    fn the_diagonal_of_a_part_is_a_row() {
        let values: Vec<i32> = (0..12).collect();
        let diagonal = View::new(&values, 4, 3).row_range(1..4).diagonal().matrix();
        assert_eq!(diagonal.iter().copied().collect::<Vec<_>>(), [1, 6, 11]);
    }
}
