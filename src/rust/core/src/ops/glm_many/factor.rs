//! One fit's weighted least squares, from the products of its columns.
//!
//! Cholesky's method in the basis gives the triangle that a QR decomposition of the design would.
//! It decides a column's rank only where rounding cannot have changed the decision.

use super::basis::{Basis, LEAST_REMAINDER, SAFE_SIZES};
use crate::runtime::{Worker, simd};
use gpurs_array::{NA, Result};

/// The most relative error, by a cautious estimate, that the normal equations may cause.
const MOST_ERROR: f64 = 1e-6;

/// A remainder must be this many times more or less than the rank rule's limit.
const CLEARLY: f64 = 10.0;

/// An upper triangle, a column after another. The row of an aliased column is all zeros.
struct Triangle(Vec<f64>);

impl Triangle {
    #[inline(always)]
    fn column(&self, col: usize) -> &[f64] {
        &self.0[col * (col + 1) / 2..][..=col]
    }

    /// Divides by the transpose of as much of the triangle as there are values.
    #[inline(always)]
    fn forward(&self, values: &mut [f64]) {
        for col in 0..values.len() {
            let (above, pivot) = self.column(col).split_at(col);
            let rest = values[col] - simd::dot(above, &values[..col]);
            values[col] = if pivot[0] == 0.0 { 0.0 } else { rest / pivot[0] };
        }
    }

    /// Divides by that much of the triangle.
    #[inline(always)]
    fn backward(&self, values: &mut [f64]) {
        for col in (0..values.len()).rev() {
            let (above, pivot) = self.column(col).split_at(col);
            let value = if pivot[0] == 0.0 { 0.0 } else { values[col] / pivot[0] };
            values[col] = value;
            simd::add_multiple(&mut values[..col], -value, above);
        }
    }
}

/// It grows a column at a time, so fits that share their first columns share that work.
pub struct Factor {
    /// The columns that it has room for.
    width: usize,
    of_basis: Triangle,
    of_design: Triangle,
    /// Each column's product with itself, in the basis.
    squares: Vec<f64>,
    /// The trace of the inverse, were the columns of unit length.
    inflation: f64,
    /// The diagonal of the inverse of the design's products.
    variances: Vec<f64>,
}

impl Factor {
    /// The values that one holds, for so many columns.
    pub fn size(width: usize) -> usize {
        width * (width + 3)
    }

    /// The values that it needs to work in.
    pub fn scratch(width: usize) -> usize {
        3 * width
    }

    pub fn new(worker: &Worker, width: usize) -> Result<Self> {
        let triangle = || worker.vector(width * (width + 1) / 2).map(Triangle);
        Ok(Self {
            width,
            of_basis: triangle()?,
            of_design: triangle()?,
            squares: worker.vector(width)?,
            inflation: 0.0,
            variances: worker.vector(width)?,
        })
    }

    fn parts(&mut self) -> [&mut Vec<f64>; 4] {
        [&mut self.of_basis.0, &mut self.of_design.0, &mut self.squares, &mut self.variances]
    }

    pub fn clear(&mut self) {
        self.parts().into_iter().for_each(Vec::clear);
        self.inflation = 0.0;
    }

    /// Takes the columns of a narrower one.
    pub fn begin_with(&mut self, other: &Self) {
        let theirs = [&other.of_basis.0, &other.of_design.0, &other.squares, &other.variances];
        self.parts().into_iter().zip(theirs).for_each(|(ours, theirs)| ours.clone_from(theirs));
        self.inflation = other.inflation;
    }

    pub fn cols(&self) -> usize {
        self.squares.len()
    }

    /// Adds the columns that it lacks, and says whether the result can be relied on.
    /// `products(col)` are a column's with those up to itself. One beyond the basis is the added
    /// predictor, less `shift` times the intercept.
    pub fn extend<'a>(
        &mut self,
        (basis, shift): (&Basis, f64),
        products: impl Fn(usize) -> &'a [f64],
        tol: f64,
        scratch: &mut [f64],
    ) -> bool {
        let shift = [shift];
        simd::vectorised(
            #[inline(always)]
            || {
                for col in self.cols()..self.width {
                    let (taken, is_spanned) = match basis.replacements.get(col) {
                        Some(Some(replaced)) => (&replaced.in_basis[..], replaced.is_spanned),
                        Some(None) => (&[][..], false),
                        None => (&shift[..col.min(1)], false),
                    };
                    if !self.push(products(col), (taken, is_spanned), tol, scratch) {
                        return false;
                    }
                }
                true
            },
        )
    }

    #[inline(always)]
    fn push(
        &mut self,
        products: &[f64],
        (taken, is_spanned): (&[f64], bool),
        tol: f64,
        scratch: &mut [f64],
    ) -> bool {
        let (col, square) = (self.cols(), products[self.cols()]);
        let (in_basis, rest) = scratch.split_at_mut(col);
        let (in_design, rest) = rest.split_at_mut(col);
        let slopes = &mut rest[..col];
        in_basis.copy_from_slice(&products[..col]);
        self.of_basis.forward(in_basis);
        in_design.copy_from_slice(in_basis);
        for (other, &factor) in taken.iter().enumerate() {
            simd::add_multiple(in_design, factor, self.of_basis.column(other));
        }
        let remainder = (square - simd::dot(in_basis, in_basis)).max(0.0);
        let whole = simd::dot(in_design, in_design) + remainder;

        let is_aliased =
            square == 0.0 || (is_spanned && square.sqrt() * CLEARLY < tol * whole.sqrt());
        let pivot = if is_aliased { 0.0 } else { remainder.sqrt() };
        if !is_aliased {
            slopes.copy_from_slice(in_basis);
            self.of_basis.backward(slopes);
            let terms =
                slopes.iter().zip(&self.squares).map(|(slope, square)| slope * slope * square);
            self.inflation += (square + terms.sum::<f64>()) / remainder;
            let is_sound = self.inflation * f64::EPSILON < MOST_ERROR
                && pivot > (CLEARLY * tol).max(LEAST_REMAINDER) * whole.sqrt()
                && (SAFE_SIZES.start().powi(3)..SAFE_SIZES.end().powi(3)).contains(&square);
            if !is_sound {
                return false;
            }
            slopes.copy_from_slice(in_design);
            self.of_design.backward(slopes);
            for (variance, slope) in self.variances.iter_mut().zip(slopes) {
                *variance += *slope * *slope / remainder;
            }
        }
        self.of_basis.0.extend(in_basis.iter().chain([&pivot]));
        self.of_design.0.extend(in_design.iter().chain([&pivot]));
        self.squares.push(square);
        self.variances.push(if is_aliased { NA } else { 1.0 / remainder });
        true
    }

    /// For a dispersion of one, with NA for aliased columns.
    pub fn variances(&self) -> impl Iterator<Item = f64> {
        self.variances.iter().copied()
    }

    /// Turns the products with what `point` leaves of the working response into the coefficients of
    /// the design, with NA for aliased columns. So each solution also corrects the rounding of the
    /// one before. Says whether the others are finite.
    pub fn solve(&self, values: &mut [f64], point: Option<&[f64]>) -> bool {
        let aliased = (0..self.cols()).filter(|&col| self.of_design.column(col)[col] == 0.0);
        self.of_basis.forward(values);
        if let Some(point) = point {
            for col in aliased.clone() {
                simd::add_multiple(values, point[col], self.of_design.column(col));
            }
        }
        self.of_design.backward(values);
        simd::add_multiple(values, 1.0, point.unwrap_or_default());
        let is_finite = values.iter().all(|value| value.is_finite());
        aliased.for_each(|col| values[col] = NA);
        is_finite
    }
}
