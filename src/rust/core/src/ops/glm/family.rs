//! The links and variances of R's families, with their clamps. `family.cuh` has the same.

use crate::runtime::elementary::{exp, ln};
use gpurs_array::named;
use std::f64::consts::{FRAC_1_SQRT_2, PI};

const EPSILON: f64 = f64::EPSILON;

unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

named! {
    pub enum Link {
        Logit = "logit",
        Probit = "probit",
        Cauchit = "cauchit",
        Cloglog = "cloglog",
        Identity = "identity",
        Log = "log",
        Sqrt = "sqrt",
        InverseSquare = "1/mu^2",
        Inverse = "inverse",
        Power = "power",
    }
}

named! {
    /// A variance function with its deviance and its valid means.
    pub enum Variance {
        Constant = "constant",
        Binomial = "binomial",
        Poisson = "poisson",
        Gamma = "gamma",
        QuasiSquare = "quasi_square",
        InverseGaussian = "inverse_gaussian",
        QuasiCube = "quasi_cube",
        NegativeBinomial = "negative_binomial",
    }
}

#[derive(Clone, Copy)]
pub struct Family {
    pub link: Link,
    /// The exponent of the power link.
    pub lambda: f64,
    pub variance: Variance,
    /// The negative binomial's shape.
    pub theta: f64,
}

/// Like R's `pmax`, this keeps a NaN.
#[inline(always)]
fn at_least(value: f64, least: f64) -> f64 {
    if value < least { least } else { value }
}

#[inline(always)]
fn y_log_ratio(y: f64, mu: f64) -> f64 {
    if y == 0.0 { 0.0 } else { y * ln(y / mu) }
}

fn normal_probability(x: f64) -> f64 {
    0.5 * erfc(-x * FRAC_1_SQRT_2)
}

fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / (2.0 * PI).sqrt()
}

/// By Newton's method on the logarithm of the lesser tail, which is concave, from below.
fn normal_quantile(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    let mut x = -(-2.0 * tail.ln() - 4f64.ln()).sqrt();
    for _ in 0..20 {
        let found = normal_probability(x);
        let step = (tail / found).ln() * found / normal_density(x);
        x += if step.is_finite() { step } else { break };
        if step.abs() < 1e-9 {
            break;
        }
    }
    x.copysign(probability - 0.5)
}

impl Family {
    /// Runs `work` in a copy that is compiled for this family alone, if it is a common one. That
    /// copy's loops have no choices in them, and can be vectorised.
    #[inline(always)]
    pub(crate) fn specialised<R>(self, mut work: impl FnMut(Self) -> R) -> R {
        macro_rules! among {
            ($(($link:ident, $variance:ident)),+) => {
                match (self.link, self.variance) {
                    $((Link::$link, Variance::$variance) => {
                        work(Self { link: Link::$link, variance: Variance::$variance, ..self })
                    })+
                    _ => work(self),
                }
            };
        }
        among!(
            (Identity, Constant),
            (Logit, Binomial),
            (Log, Poisson),
            (Log, NegativeBinomial),
            (Log, Gamma),
            (Inverse, Gamma)
        )
    }

    /// Whether the working weights are the prior weights, whatever the means.
    pub(crate) fn has_fixed_weights(&self) -> bool {
        matches!(
            (self.link, self.variance),
            (Link::Identity, Variance::Constant)
                | (Link::Log, Variance::Gamma | Variance::QuasiSquare)
        )
    }

    /// The linear predictor of a mean.
    #[inline(always)]
    pub fn predictor(&self, mu: f64) -> f64 {
        match self.link {
            Link::Logit => ln(mu / (1.0 - mu)),
            Link::Probit => normal_quantile(mu),
            Link::Cauchit if mu <= 0.0 || mu >= 1.0 => ln(mu / (1.0 - mu)),
            Link::Cauchit => (PI * (mu - 0.5)).tan(),
            Link::Cloglog => ln(-ln(1.0 - mu)),
            Link::Identity => mu,
            Link::Log => ln(mu),
            Link::Sqrt => mu.sqrt(),
            Link::InverseSquare => 1.0 / (mu * mu),
            Link::Inverse => 1.0 / mu,
            Link::Power => mu.powf(self.lambda),
        }
    }

    #[inline(always)]
    pub fn mean(&self, eta: f64) -> f64 {
        match self.link {
            Link::Logit => {
                let end = if eta < 0.0 { EPSILON } else { 1.0 / EPSILON };
                let (within, is_far) = (exp(eta), eta.abs() > 30.0);
                let odds = if is_far { end } else { within };
                odds / (1.0 + odds)
            }
            Link::Probit => {
                normal_probability(eta.clamp(-8.125_890_664_701_906, 8.125_890_664_701_906))
            }
            Link::Cauchit => {
                let limit = 1.0 / (PI * EPSILON);
                let tail = 1f64.atan2(eta.abs().clamp(0.0, limit)) / PI;
                if eta > 0.0 { 1.0 - tail } else { tail }
            }
            Link::Cloglog => (-(-eta.exp()).exp_m1()).clamp(EPSILON, 1.0 - EPSILON),
            Link::Identity => eta,
            Link::Log => at_least(exp(eta), EPSILON),
            Link::Sqrt => eta * eta,
            Link::InverseSquare => 1.0 / eta.sqrt(),
            Link::Inverse => 1.0 / eta,
            Link::Power => at_least(eta.powf(1.0 / self.lambda), EPSILON),
        }
    }

    /// The derivative of the mean.
    #[inline(always)]
    pub fn slope(&self, eta: f64) -> f64 {
        match self.link {
            Link::Logit => {
                let odds = exp(eta);
                let within = odds / ((1.0 + odds) * (1.0 + odds));
                if eta.abs() > 30.0 { EPSILON } else { within }
            }
            Link::Probit => at_least(normal_density(eta), EPSILON),
            Link::Cauchit => at_least(1.0 / (PI * (1.0 + eta * eta)), EPSILON),
            Link::Cloglog => {
                let rate = if eta > 700.0 { 700.0 } else { eta }.exp();
                at_least(rate * (-rate).exp(), EPSILON)
            }
            Link::Identity => 1.0,
            Link::Log => at_least(exp(eta), EPSILON),
            Link::Sqrt => 2.0 * eta,
            Link::InverseSquare => -1.0 / (2.0 * eta.powf(1.5)),
            Link::Inverse => -1.0 / (eta * eta),
            Link::Power => at_least(1.0 / self.lambda * eta.powf(1.0 / self.lambda - 1.0), EPSILON),
        }
    }

    #[inline(always)]
    pub fn variance(&self, mu: f64) -> f64 {
        match self.variance {
            Variance::Constant => 1.0,
            Variance::Binomial => mu * (1.0 - mu),
            Variance::Poisson => mu,
            Variance::Gamma | Variance::QuasiSquare => mu * mu,
            Variance::InverseGaussian | Variance::QuasiCube => mu * mu * mu,
            Variance::NegativeBinomial => mu + mu * mu / self.theta,
        }
    }

    #[inline(always)]
    pub fn is_valid(&self, eta: f64, mu: f64) -> bool {
        let eta_is_valid = match self.link {
            Link::Sqrt | Link::InverseSquare | Link::Power => eta.is_finite() && eta > 0.0,
            Link::Inverse => eta.is_finite() && eta != 0.0,
            _ => true,
        };
        eta_is_valid
            && match self.variance {
                Variance::Constant | Variance::InverseGaussian => true,
                Variance::Binomial => mu > 0.0 && mu < 1.0,
                _ => mu.is_finite() && mu > 0.0,
            }
    }

    /// One observation's deviance, for a weight of one.
    #[inline(always)]
    pub fn deviance(&self, y: f64, mu: f64) -> f64 {
        let theta = self.theta;
        match self.variance {
            Variance::Constant => (y - mu) * (y - mu),
            Variance::Binomial => 2.0 * (y_log_ratio(y, mu) + y_log_ratio(1.0 - y, 1.0 - mu)),
            Variance::Poisson => 2.0 * (y_log_ratio(y, mu) - (y - mu)),
            Variance::Gamma => -2.0 * (if y == 0.0 { 0.0 } else { ln(y / mu) } - (y - mu) / mu),
            Variance::QuasiSquare => {
                at_least(-2.0 * (ln(if y == 0.0 { 1.0 } else { y } / mu) - (y - mu) / mu), 0.0)
            }
            Variance::InverseGaussian | Variance::QuasiCube => (y - mu) * (y - mu) / (y * mu * mu),
            Variance::NegativeBinomial => {
                2.0 * (y * ln(y.max(1.0) / mu) - (y + theta) * ln((y + theta) / (mu + theta)))
            }
        }
    }
}
