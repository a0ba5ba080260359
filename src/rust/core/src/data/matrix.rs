//! Matrices in host memory.

use crate::runtime::{Job, Worker, pages, random, simd};
use gpurs_array::{Host, Owner, Real, Result, View, ViewMut};
use std::any::Any;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A contiguous column-major matrix, in Rust's memory or the interpreter's.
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

    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    pub fn values(&self) -> &[T] {
        // SAFETY: the memory has this shape and lives as long as the borrow.
        unsafe { std::slice::from_raw_parts(self.start, self.rows * self.cols) }
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and the borrow is exclusive.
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

impl<T: Copy + 'static> Owner<T, Host> for Matrix<T> {
    fn view(&self) -> View<'_, T> {
        View::new(self.values(), self.rows, self.cols)
    }

    fn view_mut(&mut self) -> ViewMut<'_, T> {
        let (rows, cols) = self.shape();
        ViewMut::new(self.values_mut(), rows, cols)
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

impl Worker<'_> {
    /// A working matrix of zeros.
    pub(crate) fn zeros<T: Real>(&self, rows: usize, cols: usize) -> Result<Matrix<T>> {
        Ok(Matrix::from_vec(self.zeroed(rows, cols)?, rows, cols))
    }
}

impl Job<'_> {
    /// A matrix that will be returned to the user. Its values are not set.
    pub fn result(&self, rows: usize, cols: usize) -> Result<Matrix> {
        self.pageless_result(rows, cols).inspect(|matrix| self.expect_writes(matrix.values()))
    }

    /// The same, for a writer that asks for its pages itself.
    fn pageless_result(&self, rows: usize, cols: usize) -> Result<Matrix> {
        let memory = self.foreign(rows, cols)?;
        assert_eq!(memory.values.len(), rows * cols, "the interpreter gave another length");
        Ok(Matrix { start: memory.values.cast(), rows, cols, owner: memory.owner })
    }

    /// A matrix of one value, to be returned to the user.
    pub fn repeated(&self, value: f64, rows: usize, cols: usize) -> Result<Matrix> {
        let mut matrix = self.result(rows, cols)?;
        self.prepare_pages();
        self.each_run(matrix.view_mut(), |_, _, run| run.fill(value)).map(|()| matrix)
    }

    /// A working matrix from one stream of [`random::centred`].
    pub(crate) fn generated(&self, stream: u64, rows: usize, cols: usize) -> Result<Matrix> {
        let mut matrix = self.zeros(rows, cols)?;
        self.each_run(matrix.view_mut(), |col, first, run| {
            for (value, cell) in run.iter_mut().zip(first + col * rows..) {
                *value = random::centred(stream, cell);
            }
        })?;
        Ok(matrix)
    }
}

/// Copies in parallel.
pub fn copy(job: &Job, from: View, to: ViewMut) -> Result<()> {
    assert_eq!(from.shape(), to.shape());
    job.each_run(to, |col, first, run| run.copy_from_slice(&from.column(col)[first..][..run.len()]))
}

/// A copy of each column, to be returned to the user, and whether it is free of NaN.
pub fn copy_columns(job: &Job, columns: &[&[f64]]) -> Result<Vec<(Matrix, bool)>> {
    job.require::<f64>(columns.iter().map(|column| column.len()).sum(), 1)?;
    // No page is asked for until all are allocated, since the system does not do both at once.
    let copies = columns
        .iter()
        .map(|column| Ok((job.pageless_result(column.len(), 1)?, AtomicBool::new(true))));
    let mut copies: Vec<(Matrix, AtomicBool)> = copies.collect::<Result<_>>()?;
    let runs = copies.iter_mut().zip(columns).flat_map(|((copy, is_complete), &column)| {
        let is_complete = &*is_complete;
        let runs = pages::runs(copy.values_mut());
        runs.map(move |(start, to)| (&column[start..], to, is_complete))
    });
    job.each(runs.collect::<Vec<_>>().into_iter(), |_, (from, to, is_complete)| {
        pages::provide(to);
        let has_nan = simd::vectorised(
            #[inline(always)]
            || {
                to.iter_mut().zip(from).fold(false, |any, (to, &value)| {
                    *to = value;
                    any | value.is_nan()
                })
            },
        );
        is_complete.fetch_and(!has_nan, Relaxed);
        Ok(())
    })?;
    Ok(copies.into_iter().map(|(copy, is_complete)| (copy, is_complete.into_inner())).collect())
}
