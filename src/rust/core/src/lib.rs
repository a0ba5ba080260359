//! The algorithms of gpurs. Nothing here knows R beyond its storage conventions.
//!
//! Each operation has one entry point, which describes its [`dispatch::Cost`] and runs where the
//! dispatcher says. Dense linear algebra is written once, against [`dense::Backend`].

pub mod dense;
pub mod dispatch;
pub mod dist;
mod error;
pub mod glm;
pub mod hclust;
mod host;
mod job;
pub mod least_squares;
mod matrix;
mod memory;
pub mod multinom;
mod nearest;
pub mod pairs;
pub mod pieces;
pub mod product;
mod qr;
pub mod resident;
mod simd;
pub mod solve;
mod sort;
mod source;
pub mod sparse;
mod threads;

pub use error::{Error, Result};
pub use gpurs_cuda::{Card, Library, cards, driver_version, fail_allocation};
pub use host::{available_threads, free_bytes, startable_threads};
pub use job::{Job, Preference, Session, Settings};
pub use matrix::{Array, Matrix, NA};
pub use memory::{Allocator, hold_reserve, release_reserve, shortage};
pub use resident::Resident;
pub use source::{Data, Factor, Source, Values};

/// Consecutive ranges of at most `step` that cover `0..len`.
fn ranges(len: usize, step: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Clone {
    let step = step.clamp(1, len.max(1));
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}
