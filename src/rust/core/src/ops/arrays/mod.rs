//! Rearranging, sorting and summarising arrays. These mostly move values, so they stay on the host.

mod margins;
mod order;
mod permute;
mod select;
mod splines;
#[cfg(test)]
mod tests;

pub use margins::{Summary, has_negative_zero, summarise};
pub use order::{Ties, order, rank};
pub(super) use order::{key_of, sorted};
pub use permute::{gather, lower_triangle, permute};
pub use select::select;
pub use splines::Splines;
