//! Newton's method for the multinomial model.
//!
//! The block of the Hessian for two classes is a weighted cross-product of the design, so nearly
//! all the work is the backend's. The probabilities in between are computed by host threads.

use crate::backend::{Algebra, Backend, Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::ops::product::multiply;
use crate::ops::qr::{System, gram, solve_normal};
use crate::runtime::Job;
use gpurs_array::{Kind, Owner, Result};

pub struct Problem<'a> {
    /// Of full rank.
    pub x: Source<'a>,
    /// Weight times the share of each class, one column per class.
    pub counts: &'a [f64],
    /// Empty, or one column per class.
    pub offset: &'a [f64],
    pub classes: usize,
    pub most_iterations: usize,
}

pub struct Fit {
    /// One column for each class but the first.
    pub coefficients: Matrix,
    pub probabilities: Matrix,
    pub hessian: Matrix,
    pub deviance: f64,
    pub iterations: usize,
    pub converged: bool,
    /// Some probabilities are zero to rounding, or were still falling towards it.
    pub separated: bool,
}

/// One minus a class's probability, with all its digits even if that is nearly one.
fn complement(probabilities: &Matrix, row: usize, class: usize) -> f64 {
    match probabilities[(row, class)] {
        own @ ..0.5 => 1.0 - own,
        _ => {
            (0..probabilities.cols()).filter(|&k| k != class).map(|k| probabilities[(row, k)]).sum()
        }
    }
}

/// The least probability in a row that has weight.
fn least_probability(job: &Job, probabilities: &Matrix, weights: &[f64]) -> Result<f64> {
    let least = job.map(probabilities.cols(), weights.len(), |class| {
        let weighted = probabilities.column(class).iter().zip(weights).filter(|pair| *pair.1 > 0.0);
        weighted.fold(1.0, |least: f64, (&probability, _)| least.min(probability))
    })?;
    Ok(least.into_iter().fold(1.0, f64::min))
}

impl Problem<'_> {
    /// Writes the probabilities for `beta`, and returns the deviance.
    fn evaluate(
        &self,
        backend: &impl Backend,
        beta: &Matrix,
        probabilities: &mut Matrix,
    ) -> Result<f64> {
        const RUN: usize = 2048;
        let n = self.x.rows();
        let (x, beta) = ((self.x, false), Some((beta.source(), false)));
        multiply(backend, x, beta, probabilities.target().part(0..n, 1..self.classes))?;
        let runs = probabilities.view_mut().tiles((RUN, self.classes));
        let parts = backend.job().map_items(runs, 16 * RUN, |_, _, (first, _, run)| {
            let rows = *first..*first + run.rows();
            let mut columns: Vec<_> = run.view_mut().columns_mut().collect();
            columns[0].fill(0.0);
            let mut deviance = 0.0;
            for (at, row) in rows.enumerate() {
                let shift = |k: usize| self.offset.get(row + k * n).copied().unwrap_or(0.0);
                columns.iter_mut().enumerate().for_each(|(k, column)| column[at] += shift(k));
                // The likeliest class is kept apart, as its one would absorb the others' odds.
                let top = (0..self.classes)
                    .reduce(|top, k| if columns[k][at] > columns[top][at] { k } else { top });
                let (top, most) = top.map_or((0, 0.0), |top| (top, columns[top][at]));
                let others = (0..self.classes).filter(|&k| k != top);
                let log_sum = others.map(|k| (columns[k][at] - most).exp()).sum::<f64>().ln_1p();
                for (k, column) in columns.iter_mut().enumerate() {
                    let log_probability = column[at] - most - log_sum;
                    deviance -= 2.0 * self.counts[row + k * n] * log_probability;
                    column[at] = log_probability.exp();
                }
            }
            Ok(deviance)
        })?;
        Ok(parts.iter().sum())
    }

    fn hessian(
        &self,
        backend: &impl Backend,
        weights: &[f64],
        probabilities: &Matrix,
    ) -> Result<Matrix> {
        let (job, p, others) = (backend.job(), self.x.cols(), self.classes - 1);
        let (mut hessian, mut roots) =
            (job.result(p * others, p * others)?, job.filled(0.0, weights.len())?);
        for (k, l) in (0..others).flat_map(|l| (0..=l).map(move |k| (k, l))) {
            let (first, second) = (probabilities.column(k + 1), probabilities.column(l + 1));
            job.each_chunk(&mut roots, 1 << 15, |start, roots| {
                for (root, row) in roots.iter_mut().zip(start..) {
                    let other =
                        if k == l { complement(probabilities, row, k + 1) } else { second[row] };
                    *root = (weights[row] * first[row] * other).sqrt();
                }
            })?;
            let x = self.x.scaled(&roots);
            let mut block = gram(backend, System { x, y: x.col_range(0..0) })?;
            Cpu(job).mirror(block.view_mut())?;
            if k != l {
                block.view_mut().matrix_mut().neg_mut();
            }
            let mut whole = hessian.view_mut().matrix_mut();
            for corner in [(k * p, l * p), (l * p, k * p)] {
                whole.view_mut(corner, (p, p)).copy_from(&block.view().matrix());
                job.check()?;
            }
        }
        Ok(hessian)
    }
}

/// Solves for the Newton step in place. Near separation the Hessian is singular to rounding, and
/// its diagonal is then raised until it can be factored.
fn newton_step(job: &Job, hessian: &Matrix, gradient: &mut Matrix) -> Result<()> {
    for ridge in [0.0, 1e-12, 1e-9, 1e-6, 1e-3, 1.0] {
        let mut factor = Cpu(job).fetch(hessian.view())?;
        (0..factor.rows())
            .for_each(|i| factor[(i, i)] = factor[(i, i)] * (1.0 + ridge) + ridge * 1e-100);
        if Cpu(job).cholesky(factor.view_mut())?.is_none() {
            return solve_normal(job, factor.view(), gradient.view_mut().flat());
        }
    }
    Err(Kind::Singular.error("the information matrix is singular"))
}

pub fn fit<B: Backend>(backend: &B, problem: &Problem) -> Result<Fit> {
    let (job, double, copy) = (backend.job(), backend.double(), backend.keep(problem.x)?);
    let problem = Problem { x: problem.x.preferring(copy.as_ref()), ..*problem };
    let ((n, p), others) = (problem.x.shape(), problem.classes - 1);
    let weights =
        job.map(n, problem.classes, |row| problem.counts[row..].iter().step_by(n).sum::<f64>())?;
    let (mut beta, mut probabilities) =
        (job.zeros::<f64>(p, others)?, job.result(n, problem.classes)?);
    let mut residuals = job.zeros::<f64>(n, others)?;
    let mut deviance = problem.evaluate(&double, &beta, &mut probabilities)?;
    let (mut iterations, mut converged) = (0, false);
    let (mut least, mut least_before) = (least_probability(job, &probabilities, &weights)?, 0.0);
    // Convergence must not depend on the unit of the weights.
    let mean_weight = weights.iter().sum::<f64>() / n as f64;
    while !converged && iterations < problem.most_iterations {
        iterations += 1;
        job.each_chunk(residuals.values_mut(), 1 << 15, |start, residuals| {
            for (residual, cell) in residuals.iter_mut().zip(n + start..) {
                let (row, class, count) = (cell % n, cell / n, problem.counts[cell]);
                *residual = count * complement(&probabilities, row, class)
                    - (weights[row] - count) * probabilities.values()[cell];
            }
        })?;
        let mut step = job.zeros::<f64>(p, others)?;
        multiply(&double, (problem.x, true), Some((residuals.source(), false)), step.target())?;
        newton_step(job, &problem.hessian(backend, &weights, &probabilities)?, &mut step)?;

        let (start, before) = (beta.view().matrix().into_owned(), deviance);
        let slack = 1e-12 * (before.abs() + 0.1 * mean_weight);
        for halvings in 0..=50 {
            let length = if halvings < 50 { 0.5f64.powi(halvings) } else { 0.0 };
            beta.view_mut().matrix_mut().copy_from(&(&start + step.view().matrix() * length));
            deviance = problem.evaluate(&double, &beta, &mut probabilities)?;
            if deviance <= before + slack {
                break;
            }
        }
        converged = (before - deviance).abs() <= 100.0 * slack;
        least_before =
            std::mem::replace(&mut least, least_probability(job, &probabilities, &weights)?);
    }
    let hessian = problem.hessian(&double, &weights, &probabilities)?;
    let separated = least < 10.0 * f64::EPSILON || (converged && least < 0.7 * least_before);
    Ok(Fit {
        coefficients: beta,
        probabilities,
        hessian,
        deviance,
        iterations,
        converged,
        separated,
    })
}
