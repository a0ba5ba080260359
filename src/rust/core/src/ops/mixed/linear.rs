//! The profiled deviance of a linear mixed model, and its REML criterion.

use super::criterion::{Evaluation, Request};
use super::design::Design;
use super::factor::Factor;
use super::inverse::determinant_slopes;
use super::terms::{lambdas, parameters};
use crate::backend::Backend;
use crate::runtime::Job;
use crate::runtime::simd::{dot, sum_of};
use gpurs_array::Result;
use std::f64::consts::TAU;

pub struct Linear {
    reml: usize,
    weights: Vec<f64>,
    /// The coefficients of the basis by least squares alone, and their residuals. Those take the
    /// response's place, so that a large mean costs no digits.
    pub least_squares: Vec<f64>,
    y: Vec<f64>,
    /// The weighted products of the effects' columns, among them and with `y`, and that of `y`.
    products: Vec<f64>,
    with_y: Vec<f64>,
    total: f64,
    /// What the weights and the basis add to the criterion.
    constant: f64,
}

/// The sum of a long vector, with little rounding.
pub fn total_of(values: &[f64]) -> f64 {
    let parts: Vec<f64> = values.chunks(1 << 10).map(|run| sum_of(run, |value| value)).collect();
    sum_of(&parts, |value| value)
}

impl Linear {
    pub fn new(
        job: &Job,
        design: &Design,
        [y, weights, offset]: [&[f64]; 3],
        reml: usize,
    ) -> Result<Self> {
        let least_squares = design.fixed_sums(job, |row| weights[row] * (y[row] - offset[row]))?;
        let y = design
            .map_rows(job, |row| y[row] - offset[row] - design.fixed_part(row, &least_squares))?;
        let of_basis: f64 = design.x_root.diagonal().iter().map(|root| 2.0 * root.ln()).sum();
        let of_weights = total_of(&design.map_rows(job, |row| weights[row].ln())?);
        Ok(Self {
            reml,
            weights: job.listed(weights.iter().copied())?,
            least_squares,
            products: design.cross_products(job, weights)?,
            with_y: design.sums(job, |row| weights[row] * y[row])?,
            total: total_of(&design.map_rows(job, |row| weights[row] * y[row] * y[row])?),
            y,
            constant: if reml > 0 { of_basis } else { 0.0 } - of_weights,
        })
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub fn products(&self) -> &[f64] {
        &self.products
    }

    pub fn evaluate<B: Backend>(
        &self,
        design: &Design,
        factor: &mut Factor<B>,
        request: Request,
    ) -> Result<Option<Evaluation>> {
        let (layout, job) = (&design.layout, factor.backend.job());
        let lambdas = lambdas(&layout.terms, request.parameters);
        let Some(determinants) = factor.update(&lambdas, &self.products)? else { return Ok(None) };
        let mut right = job.listed(self.with_y.iter().copied())?;
        layout.multiply(&lambdas, true, &mut right);
        let mut effects = job.listed(right.iter().copied())?;
        factor.solve(&mut effects)?;

        // The difference needs no rows, but loses digits when the effects explain nearly all.
        let (mut penalised, mut residuals) = (self.total - dot(&right, &effects), Vec::new());
        if request.with_gradient || penalised < 1e-2 * self.total {
            right.copy_from_slice(&effects);
            layout.multiply(&lambdas, false, &mut right);
            residuals = design.map_rows(job, |row| self.y[row] - design.predictor(row, &right))?;
            let squares = design.map_rows(job, |row| self.weights[row] * residuals[row].powi(2))?;
            penalised = total_of(&squares) + sum_of(&effects[..layout.random], |u| u * u);
        }
        let freedom = (design.rows() - self.reml) as f64;
        let of_fixed = if self.reml > 0 { determinants.fixed } else { 0.0 };
        let (variance, determinant) = (penalised / freedom, determinants.random);
        let value =
            determinant + of_fixed + self.constant + freedom * (1.0 + (TAU * variance).ln());
        let mut found = Evaluation {
            parameters: request.parameters.into(),
            fixed_factor: Some(factor.of_fixed()?),
            value,
            effects,
            determinant,
            penalised,
            variance,
            ..Evaluation::default()
        };
        if request.with_gradient {
            let inverse = factor.inverse(self.reml > 0)?;
            found.slopes = determinant_slopes(job, (layout, &lambdas), &self.products, &inverse)?;
            let scores = design.sums(job, |row| self.weights[row] * residuals[row])?;
            let mut halves = found.slopes.clone();
            layout.add_outer(&mut halves, -1.0 / variance, &scores, &found.effects);
            found.gradient = parameters(&halves).iter().map(|half| 2.0 * half).collect();
        }
        Ok(value.is_finite().then_some(found))
    }
}
