//! Distances that cannot be clustered.

use gpurs_array::{Error, Kind};

pub fn missing_distance(a: usize, b: usize) -> Error {
    let error = Kind::Input.error("the distance between rows {1} and {2} is missing or infinite");
    error.at(&[a.min(b), a.max(b)])
}

pub fn overflow() -> Error {
    Kind::Input.error("the distances are too large to combine. Rescale the data")
}

/// For a cell of a matrix that is not finite. One with a `ceiling` is a window, whose rows are
/// clusters with finite distances between their points.
pub fn unusable(a: usize, b: usize, ceiling: Option<f64>) -> Error {
    if ceiling.is_some() { overflow() } else { missing_distance(a, b) }
}
