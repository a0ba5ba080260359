//! A cohort's rows in order of stratum and time, and the times at which its events happen.

use super::permutation::scatter;
use crate::ops::arrays::{key_of, sorted};
use crate::runtime::lists::Lists;
use crate::runtime::sort::{of_ordinal, ordinal};
use crate::runtime::{GRAIN, Job};
use gpurs_array::Result;
use std::ops::Range;

/// A row is at risk after its start, up to and including its stop.
#[derive(Clone, Copy)]
pub struct Cohort<'a> {
    pub starts: Option<&'a [f64]>,
    pub stops: &'a [f64],
    /// Zero for a row that is censored.
    pub events: &'a [f64],
    /// Counted from one.
    pub strata: Option<&'a [i32]>,
    pub weights: Option<&'a [f64]>,
}

impl Cohort<'_> {
    /// A timeline needs that.
    pub fn is_sound(&self) -> bool {
        let follows = |starts: &[f64]| starts.iter().zip(self.stops).all(|(from, to)| from < to);
        let weigh = |weights: &[f64]| weights.iter().all(|&w| w > 0.0 && w.is_finite());
        self.starts.map_or_else(|| !self.stops.iter().any(|stop| stop.is_nan()), follows)
            && self.events.iter().all(|&event| (event == 0.0) | (event == 1.0))
            && self.strata.is_none_or(|strata| strata.iter().all(|&code| code > 0))
            && self.weights.is_none_or(weigh)
    }
}

pub struct Stratum {
    pub rows: Range<usize>,
    pub times: Range<usize>,
}

/// Rows are counted in its order, in which deaths come before what is censored at their time. Times
/// are those of deaths, and are counted through one stratum after another.
pub struct Timeline {
    /// Each row's place in the cohort.
    pub order: Vec<u32>,
    pub weights: Vec<f64>,
    /// For each row, the times at which it is at risk and does not die.
    pub survived: Vec<Range<u32>>,
    /// For each time, the rows that die.
    pub deaths: Vec<Range<u32>>,
    pub strata: Vec<Stratum>,
}

pub fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Timeline {
    pub fn new(job: &Job, cohort: Cohort) -> Result<Self> {
        const CENSORED: u128 = 1 << 32;
        let (n, mut pairs) = (cohort.stops.len(), sorted(job, cohort.stops, false)?);
        job.each_chunk(&mut pairs, GRAIN, |_, pairs| {
            for pair in pairs {
                *pair |= CENSORED * u128::from(cohort.events[*pair as usize] == 0.0);
            }
        })?;
        let by_stratum = match cohort.strata {
            None => Lists { starts: vec![0, n], items: pairs },
            Some(codes) => {
                let count = codes.iter().copied().max().unwrap_or(0) as usize;
                let stratum = |pair: u128| codes[pair as u32 as usize] as usize - 1;
                Lists::grouped(job, count, || pairs.iter().map(|&pair| (stratum(pair), pair)))?
            }
        };
        let (mut order, mut survived) = (job.vector::<u32>(n)?, job.vector(n)?);
        let (mut deaths, mut keys) = (job.vector(n)?, job.vector(n)?);
        let mut strata = job.vector(by_stratum.count())?;
        for stratum in job.paced(0..by_stratum.count()) {
            let (first_row, first) = (order.len(), deaths.len() as u32);
            for tied in job.paced(by_stratum[stratum].chunk_by(|&a, &b| key_of(a) == key_of(b))) {
                for kind in [0, CENSORED] {
                    let (before, span) = (order.len(), first..deaths.len() as u32);
                    let rows = tied.iter().filter(|&pair| pair & CENSORED == kind);
                    order.extend(rows.map(|&pair| pair as u32));
                    survived.resize(order.len(), span);
                    if kind != CENSORED && order.len() > before {
                        deaths.push(before as u32..order.len() as u32);
                        keys.push(key_of(tied[0]));
                    }
                }
            }
            let times = first as usize..deaths.len();
            strata.push(Stratum { rows: first_row..order.len(), times });
        }
        job.check()?;
        if let Some(starts) = cohort.starts {
            job.each_chunk(&mut survived, GRAIN / 8, |first, spans| {
                for (span, &row) in spans.iter_mut().zip(&order[first..]) {
                    let start = ordinal(starts[row as usize]);
                    span.start += keys[wide(span)].partition_point(|&key| key <= start) as u32;
                }
            })?;
        }
        let mut timeline = Self { order, weights: Vec::new(), survived, deaths, strata };
        timeline.weights = match cohort.weights {
            None => job.filled(1.0, n)?,
            Some(weights) => timeline.in_order(job, weights)?,
        };
        Ok(timeline)
    }

    /// The values of the cohort's rows, in this order.
    pub fn in_order(&self, job: &Job, values: &[f64]) -> Result<Vec<f64>> {
        let mut ordered = job.zeroed(self.order.len(), 1)?;
        job.each_chunk(&mut ordered, GRAIN, |first, out| {
            let rows = &self.order[first..];
            out.iter_mut().zip(rows).for_each(|(out, &row)| *out = values[row as usize]);
        })?;
        Ok(ordered)
    }

    /// Sets a value for each of the cohort's rows, from `value` of the rows in this order.
    pub fn scatter(
        &self,
        job: &Job,
        out: &mut [f64],
        value: impl Fn(usize) -> f64 + Sync,
    ) -> Result<()> {
        scatter(job, out, |row| (self.order[row] as usize, value(row)))
    }

    pub fn dying(&self) -> impl Iterator<Item = usize> {
        self.deaths.iter().flat_map(wide)
    }

    /// The time at which a row dies, if it does.
    pub fn death_of(&self, row: usize) -> Option<usize> {
        let time = self.survived[row].end as usize;
        self.deaths.get(time).is_some_and(|rows| wide(rows).contains(&row)).then_some(time)
    }
}

/// The finite `times`, with each run of those that differ by rounding set to its least. They do so
/// if they lie within `tolerance`, or within that share of the mean size of the distinct times.
/// `None` if none do.
pub fn merge_near_ties(job: &Job, times: &[f64], tolerance: f64) -> Result<Option<Vec<f64>>> {
    let most = 0.5 / tolerance;
    if most >= 1.0 && times.iter().all(|&time| f64::from(time as i32) == time && time.abs() < most)
    {
        return Ok(None);
    }
    let pairs = sorted(job, times, false)?;
    let distinct = || {
        let runs = job.paced(pairs.chunk_by(|&a, &b| key_of(a) == key_of(b)));
        runs.map(|run| (of_ordinal(key_of(run[0])), run))
    };
    let (sum, count) =
        distinct().fold((0.0, 0.0), |(sum, count), (time, _)| (sum + time.abs(), count + 1.0));
    let (mut merged, mut last, mut least) = (None, f64::NEG_INFINITY, 0.0);
    for (time, run) in distinct() {
        let gap = time - std::mem::replace(&mut last, time);
        if gap <= tolerance || gap / (sum / count) <= tolerance {
            let mut values = merged.map_or_else(|| job.listed(times.iter().copied()), Ok)?;
            run.iter().for_each(|&pair| values[pair as usize] = least);
            merged = Some(values);
        } else {
            least = time;
        }
    }
    job.check().map(|()| merged)
}
