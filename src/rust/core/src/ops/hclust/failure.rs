//! Distances that cannot be clustered.

use gpurs_array::{Error, Kind};

pub fn missing_distance(a: usize, b: usize) -> Error {
    let error = Kind::Input.error("the distance between rows {1} and {2} is missing or infinite");
    error.at(&[a.min(b), a.max(b)])
}

pub fn overflow() -> Error {
    Kind::Input.error("the distances are too large to combine. Rescale the data")
}
