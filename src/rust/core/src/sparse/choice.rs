//! Which kernel multiplies a matrix, from as little as will tell.

use super::trees;
use crate::Result;
use gpurs_cuda::Library;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    Thread,
    Warp,
    Balanced,
    Library,
}

impl Kernel {
    pub const ALL: [Self; 4] = [Self::Thread, Self::Warp, Self::Balanced, Self::Library];

    pub fn name(self) -> &'static str {
        ["thread per row", "warp per row", "load-balanced", "cuSPARSE"][self as usize]
    }
}

/// The number of the product from which a matrix counts as reused.
pub const REUSE: usize = 3;

/// What is known of a matrix for free. `tools/train-sparse.R` computes the same.
pub struct Features {
    pub rows: f64,
    pub entries: f64,
    /// Entries in the average row.
    pub mean: f64,
    /// 1 if the matrix is reused, and otherwise 0.
    pub reused: f64,
}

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
