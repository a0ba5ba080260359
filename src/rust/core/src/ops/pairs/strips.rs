//! The cross-products of features on a device, a strip of the result at a time.

use crate::backend::{Algebra, Backend, Mut, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Owner, Result, ranges};

/// `finish(products, values)` turns a strip's products, which it may spoil, into its values.
pub fn in_strips<B: Backend>(
    backend: &B,
    x: Source,
    y: Source,
    out: &mut Matrix,
    finish: impl Fn(Mut<B>, Mut<B>) -> Result<()>,
) -> Result<()> {
    if out.values().is_empty() {
        return Ok(());
    }
    let (left, rows, each) = (backend.hold(x)?, out.rows(), y.cols() / out.cols());
    let per_column = (x.cols() + y.rows()) * each + out.rows();
    let good =
        (backend.limits().panel.map_or(1 << 22, |panel| 8 * panel) / per_column).max(256 / each);
    let width = (backend.room(per_column * good.min(out.cols()))? / per_column).max(1);
    let mut buffer = backend.matrix(x.cols(), width * each)?;
    for strip in ranges(out.cols(), width) {
        backend.job().progress(strip.start, out.cols());
        let right = backend.hold(y.col_range(strip.start * each..strip.end * each))?;
        let mut products = buffer.view_mut().col_range(0..strip.len() * each);
        backend.write(out.target().part(0..rows, strip), |values| {
            backend.multiply(
                1.0,
                (left.view(), true),
                (right.view(), false),
                0.0,
                products.view_mut(),
            )?;
            finish(products, values)
        })?;
    }
    Ok(())
}
