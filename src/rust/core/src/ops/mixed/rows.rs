//! What a family makes of the linear predictors of a generalised mixed model.

use super::linear::total_of;
use crate::ops::glm::{Family, Link, Variance};
use crate::runtime::Job;
use crate::runtime::simd::{sum_of, vectorised};
use gpurs_array::Result;

const RUN: usize = 1 << 11;

pub struct Response {
    pub family: Family,
    pub y: Vec<f64>,
    pub prior: Vec<f64>,
}

pub struct Rows {
    pub eta: Vec<f64>,
    /// The working weights, and the derivatives of the log-likelihood by `eta`.
    pub weights: Vec<f64>,
    pub scores: Vec<f64>,
    /// NaN if a mean is not valid.
    pub deviance: f64,
}

impl Response {
    pub fn at(&self, job: &Job, eta: Vec<f64>) -> Result<Rows> {
        let (mut weights, mut scores) = (job.zeroed(eta.len(), 1)?, job.zeroed(eta.len(), 1)?);
        let runs = weights.chunks_mut(RUN).zip(scores.chunks_mut(RUN));
        let parts = job.map_items(runs, 8 * RUN, |_, index, (weights, scores)| {
            let (len, mut deviances) = (weights.len(), [0.0; RUN]);
            let [y, prior, eta] =
                [&self.y, &self.prior, &eta].map(|all| &all[index * RUN..][..len]);
            let (weights, scores, deviances) =
                (&mut weights[..len], &mut scores[..len], &mut deviances[..len]);
            vectorised(
                #[inline(always)]
                || {
                    self.family.specialised(
                        #[inline(always)]
                        |family| {
                            for row in 0..len {
                                let (mu, slope) = (family.mean(eta[row]), family.slope(eta[row]));
                                let variance = family.variance(mu);
                                let ratio = prior[row] * slope / variance;
                                (weights[row], scores[row]) =
                                    (ratio * slope, ratio * (y[row] - mu));
                                let deviance = prior[row] * family.deviance(y[row], mu);
                                deviances[row] = if variance > 0.0 { deviance } else { f64::NAN };
                            }
                        },
                    );
                },
            );
            Ok(sum_of(deviances, |deviance| deviance))
        })?;
        Ok(Rows { eta, weights, scores, deviance: total_of(&parts) })
    }

    /// The derivatives by `eta` of the logarithms of the mean's slope and of the variance.
    #[inline(always)]
    pub fn bends(&self, eta: f64) -> [f64; 2] {
        let family = self.family;
        let mu = family.mean(eta);
        let slope = match (family.link, family.variance) {
            (Link::Logit, Variance::Binomial) => return [1.0 - 2.0 * mu; 2],
            (Link::Log, _) => mu,
            _ => family.slope(eta),
        };
        let of_slope = match family.link {
            Link::Logit => 1.0 - 2.0 * mu,
            Link::Probit => -eta,
            Link::Cauchit => -2.0 * eta / (1.0 + eta * eta),
            Link::Cloglog => 1.0 - eta.min(700.0).exp(),
            Link::Identity => 0.0,
            Link::Log => 1.0,
            Link::Sqrt => 1.0 / eta,
            Link::InverseSquare => -1.5 / eta,
            Link::Inverse => -2.0 / eta,
            Link::Power => (1.0 / family.lambda - 1.0) / eta,
        };
        let of_variance = match family.variance {
            Variance::Constant => 0.0,
            Variance::Binomial => (1.0 - 2.0 * mu) / (mu * (1.0 - mu)),
            Variance::Poisson => 1.0 / mu,
            Variance::Gamma | Variance::QuasiSquare => 2.0 / mu,
            Variance::InverseGaussian | Variance::QuasiCube => 3.0 / mu,
            Variance::NegativeBinomial => 1.0 / mu + 1.0 / (family.theta + mu),
        };
        [of_slope, of_variance * slope]
    }

    /// Minus twice the log-likelihood but for a constant, and its derivative by the deviance. A
    /// family with a dispersion takes the mean deviance for it, as its `aic()` does.
    pub fn likelihood(&self, deviance: f64) -> (f64, f64) {
        let profiled = |count: f64| (count * deviance.ln(), count / deviance);
        match self.family.variance {
            Variance::Constant => profiled(self.y.len() as f64),
            Variance::InverseGaussian => profiled(total_of(&self.prior)),
            Variance::Gamma => {
                let count = total_of(&self.prior);
                let shape = count / deviance;
                let (value, slope) = stirling_gap(shape);
                (2.0 * count * value, -2.0 * shape * shape * slope)
            }
            _ => (deviance, 1.0),
        }
    }
}

/// `lgamma(x) - x ln x + x` but for a constant, and its derivative.
fn stirling_gap(mut x: f64) -> (f64, f64) {
    let (mut value, mut slope) = (0.0, 0.0);
    while x < 20.0 {
        let ratio = (1.0 / x).ln_1p();
        (value, slope, x) = (value + (x + 1.0) * ratio - 1.0, slope + ratio - 1.0 / x, x + 1.0);
    }
    let series = [
        (1, 1.0 / 12.0),
        (3, -1.0 / 360.0),
        (5, 1.0 / 1260.0),
        (7, -1.0 / 1680.0),
        (9, 1.0 / 1188.0),
    ];
    for (power, coefficient) in series {
        let term = coefficient / x.powi(power);
        (value, slope) = (value + term, slope - f64::from(power) * term / x);
    }
    (value - 0.5 * x.ln(), slope - 0.5 / x)
}
