//! A least-squares problem, and the parts of its solution.

use super::factor::Factors;
use crate::backend::{Backend, Mut, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::Result;
use std::ops::Range;

/// A design and its responses, with any weights already in their scale.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub x: Source<'a>,
    pub y: Source<'a>,
}

impl System<'_> {
    pub(super) fn width(&self) -> usize {
        self.x.cols() + self.y.cols()
    }

    /// Copies some rows of the design, and beside them those of the responses.
    pub(super) fn load<B: Backend>(
        &self,
        backend: &B,
        rows: Range<usize>,
        to: Mut<B>,
    ) -> Result<()> {
        let (x, y) = to.split_cols(self.x.cols());
        backend.load(self.x.row_range(rows.clone()), x)?;
        backend.load(self.y.row_range(rows), y)
    }
}

pub struct Solution {
    pub factors: Factors,
    pub qraux: Vec<f64>,
    /// One column per response, in the design's own order, with NA for aliased columns.
    pub coefficients: Matrix,
}

/// The parts of a fit that have a row for each observation.
pub struct Details {
    /// In LINPACK's layout.
    pub qr: Matrix,
    pub effects: Matrix,
    pub residuals: Matrix,
}

impl Details {
    pub(crate) fn new(
        system: &System,
        matrix: impl Fn(usize, usize) -> Result<Matrix>,
    ) -> Result<Self> {
        let ((n, p), m) = (system.x.shape(), system.y.cols());
        Ok(Self { qr: matrix(n, p)?, effects: matrix(n, m)?, residuals: matrix(n, m)? })
    }
}
