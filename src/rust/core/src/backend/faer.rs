//! The CPU's algebra by the faer library: all of it for an R whose own BLAS is the reference one,
//! and with any R the thin products that a BLAS does badly.
//!
//! faer starts no threads: ours each take a part. The parts depend on the shapes and the machine
//! alone, so `gpurs.threads` changes no bit.

use crate::runtime::system::{available_threads, has_room_for_faer};
use crate::runtime::{Job, simd};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::svd::bidiag::{bidiag_in_place, bidiag_in_place_scratch};
use faer::linalg::triangular_solve as solve;
use faer::{Accum, MatMut, MatRef, Par};
use gpurs_array::{Owner, Result, View, ViewMut};
use gpurs_cuda::{Band, Triangle};

type Operand<'a> = (View<'a>, bool);

/// Whether faer is to do so many operations. R's own libraries are as quick with fewer, and give
/// R's bits.
pub fn takes(job: &Job, operations: f64) -> bool {
    job.uses_faer() && operations >= if cfg!(test) { 0.0 } else { 1e5 }
}

fn read<'a>((a, transposed): Operand<'a>) -> MatRef<'a, f64> {
    // SAFETY: this describes the same borrow.
    let a = unsafe { MatRef::from_raw_parts(a.as_ptr(), a.rows(), a.cols(), 1, a.stride() as _) };
    if transposed { a.transpose() } else { a }
}

fn written<'a>(mut a: ViewMut<'a>) -> MatMut<'a, f64> {
    // SAFETY: this describes the same borrow, which it takes over.
    unsafe { MatMut::from_raw_parts_mut(a.as_mut_ptr(), a.rows(), a.cols(), 1, a.stride() as _) }
}

/// How many threads are to share so many operations on matrices of so many values.
fn sharers(operations: f64, values: usize) -> usize {
    let repaid = (operations / 2e6).max(values as f64 / 1e5) as usize;
    if cfg!(test) { 3 } else { repaid.clamp(1, available_threads()) }
}

/// The length of each of so many parts, in whole vectors.
fn share(len: usize, parts: usize) -> usize {
    len.div_ceil(parts).next_multiple_of(if cfg!(test) { 1 } else { 8 })
}

/// Multiplies `c` by `beta`, and says how a product is then to enter it.
fn scaled(beta: f64, c: ViewMut) -> Accum {
    if beta != 0.0 && beta != 1.0 {
        c.matrix_mut().apply(|value| *value *= beta);
    }
    if beta == 0.0 { Accum::Replace } else { Accum::Add }
}

/// Whether threads would read less by sharing the `depth` of a product than by sharing its result.
fn is_deep(depth: usize, (rows, cols): (usize, usize), parts: usize) -> bool {
    parts > 1 && depth >= 2 * parts * rows.max(cols)
}

/// Sets `c` to `beta * c` plus the sum of what `term(first, count, sum)` sets for parts of a `depth`.
fn sum_in_parts(
    job: &Job,
    (depth, parts): (usize, usize),
    term: impl Fn(usize, usize, MatMut<f64>) + Sync,
    beta: f64,
    mut c: ViewMut,
) -> Result<()> {
    let (len, (rows, cols)) = (share(depth, parts), c.shape());
    let mut sums = job.zeros(rows, cols * depth.div_ceil(len))?;
    job.each(sums.view_mut().tiles((rows, cols)), |_, (_, col, sum)| {
        let first = col / cols * len;
        term(first, len.min(depth - first), written(sum));
        Ok(())
    })?;
    if scaled(beta, c.view_mut()) == Accum::Replace {
        c.view_mut().matrix_mut().fill(0.0);
    }
    let mut c = c.matrix_mut();
    sums.view().tiles((rows, cols)).for_each(|(.., sum)| c += sum.matrix());
    Ok(())
}

/// `c = alpha * a * b + beta * c`.
pub fn gemm(job: &Job, alpha: f64, a: Operand, b: Operand, beta: f64, c: ViewMut) -> Result<()> {
    let values = a.0.len() + b.0.len() + c.len();
    let (a, b, (rows, cols)) = (read(a), read(b), c.shape());
    let parts = sharers(2.0 * c.len() as f64 * a.ncols() as f64, values);
    if is_deep(a.ncols(), c.shape(), parts) {
        let term = |first, count, sum: MatMut<f64>| {
            let (a, b) = (a.subcols(first, count), b.subrows(first, count));
            matmul(sum, Accum::Replace, a, b, alpha, Par::Seq);
        };
        return sum_in_parts(job, (a.ncols(), parts), term, beta, c);
    }
    // Each thread copies the rows and columns that its tile needs, and a square one needs fewest.
    let grids = (1..=parts).filter(|down| parts.is_multiple_of(*down));
    let tiles = grids.map(|down| (share(rows, down), share(cols, parts / down)));
    let tile = tiles.min_by_key(|&(height, width)| height.min(rows) + width.min(cols));
    job.each(c.tiles(tile.expect("a grid")), |_, (row, col, mut tile)| {
        let (a, b) = (a.subrows(row, tile.rows()), b.subcols(col, tile.cols()));
        let entry = scaled(beta, tile.view_mut());
        matmul(written(tile), entry, a, b, alpha, Par::Seq);
        Ok(())
    })
}

fn upper_square(c: MatMut<f64>, entry: Accum, a: MatRef<f64>, alpha: f64) {
    let (upper, whole) = (BlockStructure::TriangularUpper, BlockStructure::Rectangular);
    triangular::matmul(c, upper, entry, a, whole, a.transpose(), whole, alpha, Par::Seq);
}

/// The upper triangle of `c = alpha * a * a' + beta * c`. The lower one may be overwritten.
pub fn syrk(job: &Job, alpha: f64, a: Operand, beta: f64, mut c: ViewMut) -> Result<()> {
    let (values, a, order) = (a.0.len() + c.len(), read(a), c.rows());
    let parts = sharers(c.len() as f64 * a.ncols() as f64, values);
    if is_deep(a.ncols(), c.shape(), parts) {
        let term = |first, count, sum: MatMut<f64>| {
            upper_square(sum, Accum::Replace, a.subcols(first, count), alpha);
        };
        return sum_in_parts(job, (a.ncols(), parts), term, beta, c);
    }
    // Strips of columns with equal shares of the triangle.
    let mut strips = Vec::new();
    for part in (0..parts).rev() {
        let first = (order as f64 * (part as f64 / parts as f64).sqrt()) as usize;
        let (end, strip);
        (end, (c, strip)) = (c.cols(), c.split_cols(first));
        strips.push((first, strip.row_range(0..end)));
    }
    job.each(strips.into_iter(), |_, (first, mut strip)| {
        let (entry, own) = (scaled(beta, strip.view_mut()), a.subrows(first, strip.cols()));
        let (edge, corner) = strip.split_rows(first);
        matmul(written(edge), entry, a.subrows(0, first), own.transpose(), alpha, Par::Seq);
        upper_square(written(corner), entry, own, alpha);
        Ok(())
    })
}

/// A function that adds the upper triangle of `a' * a` to its second argument, on any thread.
pub fn cross_products() -> fn(View, ViewMut) {
    if has_room_for_faer() {
        return |a, sums| upper_square(written(sums), Accum::Add, read((a, true)), 1.0);
    }
    |a, sums| {
        for (col, sums) in sums.columns_mut().enumerate() {
            (0..=col).for_each(|row| sums[row] += simd::dot(a.column(row), a.column(col)));
        }
    }
}

/// Replaces `b` by the solution of `a * x = b` for a triangle of `a`.
pub fn trsm(job: &Job, triangle: Triangle, a: Operand, b: ViewMut) -> Result<()> {
    let solve = match ((triangle == Triangle::Upper) != a.1, triangle == Triangle::UnitLower) {
        (true, false) => solve::solve_upper_triangular_in_place,
        (true, true) => solve::solve_unit_upper_triangular_in_place,
        (false, false) => solve::solve_lower_triangular_in_place,
        (false, true) => solve::solve_unit_lower_triangular_in_place,
    };
    let strip = (b.rows(), share(b.cols(), sharers(a.0.len() as f64 * b.cols() as f64, b.len())));
    job.each(b.tiles(strip), |_, (.., strip)| {
        solve(read(a), written(strip), Par::Seq);
        Ok(())
    })
}

fn diagonal_of(a: View) -> Vec<f64> {
    a.diagonal().matrix().iter().copied().collect()
}

/// faer divides by the scalar of a reflection, where LAPACK multiplies.
fn reciprocals(scalars: Vec<f64>) -> Vec<f64> {
    scalars.into_iter().map(f64::recip).collect()
}

fn row(values: &mut [f64]) -> MatMut<'_, f64> {
    let len = values.len();
    written(ViewMut::new(values, 1, len))
}

/// See [`super::Backend::sytrd`].
pub fn sytrd(mut a: ViewMut) -> (Band, Vec<f64>) {
    let (order, mut scalars) = (a.rows(), vec![0.0; a.rows() - 1]);
    let mut room =
        MemBuffer::new(tridiag_in_place_scratch::<f64>(order, Par::Seq, Default::default()));
    let (matrix, room) = (written(a.view_mut()), MemStack::new(&mut room));
    tridiag_in_place(matrix, row(&mut scalars), Par::Seq, room, Default::default());
    let beside = diagonal_of(a.view().row_range(1..order));
    (Band { diagonal: diagonal_of(a.view()), beside }, reciprocals(scalars))
}

/// See [`super::Backend::gebrd`].
pub fn gebrd(mut a: ViewMut) -> (Band, [Vec<f64>; 2]) {
    let (rows, order) = a.shape();
    let (mut left, mut right) = (vec![0.0; order], vec![0.0; order - 1]);
    let mut room =
        MemBuffer::new(bidiag_in_place_scratch::<f64>(rows, order, Par::Seq, Default::default()));
    let (matrix, room) = (written(a.view_mut()), MemStack::new(&mut room));
    bidiag_in_place(matrix, row(&mut left), row(&mut right), Par::Seq, room, Default::default());
    let beside = diagonal_of(a.view().col_range(1..order));
    (Band { diagonal: diagonal_of(a.view()), beside }, [left, right].map(reciprocals))
}
