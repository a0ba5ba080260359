//! Sums over the rows that survive each time, and over the times that each row survives.
//!
//! A running sum that rows join and leave loses all that is small beside a row that has left. So no
//! row leaves. Its span of times is cut at a pivot, and each piece joins a chain: a running sum
//! that moves towards that pivot and ends there. A span from the start of its stratum has its pivot
//! there, so without late entry a stratum is one chain. Any other has the roundest binary number
//! within it, so that a time lies in no more chains than it has binary digits.
//!
//! A chain is scaled by the greatest risk that has joined it, and a time's sums by the greatest in
//! its risk set. No factor then exceeds one, whatever the linear predictors.

use super::timeline::{Timeline, wide};
use crate::runtime::lists::{Lists, running_totals};
use crate::runtime::{GRAIN, Job, Worker, elementary, simd};
use gpurs_array::Result;
use nalgebra::SVector;

/// The values of a row or a time, in some columns.
pub type Lanes<const N: usize> = SVector<f64, N>;

/// One time of one chain. The links of a chain follow one another.
struct Link {
    time: u32,
    is_first: bool,
}

pub struct Chains {
    links: Vec<Link>,
    /// The rows that join at each link.
    joining: Lists<u32>,
}

/// Each row's pieces: the row, the chain, and the length. The chain `2 * pivot` runs back in time
/// to the pivot, and the next one runs forward to the time before it.
fn pieces(timeline: &Timeline) -> impl Iterator<Item = (usize, usize, usize)> {
    let strata = timeline.strata.iter();
    let rows = strata.flat_map(|of| of.rows.clone().map(|row| (row, of.times.start)));
    rows.flat_map(|(row, origin)| {
        let span = wide(&timeline.survived[row]);
        let pivot = if span.start == origin || span.len() <= 1 {
            span.start
        } else {
            let digit = (span.start ^ (span.end - 1)).ilog2();
            (span.end - 1) >> digit << digit
        };
        [(row, 2 * pivot, span.end - pivot), (row, 2 * pivot + 1, pivot - span.start)]
    })
    .filter(|&(.., len)| len > 0)
}

impl Chains {
    pub fn new(job: &Job, timeline: &Timeline) -> Result<Self> {
        let mut lengths = job.filled(0, 2 * timeline.deaths.len())?;
        job.paced(pieces(timeline)).for_each(|(_, at, len)| lengths[at] = len.max(lengths[at]));
        let starts = running_totals(job, lengths.iter().copied())?;
        let mut links = job.vector(starts[lengths.len()])?;
        for (chain, &len) in job.paced(lengths.iter().enumerate()) {
            links.extend((0..len).rev().map(|away| {
                let time = if chain % 2 == 0 { chain / 2 + away } else { chain / 2 - 1 - away };
                Link { time: time as u32, is_first: away + 1 == len }
            }));
        }
        job.check()?;
        let joining = Lists::grouped(job, links.len(), || {
            pieces(timeline).map(|(row, chain, len)| (starts[chain + 1] - len, row as u32))
        })?;
        Ok(Self { links, joining })
    }
}

/// The risk sets under some linear predictors. A row's risk at a time is the exponential of its
/// predictor less that time's shift.
pub struct RiskSets<'a> {
    chains: &'a Chains,
    /// For each time, the greatest predictor of a row at risk.
    pub shifts: Vec<f64>,
    /// Each piece's risk in the scale of its link.
    risks: Vec<f64>,
    /// For each link, the factors from the scale of the one before, and to that of its time.
    factors: Vec<[f64; 2]>,
}

pub fn exponentiate(job: &Job, values: &mut [f64]) -> Result<()> {
    job.each_chunk(values, GRAIN / 4, |_, values| {
        simd::vectorised(
            #[inline(always)]
            || values.iter_mut().for_each(|value| *value = elementary::exp(*value)),
        );
    })
}

impl<'a> RiskSets<'a> {
    /// The `predictors` are finite.
    pub fn new(
        job: &Job,
        (timeline, chains): (&Timeline, &'a Chains),
        predictors: &[f64],
    ) -> Result<Self> {
        let mut shifts = job.map(timeline.deaths.len(), 4, |time| {
            predictors[wide(&timeline.deaths[time])].iter().copied().fold(f64::MIN, f64::max)
        })?;
        let mut risks = job.vector(chains.joining.items.len())?;
        let (mut factors, mut peak) = (job.vector(chains.links.len())?, 0.0);
        for (index, link) in job.paced(chains.links.iter().enumerate()) {
            let joining = chains.joining[index].iter().map(|&row| predictors[row as usize]);
            let before = if link.is_first { f64::NEG_INFINITY } else { peak };
            peak = joining.clone().fold(before, f64::max);
            risks.extend(joining.map(|predictor| predictor - peak));
            factors.push([before - peak, peak]);
            shifts[link.time as usize] = peak.max(shifts[link.time as usize]);
        }
        for (pair, link) in job.paced(factors.iter_mut().zip(&chains.links)) {
            pair[1] -= shifts[link.time as usize];
        }
        exponentiate(job, &mut risks)?;
        exponentiate(job, factors.as_flattened_mut())?;
        Ok(Self { chains, shifts, risks, factors })
    }

    #[inline(always)]
    fn joining(&self, link: usize) -> impl Iterator<Item = (usize, f64)> {
        let Lists { starts, items } = &self.chains.joining;
        let pieces = starts[link]..starts[link + 1];
        items[pieces.clone()].iter().zip(&self.risks[pieces]).map(|(&row, &r)| (row as usize, r))
    }

    /// Sets each time's sum of risk times `value` over the rows that survive it.
    pub fn over_rows<const N: usize>(
        &self,
        worker: &Worker,
        value: impl Fn(usize) -> Lanes<N>,
        sums: &mut Vec<Lanes<N>>,
    ) -> Result<()> {
        let mut sum = Lanes::<N>::zeros();
        sums.clear();
        worker.reserve(sums, self.shifts.len())?;
        sums.resize(self.shifts.len(), sum);
        for (index, link) in worker.paced(self.chains.links.iter().enumerate()) {
            let [carry, share] = self.factors[index];
            sum *= carry;
            self.joining(index).for_each(|(row, risk)| sum += value(row) * risk);
            sums[link.time as usize] += sum * share;
        }
        worker.check()
    }

    /// Gives `add` each row's sum of risk times `value` over the times that it survives, in parts.
    pub fn over_times<const N: usize>(
        &self,
        worker: &Worker,
        value: impl Fn(usize) -> Lanes<N>,
        mut add: impl FnMut(usize, Lanes<N>),
    ) -> Result<()> {
        let mut sum = Lanes::<N>::zeros();
        for (index, link) in worker.paced(self.chains.links.iter().enumerate().rev()) {
            let [carry, share] = self.factors[index];
            sum += value(link.time as usize) * share;
            self.joining(index).for_each(|(row, risk)| add(row, sum * risk));
            sum *= carry;
        }
        worker.check()
    }
}
