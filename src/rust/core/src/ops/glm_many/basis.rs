//! The shared design, in a form whose normal equations lose few digits.
//!
//! One QR decomposition shows which columns lie near the span of those before them, such as a year
//! beside the intercept. Each of these is replaced by its remainder. The others stay as they are,
//! so that a level which a fit lacks is still a column of exact zeros.

use super::problem::Problem;
use crate::backend::{Algebra, Cpu, Staging, Triangle};
use crate::data::{Matrix, Source};
use crate::ops::qr::{self, System};
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, ViewMut};
use std::ops::RangeInclusive;

/// A column is replaced if its remainder is less than this share of it.
const NEAR: f64 = 1.0 / 32.0;

/// A decomposition of fewer steps is not worth starting a card's solver for.
const SMALL: usize = 1 << 26;

/// A remainder below this share may be all rounding.
pub const LEAST_REMAINDER: f64 = 1e-13;

/// Sizes whose weighted squares neither overflow nor vanish.
pub const SAFE_SIZES: RangeInclusive<f64> = 1e-75..=1e75;

/// What was taken from a column. Each vector has a factor for every column before it.
pub struct Replacement {
    /// In columns of the design.
    pub taken: Vec<f64>,
    /// The same in columns of the basis.
    pub in_basis: Vec<f64>,
    /// Whether only rounding remains, in which case no later column is made from this one.
    pub is_spanned: bool,
}

pub struct Basis {
    pub replacements: Vec<Option<Replacement>>,
    /// A few rows with the same products of columns as the basis has under the prior weights.
    pub short: Matrix,
}

impl Basis {
    /// `None` if a column's size is not safe.
    pub fn new(job: &Job, problem: &Problem) -> Result<Option<Self>> {
        let (cpu, p) = (Cpu(job), problem.x.cols());
        let (replacements, short) = (job.vector(p)?, job.zeros(0, 0)?);
        let mut basis = Self { replacements, short };
        if p == 0 {
            return Ok(Some(basis));
        }
        let roots = job.listed(problem.prior.iter().map(|prior| prior.sqrt()))?;
        let system =
            System { x: problem.x.scaled(&roots), y: Source::without_columns(roots.len()) };
        let is_small = roots.len() * p * p < SMALL;
        let mut short =
            if is_small { qr::triangle(&cpu, system) } else { qr::reduce(job, system) }?;
        let norms = qr::column_norms(job, short.view())?;
        if !norms.iter().all(|norm| *norm == 0.0 || SAFE_SIZES.contains(norm)) {
            return Ok(None);
        }
        let tol = problem.control.tolerance().max(LEAST_REMAINDER);
        let y = Source::without_columns(p);
        let factors = qr::solve(&cpu, System { x: short.source(), y }, tol, None)?.factors;
        let (top, kept) = (factors.top.view(), &factors.pivot[..factors.rank]);
        for (col, &norm) in norms.iter().enumerate() {
            let place = factors.pivot.iter().position(|&at| at as usize == col).expect("a column");
            let is_spanned = place >= kept.len();
            if norm == 0.0 || !(is_spanned || top.column(place)[place].abs() < NEAR * norm) {
                basis.replacements.push(None);
                continue;
            }
            let before = kept.partition_point(|&at| (at as usize) < col);
            let mut solved = cpu.fetch(top.part(0..before, place..place + 1))?;
            let corner = top.part(0..before, 0..before);
            cpu.substitute(Triangle::Upper, (corner, false), solved.view_mut())?;
            let mut taken = job.filled(0.0, col)?;
            kept.iter().zip(solved.values()).for_each(|(&at, &value)| taken[at as usize] = value);
            let mut in_basis = job.listed(taken.iter().copied())?;
            basis.express(&mut in_basis);
            basis.replacements.push(Some(Replacement { taken, in_basis, is_spanned }));
        }
        basis.replace(short.view_mut());
        Ok(Some(Self { short, ..basis }))
    }

    /// Each column that is replaced, in rising order.
    pub fn replaced(&self) -> impl DoubleEndedIterator<Item = (usize, &Replacement)> {
        let all = self.replacements.iter().enumerate();
        all.filter_map(|(col, replacement)| Some((col, replacement.as_ref()?)))
    }

    /// Turns coefficients of the design's columns into those of the basis.
    pub fn express(&self, coefficients: &mut [f64]) {
        for (col, replacement) in self.replaced() {
            let (before, own) = coefficients.split_at_mut(col);
            simd::add_multiple(before, own[0], &replacement.in_basis);
        }
    }

    /// Turns rows of the design into those of the basis.
    #[inline(always)]
    pub fn replace(&self, mut rows: ViewMut) {
        for (col, replacement) in self.replaced().rev() {
            let (before, rest) = rows.view_mut().split_cols(col);
            let column = rest.column_mut(0);
            for (other, &factor) in replacement.taken.iter().enumerate() {
                simd::add_multiple(column, -factor, before.view().column(other));
            }
        }
    }
}
