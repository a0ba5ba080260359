//! Takes the fits of a batch through their step controls together, a pass at a time.

use super::factor::Factor;
use super::fit::{Common, Fit, State};
use super::pass::{Layout, Pass, Passes, Sum, Wanted};
use super::problem::Problem;
use crate::data::Matrix;
use crate::ops::glm::StepControl;
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Owner, Result, View};
use std::ops::Range;

/// The most fits whose states are kept at once.
pub fn host_capacity(job: &Job, problem: &Problem) -> usize {
    let (width, layout) = (problem.width(), Layout::of(problem));
    let values = Factor::size(width) + layout.len(Wanted::Squares) + 4 * width;
    (job.settings.memory.min(1 << 28) / (8 * values + 2 * size_of::<Fit>())).max(1)
}

pub struct Batch<'a, P> {
    job: &'a Job<'a>,
    common: &'a Common<'a>,
    passes: P,
    /// Room for those of any pass.
    records: Matrix,
}

impl<'a, P: Passes> Batch<'a, P> {
    /// For at most `count` fits at a time.
    pub fn new(job: &'a Job, common: &'a Common, passes: P, count: usize) -> Result<Self> {
        let records = job.zeros(Layout::of(common.problem).len(Wanted::Squares), count)?;
        Ok(Self { job, common, passes, records })
    }

    /// The fits of these columns, each at its end.
    pub fn fit(&mut self, cols: Range<usize>) -> Result<Vec<Fit>> {
        let (job, common, problem) = (self.job, self.common, self.common.problem);
        let surveys = self.passes.load(cols)?.into_iter().zip(0..);
        let mut fits =
            job.listed(surveys.map(|(survey, place)| Fit::new(common, place, survey)))?;
        let has_fixed_weights = problem.family.has_fixed_weights();

        // Fits share a pass if they want the same of it.
        let kind = |fit: &Fit| {
            let is_factored = has_fixed_weights && fit.factor.is_some();
            (fit.state == State::Going).then_some((fit.step_control.point.is_some(), is_factored))
        };
        while let Some(first @ (_, is_factored)) = fits.iter().filter_map(kind).min() {
            let mut chosen = job.listed(fits.iter_mut().filter(|fit| kind(fit) == Some(first)))?;
            let records =
                self.pass(&chosen, if is_factored { Wanted::Edges } else { Wanted::Squares })?;
            let len = 4 * GRAIN / (problem.width() + 8).pow(3);
            job.try_each_chunk(&mut chosen, len, |worker, start, chunk| {
                let scratch = &mut worker.filled(0.0, Factor::scratch(problem.width()))?;
                for (fit, col) in chunk.iter_mut().zip(start..) {
                    fit.advance(worker, common, records.column(col), scratch)?;
                }
                Ok(())
            })?;
        }
        if problem.dispersion.is_none() && !has_fixed_weights {
            self.sum_residuals(&mut fits)?;
        }
        Ok(fits)
    }

    /// R estimates a dispersion with the weights of the last least squares, not the final ones.
    fn sum_residuals(&mut self, fits: &mut [Fit]) -> Result<()> {
        for has_point in [false, true] {
            let chosen = self.job.listed(fits.iter_mut().filter(|fit| {
                fit.state == State::Finished && fit.step_control.solved_at.is_some() == has_point
            }))?;
            if chosen.is_empty() {
                continue;
            }
            let earlier = self.points(&chosen, |step_control| step_control.solved_at.as_deref())?;
            let records =
                self.pass(&chosen, Wanted::Pearson(earlier.as_ref().map(Matrix::view)))?;
            for (col, fit) in chosen.into_iter().enumerate() {
                fit.sums[Sum::Pearson as usize] = records.column(col)[Sum::Pearson as usize];
            }
        }
        Ok(())
    }

    /// A point of each fit in the basis. Either all of them have that point, or none does.
    fn points(
        &self,
        fits: &[&mut Fit],
        point: impl Fn(&StepControl) -> Option<&[f64]> + Sync,
    ) -> Result<Option<Matrix>> {
        let Some(width) = point(&fits[0].step_control).map(<[f64]>::len) else { return Ok(None) };
        let (mut points, basis) = (self.job.zeros(width, fits.len())?, &self.common.basis);
        let len = width * (GRAIN / (width * (1 + basis.replaced().count()))).max(1);
        self.job.each_chunk(points.values_mut(), len, |start, chunk| {
            for (column, fit) in chunk.chunks_mut(width).zip(&fits[start / width..]) {
                column.copy_from_slice(point(&fit.step_control).expect("a point"));
                basis.express(column);
                column[0] += fit.shift * column[width - 1];
            }
        })?;
        Ok(Some(points))
    }

    fn pass(&mut self, fits: &[&mut Fit], wanted: Wanted) -> Result<View<'_>> {
        let points = self.points(fits, |step_control| step_control.point.as_deref())?;
        let pass = Pass {
            fits: &self.job.listed(fits.iter().map(|fit| fit.place))?,
            shifts: &self.job.listed(fits.iter().map(|fit| fit.shift))?,
            at: points.as_ref().map(Matrix::view),
            wanted,
        };
        let len = Layout::of(self.common.problem).len(wanted);
        self.passes.run(&pass, self.records.view_mut().reshape(len, fits.len()))?;
        Ok(self.records.view().reshape(len, fits.len()))
    }
}
