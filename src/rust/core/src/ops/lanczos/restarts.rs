//! Lanczos bidiagonalisation with thick restarts (Baglama and Reichel, SIAM J. Sci. Comput. 27, 2005).
//!
//! Orthonormal bases V and W grow a column at a time, with A V = W B for a small triangle B, whose
//! singular values tend to A's. A is taken to be tall, so that V can span all of its side.
//!
//! One start can show only one of several equal values, and may take close ones for one. Unless
//! `missed.rs` rules that out, a new start searches what is orthogonal to the converged vectors. That
//! goes on until such a search changes none of their values.

use super::basis::Basis;
use super::missed::{ROOM, is_nothing_above};
use super::operator::Operator;
use crate::backend::spectra::{Singular, singular};
use crate::backend::{Backend, Cpu, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Kind, Owner, Result};

#[derive(Clone, Copy)]
pub struct Control {
    /// The left and the right vectors.
    pub wanted: [usize; 2],
    /// The columns of a basis: three more than are wanted at least, or else the shorter side.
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

/// What the singular values of the triangle say.
struct Verdict {
    /// The wanted values that have converged.
    count: usize,
    /// Whether nothing more is to be had from this start.
    is_round_over: bool,
    has_converged: bool,
}

impl Control {
    /// `settled` are the values as they were when the last search began. The basis `is_whole` if it
    /// spans its side.
    fn judge(
        &self,
        small: &Singular,
        last_length: f64,
        settled: &[f64],
        is_whole: bool,
    ) -> Verdict {
        let (k, values) = (self.wanted[0].max(self.wanted[1]), &small.values);
        let residual = |rank: usize| (last_length * small.u[(values.len() - 1, rank)]).abs();
        let allowed = |rank: usize| (self.tolerance * values[rank]).max(1e-15 * values[0]);
        let count = (0..k).filter(|&rank| residual(rank) <= allowed(rank)).count();
        // A search may end sooner if its best is far below the last that is wanted.
        let is_searched = || residual(k) <= allowed(k).max(1e-3 * (values[k - 1] - values[k]));
        let is_round_over = count == k && (is_whole || settled.is_empty() || is_searched());
        let is_same = |(rank, before): (usize, &f64)| values[rank] - before <= allowed(rank);
        let is_confirmed = !settled.is_empty() && settled.iter().enumerate().all(is_same);
        Verdict { count, is_round_over, has_converged: is_round_over && (is_whole || is_confirmed) }
    }
}

/// `start` has a value for each column of the matrix.
pub fn leading<B: Backend>(mut a: Operator<B>, start: &[f64], control: Control) -> Result<Leading> {
    let (backend, job, Control { wanted, work, tolerance, most_restarts }) =
        (a.backend, a.backend.job(), control);
    let (k, is_wide) = (wanted[0].max(wanted[1]), a.shape.0 < a.shape.1);
    let (long, short) = if is_wide { (a.shape.1, a.shape.0) } else { a.shape };
    let (mut w, mut v) =
        (Basis::new(backend, (long, work), 10)?, Basis::new(backend, (short, work + ROOM), 11)?);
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
    let mut last_length = 0.0;
    let (mut settled, mut restarts) = (Vec::new(), 0);
    loop {
        // Convergence is judged every few steps.
        let steps = size..(size.max(k) + 4 + k / 4).min(work);
        size = steps.end;
        for at in steps {
            let coordinates = w.extend((at, last_length), (&mut a, is_wide), (&mut v, at))?;
            triangle.column_mut(at)[..=at].copy_from_slice(&coordinates);
            let (has_room, next) = (at + 1 < short, (at + 1, coordinates[at]));
            last_length = if has_room {
                v.extend(next, (&mut a, !is_wide), (&mut w, at))?[at + 1]
            } else {
                0.0
            };
            job.check()?;
        }
        let small = Cpu(job).copy(triangle.source().part(0..size, 0..size))?;
        let small = singular(job, small, [size; 2])?
            .ok_or_else(|| Kind::Input.error("the singular values did not converge"))?;
        let Verdict { count, is_round_over, mut has_converged } =
            control.judge(&small, last_length, &settled, size == short);
        // That proof squares the values, which must leave them their digits.
        let (greatest, last) = (small.values[0], small.values[k - 1]);
        let may_prove =
            size + ROOM <= short && tolerance * last * last > 1e-14 * greatest * greatest;
        if is_round_over && settled.is_empty() && may_prove {
            let (bound, most) = (last * (1.0 + tolerance), 20 + a.count);
            has_converged =
                is_nothing_above(bound, (&mut a, is_wide), &mut v, (&small, last_length), most)?;
        }
        let Singular { values, u: left, vt: right } = small;
        job.progress(count, k + 1);
        job.tell(format!("{count} of {k} vectors"));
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
                products: a.count,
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
