//! The terms of random effects, and the small triangular matrices that belong to them.

use crate::runtime::simd::add_multiple;
use nalgebra::DMatrix;

pub type Small = DMatrix<f64>;

/// Each of a term's levels has `size` effects, whose relative covariance is `Λ Λ'`. The parameters
/// are the lower triangle of `Λ`, column by column.
#[derive(Clone, Copy)]
pub struct Term {
    pub size: usize,
    pub levels: usize,
}

/// The row and column of each parameter of a term.
pub fn triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |col| (col..size).map(move |row| (row, col)))
}

pub fn parameter_count(terms: &[Term]) -> usize {
    terms.iter().map(|term| triangle(term.size).count()).sum()
}

/// The `Λ` of each term, and a one for the fixed effects.
pub fn lambdas(terms: &[Term], theta: &[f64]) -> Vec<Small> {
    let mut theta = theta.iter();
    let of_term = |term: &Term| {
        let mut lambda = Small::zeros(term.size, term.size);
        triangle(term.size).zip(&mut theta).for_each(|(cell, &value)| lambda[cell] = value);
        lambda
    };
    terms.iter().map(of_term).chain([Small::identity(1, 1)]).collect()
}

/// The lower triangles of such matrices, in the order of the parameters.
pub fn parameters(matrices: &[Small]) -> Vec<f64> {
    matrices.iter().flat_map(|matrix| triangle(matrix.nrows()).map(|cell| matrix[cell])).collect()
}

/// Multiplies the vector whose values lie `stride` apart by `lambda`, or by its transpose.
#[inline(always)]
pub fn multiply(lambda: &Small, transposed: bool, values: &mut [f64], stride: usize) {
    let (size, lambda) = (lambda.nrows(), lambda.as_slice());
    if size == 1 {
        values[0] *= lambda[0];
    } else if transposed {
        for j in 0..size {
            values[j * stride] = (j..size).map(|i| lambda[i + j * size] * values[i * stride]).sum();
        }
    } else {
        for i in (0..size).rev() {
            values[i * stride] = (0..=i).map(|j| lambda[i + j * size] * values[j * stride]).sum();
        }
    }
}

/// Cholesky's method on the first columns of a lower triangle, which have `len` rows. A pivot that
/// is not positive leaves NaN.
pub fn factor_columns(values: &mut [f64], len: usize) {
    for col in 0..values.len() / len.max(1) {
        let (own, later) = values[col * len..].split_at_mut(len);
        let root = if own[col] > 0.0 { own[col].sqrt() } else { f64::NAN };
        own[..col].fill(0.0);
        own[col..].iter_mut().for_each(|value| *value /= root);
        for (other, at) in later.chunks_mut(len).zip(col + 1..) {
            add_multiple(&mut other[at..], -own[at], &own[at..]);
        }
    }
}

/// The lower Cholesky factor.
pub fn root(mut square: Small) -> Small {
    let len = square.nrows();
    factor_columns(square.as_mut_slice(), len);
    square
}

/// The inverse of a lower triangle.
pub fn inverted(lower: &Small) -> Small {
    let size = lower.nrows();
    let mut inverse = Small::identity(size, size);
    for (row, col) in triangle(size) {
        let known: f64 = (col..row).map(|k| lower[(row, k)] * inverse[(k, col)]).sum();
        inverse[(row, col)] = (inverse[(row, col)] - known) / lower[(row, row)];
    }
    inverse
}
