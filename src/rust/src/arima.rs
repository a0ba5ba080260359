//! Entry points for the likelihood of an ARIMA model.

use crate::boundary::call;
use crate::convert::{matrix, reals};
use crate::vectors::copy_reals;
use extendr_api::prelude::*;
use gpurs_core::ops::arima::{self, Model};

/// Gives `NULL` where R's own filter must decide.
#[extendr]
fn native_arima_likelihood(
    series: Robj,
    phi: Robj,
    theta: Robj,
    delta: Robj,
    covariance: Robj,
) -> Robj {
    call(|job| {
        let [phi, theta, delta, covariance] = [&phi, &theta, &delta, &covariance].map(reals);
        let found =
            arima::likelihood(job, &Model { phi, theta, delta, covariance }, reals(&series))?;
        found.map_or(Ok(().into()), |sums| copy_reals(job, sums.into_iter()))
    })
}

#[extendr]
fn native_arima_covariance(phi: Robj, theta: Robj) -> Robj {
    call(|job| matrix(job, arima::stationary_covariance(job, reals(&phi), reals(&theta))?))
}

extendr_module! {
    mod arima;
    fn native_arima_likelihood;
    fn native_arima_covariance;
}
