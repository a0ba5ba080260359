//! A cohort with its covariates, in the order of its timeline.

use super::hazard::{Hazard, Spare, Ties};
use super::permutation::Permutation;
use super::risk_sets::Chains;
use super::timeline::{Cohort, Timeline};
use crate::data::{Matrix, Source};
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result};

/// What is known of a column.
#[derive(Clone, Copy, Default)]
pub struct Column {
    /// The weighted mean, which has been subtracted, and the plain one.
    pub means: [f64; 2],
    /// The weighted mean distance from that.
    pub spread: f64,
}

pub struct Model {
    pub timeline: Timeline,
    chains: Chains,
    spare: Spare,
    pub ties: Ties,
    pub x: Matrix,
    pub columns: Vec<Column>,
}

/// One that has only `uncentred` values is left as it is, with means of zero and a spread of one.
fn centre(values: &mut [f64], weights: &[f64], uncentred: &[f64]) -> Column {
    if values.iter().all(|value| uncentred.contains(value)) {
        return Column { means: [0.0; 2], spread: 1.0 };
    }
    let total = simd::sum_of(weights, |weight| weight);
    let plain = simd::sum_of(values, |value| value) / values.len() as f64;
    // A constant column must become zero, whatever the rounding of its sum.
    let is_constant = values.iter().all(|&value| value == values[0]);
    let mean = if is_constant { values[0] } else { simd::dot(values, weights) / total };
    let mut distance = 0.0;
    for (value, weight) in values.iter_mut().zip(weights) {
        *value -= mean;
        distance += weight * value.abs();
    }
    Column { means: [mean, plain], spread: if is_constant { 1.0 } else { distance / total } }
}

impl Model {
    /// `None` if the squares of a column are beyond the range of doubles, or are no numbers.
    pub fn new(
        job: &Job,
        cohort: Cohort,
        ties: Ties,
        (x, uncentred): (Source, &[f64]),
    ) -> Result<Option<Self>> {
        let mut sorted = job.zeros(x.rows(), x.cols())?;
        let timeline = Timeline::new(job, cohort)?;
        let chains = Chains::new(job, &timeline)?;
        let (x, permutation) = (x.on_host(job)?, Permutation::new(job, &timeline.order)?);
        let columns = sorted.view_mut().columns_mut();
        let columns = job.map_items(columns, 4 * x.rows(), |worker, col, values| {
            permutation.apply(worker, (x, col), values)?;
            Ok(centre(values, &timeline.weights, uncentred))
        })?;
        let is_usual =
            |of: &Column| of.means[0].is_finite() && (1e-100..1e100).contains(&of.spread);
        let is_usual = columns.iter().all(is_usual);
        Ok(is_usual.then_some(Self {
            timeline,
            chains,
            spare: Spare::default(),
            ties,
            x: sorted,
            columns,
        }))
    }

    /// `None` unless the linear `predictors` are finite.
    pub fn hazard(&self, job: &Job, predictors: &[f64]) -> Result<Option<Hazard<'_>>> {
        let hazard =
            || Hazard::new(job, (&self.timeline, &self.chains, &self.spare), self.ties, predictors);
        Source::column(predictors).is_finite(job)?.then(hazard).transpose()
    }
}
