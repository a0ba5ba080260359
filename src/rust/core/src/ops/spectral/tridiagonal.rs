//! The eigenvalues of a symmetric tridiagonal matrix, by Cuppen's division.

use super::secular::Poles;
use super::tree::{Merge, Tree};
use crate::backend::spectra::{MOST_LEAF, small_tridiagonal};
use crate::runtime::Job;
use gpurs_array::Result;

/// Overwrites the `diagonal`. No value may be over 2 in size. `None` if it does not converge.
pub fn divide(job: &Job, diagonal: &mut [f64], beside: &[f64]) -> Result<Option<Tree>> {
    if diagonal.len() <= MOST_LEAF {
        let found = small_tridiagonal(job, diagonal, beside)?;
        return Ok(found.map(|(values, vectors)| Tree::leaf(values, vectors)));
    }
    let (order, cut) = (diagonal.len(), diagonal.len() / 2);
    let (link, (first, second)) = (beside[cut - 1], diagonal.split_at_mut(cut));
    first[cut - 1] -= link.abs();
    second[0] -= link.abs();
    let halves = (divide(job, first, &beside[..cut - 1])?, divide(job, second, &beside[cut..])?);
    let (Some(first), Some(second)) = halves else { return Ok(None) };
    let root = link.abs().sqrt();
    let mut merge = Merge::new([first, second], [root, root.copysign(link)]);
    // Rounding is judged beside each value and not beside the greatest, which spares small ones.
    let rounding = |value: f64| 2.0 * f64::EPSILON * value.abs().max(link.abs()).max(1e-30);
    let mixed = merge.deflate(
        0..order,
        |z, value| z.abs() * root <= rounding(value),
        |lower, higher| higher - lower <= rounding(higher),
    );
    merge.finish(job, Poles::Plain, mixed).map(Some)
}
