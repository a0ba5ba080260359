//! What the search asks of a criterion, which is minus twice a log-likelihood.

use super::terms::Small;

/// The parameters are those of the terms, and then any coefficients of the basis of `X`.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub parameters: &'a [f64],
    pub with_gradient: bool,
    /// The fraction of each inner step to take, in place of the rule for halving and stopping.
    pub steps: Option<&'a [f64]>,
}

#[derive(Clone, Default)]
pub struct Evaluation {
    pub parameters: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The spherical random effects, and any coefficients that were solved for with them.
    pub effects: Vec<f64>,
    /// The log-determinant of the random effects' part of the system.
    pub determinant: f64,
    /// The penalised sum of squares or deviance.
    pub penalised: f64,
    /// The variance of the spherical effects.
    pub variance: f64,
    /// The upper factor of what remains of the fixed effects in a linear model.
    pub fixed_factor: Option<Small>,
    /// What [`super::inverse::determinant_slopes`] gave for the gradient.
    pub slopes: Vec<Small>,
    /// The fraction of each inner step that was taken.
    pub steps: Vec<f64>,
}
