//! The score and the information.
//!
//! The information adds the covariance of each term's risk set. Summed over the terms, the mean
//! squares are the rows' squares weighted by their expected events, and the squared means of a time
//! are the squares of one or two vectors. Those two large cross-products are the device's work.

use super::hazard::{Columns, Hazard, Ties, WIDTH, reader};
use super::model::Model;
use crate::backend::{Backend, Cpu, IN_TILES, Staging};
use crate::data::{Matrix, Resident, Source};
use crate::ops::qr::{System, gram};
use gpurs_array::{Owner, Result};

pub struct Derivatives {
    pub score: Vec<f64>,
    pub information: Matrix,
}

pub struct Differentiator<'a, B> {
    backend: &'a B,
    model: &'a Model,
    /// The design on the device, if there is room.
    copy: Option<Resident>,
    /// Room for the vectors of all times.
    means: Matrix,
}

/// The number of vectors for all times.
pub fn count_means(model: &Model) -> usize {
    let deaths = &model.timeline.deaths;
    deaths.len() + deaths.iter().filter(|rows| has_second(model, rows.len())).count()
}

fn has_second(model: &Model, deaths: usize) -> bool {
    model.ties == Ties::Efron && deaths > 1
}

impl<'a, B: Backend> Differentiator<'a, B> {
    pub fn new(backend: &'a B, model: &'a Model) -> Result<Self> {
        let (job, p) = (backend.job(), model.x.cols());
        let copy = if p > 0 { backend.keep(model.x.source())? } else { None };
        if p > 0 && copy.is_none() && backend.device().is_some() {
            job.note.set(Some(IN_TILES));
        }
        Ok(Self { backend, model, copy, means: job.zeros(count_means(model), p)? })
    }

    fn squares(&self, x: Source) -> Result<Matrix> {
        if x.rows() == 0 || x.cols() == 0 {
            return self.backend.job().zeros(x.cols(), x.cols());
        }
        gram(self.backend, System { x, y: Source::without_columns(x.rows()) })
    }

    /// With each time counted `multiplier` times, which is not negative.
    pub fn at(
        &mut self,
        hazard: &Hazard,
        multiplier: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Derivatives> {
        let (job, model) = (self.backend.job(), self.model);
        let (weights, height) = (&model.timeline.weights, self.means.rows());
        // The Cholesky factor of a time's `squares`, as a matrix of order two.
        let factors = job.map(hazard.steps.len(), 16, |time| {
            let ([a, b, c], root) = (hazard.steps[time].squares, multiplier(time).sqrt());
            [a.sqrt(), b / a.sqrt(), (c - b / a * b).max(0.0).sqrt()].map(|value| root * value)
        })?;
        let mut score = job.filled(0.0, model.x.cols())?;
        let blocks = self.means.values_mut().chunks_mut(WIDTH * height.max(1));
        job.each(
            blocks.zip(score.chunks_mut(WIDTH)).enumerate(),
            |worker, (block, (means, score))| {
                let x = reader(&model.x, WIDTH * block..WIDTH * block + score.len());
                let (mut total, mut next) = (Columns::zeros(), 0);
                let mut push = |vector: Columns| {
                    (0..score.len()).for_each(|lane| means[lane * height + next] = vector[lane]);
                    next += 1;
                };
                hazard.each_time(worker, x, |time, step, rows, sums| {
                    let [first, mixed, second] = factors[time];
                    push(sums.combined(first, mixed));
                    if has_second(model, rows.len()) {
                        push(sums.deaths * second);
                    }
                    let observed: Columns = rows.map(|row| x(row) * weights[row]).sum();
                    let expected = sums.combined(step.hazards[0], step.hazards[1]);
                    total += (observed - expected) * multiplier(time);
                })?;
                score.copy_from_slice(&total.as_slice()[..score.len()]);
                Ok(())
            },
        )?;
        let mut roots = hazard.expected(job, &multiplier)?;
        job.each_chunk(&mut roots, 1 << 14, |first, roots| {
            roots.iter_mut().zip(&weights[first..]).for_each(|(e, w)| *e = (*e * w).sqrt());
        })?;
        let x = model.x.source().preferring(self.copy.as_ref());
        let mut information = self.squares(x.scaled(&roots))?;
        let mut difference = information.view_mut().matrix_mut();
        difference -= self.squares(self.means.source())?.view().matrix();
        Cpu(job).mirror(information.view_mut())?;
        Ok(Derivatives { score, information })
    }
}
