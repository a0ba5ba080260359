//! What each row and each time adds to the score, and to a curve's variance.

use super::hazard::{Columns, Hazard, WIDTH, reader};
use super::model::Model;
use crate::data::Matrix;
use crate::runtime::{Job, Worker};
use gpurs_array::Result;
use std::ops::Range;

/// Some columns of a result.
struct Block<'a> {
    cols: Range<usize>,
    values: &'a mut [f64],
}

impl Block<'_> {
    fn add(&mut self, row: usize, values: Columns) {
        let height = self.values.len() / self.cols.len();
        (0..self.cols.len()).for_each(|lane| self.values[lane * height + row] += values[lane]);
    }
}

/// A result with the design's columns, to whose blocks `task` adds.
fn by_blocks(
    job: &Job,
    (model, height): (&Model, usize),
    task: impl Fn(&Worker, Block) -> Result<()> + Sync,
) -> Result<Matrix> {
    let mut result = job.result(height, model.x.cols())?;
    job.try_each_chunk(result.values_mut(), WIDTH * height, |worker, first, values| {
        values.fill(0.0);
        task(worker, Block { cols: first / height..(first + values.len()) / height, values })
    })?;
    Ok(result)
}

/// Schoenfeld's residuals, with a row for each death in the timeline's order.
pub fn schoenfeld(job: &Job, model: &Model, hazard: &Hazard) -> Result<Matrix> {
    by_blocks(job, (model, model.timeline.dying().count()), |worker, mut block| {
        let (x, mut next) = (reader(&model.x, block.cols.clone()), 0..);
        hazard.each_time(worker, x, |_, step, rows, sums| {
            let mean = sums.mean(step);
            rows.zip(&mut next).for_each(|(row, death)| block.add(death, x(row) - mean));
        })
    })
}

/// The score residuals of the cohort's rows, or their sums in `groups` that are counted from one.
pub fn scores(
    job: &Job,
    model: &Model,
    hazard: &Hazard,
    (groups, is_weighted): (Option<&[i32]>, bool),
) -> Result<Matrix> {
    let (timeline, expected) = (&model.timeline, hazard.expected(job, |_| 1.0)?);
    let count = groups.and_then(|groups| groups.iter().max()).map(|&last| last as usize);
    by_blocks(job, (model, count.unwrap_or(expected.len())), |worker, mut block| {
        let x = reader(&model.x, block.cols.clone());
        let mut residuals =
            worker.listed(expected.iter().enumerate().map(|(at, e)| x(at) * -*e))?;
        let mut weighted_means = worker.vector(hazard.steps.len())?;
        hazard.each_time(worker, x, |_, step, rows, sums| {
            let [a, b, c] = step.squares;
            let (mean, of_deaths) = (sums.mean(step), sums.combined(b, c));
            rows.for_each(|row| {
                residuals[row] += x(row) - mean + of_deaths * hazard.last_risks[row]
            });
            weighted_means.push(sums.combined(a, b));
        })?;
        hazard.sets.over_times(worker, |time| weighted_means[time], |at, z| residuals[at] += z)?;
        for (row, residual) in worker.paced(residuals.into_iter().enumerate()) {
            let at = timeline.order[row] as usize;
            let weight = if is_weighted { timeline.weights[row] } else { 1.0 };
            block.add(groups.map_or(at, |groups| groups[at] as usize - 1), residual * weight);
        }
        worker.check()
    })
}

/// For each column and stratum, its number of deaths, or zero if the column is constant there.
pub fn informative_deaths(job: &Job, model: &Model) -> Result<Matrix> {
    let timeline = &model.timeline;
    by_blocks(job, (model, timeline.strata.len()), |worker, mut block| {
        let x = reader(&model.x, block.cols.clone());
        for (index, stratum) in worker.paced(timeline.strata.iter().enumerate()) {
            let deaths: usize = timeline.deaths[stratum.times.clone()].iter().map(Range::len).sum();
            let distances = stratum.rows.clone().map(|row| (x(row) - x(stratum.rows.start)).abs());
            let varies = distances.sum::<Columns>().map(|distance| f64::from(distance > 0.0));
            block.add(index, varies * deaths as f64);
        }
        worker.check()
    })
}

/// The steps of the baseline hazard and of its variance, and the hazard times the risk set's mean.
/// Each of the cohort's rows has the `places` of its stop, counted from one, among `count` times.
pub fn curve(
    job: &Job,
    model: &Model,
    hazard: &Hazard,
    (places, count): (&[i32], usize),
) -> Result<(Matrix, Matrix)> {
    let place = |row: usize| places[model.timeline.order[row] as usize] as usize - 1;
    let scales = job.map(hazard.steps.len(), 16, |time| (-hazard.sets.shifts[time]).exp())?;
    let mut steps = job.repeated(0.0, count, 2)?;
    for (time, rows) in job.paced(model.timeline.deaths.iter().enumerate()) {
        let (at, step) = (place(rows.start as usize), &hazard.steps[time]);
        steps[(at, 0)] = step.hazards[0] * scales[time];
        steps[(at, 1)] = step.squares[0] * scales[time].powi(2);
    }
    let means = by_blocks(job, (model, count), |worker, mut block| {
        let (x, last) = (reader(&model.x, block.cols.clone()), block.cols.end - 1);
        let centres =
            Columns::from_fn(|k, _| model.columns[last.min(block.cols.start + k)].means[0]);
        hazard.each_time(worker, x, |time, step, rows, sums| {
            let product =
                sums.combined(step.squares[0], step.squares[1]) + centres * step.hazards[0];
            block.add(place(rows.start), product * scales[time]);
        })
    })?;
    Ok((steps, means))
}
