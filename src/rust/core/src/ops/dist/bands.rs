//! Distances on a device, in bands of consecutive points.

use super::measure::row_start;
use crate::backend::{Backend, Mut, Ref};
use gpurs_array::{Owner, Result, ViewMut};
use std::ops::Range;

/// The side of a kernel's tile of pairs.
pub const TILE: usize = 64;

/// Bands of points that have at most `most` distances, or one point.
pub fn bands(n: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |first: usize| {
        let count = most / n.saturating_sub(first + 1).max(1);
        let count = if count > TILE { count / TILE * TILE } else { count.max(1) };
        (first + 1 < n).then(|| first..n.min(first + count))
    };
    std::iter::successors(from(0), move |band| from(band.end))
}

pub fn places(band: &Range<usize>, n: usize) -> Range<usize> {
    row_start(band.start, n)..row_start(band.end, n)
}

/// Downloads each band while the next is computed, so the result need only fit on the host.
/// `measure` writes the distances from a band of the `n` points to all later ones.
pub fn to_host<B: Backend>(
    backend: &B,
    n: usize,
    measure: impl Fn(&Range<usize>, Mut<B>) -> Result<()>,
    download: impl Fn(&B::Mark, Ref<B>, ViewMut) -> Result<()>,
    mut out: ViewMut,
) -> Result<()> {
    let wanted = backend.limits().panel.map_or(out.rows(), |panel| panel.min(out.rows()));
    let len = (backend.room(2 * wanted)? / 2).max(n);
    let mut buffers = [backend.matrix(len, 1)?, backend.matrix(len, 1)?];
    let mut deliver = |buffer: &B::Matrix, (mark, places): (B::Mark, Range<usize>)| {
        download(&mark, buffer.view().row_range(0..places.len()), out.view_mut().row_range(places))
    };
    let mut computing = None;
    for band in bands(n, len) {
        let places = places(&band, n);
        buffers.swap(0, 1);
        measure(&band, buffers[0].view_mut().row_range(0..places.len()))?;
        computing
            .replace((backend.mark()?, places))
            .map_or(Ok(()), |last| deliver(&buffers[1], last))?;
    }
    computing.map_or(Ok(()), |last| deliver(&buffers[0], last))
}
