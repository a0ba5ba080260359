//! The exact nearest neighbours of some points among all, with ties going to the earlier point.

pub mod cpu;
pub mod gpu;
mod placed;
mod points;
mod screen;

pub use points::{Key, NEIGHBOURS, Neighbours, Points, Search, ward_key};
