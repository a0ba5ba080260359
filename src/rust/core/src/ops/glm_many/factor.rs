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
#[derive(Default)]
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
#[derive(Default)]
pub struct Factor {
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

    /// A copy with room for `width` columns.
    pub fn widened(&self, worker: &Worker, width: usize) -> Result<Self> {
        let copy = |values: &[f64], len: usize| -> Result<Vec<f64>> {
            let mut copy = worker.vector(len)?;
            copy.extend_from_slice(values);
            Ok(copy)
        };
        let cells = width * (width + 1) / 2;
        Ok(Self {
            of_basis: Triangle(copy(&self.of_basis.0, cells)?),
            of_design: Triangle(copy(&self.of_design.0, cells)?),
            squares: copy(&self.squares, width)?,
            inflation: self.inflation,
            variances: copy(&self.variances, width)?,
        })
    }

    pub fn cols(&self) -> usize {
        self.squares.len()
    }

    /// Adds columns until there are `width`, and says whether the result can be relied on.
    /// `products(col)` are a column's with those up to itself. One beyond the basis is the added
    /// predictor, less `shift` times the intercept.
    pub fn extend<'a>(
        &mut self,
        (basis, shift): (&Basis, f64),
        products: impl Fn(usize) -> &'a [f64],
        width: usize,
        tol: f64,
    ) -> bool {
        let (shift, mut scratch) = ([shift], vec![0.0; 3 * width]);
        simd::vectorised(
            #[inline(always)]
            || {
                for col in self.cols()..width {
                    let (taken, is_spanned) = match basis.replacements.get(col) {
                        Some(Some(replaced)) => (&replaced.in_basis[..], replaced.is_spanned),
                        Some(None) => (&[][..], false),
                        None => (&shift[..col.min(1)], false),
                    };
                    if !self.push(products(col), (taken, is_spanned), tol, &mut scratch) {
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
        self.variances.iter().map(|&variance| if variance.is_nan() { NA } else { variance })
    }

    /// The coefficients of the design, with NA for aliased columns, if they are finite. `targets`
    /// are the products with what `point` leaves of the working response, so each solution also
    /// corrects the rounding of the one before.
    pub fn solve(&self, targets: &[f64], point: Option<&[f64]>) -> Option<Vec<f64>> {
        let is_aliased = |col: usize| self.of_design.column(col)[col] == 0.0;
        let mut step = targets.to_vec();
        self.of_basis.forward(&mut step);
        for (col, &value) in point.into_iter().flatten().enumerate() {
            if is_aliased(col) {
                simd::add_multiple(&mut step, value, self.of_design.column(col));
            }
        }
        self.of_design.backward(&mut step);
        simd::add_multiple(&mut step, 1.0, point.unwrap_or_default());
        step.iter().all(|value| value.is_finite()).then(|| {
            (0..step.len()).filter(|&col| is_aliased(col)).for_each(|col| step[col] = NA);
            step
        })
    }
}
