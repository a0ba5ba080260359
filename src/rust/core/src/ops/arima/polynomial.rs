//! The coefficients of a lag polynomial.

/// Zeros follow the last.
pub fn coefficient(all: &[f64], place: usize) -> f64 {
    all.get(place).copied().unwrap_or(0.0)
}

/// The part of an innovation that enters a place of the state.
pub fn loading(theta: &[f64], place: usize) -> f64 {
    if place == 0 { 1.0 } else { coefficient(theta, place - 1) }
}

/// The places and the values of those that are not zero.
pub fn nonzero(all: impl Iterator<Item = f64>) -> impl Iterator<Item = (usize, f64)> {
    all.enumerate().filter(|&(_, value)| value != 0.0)
}
