//! Orthonormal columns that grow one at a time.

use super::operator::Operator;
use crate::backend::{Algebra, Backend, Staging};
use crate::data::Matrix;
use crate::runtime::simd;
use gpurs_array::{Owner, Result, ranges};

pub struct Basis<'a, B: Backend> {
    backend: &'a B,
    pub columns: B::Matrix,
    products: B::Matrix,
    /// The stream of the last random vector.
    stream: u64,
    /// If the next column holds its product already, the factor by which that is too long.
    ahead: Option<f64>,
}

impl<'a, B: Backend> Basis<'a, B> {
    pub fn new(backend: &'a B, (rows, cols): (usize, usize), stream: u64) -> Result<Self> {
        Ok(Self {
            backend,
            columns: backend.matrix(rows, cols)?,
            products: backend.matrix(cols, 1)?,
            stream,
            ahead: None,
        })
    }

    /// Takes from column `at` its parts along the columns from `first` up to it. Gives those, and
    /// last its squared length before.
    fn project(&mut self, first: usize, at: usize) -> Result<Matrix> {
        let (backend, mut products) =
            (self.backend, self.products.view_mut().row_range(first..at + 1));
        let all = self.columns.view().col_range(first..at + 1);
        backend.multiply(
            1.0,
            (all, true),
            (all.col(at - first), false),
            0.0,
            products.view_mut(),
        )?;
        let (before, rest) = self.columns.view_mut().split_cols(at);
        let (along, parts) =
            (before.view().col_range(first..at), products.view().row_range(0..at - first));
        backend.multiply(-1.0, (along, false), (parts, false), 1.0, rest.col(0))?;
        backend.fetch(products.view())
    }

    /// Makes column `at` orthonormal to those before it, and gives its coordinates in the new basis.
    /// If nothing of it is left, a random one takes its place.
    pub fn admit(&mut self, at: usize) -> Result<Vec<f64>> {
        let mut coordinates = vec![0.0; at + 1];
        // Most of it lies along the last column. With that gone, one pass mostly suffices.
        for first in [at.saturating_sub(1), 0, 0, 0] {
            let found = self.project(first, at)?;
            let (&before, parts) = found.values().split_last().expect("its length");
            simd::add_multiple(&mut coordinates[first..at], 1.0, parts);
            let left = before - simd::dot(parts, parts);
            if first == 0 && left > 0.5 * before && left > 1e-280 {
                coordinates[at] = left.sqrt();
                self.backend
                    .scale_columns(&[1.0 / left.sqrt()], self.columns.view_mut().col(at))?;
                return Ok(coordinates);
            }
        }
        self.start_afresh(at).map(|()| coordinates)
    }

    /// Admits as column `at` the product of the matrix with a column of the `other` basis. So much of it
    /// is `known` to lie along the column before.
    pub fn extend(
        &mut self,
        (at, known): (usize, f64),
        (a, is_transposed): (&mut Operator<B>, bool),
        (other, from): (&mut Self, usize),
    ) -> Result<Vec<f64>> {
        if let Some(factor) = self.ahead.take() {
            return Ok(self.admit(at)?.iter().map(|value| value / factor).collect());
        }
        let (before, new) = self.columns.view_mut().split_cols(at);
        let (x, next) = other.columns.view_mut().split_cols(from + 1);
        let (x, mut new) = (x.view().col(from), new.col(0));
        let Some(pass) = a.pass.filter(|_| is_transposed && at > 0 && next.cols() > 0) else {
            a.multiply(is_transposed, x, new)?;
            return self.admit(at);
        };
        self.backend.assign(before.view().col(at - 1), new.view_mut())?;
        self.backend.scale_columns(&[-known], new.view_mut())?;
        pass(a.standard(), x, new, next.col(0))?;
        a.count += 2;
        // The second product serves only if the column needed no more than scaling.
        let mut coordinates = self.admit(at)?;
        let (stray, length) = (simd::dot(&coordinates[..at], &coordinates[..at]), coordinates[at]);
        other.ahead = (stray.sqrt() < 1e-13 * length).then_some(length);
        coordinates[at - 1] += known;
        Ok(coordinates)
    }

    pub fn start_afresh(&mut self, at: usize) -> Result<()> {
        self.stream += 2;
        self.backend.job().check()?;
        let random = self.backend.job().generated(self.stream, self.columns.view().rows(), 1)?;
        self.backend.load(random.source(), self.columns.view_mut().col(at))?;
        self.admit(at).map(drop)
    }

    /// Makes the first `count` columns the combinations of all that `mixing` gives.
    pub fn mix(&mut self, (mixing, is_transposed): (&Matrix, bool), count: usize) -> Result<()> {
        let (backend, work) = (self.backend, mixing.rows());
        self.ahead = None;
        let held = backend.hold(mixing.source())?;
        let mixing = if is_transposed {
            held.view().row_range(0..count)
        } else {
            held.view().col_range(0..count)
        };
        let height = self.columns.view().rows();
        let mut mixed = backend.matrix(height.min(((1 << 23) / count).max(1)), count)?;
        for rows in ranges(height, mixed.view().rows()) {
            let mut mixed = mixed.view_mut().row_range(0..rows.len());
            let old = self.columns.view().part(rows.clone(), 0..work);
            backend.multiply(1.0, (old, false), (mixing, is_transposed), 0.0, mixed.view_mut())?;
            backend.assign(mixed.view(), self.columns.view_mut().part(rows, 0..count))?;
        }
        Ok(())
    }
}
