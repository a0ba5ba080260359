//! Uses the Q of a decomposition that is stored in LINPACK's layout.
//!
//! Column `j` holds a vector `u` from its diagonal down, but for the first value, which is
//! `qraux[j]`. Its reflection is `I - u u' / qraux[j]`, or nothing if that is zero.

use super::normal::gram;
use super::system::System;
use crate::backend::{Algebra, Backend, Cpu, Staging, Triangle};
use crate::data::{Matrix, Source, Target};
use crate::ops::product::{Side, multiply, write_row_squares};
use crate::runtime::simd;
use gpurs_array::{Owner, Result, ViewMut, named, ranges};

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
    fn scalar(&self, col: usize) -> f64 {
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

    /// The squared length of each row of Q's leading columns, without forming those.
    ///
    /// With the vectors as the columns of `U`, `Q = I - U S^-1 U'`, where `S` is the upper triangle
    /// of `U'U` with the scalars on its diagonal. So the leading columns are `I + U M` for a small
    /// `M`, and below the first rows `U` is the stored matrix itself.
    pub(super) fn leverages<B: Backend>(&self, backend: &B, result: &mut Matrix) -> Result<()> {
        let (job, cpu, (n, rank)) = (backend.job(), Cpu(backend.job()), self.qr.shape());
        let copy = backend.keep(self.qr)?;
        let tail = self.qr.preferring(copy.as_ref()).row_range(rank..n);
        let mut head = cpu.copy(self.qr.row_range(0..rank))?;
        let mut s = gram(backend, System { x: tail, y: Source::without_columns(n - rank) })?;
        for col in 0..rank {
            head.column_mut(col)[..col].fill(0.0);
            head[(col, col)] = self.scalar(col);
        }
        cpu.square(1.0, (head.view(), true), 1.0, s.view_mut())?;
        let mut m = job.zeros(rank, rank)?;
        cpu.transpose(head.view(), m.view_mut())?;
        for col in 0..rank {
            // An absent reflection gets a row of zeros in `M`.
            s[(col, col)] = -self.scalar(col);
            if self.scalar(col) == 0.0 {
                (col..rank).for_each(|at| s[(col, at)] = f64::from(at == col));
                (0..rank).for_each(|at| m[(col, at)] = 0.0);
            }
            s.column_mut(col)[..col].iter_mut().for_each(|value| *value = -*value);
        }
        cpu.substitute(Triangle::Upper, (s.view(), false), m.view_mut())?;

        let (ones, mut top) = (job.filled(1.0, rank)?, s);
        cpu.fill(1.0, top.view_mut())?;
        cpu.multiply(1.0, (head.view(), false), (m.view(), false), 1.0, top.view_mut())?;
        let mut squares = cpu.copy(top.source())?;
        cpu.square_cells(squares.view_mut())?;
        result.values_mut()[..rank].fill(0.0);
        squares.source().add_product(job, &ones, &mut result.values_mut()[..rank])?;
        drop(squares);
        write_row_squares(backend, [tail, m.source()], &ones, result.target().part(rank..n, 0..1))?;
        self.refine(backend, [top.source(), tail, m.source()], result.values_mut())
    }

    /// Finds how far the leverages near one are from it, which their sums have lost to rounding.
    ///
    /// The hat matrix is a projection, so `h (1 - h)` is the sum of the squares of the other values
    /// in a leverage's column. Q's leading columns are `top` above `tail * m`.
    fn refine<B: Backend>(
        &self,
        backend: &B,
        [top, tail, m]: [Source; 3],
        leverages: &mut [f64],
    ) -> Result<()> {
        /// The values of the hat matrix that are held at a time.
        const TILE: usize = 1 << 21;
        let (job, cpu, (n, rank)) = (backend.job(), Cpu(backend.job()), self.qr.shape());
        let near = job.listed((0..n as u32).filter(|&row| leverages[row as usize] > 1.0 - 1e-7))?;
        if near.is_empty() {
            return Ok(());
        }
        let (above, below) = near.split_at(near.partition_point(|&row| (row as usize) < rank));
        let product = |a: Side, b: Side, out: ViewMut| multiply(&cpu, a, Some(b), Target::Host(out));
        // Those rows of Q, and what the stored vectors are multiplied by to give their columns.
        let (mut own, mut along) = (job.zeros(near.len(), rank)?, job.zeros(rank, near.len())?);
        let (upper, lower) = own.view_mut().split_rows(above.len());
        top.with_rows(above).write_to(job, upper)?;
        product((self.qr.with_rows(below), false), (m, false), lower)?;
        product((m, false), (own.source(), true), along.view_mut())?;

        let height = (TILE / near.len()).max(1).min(n);
        let (mut tile, mut others) = (job.zeros(height, near.len())?, job.filled(0.0, near.len())?);
        for (first, left, right) in [(0, top, (own.source(), true)), (rank, tail, (along.source(), false))] {
            for rows in ranges(left.rows(), height) {
                let mut part = tile.view_mut().reshape(rows.len(), near.len());
                let left = (left.row_range(rows.clone()), false);
                multiply(backend, left, Some(right), Target::Host(part.view_mut()))?;
                for ((column, &row), sum) in part.columns_mut().zip(&near).zip(&mut others) {
                    let place = (row as usize).checked_sub(first + rows.start);
                    place.and_then(|at| column.get_mut(at)).into_iter().for_each(|own| *own = 0.0);
                    *sum += simd::dot(column, column);
                }
            }
        }
        for (&row, sum) in near.iter().zip(others) {
            leverages[row as usize] = 1.0 - sum / leverages[row as usize];
        }
        Ok(())
    }
}
