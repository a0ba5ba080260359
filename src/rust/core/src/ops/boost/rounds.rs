//! The rounds of a fit: gradients, a tree, and the loss after it.

use super::grow::Grower;
use super::objective::{Family, Objective, Sample, Totals, scales};
use super::rows::{Device, Plan, Rows};
use super::split::{Judge, Penalties};
use super::tree::{Node, Routes};
use crate::data::Matrix;
use crate::runtime::Job;
use crate::runtime::elementary::exp;
use crate::runtime::random::uniform;
use gpurs_array::{Kind, Result};

#[derive(Clone, Copy)]
pub struct Settings {
    pub family: Family,
    pub has_intercept: bool,
    pub rounds: usize,
    pub eta: f64,
    pub max_depth: usize,
    pub penalties: Penalties,
    pub subsample: f64,
    pub colsample_bytree: f64,
    pub seed: u32,
    /// The fit ends after so many rounds that have not lowered the validation loss.
    pub patience: Option<usize>,
}

pub struct Problem<'a> {
    pub training: Sample<'a>,
    pub validation: Option<Sample<'a>>,
    pub settings: Settings,
    /// Whether to return the linear predictors of the training rows.
    pub keeps_rows: bool,
}

pub struct Fit {
    pub intercept: f64,
    /// With patience, these end at the best round.
    pub trees: Vec<Vec<Node>>,
    /// The mean deviances after each round, in training and in validation.
    pub losses: Vec<[f64; 2]>,
    pub linear_predictors: Option<Matrix>,
}

/// The most sums in the histograms of a batch of nodes: 64 MB.
pub const BATCH_SUMS: usize = 1 << 22;

impl Settings {
    fn objective(&self, round: usize) -> Objective {
        let is_damped = self.family == Family::Poisson;
        Objective {
            family: self.family,
            damping: if is_damped { exp(self.penalties.max_delta_step) } else { 1.0 },
            share: self.subsample,
            key: (uniform(1, (self.seed as usize) << 31 | round) * 2f64.powi(53)) as usize,
        }
    }

    /// How many of `count` predictors a tree may use.
    pub fn sampled(&self, count: usize) -> usize {
        ((self.colsample_bytree * count as f64 + 1e-9) as usize).max(1)
    }

    fn predictors(&self, count: usize, key: usize) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..count).collect();
        numbers.sort_by_key(|number| uniform(1 << 20, key + number).to_bits());
        numbers.truncate(self.sampled(count));
        numbers
    }
}

fn checked(totals: Totals, round: usize) -> Result<Totals> {
    // A gain is of the order of the loss, or of the gradients.
    if totals.iter().all(|total| total.abs() < 1e300) {
        return Ok(totals);
    }
    Err(Kind::Input.error(match round {
        0 => "the loss overflows. Rescale the response, the weights or the offset".into(),
        _ => format!("the loss overflowed in round {round}. Lower `eta` or `max_delta_step`"),
    }))
}

/// Five significant digits, for the progress bar.
fn shortened(loss: f64) -> String {
    match loss {
        1e-4..1e5 => format!("{loss:.*}", (4.0 - loss.log10().floor()) as usize),
        _ => format!("{loss:.4e}"),
    }
}

/// Adds the values of trees to rows, some trees at a time.
fn advance(job: &Job, rows: &mut impl Rows, sample: &Sample, trees: &[Vec<Node>]) -> Result<()> {
    const BATCH: usize = 32;
    for (batch, done) in trees.chunks(BATCH).zip((0..).step_by(BATCH)) {
        if trees.len() > BATCH {
            job.progress(done, trees.len());
        }
        rows.advance(&Routes::of_trees(job, sample.table.layout, batch)?)?;
    }
    Ok(())
}

pub fn predicted<'a>(
    job: &Job,
    device: &impl Device<'a>,
    (sample, intercept): (Sample<'a>, f64),
    trees: &[Vec<Node>],
) -> Result<Matrix> {
    let mut rows = device.hold(Sample { y: &[], weights: &[], ..sample }, intercept, false)?;
    advance(job, &mut rows, &sample, trees)?;
    rows.linear_predictors()
}

pub fn boost<'a>(
    job: &Job,
    device: &impl Device<'a>,
    problem: &Problem<'a>,
    batch_sums: usize,
) -> Result<Fit> {
    let Problem { training, settings, .. } = problem;
    let (table, family) = (training.table, settings.family);
    let intercept = if settings.has_intercept { training.intercept(job, family)? } else { 0.0 };
    let mut rows = device.hold(*training, intercept, true)?;
    let deviance = training.deviance(job, family)?;
    let hold = |sample| -> Result<_> {
        Ok((device.hold(sample, intercept, false)?, sample, sample.deviance(job, family)?))
    };
    let mut validation = problem.validation.map(hold).transpose()?;
    let Settings { eta, max_depth, .. } = *settings;
    let mut grower = Grower { job, table, eta, max_depth, batch_sums, spare: Vec::new() };

    let mut fit = Fit { intercept, trees: Vec::new(), losses: Vec::new(), linear_predictors: None };
    let (mut totals, mut best) = (checked(rows.assess(settings.objective(0))?, 0)?, 0);
    for round in 0..settings.rounds {
        let (objective, scales) = (settings.objective(round), scales(totals));
        let numbers = settings.predictors(table.layout.predictors.len(), objective.key);
        rows.fix(scales)?;
        let judge = Judge::new(settings.penalties, scales);
        job.reserve(&mut fit.trees, 1)?;
        job.reserve(&mut fit.losses, 1)?;
        fit.trees.push(grower.grow(&mut rows, &Plan::new(table.layout, numbers), &judge)?);
        advance(job, &mut rows, training, &fit.trees[round..])?;
        totals = checked(rows.assess(settings.objective(round + 1))?, round + 1)?;
        let mut losses = [deviance(totals), f64::NAN];
        let mut status = format!("round {}, loss {}", round + 1, shortened(losses[0]));
        if let Some((rows, sample, deviance)) = &mut validation {
            advance(job, rows, sample, &fit.trees[round..])?;
            losses[1] = deviance(rows.assess(objective)?);
            status += &format!(", in validation {}", shortened(losses[1]));
        }
        fit.losses.push(losses);
        job.progress(round + 1, settings.rounds);
        job.tell(status);
        job.check()?;
        best = if losses[1] < fit.losses[best][1] { round } else { best };
        if settings.patience.is_some_and(|patience| round - best >= patience) {
            break;
        }
    }
    if settings.patience.is_some() {
        fit.trees.truncate(best + 1);
    }
    if problem.keeps_rows && fit.trees.len() == fit.losses.len() {
        fit.linear_predictors = Some(rows.linear_predictors()?);
    } else if problem.keeps_rows {
        drop(rows);
        fit.linear_predictors = Some(predicted(job, device, (*training, intercept), &fit.trees)?);
    }
    Ok(fit)
}
