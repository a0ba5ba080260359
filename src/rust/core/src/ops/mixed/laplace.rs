//! Laplace's approximation to the deviance of a generalised mixed model, as lme4 defines it.
//!
//! lme4 takes penalised scoring steps from fixed linear predictors until the deviance barely
//! changes, and uses the determinant of the last step's system. That differs from the limit in the
//! sixth digit, and its standard errors in the third. So the same steps are taken here, and the
//! gradient goes back through them. It is exact while their number stays the same.

use super::criterion::{Evaluation, Request};
use super::design::Design;
use super::factor::Factor;
use super::inverse::determinant_slopes;
use super::rows::{Response, Rows};
use super::terms::{Small, lambdas, parameter_count, parameters};
use crate::backend::Backend;
use crate::runtime::Job;
use crate::runtime::simd::{add_multiple, sum_of};
use gpurs_array::Result;

const LEAST_FRACTION: f64 = 1.0 / 1024.0;

pub struct Laplace {
    pub response: Response,
    pub offset: Vec<f64>,
    /// Where the steps begin, and the cross-products there.
    pub start: Rows,
    pub products: Vec<f64>,
    pub tolerance: f64,
    pub most_steps: usize,
}

struct Step {
    /// The solution of its system, and the effects after the fraction of it that was taken.
    whole: Vec<f64>,
    effects: Vec<f64>,
    fraction: f64,
}

/// One evaluation.
struct Scoring<'a> {
    job: &'a Job<'a>,
    model: &'a Laplace,
    design: &'a Design,
    lambdas: Vec<Small>,
    /// With the fixed part, if its coefficients are parameters.
    offset: Vec<f64>,
    steps: Vec<Step>,
}

/// The rows and cross-products of a step's system, unless they are those of the start.
type System = Option<(Rows, Vec<f64>)>;

impl Scoring<'_> {
    fn scaled(&self, effects: &[f64]) -> Result<Vec<f64>> {
        let mut scaled = self.job.listed(effects.iter().copied())?;
        self.design.layout.multiply(&self.lambdas, false, &mut scaled);
        Ok(scaled)
    }

    fn rows_at(&self, effects: &[f64]) -> Result<Rows> {
        let (design, offset, scaled) = (self.design, &self.offset, self.scaled(effects)?);
        let eta = design.map_rows(self.job, |row| offset[row] + design.predictor(row, &scaled))?;
        self.model.response.at(self.job, eta)
    }

    fn system_at(&self, rows: Rows) -> Result<System> {
        let products = self.design.cross_products(self.job, &rows.weights)?;
        Ok(Some((rows, products)))
    }

    fn parts<'a>(&'a self, system: &'a System) -> (&'a Rows, &'a [f64]) {
        system
            .as_ref()
            .map_or((&self.model.start, &self.model.products), |(rows, products)| (rows, products))
    }

    fn penalised(&self, rows: &Rows, effects: &[f64]) -> f64 {
        rows.deviance + sum_of(&effects[..self.design.layout.random], |u| u * u)
    }

    /// Takes the steps. Gives the last system, its determinant and the rows at the end.
    fn converge<B: Backend>(
        &mut self,
        factor: &mut Factor<B>,
        fractions: Option<&[f64]>,
    ) -> Result<Option<(System, f64, Rows)>> {
        let (job, design) = (self.job, self.design);
        let (mut system, mut before) = (None, f64::MAX);
        for count in 0..self.model.most_steps {
            let ((rows, products), offset) = (self.parts(&system), &self.offset);
            let Some(determinants) = factor.update(&self.lambdas, products)? else { break };
            let working =
                |row: usize| rows.weights[row] * (rows.eta[row] - offset[row]) + rows.scores[row];
            let mut whole = design.sums(job, working)?;
            design.layout.multiply(&self.lambdas, true, &mut whole);
            factor.solve(&mut whole)?;

            let mut fraction = fractions.map_or(1.0, |fractions| fractions[count]);
            let (effects, rows, is_last) = loop {
                let mut effects = job.listed(whole.iter().map(|value| fraction * value))?;
                self.steps
                    .last()
                    .inspect(|last| add_multiple(&mut effects, 1.0 - fraction, &last.effects));
                let rows = self.rows_at(&effects)?;
                let penalised = self.penalised(&rows, &effects);
                let is_settled = fraction == 1.0
                    && ((before - penalised) / penalised).abs() < self.model.tolerance;
                if fractions.is_some() || is_settled || penalised <= before {
                    before = penalised;
                    break (
                        effects,
                        rows,
                        fractions.map_or(is_settled, |all| all.len() == count + 1),
                    );
                }
                if fraction <= LEAST_FRACTION {
                    return Ok(None);
                }
                fraction /= 2.0;
            };
            self.steps.push(Step { whole, effects, fraction });
            if is_last {
                return Ok(Some((system, determinants.random, rows)));
            }
            system = self.system_at(rows)?;
        }
        Ok(None)
    }

    /// Sets the gradient. Each `by_` is the derivative of the criterion by something, through all
    /// that came after it.
    fn differentiate<B: Backend>(
        &self,
        factor: &mut Factor<B>,
        (mut system, end): (System, Rows),
        found: &mut Evaluation,
    ) -> Result<()> {
        let (job, design, response) = (self.job, self.design, &self.model.response);
        let (layout, lambdas, offset) = (&design.layout, &self.lambdas[..], &self.offset);
        let inverse = factor.inverse(false)?;
        found.slopes = determinant_slopes(job, (layout, lambdas), self.parts(&system).1, &inverse)?;
        let mut covariances = Some(layout.sandwich(job, (lambdas, false), &inverse)?);

        let mut by_lambda: Vec<Small> = found.slopes.iter().map(|half| 2.0 * half).collect();
        let by_deviance = response.likelihood(end.deviance).1;
        let mut by_eta = design.map_rows(job, |row| -2.0 * by_deviance * end.scores[row])?;
        let mut by_offset = job.zeroed(design.rows(), 1)?;
        let mut by_effects = job.listed(found.effects.iter().map(|u| 2.0 * u))?;
        by_effects[layout.random..].fill(0.0);
        for (count, step) in self.steps.iter().enumerate().rev() {
            let mut sums = design.sums(job, |row| by_eta[row])?;
            layout.add_outer(&mut by_lambda, 1.0, &sums, &step.effects);
            layout.multiply(lambdas, true, &mut sums);
            add_multiple(&mut by_effects, 1.0, &sums);
            let mut by_right = job.listed(by_effects.iter().map(|by| step.fraction * by))?;
            by_effects.iter_mut().for_each(|by| *by *= 1.0 - step.fraction);
            factor.solve(&mut by_right)?;

            let (rows, scaled, whole) =
                (self.parts(&system).0, self.scaled(&by_right)?, self.scaled(&step.whole)?);
            let by_score = design.map_rows(job, |row| design.predictor(row, &scaled))?;
            let gap = design
                .map_rows(job, |row| rows.eta[row] - offset[row] - design.predictor(row, &whole))?;
            let residuals =
                design.sums(job, |row| rows.weights[row] * gap[row] + rows.scores[row])?;
            layout.add_outer(&mut by_lambda, 1.0, &residuals, &by_right);
            let weighted = design.sums(job, |row| rows.weights[row] * by_score[row])?;
            layout.add_outer(&mut by_lambda, -1.0, &weighted, &step.whole);
            by_offset = design.map_rows(job, |row| {
                by_offset[row] + by_eta[row] - rows.weights[row] * by_score[row]
            })?;
            if count == 0 {
                break;
            }
            let last = covariances.take();
            by_eta = design.map_rows(job, |row| {
                let [of_slope, of_variance] = response.bends(rows.eta[row]);
                let leverage = last.as_ref().map_or(0.0, |last| design.quadratic_form(row, last));
                (by_score[row] * gap[row] + leverage)
                    * rows.weights[row]
                    * (2.0 * of_slope - of_variance)
                    + by_score[row] * rows.scores[row] * (of_slope - of_variance)
            })?;
            system = match count {
                1 => None,
                _ => self.system_at(self.rows_at(&self.steps[count - 2].effects)?)?,
            };
            factor.update(lambdas, self.parts(&system).1)?;
        }
        found.gradient = parameters(&by_lambda);
        if found.parameters.len() > found.gradient.len() {
            found.gradient.extend(design.fixed_sums(job, |row| by_offset[row])?);
        }
        Ok(())
    }
}

impl Laplace {
    pub fn evaluate<B: Backend>(
        &self,
        design: &Design,
        factor: &mut Factor<B>,
        request: Request,
    ) -> Result<Option<Evaluation>> {
        let (job, terms) = (factor.backend.job(), &design.layout.terms);
        let (theta, fixed) = request.parameters.split_at(parameter_count(terms));
        let offset =
            design.map_rows(job, |row| self.offset[row] + design.fixed_part(row, fixed))?;
        let lambdas = lambdas(terms, theta);
        let mut scoring = Scoring { job, model: self, design, lambdas, offset, steps: Vec::new() };
        let Some((system, determinant, end)) = scoring.converge(factor, request.steps)? else {
            return Ok(None);
        };
        let effects = job.listed(scoring.steps[scoring.steps.len() - 1].effects.iter().copied())?;
        let penalty = sum_of(&effects[..design.layout.random], |u| u * u);
        let mut found = Evaluation {
            parameters: request.parameters.into(),
            value: self.response.likelihood(end.deviance).0 + penalty + determinant,
            effects,
            determinant,
            penalised: end.deviance + penalty,
            variance: 1.0,
            steps: scoring.steps.iter().map(|step| step.fraction).collect(),
            ..Evaluation::default()
        };
        if request.with_gradient {
            scoring.differentiate(factor, (system, end), &mut found)?;
        }
        let is_finite = (found.value + found.gradient.iter().sum::<f64>()).is_finite();
        Ok(is_finite.then_some(found))
    }
}
