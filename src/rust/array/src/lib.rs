//! What every other crate shares: views of matrices, the two precisions, enums with names, and
//! errors. Nothing here knows CUDA or R.

mod error;
mod named;
mod ranges;
mod real;
mod view;

pub use error::{Error, Kind, Result};
pub use named::Named;
pub use ranges::{ranges, tiles};
pub use real::{NA, Real, is_na};
pub use view::{Device, Host, Owner, ReadOnly, Strided, View, ViewMut, Writable};
