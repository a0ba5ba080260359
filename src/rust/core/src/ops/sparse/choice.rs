//! Which kernel multiplies a matrix, from as little as will tell.

use super::features::{Features, Kernel};
use super::trees;
use gpurs_array::Result;
use gpurs_cuda::Library;

/// The number of the product from which a matrix counts as reused.
pub const REUSE: usize = 3;

/// `longest` measures the longest row. It is called only where training found that to pay.
pub fn choose(
    rows: usize,
    entries: usize,
    uses: usize,
    longest: impl FnOnce() -> Result<usize>,
) -> Result<Kernel> {
    let (rows, entries) = (rows as f64, entries as f64);
    let known = Features { rows, entries, mean: entries / rows, reused: f64::from(uses >= REUSE) };
    let kernel = match trees::without_lengths(&known) {
        Some(kernel) => kernel,
        None => trees::with_lengths(&known, longest()? as f64),
    };
    // Loading cuSPARSE takes as long as thousands of products.
    Ok(if kernel == Kernel::Library && !Library::Sparse.is_loaded() {
        Kernel::Balanced
    } else {
        kernel
    })
}
