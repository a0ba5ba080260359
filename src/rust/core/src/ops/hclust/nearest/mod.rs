//! The exact nearest neighbours of some points among all, with ties going to the earlier point.
//!
//! For Euclidean distances the card first rules pairs out in half precision. A query that keeps too
//! many candidates goes to `nearest.cu`, which screens in float32 and has no such limit.

pub mod cpu;
pub mod gpu;
mod placed;
mod points;
mod screen;

pub use points::{Key, NEIGHBOURS, Neighbours, Points, Search, ward_key};
