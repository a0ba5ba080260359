//! Shows in a few steps that a basis has missed no singular value above a bound.
//!
//! The basis V splits A'A into the squares of its Ritz values and a rest C, which only the next vector e
//! joins. By Sylvester's law of inertia, nothing is missed if C + rho e e' has no eigenvalue above the
//! bound's square. Lanczos' polynomials for that matrix, from a random start, limit the part of the
//! start that such an eigenvector could have (van Dorsselaer, Hochstenbach and van der Vorst, SIAM J.
//! Matrix Anal. Appl. 22, 2000).

use super::basis::Basis;
use super::operator::Operator;
use crate::backend::spectra::Singular;
use crate::backend::{Algebra, Backend};
use gpurs_array::{Owner, Result};

/// The columns that a basis needs beyond its Ritz vectors.
pub const ROOM: usize = 3;
/// About the share of starts that would overlook a value.
const RISK: f64 = 1e-4;

/// `small` is the decomposition of the triangle, and `last_length` joins it to the next column of `v`,
/// which is lost. Says whether the proof succeeded within `most` steps.
pub fn is_nothing_above<B: Backend>(
    bound: f64,
    (a, is_wide): (&mut Operator<B>, bool),
    v: &mut Basis<B>,
    (small, last_length): (&Singular, f64),
    most: usize,
) -> Result<bool> {
    let (backend, size, short) = (a.backend, small.values.len(), v.columns.view().rows());
    let pull = |(rank, value): (usize, &f64)| {
        (last_length * value * small.u[(size - 1, rank)]).powi(2) / (bound * bound - value * value)
    };
    let rho: f64 =
        small.values.iter().enumerate().filter(|&(_, &value)| value < bound).map(pull).sum();
    let (mut next, mut number) = (backend.matrix(short, 1)?, backend.matrix(1, 1)?);
    let mut image = backend.matrix(a.shape.0.max(a.shape.1), 1)?;
    backend.assign(v.columns.view().col(size), next.view_mut())?;
    // The last two vectors of the recurrence follow V, and then the new one.
    backend.fill(0.0, v.columns.view_mut().col(size))?;
    v.start_afresh(size + 1)?;
    let (mut polynomials, mut length, mut squares) = ([0.0, 1.0], 0.0, 1.0);
    for _ in 0..most {
        let (old, new) = v.columns.view_mut().split_cols(size + 2);
        let (x, mut new) = (old.view().col(size + 1), new.col(0));
        a.multiply(is_wide, x, image.view_mut())?;
        a.multiply(!is_wide, image.view(), new.view_mut())?;
        backend.multiply(rho, (next.view(), true), (x, false), 0.0, number.view_mut())?;
        backend.multiply(1.0, (next.view(), false), (number.view(), false), 1.0, new)?;
        let coordinates = v.admit(size + 2)?;
        let value =
            (bound * bound - coordinates[size + 1]) * polynomials[1] - length * polynomials[0];
        length = coordinates[size + 2];
        polynomials = [polynomials[1], value / length];
        squares += polynomials[1].powi(2);
        // A change of sign shows a value above the bound.
        if !(value > 0.0 && squares < short as f64 / (RISK * RISK)) {
            return Ok(value > 0.0);
        }
        for at in size..size + 2 {
            let (to, from) = v.columns.view_mut().split_cols(at + 1);
            backend.assign(from.view().col(0), to.col(at))?;
        }
        backend.job().check()?;
    }
    Ok(false)
}
