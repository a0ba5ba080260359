//! The search for the least criterion.
//!
//! It has no bounds. The criterion does not change with the sign of a column of `Λ`, so a singular
//! fit is an ordinary minimum, and the signs are set at the end. Fixed-point steps find the size of
//! each variance. A quasi-Newton method with a trust region follows, until a Hessian from
//! differences of the gradient confirms the minimum. It works in units of about one standard error,
//! whatever the scale and centre of the covariates.

use super::criterion::{Evaluation, Request};
use super::layout::Layout;
use super::terms::{Small, inverted, lambdas, parameter_count, parameters, root, triangle};
use super::trust::{self, Vector, length};
use crate::runtime::Job;
use gpurs_array::Result;

/// The step of the differences, in standard errors.
const DIFFERENCE: f64 = 1e-4;

pub type Criterion<'a> = dyn FnMut(Request) -> Result<Option<Evaluation>> + 'a;

pub struct Search<'a> {
    pub job: &'a Job<'a>,
    pub layout: &'a Layout,
    pub criterion: &'a mut Criterion<'a>,
    /// For each term, the covariance of the errors in a typical level's effects.
    pub errors: Vec<Small>,
    /// The standard error of a coefficient of the basis.
    pub fixed_error: f64,
    /// The rounding in the criterion.
    pub noise: f64,
    /// The search ends when a Newton step promises less than this.
    pub tolerance: f64,
    pub wants_hessian: bool,
    pub evaluations: usize,
}

/// A point, and the quadratic around it.
#[derive(Clone)]
pub struct State {
    pub point: Evaluation,
    /// A lower triangle whose columns are the units of the Hessian.
    pub basis: Small,
    pub hessian: Small,
    /// Whether the Hessian is from differences at this point.
    is_exact: bool,
}

impl State {
    fn gradient_at(&self, point: &Evaluation) -> Vector {
        self.basis.tr_mul(&Vector::from_column_slice(&point.gradient))
    }

    fn moved(&self, step: &Vector) -> Vector {
        Vector::from_column_slice(&self.point.parameters) + &self.basis * step
    }

    /// The parameters in the units of the basis.
    fn position(&self) -> Vector {
        inverted(&self.basis) * Vector::from_column_slice(&self.point.parameters)
    }
}

impl Search<'_> {
    fn evaluate(
        &mut self,
        parameters: &[f64],
        steps: Option<&[f64]>,
    ) -> Result<Option<Evaluation>> {
        self.evaluations += 1;
        self.job.tell(format!("evaluation {}", self.evaluations));
        // How many it will take is not known, so the bar nears its end ever more slowly.
        let done = 1.0 - (-(self.evaluations as f64) / (4 + parameters.len()) as f64).exp();
        self.job.within(done..done, || {
            self.job.progress(0, 1);
            self.job.check()?;
            (self.criterion)(Request { parameters, with_gradient: true, steps })
        })
    }

    /// The place of each parameter of the terms: its term, row and column.
    fn cells(&self) -> Vec<(usize, usize, usize)> {
        let terms = self.layout.terms.iter().enumerate();
        terms
            .flat_map(|(at, term)| triangle(term.size).map(move |(row, col)| (at, row, col)))
            .collect()
    }

    fn basis(&self, parameters: &[f64]) -> Small {
        let (terms, cells) = (&self.layout.terms, self.cells());
        let roots = lambdas(terms, parameters).into_iter().zip(terms).zip(&self.errors);
        let roots = roots.map(|((lambda, term), errors)| {
            let mut total = &lambda * lambda.transpose() + errors;
            total.set_diagonal(&(total.diagonal() * (1.0 + 1e-12)));
            root(total / term.levels as f64)
        });
        let roots: Vec<Small> = roots.collect();
        Small::from_fn(parameters.len(), parameters.len(), |i, j| {
            match (cells.get(i), cells.get(j)) {
                (Some(a), Some(b)) if (a.0, a.2) == (b.0, b.2) => roots[a.0][(a.1, b.1)],
                _ if i == j => self.fixed_error,
                _ => 0.0,
            }
        })
    }

    /// The quadratic from differences of the gradient.
    fn exact_at(&mut self, point: Evaluation) -> Result<Option<State>> {
        let (basis, len) = (self.basis(&point.parameters), point.parameters.len());
        let mut state = State { point, basis, hessian: Small::zeros(len, len), is_exact: true };
        for col in 0..len {
            let step = Vector::from_fn(len, |row, _| if row == col { DIFFERENCE } else { 0.0 });
            let near = self.evaluate(state.moved(&step).as_slice(), Some(&state.point.steps))?;
            let Some(near) = near else { return Ok(None) };
            let change = state.gradient_at(&near) - state.gradient_at(&state.point);
            state.hessian.set_column(col, &(change / DIFFERENCE));
        }
        state.hessian = (&state.hessian + state.hessian.transpose()) / 2.0;
        Ok(Some(state))
    }

    /// For each term, the expected sum of the outer products of its spherical effects.
    fn expected(&self, point: &Evaluation) -> Vec<Small> {
        let lambdas = lambdas(&self.layout.terms, &point.parameters);
        lambdas.iter().zip(&point.slopes).map(|(lambda, slopes)| lambda.tr_mul(slopes)).collect()
    }

    /// Scales each `Λ` by the ratio of its effects' size to the size expected, while that gains
    /// much.
    fn rescale(&mut self, mut point: Evaluation) -> Result<Evaluation> {
        for _ in 0..20 {
            let (mut observed, mut change) = (self.layout.term_sums(), 0f64);
            self.layout.add_outer(
                &mut observed,
                1.0 / point.variance,
                &point.effects,
                &point.effects,
            );
            let mut scaled = lambdas(&self.layout.terms, &point.parameters);
            for ((lambda, expected), observed) in
                scaled.iter_mut().zip(self.expected(&point)).zip(observed)
            {
                let ratio = inverted(&root(expected.clone())) * root(observed);
                if ratio.iter().all(|value| value.is_finite()) {
                    *lambda *= &ratio;
                    // A variance that is on its way to zero would keep this going.
                    if expected.diagonal().min() > 0.5 {
                        change =
                            ratio.diagonal().fold(change, |most, value| most.max(value.ln().abs()));
                    }
                }
            }
            match self.evaluate(&parameters(&scaled[..scaled.len() - 1]), None)? {
                Some(next) if next.value < point.value => point = next,
                _ => break,
            }
            if change < 0.4 {
                break;
            }
        }
        Ok(point)
    }

    /// For terms of one effect each, whose expected information is nearly diagonal.
    fn guessed_at(&self, point: Evaluation) -> State {
        let (basis, terms) = (self.basis(&point.parameters), &self.layout.terms);
        let information = Vector::from_fn(terms.len(), |at, _| {
            (4.0 * (point.slopes[at][0] * basis[(at, at)]).powi(2) / terms[at].levels as f64)
                .max(0.05)
        });
        State { point, basis, hessian: Small::from_diagonal(&information), is_exact: false }
    }

    /// Whether a point where the steps end may still be a saddle, or lie in a valley.
    fn is_doubtful(&self, state: &State) -> bool {
        let (position, cells) = (state.position(), self.cells());
        length(&state.gradient_at(&state.point)) > 1e-3
            || cells.iter().zip(&position).any(|(cell, at)| cell.1 == cell.2 && at.abs() < 1.0)
    }

    /// Takes steps until they promise next to nothing. Where the criterion has inner steps, a
    /// search that `is_final` keeps those that it starts with, so that the criterion is smooth.
    fn descend(&mut self, mut state: State, is_final: bool) -> Result<Option<State>> {
        let (len, kept) = (state.point.parameters.len(), state.point.steps.clone());
        let tolerance = if is_final { self.tolerance } else { 1e-3 };
        let mut radius =
            1f64.max(length(&state.position().rows(0, self.cells().len()).into()) / 2.0);
        let mut age = 0;
        for _ in 0..200 + 50 * len {
            let gradient = state.gradient_at(&state.point);
            let (step, decrease) = trust::step(self.job, &state.hessian, &gradient, radius)?;
            let is_over = decrease < tolerance;
            if is_over
                && (state.is_exact
                    || !is_final
                    || !(self.wants_hessian || self.is_doubtful(&state)))
            {
                return Ok(Some(state));
            }
            if is_over || age > 8 + 2 * len {
                let Some(exact) = self.exact_at(state.point)? else { break };
                (state, radius, age) = (exact, radius.max(1.0), 0);
                continue;
            }
            let next = self.evaluate(state.moved(&step).as_slice(), is_final.then_some(&kept))?;
            let gain = next.as_ref().map_or(f64::MIN, |next| state.point.value - next.value);
            let (ratio, len) = ((gain + self.noise) / (decrease + self.noise), length(&step));
            radius = if ratio < 0.25 {
                len / 3.0
            } else {
                radius.max(if ratio > 0.7 { 2.5 * len } else { 0.0 })
            };
            let Some(next) = next.filter(|_| ratio > 1e-3 || (ratio > -2.0 && !state.is_exact))
            else {
                continue;
            };
            // The symmetric update of rank one.
            let error = state.gradient_at(&next) - gradient - &state.hessian * &step;
            if error.dot(&step).abs() > 1e-4 * length(&error) * len {
                state.hessian += &error * error.transpose() / error.dot(&step);
            }
            (state.is_exact, age) = (false, age + 1);
            if ratio > 1e-3 {
                state.point = next;
            }
        }
        Ok(None)
    }

    /// The least of the smooth pieces near a point. A minimum counts by its value after the number
    /// of inner steps that belongs there.
    fn settle(&mut self, mut state: State) -> Result<Option<State>> {
        let (mut best, mut tried): (Option<State>, _) = (None, Vec::new());
        while !tried.contains(&state.point.steps) && tried.len() < 4 {
            tried.push(state.point.steps.clone());
            let Some(mut end) = self.descend(state, true)? else { break };
            if end.point.steps.is_empty() {
                return Ok(Some(end));
            }
            let Some(point) = self.evaluate(&end.point.parameters, None)? else { break };
            end.point.value = point.value;
            state = State { point, is_exact: false, ..end.clone() };
            best = Some(best.filter(|best| best.point.value <= end.point.value).unwrap_or(end));
        }
        Ok(best)
    }

    /// Sets parameters to zero that the search cannot tell from it.
    fn snap(&mut self, mut state: State) -> Result<State> {
        let (mut position, count) = (state.position(), parameter_count(&self.layout.terms));
        let is_faint = |at: usize, value: f64| {
            value != 0.0
                && value.abs() < 0.1
                && state.hessian[(at, at)] * value * value < 100.0 * self.tolerance
        };
        let faint: Vec<usize> = (0..count).filter(|&at| is_faint(at, position[at])).collect();
        if !faint.is_empty() {
            faint.iter().for_each(|&at| position[at] = 0.0);
            let point = self.evaluate((&state.basis * position).as_slice(), None)?;
            let most = state.point.value + self.noise + 20.0 * self.tolerance;
            if let Some(point) =
                point.filter(|point| point.value <= most && point.steps == state.point.steps)
            {
                state.point = point;
            }
        }
        Ok(state)
    }

    /// Makes the diagonal of each `Λ` positive or zero. The spherical effects change sign with it.
    fn orient(&self, mut state: State) -> State {
        let (mut signs, cells) =
            (lambdas(&self.layout.terms, &state.point.parameters), self.cells());
        for lambda in &mut signs {
            *lambda = Small::from_diagonal(&lambda.diagonal().map(f64::signum));
        }
        self.layout.multiply(&signs, false, &mut state.point.effects);
        for (at, &(term, _, col)) in cells.iter().enumerate() {
            let sign = signs[term][(col, col)];
            state.point.parameters[at] = sign * state.point.parameters[at] + 0.0;
            state.point.gradient[at] *= sign;
            state.basis.row_mut(at).apply(|value| *value *= sign);
        }
        state
    }

    /// The minimum that is reached from `start`, or `None` if the search fails. A start that
    /// `is_rough` is first rescaled.
    pub fn run(&mut self, start: &[f64], is_rough: bool) -> Result<Option<State>> {
        let Some(mut point) = self.evaluate(start, None)? else { return Ok(None) };
        let is_rough = is_rough && start.len() == parameter_count(&self.layout.terms);
        if is_rough {
            point = self.rescale(point)?;
        }
        let state = match is_rough && start.len() == self.layout.terms.len() {
            true => Some(self.guessed_at(point)),
            false => self.exact_at(point)?,
        };
        let Some(state) = state else { return Ok(None) };
        let Some(state) = self.descend(state, false)? else { return Ok(None) };
        let Some(state) = self.settle(state)? else { return Ok(None) };
        self.snap(state).map(|state| Some(self.orient(state)))
    }
}
