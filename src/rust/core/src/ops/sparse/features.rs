//! What the choice of a kernel goes by, and what it chooses among.

use gpurs_array::named;

named! {
    pub enum Kernel {
        Thread = "thread per row",
        Warp = "warp per row",
        Balanced = "load-balanced",
        Library = "cuSPARSE",
    }
}

/// What is known of a matrix for free. `tools/train-sparse.R` computes the same.
pub struct Features {
    pub rows: f64,
    pub entries: f64,
    /// Entries in the average row.
    pub mean: f64,
    /// 1 if the matrix is reused, and otherwise 0.
    pub reused: f64,
}
