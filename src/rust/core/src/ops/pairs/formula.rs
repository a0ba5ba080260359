//! How R finishes a correlation on the rows that a pair of columns shares. `correlation.cuh` has
//! the same. The sums are those of the products, and then of each column's squares.

use crate::runtime::Extended;

/// Stands for a correlation with a column that does not vary.
pub const CONSTANT: f64 = f64::INFINITY;

/// A standard deviation, as R has it where it is given two sets of columns.
pub fn deviation(squares: Extended, divisor: f64) -> f64 {
    (squares / Extended::of(divisor)).sqrt().narrowed()
}

pub fn rank_correlation([xy, xx, yy]: [Extended; 3], divisor: f64) -> f64 {
    if xx.is_zero() || yy.is_zero() {
        return CONSTANT;
    }
    let covariance = xy.over(divisor);
    (covariance / (deviation(xx, divisor) * deviation(yy, divisor))).clamp(-1.0, 1.0)
}

pub fn pearson_correlation(sums: [Extended; 3], divisor: f64) -> f64 {
    if sums[1].is_zero() || sums[2].is_zero() {
        return CONSTANT;
    }
    let [xy, xx, yy] = sums.map(|sum| sum / Extended::of(divisor));
    (xy / (xx.sqrt() * yy.sqrt())).narrowed().clamp(-1.0, 1.0)
}
