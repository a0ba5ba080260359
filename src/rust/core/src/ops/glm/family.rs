//! The links and variances of R's families, with their clamps. `glm.cu` has the same.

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
fn at_least(value: f64, least: f64) -> f64 {
    if value < least { least } else { value }
}

impl Family {
    pub fn mean(&self, eta: f64) -> f64 {
        match self.link {
            Link::Logit => {
                let odds = if eta.abs() > 30.0 { EPSILON.powf(-eta.signum()) } else { eta.exp() };
                odds / (1.0 + odds)
            }
            Link::Probit => {
                0.5 * erfc(
                    -eta.clamp(-8.125_890_664_701_906, 8.125_890_664_701_906) * FRAC_1_SQRT_2,
                )
            }
            Link::Cauchit => {
                let limit = 1.0 / (PI * EPSILON);
                let tail = 1f64.atan2(eta.abs().clamp(0.0, limit)) / PI;
                if eta > 0.0 { 1.0 - tail } else { tail }
            }
            Link::Cloglog => (-(-eta.exp()).exp_m1()).clamp(EPSILON, 1.0 - EPSILON),
            Link::Identity => eta,
            Link::Log => at_least(eta.exp(), EPSILON),
            Link::Sqrt => eta * eta,
            Link::InverseSquare => 1.0 / eta.sqrt(),
            Link::Inverse => 1.0 / eta,
            Link::Power => at_least(eta.powf(1.0 / self.lambda), EPSILON),
        }
    }

    /// The derivative of the mean.
    pub fn slope(&self, eta: f64) -> f64 {
        match self.link {
            Link::Logit if eta.abs() > 30.0 => EPSILON,
            Link::Logit => eta.exp() / ((1.0 + eta.exp()) * (1.0 + eta.exp())),
            Link::Probit => at_least((-0.5 * eta * eta).exp() / (2.0 * PI).sqrt(), EPSILON),
            Link::Cauchit => at_least(1.0 / (PI * (1.0 + eta * eta)), EPSILON),
            Link::Cloglog => {
                let rate = if eta > 700.0 { 700.0 } else { eta }.exp();
                at_least(rate * (-rate).exp(), EPSILON)
            }
            Link::Identity => 1.0,
            Link::Log => at_least(eta.exp(), EPSILON),
            Link::Sqrt => 2.0 * eta,
            Link::InverseSquare => -1.0 / (2.0 * eta.powf(1.5)),
            Link::Inverse => -1.0 / (eta * eta),
            Link::Power => at_least(1.0 / self.lambda * eta.powf(1.0 / self.lambda - 1.0), EPSILON),
        }
    }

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
    pub fn deviance(&self, y: f64, mu: f64) -> f64 {
        let y_log_ratio = |y: f64, mu: f64| if y == 0.0 { 0.0 } else { y * (y / mu).ln() };
        let theta = self.theta;
        match self.variance {
            Variance::Constant => (y - mu) * (y - mu),
            Variance::Binomial => 2.0 * (y_log_ratio(y, mu) + y_log_ratio(1.0 - y, 1.0 - mu)),
            Variance::Poisson => 2.0 * (y_log_ratio(y, mu) - (y - mu)),
            Variance::Gamma => -2.0 * (if y == 0.0 { 0.0 } else { (y / mu).ln() } - (y - mu) / mu),
            Variance::QuasiSquare => {
                at_least(-2.0 * ((if y == 0.0 { 1.0 } else { y } / mu).ln() - (y - mu) / mu), 0.0)
            }
            Variance::InverseGaussian | Variance::QuasiCube => (y - mu) * (y - mu) / (y * mu * mu),
            Variance::NegativeBinomial => {
                2.0 * (y * (y.max(1.0) / mu).ln() - (y + theta) * ((y + theta) / (mu + theta)).ln())
            }
        }
    }
}
