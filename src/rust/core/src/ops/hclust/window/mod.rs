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
mod interface;
mod rounds;

pub use interface::Nearest;
pub use rounds::{FIRST_SEARCH, Plan, merges};

use super::linkage::Method;

/// Whether a window can do a linkage.
pub fn can_do(method: Method) -> bool {
    use Method::{Average, Complete, McQuitty, Ward, Ward2};
    matches!(method, Complete | Average | McQuitty | Ward | Ward2)
}
