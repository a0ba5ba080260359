//! Complete, average, McQuitty's and Ward's linkages, with a matrix of only some of the clusters.
//!
//! These linkages never bring a union closer to a third cluster than both of its parts were. So a
//! cluster's distance to its nearest, once found, is a floor under all its distances for good. The
//! *window* is a matrix of the clusters with the lowest floors. Below the lowest floor outside it,
//! it makes the merges that the whole matrix would. Those that are then far from merging get a new
//! floor and leave, and the next in line are measured from their members and take the free slots.
//!
//! Both devices add the same numbers in the same order, and all choices are made on the host.

mod clusters;
pub mod cpu;
pub mod gpu;
mod groups;
mod rounds;

pub use rounds::{FIRST_SEARCH, Plan, merges};

use super::linkage::Method;
use super::tree::Merge;
use gpurs_array::Result;
use groups::Groups;

/// A distance, or -1 where that is missing or infinite, and whom it is to. Ties go to the least name.
pub type Nearest = (f64, u32);

const NOBODY: Nearest = (f64::INFINITY, u32::MAX);

/// Whether a window can do a linkage.
pub fn can_do(method: Method) -> bool {
    use Method::{Average, Complete, McQuitty, Ward, Ward2};
    matches!(method, Complete | Average | McQuitty | Ward | Ward2)
}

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
