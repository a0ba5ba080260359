//! Other libraries' calls of the BLAS and LAPACK, for `useGpu()`.
//!
//! A call is computed apart from its operands, and written to them only once it has succeeded. So
//! the original routine can always take over, and it does for whatever is unusual: bad arguments,
//! workspace queries, values that are not finite, and matrices that are singular or nearly so.

mod answer;
mod call;
mod counts;
pub mod held;
mod interception;
mod operands;
mod products;
mod reflections;
mod routines;
mod spectra;
mod systems;
#[cfg(test)]
mod tests;

pub use counts::{Count, take_counts, take_failures};
pub use interception::{Interception, configure, resume_counting};
pub use routines::{names, redirect};
