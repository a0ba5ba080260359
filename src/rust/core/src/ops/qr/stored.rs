//! Uses the Q of a decomposition that is stored in LINPACK's layout.
//!
//! Column `j` holds a vector `u` from its diagonal down, but for the first value, which is
//! `qraux[j]`. Its reflection is `I - u u' / qraux[j]`, or nothing if that is zero.

use crate::backend::{Algebra, Backend, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Owner, Result, named};

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    qr: Source<'a>,
    qraux: &'a [f64],
}

named! {
    /// What to make of a matrix `y`.
    pub enum Action {
        Multiply = "qy",
        MultiplyTransposed = "qty",
        /// Its part within the span of the columns.
        Fit = "fitted",
        /// The rest of it.
        Residual = "resid",
    }
}

impl<'a> Stored<'a> {
    /// The reflections of the first `rank` columns.
    pub fn new(qr: Source<'a>, qraux: &'a [f64], rank: usize) -> Self {
        assert!(0 < rank && rank <= qr.rows().min(qraux.len()), "no such rank");
        Self { qr: qr.col_range(0..rank), qraux: &qraux[..rank] }
    }

    pub(super) fn columns(&self) -> Source<'a> {
        self.qr
    }

    /// The scalar of a reflection. The last row has none, whatever is stored for it.
    pub(super) fn scalar(&self, col: usize) -> f64 {
        if col + 1 < self.qr.rows() { self.qraux[col] } else { 0.0 }
    }

    /// Acts on `y`, or on so many columns of the identity. Says whether the result is finite.
    pub(super) fn apply<B: Backend>(
        &self,
        backend: &B,
        action: Action,
        y: Option<Source>,
        result: &mut Matrix,
    ) -> Result<bool> {
        let (job, (n, rank)) = (backend.job(), self.qr.shape());
        let tau = job.listed((0..rank).map(|col| self.scalar(col)))?;
        let shares = job.listed(tau.iter().map(|&tau| if tau == 0.0 { 0.0 } else { 1.0 / tau }))?;
        let mut a = backend.copy(self.qr)?;
        backend.scale_below(&shares, a.view_mut())?;
        let mut staged = backend.stage(result.target())?;
        match y {
            Some(y) => backend.load(y, staged.view_mut())?,
            None => backend.fill(1.0, staged.view_mut())?,
        }
        backend.reflect((a.view_mut(), action != Action::Multiply), &tau, staged.view_mut())?;
        let is_finite = backend.one_norm(staged.view_mut().view())?.is_finite();
        if let Action::Fit | Action::Residual = action {
            let dropped = if action == Action::Fit { rank..n } else { 0..rank };
            backend.fill(0.0, staged.view_mut().row_range(dropped))?;
            backend.reflect((a.view_mut(), false), &tau, staged.view_mut())?;
        }
        staged.finish(backend).map(|()| is_finite)
    }
}
