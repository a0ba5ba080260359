//! The algorithms of gpurs. Nothing here knows R beyond its storage conventions.
//!
//! Each layer uses only those after it: [`ops`], `backend`, [`data`], [`runtime`], [`csv`].

mod backend;
pub mod csv;
pub mod data;
pub mod ops;
pub mod runtime;

pub use gpurs_array::{Error, Kind, NA, Named, Owner, Result, ViewMut, is_na};
pub use gpurs_cuda::{
    Card, FETCHED, Library, bytes_moved, cards, driver_version, fail_allocation, take_most_held,
};
