//! What the rounds need of a device.

use super::groups::Groups;
use crate::ops::hclust::tree::Merge;
use gpurs_array::Result;

/// A distance, or -1 where that is missing or infinite, and whom it is to. Ties go to the least name.
pub type Nearest = (f64, u32);

pub const NOBODY: Nearest = (f64::INFINITY, u32::MAX);

/// One device's points and matrix. `sizes` are those of the slots, with zero for a free one.
pub trait Window {
    /// The nearest of `others` to each of `own`, itself apart. These distances are never heights, so
    /// plain Euclidean ones are summed with fused multiply-adds.
    fn search(&self, own: &Groups, others: &Groups) -> Result<Vec<Nearest>>;

    /// Writes the distances of groups that are named by their slots. `all` ends with `own`, whose
    /// slots rise.
    fn admit(&mut self, own: &Groups, all: &Groups) -> Result<()>;

    /// The merges of slots up to a height. Also whether one of them had a rival as close, if the
    /// device can tell.
    fn merge(&mut self, sizes: &[f64], ceiling: f64) -> Result<(Vec<Merge>, bool)>;

    /// The nearest slot to each.
    fn nearest(&self, sizes: &[f64]) -> Result<Vec<Nearest>>;
}
