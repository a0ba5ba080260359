//! The singular values of an upper bidiagonal matrix, by Gu and Eisenstat's division.
//!
//! A pair of vectors gets its sign in the last merge that does not deflate it, or else in a leaf. So
//! the cuts, the tolerances and the leaves are those of LAPACK's `dbdsdc`, which decides R's signs.

use super::secular::Poles;
use super::tree::{Merge, Tree};
use crate::backend::spectra::{MOST_LEAF, small_bidiagonal};
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::Result;

const ROUNDOFF: f64 = f64::EPSILON / 2.0;

/// Overwrites the `diagonal`. `None` if it does not converge.
pub fn divide(job: &Job, diagonal: &mut [f64], beside: &[f64]) -> Result<Option<Tree>> {
    let least = 0.9 * ROUNDOFF * diagonal.iter().chain(beside).fold(0.0, |a, b| b.abs().max(a));
    if (2..=MOST_LEAF).contains(&diagonal.len()) {
        return halved(job, diagonal, beside, 0);
    }
    diagonal.iter_mut().for_each(|value| *value = value.abs().max(least).copysign(*value));
    in_blocks(job, diagonal, beside, least.max(f64::MIN_POSITIVE), true)
}

/// Each value beside the diagonal that is under `least` ends a block.
fn in_blocks(
    job: &Job,
    diagonal: &[f64],
    beside: &[f64],
    least: f64,
    is_last: bool,
) -> Result<Option<Tree>> {
    let order = diagonal.len();
    let cuts = (1..order).filter(|cut| beside[cut - 1].abs() < least);
    let Some(cut) = cuts.min_by_key(|cut| cut.abs_diff(order / 2)) else {
        if is_last && order == 1 {
            let vectors =
                [diagonal[0].signum(), 1.0].map(|sign| Matrix::from_vec(vec![sign], 1, 1));
            return Ok(Some(Tree::leaf(vec![diagonal[0].abs()], vectors)));
        }
        let depth = ((order as f64 / (MOST_LEAF + 1) as f64).ln() / 2f64.ln()) as usize + 1;
        return halved(job, diagonal, beside, if order > MOST_LEAF { depth } else { 0 });
    };
    let first = in_blocks(job, &diagonal[..cut], &beside[..cut - 1], least, false)?;
    let second = in_blocks(job, &diagonal[cut..], &beside[cut..], least, is_last)?;
    let (Some(first), Some(second)) = (first, second) else { return Ok(None) };
    Merge::new([first, second], [0.0; 2]).finish(job, Poles::Squared, Vec::new()).map(Some)
}

/// If there are as many values `beside` the diagonal as on it, the matrix has one more column than
/// rows. Its last right vector is then a null vector, with the value zero.
fn halved(job: &Job, diagonal: &[f64], beside: &[f64], depth: usize) -> Result<Option<Tree>> {
    if depth == 0 {
        let found = small_bidiagonal(job, diagonal, beside)?;
        return Ok(found.map(|(values, vectors)| Tree::leaf(values, vectors)));
    }
    let (order, middle) = (diagonal.len(), diagonal.len() / 2);
    let first = halved(job, &diagonal[..middle], &beside[..middle], depth - 1)?;
    let second = halved(job, &diagonal[middle + 1..], &beside[middle + 1..], depth - 1)?;
    let (Some(first), Some(second)) = (first, second) else { return Ok(None) };
    let row = [diagonal[middle], beside[middle]];
    let mut merge = Merge::new([first, second], row);
    let tolerance =
        8.0 * ROUNDOFF * merge.values.iter().chain(&row).fold(0.0, |a, b| b.abs().max(a));
    let null = merge.z.get(order).copied();
    if merge.z[middle].hypot(null.unwrap_or(0.0)) <= tolerance {
        merge.z[middle] = tolerance;
    } else if null.is_some() {
        merge.rotate(middle, order, true);
    }
    let mut mixed = merge.deflate(
        (0..order).filter(|&place| place != middle),
        |z, _| z.abs() <= tolerance,
        |lower, higher| higher - lower <= tolerance,
    );
    if let Some(&least) = mixed.first() {
        merge.values[least] = merge.values[least].max(tolerance / 2.0);
    }
    mixed.insert(0, middle);
    merge.finish(job, Poles::Squared, mixed).map(Some)
}
