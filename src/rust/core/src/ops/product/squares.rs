//! Weighted sums of the squares in each row of a product, which is never held whole.

use crate::backend::{Algebra, Backend, Staging};
use crate::data::{Source, Target};
use gpurs_array::{Owner, Result, ranges};

/// Sets the column `target` to `(a * b)^2 * weights`, with the square taken cell by cell.
pub fn write<B: Backend>(
    backend: &B,
    [a, b]: [Source; 2],
    weights: &[f64],
    mut target: Target,
) -> Result<()> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 19;
    let ((n, p), k) = (a.shape(), b.cols());
    let (b, weights, width) = (backend.hold(b)?, backend.copy(Source::column(weights))?, p + k + 1);
    let wanted = backend.limits().panel.unwrap_or(CACHED).max(256 * width).min(n * width);
    let height = (backend.room(2 * wanted)? / 2 / width).max(1);
    let mut buffer = backend.matrix(height, width)?;
    ranges(n, height).try_for_each(|rows| {
        let (mut tile, rest) = buffer.view_mut().reshape(rows.len(), width).split_cols(p);
        let (mut product, mut sums) = rest.split_cols(k);
        backend.load(a.row_range(rows.clone()), tile.view_mut())?;
        backend.multiply(1.0, (tile.view(), false), (b.view(), false), 0.0, product.view_mut())?;
        backend.square_cells(product.view_mut())?;
        let (squares, weights) = ((product.view(), false), (weights.view(), false));
        backend.multiply(1.0, squares, weights, 0.0, sums.view_mut())?;
        backend.store(sums.view(), target.part(rows, 0..1))
    })
}
