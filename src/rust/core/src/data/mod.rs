//! Inputs as they lie, results, and matrices that stay on the card.

pub mod digest;
mod matrix;
mod resident;
mod result;
mod source;
pub mod spill;
mod sweep;
pub(crate) mod transfer;

pub use matrix::Matrix;
pub(crate) use matrix::copy;
pub use matrix::copy_columns;
#[cfg(test)]
pub(crate) use resident::Remote;
pub use resident::Resident;
pub use result::Array;
pub(crate) use result::Target;
pub(crate) use source::Scale;
pub use source::{Data, Factor, Source, Values};
