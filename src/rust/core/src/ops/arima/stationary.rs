//! The covariance of a stationary ARMA state (Gardner, Harvey and Phillips, Appl. Statist. 29, 1980).
//!
//! It solves P = T P T' + V by Givens rotations without square roots. The equation of a cell has the
//! cell, the next on its diagonal, and the first column. So with that column's unknowns last, it meets
//! one earlier row outside them, and the work is cubic in the order.

use super::polynomial::{coefficient, loading};
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::{Owner, Result};

/// Rotates an `equation`, whose leading coefficient is `x`, into a `row` of this `weight`. Says
/// whether any of it is left.
#[inline(always)]
fn rotate(x: f64, equation: &mut [f64], weight: &mut f64, row: &mut [f64]) -> bool {
    let before = *weight;
    *weight += x * x;
    let (cosine, sine) = (before / *weight, x / *weight);
    for (new, old) in equation.iter_mut().zip(row) {
        (*new, *old) = (*new - x * *old, cosine * *old + sine * *new);
    }
    before != 0.0
}

pub fn stationary_covariance(job: &Job, phi: &[f64], theta: &[f64]) -> Result<Matrix> {
    let r = phi.len().max(theta.len() + 1);
    // The cells of the lower triangle are counted down its columns.
    let (cells, cell) = (r * (r + 1) / 2, |i: usize, j: usize| j * r - j * (j + 1) / 2 + i);
    // A row has the first column's coefficients, its right side, and the next cell's coefficient.
    let (mut rows, mut weights) = (job.zeros::<f64>(r + 2, cells)?, job.filled(0.0, cells)?);
    let mut equation = job.filled(0.0, r + 2)?;
    for (i, j) in (0..r).flat_map(|j| (j..r).map(move |i| (i, j))) {
        let (down, across) = (coefficient(phi, i), coefficient(phi, j));
        equation.fill(0.0);
        (equation[0], equation[r]) = (-down * across, loading(theta, i) * loading(theta, j));
        if j + 1 < r {
            equation[j + 1] = -down;
        }
        if i + 1 < r {
            equation[i + 1] -= across;
            equation[r + 1] = -1.0;
        }
        let mut include = |x: f64, at: usize, part: &mut [f64], first: usize| {
            x == 0.0 || rotate(x, part, &mut weights[at], &mut rows.column_mut(at)[first..])
        };
        if j == 0 {
            equation[i] += 1.0;
        } else {
            include(1.0, cell(i, j), &mut equation, 0);
        }
        let (equation, next) = equation.split_at_mut(r + 1);
        if i + 1 < r {
            include(next[0], cell(i + 1, j + 1), equation, 0);
        } else {
            (0..r).all(|at| include(equation[at], at, &mut equation[at + 1..], at + 1));
        }
        if j == i {
            job.check()?;
        }
    }
    let mut found = job.zeros::<f64>(r, r)?;
    for (i, j) in
        (0..r).rev().map(|i| (i, 0)).chain((1..r).rev().flat_map(|j| (j..r).map(move |i| (i, j))))
    {
        let (row, known) = (rows.view().column(cell(i, j)), if j == 0 { i + 1..r } else { 0..r });
        let left = known.rev().fold(row[r], |left, at| left - row[at] * found[(at, 0)]);
        let value =
            if j > 0 && i + 1 < r { left - row[r + 1] * found[(i + 1, j + 1)] } else { left };
        (found[(i, j)], found[(j, i)]) = (value, value);
    }
    Ok(found)
}
