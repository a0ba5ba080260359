//! The singular values of an upper bidiagonal matrix, by Gu and Eisenstat's division.
//!
//! A pair of vectors gets its sign in the last merge that does not deflate it, or else in a leaf. So
//! the cuts, the tolerances and the leaves are those of LAPACK's `dbdsdc`, which decides R's signs.

use super::conquer::{Part, conquer};
use super::secular::Poles;
use super::tree::{Merge, Tree};
use crate::backend::spectra::{MOST_LEAF, small_bidiagonal};
use crate::runtime::{Job, Worker};
use gpurs_array::Result;

const ROUNDOFF: f64 = f64::EPSILON / 2.0;

/// Overwrites the `diagonal`. `None` if it does not converge.
pub fn divide(job: &Job, diagonal: &mut [f64], beside: &[f64]) -> Result<Option<Tree>> {
    let least = 0.9 * ROUNDOFF * diagonal.iter().chain(beside).fold(0.0, |a, b| b.abs().max(a));
    if (2..=MOST_LEAF).contains(&diagonal.len()) {
        return conquer(job, Rows { diagonal, beside, cut: Cut::InHalves(0) });
    }
    diagonal.iter_mut().for_each(|value| *value = value.abs().max(least).copysign(*value));
    conquer(job, Rows::in_blocks(diagonal, beside, least.max(f64::MIN_POSITIVE), true))
}

/// If there are as many values `beside` the diagonal as on it, the matrix has one more column than
/// rows. Its last right vector is then a null vector, with the value zero.
#[derive(Clone, Copy)]
struct Rows<'a> {
    diagonal: &'a [f64],
    beside: &'a [f64],
    cut: Cut,
}

#[derive(Clone, Copy)]
enum Cut {
    /// Before the row `at`, as the value beside the diagonal there is under `least`.
    BetweenBlocks { at: usize, least: f64, is_last: bool },
    /// Around the middle row, so many times over.
    InHalves(usize),
    /// The band's last value is a block of its own.
    LoneEnd,
}

impl<'a> Rows<'a> {
    fn in_blocks(diagonal: &'a [f64], beside: &'a [f64], least: f64, is_last: bool) -> Self {
        let order = diagonal.len();
        let ends = (1..order).filter(|at| beside[at - 1].abs() < least);
        let cut = match ends.min_by_key(|at| at.abs_diff(order / 2)) {
            Some(at) => Cut::BetweenBlocks { at, least, is_last },
            None if is_last && order == 1 => Cut::LoneEnd,
            None if order <= MOST_LEAF => Cut::InHalves(0),
            None => {
                let leaves = order as f64 / (MOST_LEAF + 1) as f64;
                Cut::InHalves((leaves.ln() / 2f64.ln()) as usize + 1)
            }
        };
        Self { diagonal, beside, cut }
    }
}

impl Part for Rows<'_> {
    const POLES: Poles = Poles::Squared;

    fn order(&self) -> usize {
        self.diagonal.len()
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let (Self { diagonal, beside, cut }, middle) = (*self, self.order() / 2);
        match cut {
            Cut::InHalves(0) | Cut::LoneEnd => None,
            Cut::InHalves(depth) => {
                let cut = Cut::InHalves(depth - 1);
                Some([
                    Self { diagonal: &diagonal[..middle], beside: &beside[..middle], cut },
                    Self { diagonal: &diagonal[middle + 1..], beside: &beside[middle + 1..], cut },
                ])
            }
            Cut::BetweenBlocks { at, least, is_last } => Some([
                Self::in_blocks(&diagonal[..at], &beside[..at - 1], least, false),
                Self::in_blocks(&diagonal[at..], &beside[at..], least, is_last),
            ]),
        }
    }

    fn leaf(&self, worker: &Worker) -> Result<Option<Tree>> {
        let found = match (self.cut, self.diagonal[0]) {
            (Cut::LoneEnd, value) => Some((vec![value.abs()], [vec![value.signum()], vec![1.0]])),
            _ => small_bidiagonal(worker, self.diagonal, self.beside)?,
        };
        Ok(found.map(|(values, vectors)| Tree::leaf(values, vectors)))
    }

    fn merge(&self, halves: [Tree; 2]) -> (Merge, Vec<usize>) {
        if let Cut::BetweenBlocks { .. } = self.cut {
            return (Merge::new(halves, [0.0; 2]), Vec::new());
        }
        let (order, middle) = (self.order(), self.order() / 2);
        let row = [self.diagonal[middle], self.beside[middle]];
        let mut merge = Merge::new(halves, row);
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
        (merge, mixed)
    }
}
