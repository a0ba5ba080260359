//! The baseline hazard under some linear predictors, and the partial likelihood.
//!
//! A time with `d` deaths has `d` terms of equal weight under Efron's rule. The `k`th divides by
//! the survivors' risk and the fraction `k / d` of the deaths'. Breslow's has only the last of
//! those.

use super::risk_sets::{Chains, Lanes, RiskSets, exponentiate};
use super::timeline::{Timeline, wide};
use crate::data::Matrix;
use crate::runtime::{Job, Worker};
use gpurs_array::{Result, named};
use gpurs_cuda::lock;
use std::ops::Range;
use std::sync::Mutex;

named! {
    pub enum Ties {
        Breslow = "breslow",
        Efron = "efron",
    }
}

/// The columns that one pass over the risk sets serves.
pub const WIDTH: usize = 4;
pub type Columns = Lanes<WIDTH>;

/// What one time's terms add up to.
#[derive(Clone, Copy, Default)]
pub struct Step {
    /// That of the deaths.
    pub weight: f64,
    /// Weight over denominator, times the fraction to the power of 0 and 1.
    pub hazards: [f64; 2],
    /// Weight over squared denominator, times the fraction to the power of 0, 1 and 2.
    pub squares: [f64; 3],
    loglik: f64,
}

/// The sums of weight times risk times some columns, at one time.
pub struct Sums {
    pub survivors: Columns,
    pub deaths: Columns,
}

impl Sums {
    pub fn combined(&self, of_survivors: f64, of_deaths: f64) -> Columns {
        self.survivors * of_survivors + self.deaths * of_deaths
    }

    /// The mean of the risk set, averaged over the terms.
    pub fn mean(&self, step: &Step) -> Columns {
        self.combined(step.hazards[0], step.hazards[1]) / step.weight
    }
}

/// Reads a row of at most [`WIDTH`] columns. The last of them fills the other lanes.
pub fn reader(x: &Matrix, cols: Range<usize>) -> impl Fn(usize) -> Columns + Copy {
    let columns: [_; WIDTH] = std::array::from_fn(|k| x.column((cols.start + k).min(cols.end - 1)));
    move |row| columns.map(|column| column[row]).into()
}

/// Room for the sums of passes that have ended. New pages would cost as much as a pass.
pub type Spare = Mutex<Vec<Vec<Columns>>>;

pub struct Hazard<'a> {
    pub timeline: &'a Timeline,
    pub sets: RiskSets<'a>,
    /// For each row that dies, its risk at that time.
    pub last_risks: Vec<f64>,
    pub steps: Vec<Step>,
    spare: &'a Spare,
}

impl<'a> Hazard<'a> {
    /// The `predictors` are finite.
    pub fn new(
        job: &Job,
        (timeline, chains, spare): (&'a Timeline, &'a Chains, &'a Spare),
        ties: Ties,
        predictors: &[f64],
    ) -> Result<Self> {
        let (sets, weights) =
            (RiskSets::new(job, (timeline, chains), predictors)?, &timeline.weights);
        let mut last_risks = job.zeroed(predictors.len(), 1)?;
        for (rows, shift) in job.paced(timeline.deaths.iter().zip(&sets.shifts)) {
            wide(rows).for_each(|row| last_risks[row] = predictors[row] - shift);
        }
        exponentiate(job, &mut last_risks)?;
        let mut survivors = Vec::new();
        sets.over_rows(job, |row| Lanes::<1>::new(weights[row]), &mut survivors)?;
        let steps_each = 32 * predictors.len().div_ceil(survivors.len().max(1));
        let steps = job.map(survivors.len(), steps_each, |time| {
            let (rows, mut step, mut dying) = (wide(&timeline.deaths[time]), Step::default(), 0.0);
            for row in rows.clone() {
                step.weight += weights[row];
                step.loglik += weights[row] * (predictors[row] - sets.shifts[time]);
                dying += weights[row] * last_risks[row];
            }
            let terms = if ties == Ties::Efron { rows.len() } else { 1 };
            let weight = step.weight / terms as f64;
            for fraction in (1..=terms).map(|k| k as f64 / terms as f64) {
                let denominator = survivors[time].x + fraction * dying;
                let hazard = weight / denominator;
                step.loglik -= weight * denominator.ln();
                step.hazards[0] += hazard;
                step.hazards[1] += hazard * fraction;
                for (sum, power) in
                    step.squares.iter_mut().zip([1.0, fraction, fraction * fraction])
                {
                    *sum += hazard / denominator * power;
                }
            }
            step
        })?;
        Ok(Self { timeline, sets, last_risks, steps, spare })
    }

    pub fn loglik(&self) -> f64 {
        self.steps.chunks(1024).map(|steps| steps.iter().map(|s| s.loglik).sum::<f64>()).sum()
    }

    /// Each row's expected number of events, with each time counted `multiplier` times.
    pub fn expected(&self, job: &Job, multiplier: impl Fn(usize) -> f64) -> Result<Vec<f64>> {
        let mut expected = job.zeroed::<f64>(self.last_risks.len(), 1)?;
        let hazard = |time: usize| Lanes::<1>::new(multiplier(time) * self.steps[time].hazards[0]);
        self.sets.over_times(job, hazard, |row, part| expected[row] += part.x)?;
        for (time, rows) in job.paced(self.timeline.deaths.iter().enumerate()) {
            let hazard = multiplier(time) * self.steps[time].hazards[1];
            wide(rows).for_each(|row| expected[row] += self.last_risks[row] * hazard);
        }
        job.check().map(|()| expected)
    }

    /// Calls `visit(time, its step, the rows that die, the sums of x)` for each time in turn.
    pub fn each_time(
        &self,
        worker: &Worker,
        x: impl Fn(usize) -> Columns,
        mut visit: impl FnMut(usize, &Step, Range<usize>, Sums),
    ) -> Result<()> {
        let weighted = |row: usize| x(row) * self.timeline.weights[row];
        let mut sums = lock(self.spare).pop().unwrap_or_default();
        self.sets.over_rows(worker, weighted, &mut sums)?;
        for (time, &survivors) in worker.paced(sums.iter().enumerate()) {
            let rows = wide(&self.timeline.deaths[time]);
            let deaths = rows.clone().map(|row| weighted(row) * self.last_risks[row]).sum();
            visit(time, &self.steps[time], rows, Sums { survivors, deaths });
        }
        lock(self.spare).push(sums);
        worker.check()
    }
}
