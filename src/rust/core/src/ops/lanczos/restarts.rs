//! Lanczos bidiagonalisation with thick restarts (Baglama and Reichel, SIAM J. Sci. Comput. 27, 2005).
//!
//! Orthonormal bases V and W grow a column at a time, with A V = W B for a small triangle B, whose
//! singular values tend to A's. A is taken to be tall, so that V can span all of its side.
//!
//! One start can show only one of several equal values, and may take close ones for one. So once the
//! wanted values have converged, a new start searches what is orthogonal to their vectors. That goes
//! on until such a search changes none of them.

use super::operator::Operator;
use crate::backend::spectra::{Singular, singular};
use crate::backend::{Algebra, Backend, Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::simd;
use gpurs_array::{Kind, Owner, Result, ranges};

#[derive(Clone, Copy)]
pub struct Control {
    /// The left and the right vectors.
    pub wanted: [usize; 2],
    /// The columns of a basis: two more than are wanted at least, or else the shorter side.
    pub work: usize,
    /// The greatest residual, as a share of its value.
    pub tolerance: f64,
    pub most_restarts: usize,
}

pub struct Leading {
    pub values: Vec<f64>,
    /// The greatest entry of each right one is positive.
    pub vectors: [Matrix; 2],
    pub restarts: usize,
    pub products: usize,
    pub has_converged: bool,
}

struct Basis<'a, B: Backend> {
    backend: &'a B,
    columns: B::Matrix,
    products: B::Matrix,
    /// The stream of the last random vector.
    stream: u64,
}

impl<'a, B: Backend> Basis<'a, B> {
    fn new(backend: &'a B, (rows, cols): (usize, usize), stream: u64) -> Result<Self> {
        Ok(Self {
            backend,
            columns: backend.matrix(rows, cols)?,
            products: backend.matrix(cols, 1)?,
            stream,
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
    fn admit(&mut self, at: usize) -> Result<Vec<f64>> {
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

    fn start_afresh(&mut self, at: usize) -> Result<()> {
        self.stream += 2;
        self.backend.job().check()?;
        let random = self.backend.job().generated(self.stream, self.columns.view().rows(), 1)?;
        self.backend.load(random.source(), self.columns.view_mut().col(at))?;
        self.admit(at).map(drop)
    }

    /// Makes the first `count` columns the combinations of all that `mixing` gives.
    fn mix(&mut self, (mixing, is_transposed): (&Matrix, bool), count: usize) -> Result<()> {
        let (backend, work) = (self.backend, mixing.rows());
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

/// `start` has a value for each column of the matrix.
pub fn leading<B: Backend>(mut a: Operator<B>, start: &[f64], control: Control) -> Result<Leading> {
    let (backend, job, Control { wanted, work, tolerance, most_restarts }) =
        (a.backend, a.backend.job(), control);
    let (k, is_wide) = (wanted[0].max(wanted[1]), a.shape.0 < a.shape.1);
    let (long, short) = if is_wide { (a.shape.1, a.shape.0) } else { a.shape };
    let (mut w, mut v) =
        (Basis::new(backend, (long, work), 10)?, Basis::new(backend, (short, work + 1), 11)?);
    if is_wide {
        a.multiply(
            false,
            backend.hold(Source::column(start))?.view(),
            v.columns.view_mut().col(0),
        )?;
    } else {
        backend.load(Source::column(start), v.columns.view_mut().col(0))?;
    }
    v.admit(0)?;
    let (mut triangle, mut size) = (job.zeros::<f64>(work, work)?, 0);
    // The values as they were when the last search began.
    let (mut settled, mut products, mut restarts) = (Vec::new(), usize::from(is_wide), 0);
    loop {
        // Convergence is judged every few steps.
        let (steps, mut last_length) = (size..(size.max(k) + 4 + k / 4).min(work), 0.0);
        size = steps.end;
        for at in steps {
            a.multiply(is_wide, v.columns.view().col(at), w.columns.view_mut().col(at))?;
            triangle.column_mut(at)[..=at].copy_from_slice(&w.admit(at)?);
            let has_room = at + 1 < short;
            if has_room {
                a.multiply(!is_wide, w.columns.view().col(at), v.columns.view_mut().col(at + 1))?;
            }
            last_length = if has_room { v.admit(at + 1)?[at + 1] } else { 0.0 };
            products += 1 + usize::from(has_room);
            job.check()?;
        }
        let small = Cpu(job).copy(triangle.source().part(0..size, 0..size))?;
        let small = singular(job, small, [size; 2])?;
        let Singular { values, u: left, vt: right } =
            small.ok_or_else(|| Kind::Input.error("the singular values did not converge"))?;
        let residual = |rank: usize| (last_length * left[(size - 1, rank)]).abs();
        let allowed = |rank: usize| (tolerance * values[rank]).max(1e-15 * values[0]);
        let count = (0..k).filter(|&rank| residual(rank) <= allowed(rank)).count();
        job.progress(count, k + 1);
        job.tell(format!("{count} of {k} vectors"));
        // A search may end sooner if its best is far below the last that is wanted.
        let is_searched = || residual(k) <= allowed(k).max(1e-3 * (values[k - 1] - values[k]));
        let is_round_over = count == k && (size == short || settled.is_empty() || is_searched());
        let is_same = |(rank, before): (usize, &f64)| values[rank] - before <= allowed(rank);
        let is_confirmed = !settled.is_empty() && settled.iter().enumerate().all(is_same);
        let has_converged = is_round_over && (size == short || is_confirmed);
        if !is_round_over && size < work {
            continue;
        }
        restarts += 1;
        let is_last = has_converged || restarts >= most_restarts;
        let kept = if is_round_over || is_last { k } else { k + 1 + (work - k - 2) * 2 / 5 };
        w.mix((&left, false), kept)?;
        v.mix((&right, true), kept)?;
        if is_last {
            let mut sides = if is_wide { [v.columns, w.columns] } else { [w.columns, v.columns] };
            let signs = backend.leading_signs(sides[1].view().col_range(0..k))?;
            let mut fetch = |side: usize| {
                let mut columns = sides[side].view_mut().col_range(0..wanted[side]);
                backend.scale_columns(&signs, columns.view_mut())?;
                backend.fetch_result(columns.view())
            };
            let values = values[..k].iter().map(|value| value * a.unit).collect();
            return Ok(Leading {
                values,
                vectors: [fetch(0)?, fetch(1)?],
                restarts,
                products,
                has_converged,
            });
        }
        triangle.values_mut().fill(0.0);
        (0..kept).for_each(|rank| triangle[(rank, rank)] = values[rank]);
        if is_round_over {
            settled = values[..k].to_vec();
            v.start_afresh(kept)?;
        } else {
            let (basis, next) = v.columns.view_mut().split_cols(size);
            backend.assign(next.view().col(0), basis.col(kept))?;
        }
        size = kept;
    }
}
