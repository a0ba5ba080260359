//! The likelihood of an ARIMA model, with the bits that R's `arima()` gets, so that its search is the
//! same. Seasonal polynomials are mostly zeros, and only terms that are zero are left out.

mod filter;
mod polynomial;
mod stationary;

pub use filter::{Model, likelihood};
pub use stationary::stationary_covariance;
