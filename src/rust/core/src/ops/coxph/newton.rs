//! Newton's method, with survival's rules for aliased columns, shorter steps and convergence. Those
//! decide the last digits of a fit, and where an infinite coefficient stops.

use super::hazard::Hazard;
use super::information::{Derivatives, Differentiator};
use super::model::Model;
use crate::backend::{Backend, Cpu};
use crate::data::Matrix;
use crate::ops::qr::solve_normal;
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, ViewMut};

#[derive(Clone, Copy)]
pub struct Control {
    pub most_iterations: usize,
    /// The relative change in the log-likelihood at which to stop.
    pub epsilon: f64,
    /// The share of the greatest information below which a column is aliased.
    pub tolerance: f64,
    /// For start-stop data, a fit neither changes its rank nor ends on a shortened step.
    pub is_strict: bool,
}

pub struct Fit {
    /// An aliased column keeps its start.
    pub coefficients: Vec<f64>,
    /// Zero for aliased columns.
    pub variance: Matrix,
    pub score: Vec<f64>,
    /// At the start and at the end.
    pub loglik: [f64; 2],
    /// The score test of the start.
    pub test: f64,
    pub iterations: usize,
    pub shortenings: usize,
    pub has_converged: bool,
    /// In the cohort's own order.
    pub martingales: Matrix,
}

/// The Cholesky factor of the information. Aliased columns have those of the identity.
struct Factor {
    r: Matrix,
    aliased: Vec<usize>,
}

impl Factor {
    fn new(job: &Job, model: &Model, mut r: Matrix, tolerance: f64) -> Result<Self> {
        let (p, mut aliased) = (r.cols(), Vec::new());
        let scaled = |value: f64, col: usize| value / model.columns[col].spread.powi(2);
        let greatest = (0..p).map(|col| scaled(r[(col, col)], col)).fold(0.0, f64::max);
        let least = tolerance * if greatest == 0.0 { 1.0 } else { greatest };
        for col in 0..p {
            job.check()?;
            let (before, rest) = r.values_mut().split_at_mut(col * p);
            for (row, known) in before.chunks(p).enumerate() {
                let value = (rest[row] - simd::dot(&known[..row], &rest[..row])) / known[row];
                rest[row] = if aliased.binary_search(&row).is_ok() { 0.0 } else { value };
            }
            let pivot = rest[col] - simd::dot(&rest[..col], &rest[..col]);
            rest[col] = pivot.sqrt();
            if scaled(pivot, col) < least {
                rest[..col].fill(0.0);
                rest[col] = 1.0;
                aliased.push(col);
            }
        }
        Ok(Self { r, aliased })
    }

    fn step(&self, job: &Job, score: &[f64]) -> Result<Vec<f64>> {
        let mut step = score.to_vec();
        self.aliased.iter().for_each(|&col| step[col] = 0.0);
        solve_normal(job, self.r.view(), ViewMut::new(&mut step, score.len(), 1)).map(|()| step)
    }

    fn inverse(mut self, job: &Job) -> Result<Matrix> {
        if self.r.cols() > 0 {
            Cpu(job).potri(self.r.view_mut())?;
            Cpu(job).mirror(self.r.view_mut())?;
        }
        self.aliased.iter().for_each(|&col| self.r[(col, col)] = 0.0);
        Ok(self.r)
    }
}

struct Point<'a> {
    coefficients: Vec<f64>,
    hazard: Hazard<'a>,
    loglik: f64,
    score: Vec<f64>,
    factor: Factor,
}

/// `None` if the fit cannot start or does not converge. One of a single iteration need only rise.
pub fn fit<B: Backend>(
    backend: &B,
    model: &Model,
    (start, offset): (&[f64], &[f64]),
    control: Control,
) -> Result<Option<Fit>> {
    let (job, mut differentiator) = (backend.job(), Differentiator::new(backend, model)?);
    let mut evaluate = |coefficients: &[f64]| {
        let mut predictors = job.listed(offset.iter().copied())?;
        if coefficients.iter().any(|&value| value != 0.0) {
            model.x.source().add_product(job, coefficients, &mut predictors)?;
        }
        let Some(hazard) = model.hazard(job, &predictors)? else { return Ok(None) };
        let Derivatives { score, information } = differentiator.at(&hazard, |_| 1.0)?;
        let (loglik, coefficients) = (hazard.loglik(), coefficients.to_vec());
        if !(loglik.is_finite() && information.source().is_finite(job)?) {
            return Ok(None);
        }
        let factor = Factor::new(job, model, information, control.tolerance)?;
        Result::Ok(Some(Point { coefficients, hazard, loglik, score, factor }))
    };
    let Some(first) = evaluate(start)? else { return Ok(None) };
    let step = first.factor.step(job, &first.score)?;
    let (test, first_loglik) = (simd::dot(&step, &first.score), first.loglik);
    let finish = |point: Point, iterations: usize, shortenings: usize, has_converged: bool| {
        let Point { coefficients, hazard, loglik, score, factor } = point;
        let (timeline, expected) = (&model.timeline, hazard.expected(job, |_| 1.0)?);
        let mut martingales = job.result(expected.len(), 1)?;
        let martingale = |row: usize| f64::from(timeline.death_of(row).is_some()) - expected[row];
        timeline.scatter(job, martingales.values_mut(), martingale)?;
        let (variance, loglik) = (factor.inverse(job)?, [first_loglik, loglik]);
        Ok(Some(Fit {
            coefficients,
            variance,
            score,
            loglik,
            test,
            iterations,
            shortenings,
            has_converged,
            martingales,
        }))
    };
    if control.most_iterations == 0 {
        return finish(first, 0, 0, true);
    }
    let moved = |from: &[f64], step: &[f64]| from.iter().zip(step).map(|(a, b)| a + b).collect();
    let aliased = first.factor.aliased.len();
    let (mut best, mut best_loglik, mut trial): (_, _, Vec<f64>) =
        (start.to_vec(), first.loglik, moved(start, &step));
    drop(first);
    let (mut failures, mut shortenings) = (0.0, 0);
    for iteration in 1..=control.most_iterations {
        job.tell(format!("iteration {iteration}"));
        let is_sound = |point: &Point| !control.is_strict || point.factor.aliased.len() == aliased;
        if let Some(point) = evaluate(&trial)?.filter(is_sound) {
            let has_risen = point.loglik >= best_loglik;
            let has_converged = (1.0 - best_loglik / point.loglik).abs() <= control.epsilon
                && (!control.is_strict || failures == 0.0);
            if has_converged || (has_risen && control.most_iterations == 1) {
                return finish(point, iteration, shortenings, has_converged);
            }
            if has_risen {
                trial = moved(&trial, &point.factor.step(job, &point.score)?);
                (best, best_loglik, failures) = (point.coefficients, point.loglik, 0.0);
                continue;
            }
        }
        // Steps that fail in turn shrink to a half, then to a third of that, and so on.
        (failures, shortenings) = (failures + 1.0, shortenings + 1);
        for (trial, best) in trial.iter_mut().zip(&best) {
            *trial = (*trial + failures * best) / (failures + 1.0);
        }
    }
    Ok(None)
}
