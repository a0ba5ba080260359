//! The exact nearest neighbours of some points among all, with ties going to the earlier point.
//!
//! For Euclidean distances the card first rules pairs out in half precision. A query that keeps too
//! many candidates goes to `nearest.cu`, which screens in float32 and has no such limit. The CPU
//! passes over the boxes of a k-d tree that are too far away.

pub mod cpu;
pub mod gpu;
mod placed;
mod points;
mod screen;
mod tree;

pub use points::{Key, NEIGHBOURS, NOBODY, Neighbour, Neighbours, Points, Search, ward_key};
