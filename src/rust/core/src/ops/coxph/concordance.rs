//! Harrell's concordance, and each row's influence on it.
//!
//! A death is compared with each row of its stratum that survives its time. One sweep back in time
//! keeps a tally of the risk set by the predictor's rank, and looks up each death. One forward
//! keeps a tally of the deaths, and looks up each row where its span begins and ends.

use super::timeline::{Stratum, Timeline, wide};
use crate::data::Matrix;
use crate::ops::arrays::{key_of, sorted};
use crate::runtime::lists::Lists;
use crate::runtime::{GRAIN, Job, Worker, simd};
use gpurs_array::Result;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Weights by rank. A node is one cache line, in which each of eight children has the sum of those
/// before it.
#[derive(Default)]
struct Tally {
    nodes: Vec<[f64; 8]>,
    /// Where each level begins, from the leaves up.
    levels: Vec<usize>,
    weights: Vec<f64>,
    total: f64,
}

impl Tally {
    fn reset(&mut self, worker: &Worker, ranks: usize) -> Result<()> {
        let (mut len, mut width) = (0, ranks);
        self.levels.clear();
        while width > 1 {
            self.levels.push(len);
            width = width.div_ceil(8);
            len += width;
        }
        self.nodes.clear();
        self.weights.clear();
        worker.reserve(&mut self.nodes, len)?;
        worker.reserve(&mut self.weights, ranks)?;
        self.nodes.resize(len, [0.0; 8]);
        self.weights.resize(ranks, 0.0);
        self.total = 0.0;
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, mut rank: usize, weight: f64) {
        const LATER: [f64; 15] = [0., 0., 0., 0., 0., 0., 0., 0., 1., 1., 1., 1., 1., 1., 1.];
        self.total += weight;
        self.weights[rank] += weight;
        for &level in &self.levels {
            let later = &LATER[7 - rank % 8..][..8];
            simd::add_multiple(&mut self.nodes[level + rank / 8], weight, later);
            rank /= 8;
        }
    }

    /// Asks for the lower nodes of a rank that is soon to be used, if there is one.
    #[inline(always)]
    fn expect(&self, rank: Option<&u32>) {
        let rank = rank.map_or(0, |&rank| rank as usize);
        simd::prefetch(self.weights.as_ptr().wrapping_add(rank));
        for (level, place) in self.levels.iter().zip([rank / 8, rank / 64]) {
            simd::prefetch(self.nodes.as_ptr().wrapping_add(level + place));
        }
    }

    /// The weights below a rank, at it and above it.
    #[inline(always)]
    fn around(&self, rank: usize) -> [f64; 3] {
        let (mut below, mut place) = (0.0, rank);
        for &level in &self.levels {
            below += self.nodes[level + place / 8][place % 8];
            place /= 8;
        }
        [below, self.weights[rank], self.total - below - self.weights[rank]]
    }
}

/// The rows between one that is in hand and one whose nodes are asked for.
const AHEAD: usize = 16;

/// A row's concordant less its discordant pairs, and all its pairs, for a weight of one.
type Pairs = [f64; 2];

/// The concordant and discordant pairs, those tied on the predictor, on time and on both, and the
/// variance of the first two's difference under proportional hazards.
pub type Counts = [f64; 6];

struct Ranked<'a> {
    timeline: &'a Timeline,
    /// Among the distinct predictors of the row's stratum, and their number in each.
    ranks: Vec<u32>,
    distinct: Vec<u32>,
    /// For each time but the first of a stratum, the rows that are first at risk then.
    entering: Lists<u32>,
}

impl<'a> Ranked<'a> {
    fn new(job: &Job, timeline: &'a Timeline, predictors: &[f64]) -> Result<Self> {
        let (strata, n) = (&timeline.strata, predictors.len());
        let mut pairs = sorted(job, &timeline.in_order(job, predictors)?, false)?;
        let (mut distinct, mut last) =
            (job.filled(0, strata.len())?, job.filled(None, strata.len())?);
        let mut stratum_of = job.vector(if strata.len() > 1 { n } else { 0 })?;
        if strata.len() > 1 {
            strata.iter().zip(0u32..).for_each(|(of, index)| stratum_of.resize(of.rows.end, index));
        }
        // Each key gives way to its rank.
        for pair in job.paced(pairs.iter_mut()) {
            let (key, row) = (key_of(*pair), *pair as u64);
            let stratum = stratum_of.get(row as usize).map_or(0, |&index| index as usize);
            distinct[stratum] += u32::from(last[stratum].replace(key) != Some(key));
            *pair = u128::from(distinct[stratum] - 1) << 64 | u128::from(row);
        }
        let ranks = job.listed((0..n).map(|_| AtomicU32::new(0)))?;
        job.each_chunk(&mut pairs, GRAIN, |_, pairs| {
            pairs.iter().for_each(|&pair| ranks[pair as usize].store(key_of(pair) as u32, Relaxed));
        })?;
        let ranks = ranks.into_iter().map(AtomicU32::into_inner).collect();
        drop(pairs);
        let entering = Lists::grouped(job, timeline.deaths.len(), || {
            let rows =
                strata.iter().flat_map(|of| of.rows.clone().map(|row| (row, of.times.start)));
            rows.filter_map(|(row, origin)| {
                let span = wide(&timeline.survived[row]);
                let is_at_risk = || !span.is_empty() || timeline.death_of(row).is_some();
                (span.start > origin && is_at_risk()).then_some((span.start, row as u32))
            })
        })?;
        Ok(Self { timeline, ranks, distinct, entering })
    }

    /// Sets the `pairs` of the stratum's rows as deaths.
    #[inline(always)]
    fn back(
        &self,
        worker: &Worker,
        of: &Stratum,
        tally: &mut Tally,
        pairs: &mut [Pairs],
    ) -> Counts {
        let Timeline { weights, survived, deaths, .. } = self.timeline;
        // The sum of each rank's weight cubed, which corrects the variance of the ranks for ties.
        let (mut counts, mut cubes, mut later) = ([0.0; 6], 0.0, of.rows.end);
        let join = |tally: &mut Tally, row: usize, sign: f64| {
            let (rank, weight) = (self.ranks[row] as usize, sign * weights[row]);
            let before = tally.weights[rank];
            tally.add(rank, weight);
            weight * (3.0 * before * (before + weight) + weight * weight)
        };
        for time in worker.paced(of.times.clone().rev()) {
            let dying = wide(&deaths[time]);
            for row in (dying.end..later).rev().filter(|&row| !survived[row].is_empty()) {
                tally.expect(self.ranks.get(row.wrapping_sub(AHEAD)));
                cubes += join(tally, row, 1.0);
            }
            let (mut dead, mut tied_before) = (0.0, 0.0);
            for row in dying.clone().rev() {
                tally.expect(self.ranks.get(row.wrapping_sub(AHEAD)));
                let [below, tied, above] = tally.around(self.ranks[row] as usize);
                pairs[row - of.rows.start] = [above - below, tally.total];
                simd::add_multiple(&mut counts, weights[row], &[above, below, tied, dead]);
                dead += weights[row];
                tied_before += weights[row] * tied;
            }
            let mut tied_after = 0.0;
            for row in dying.clone().rev() {
                tied_after += weights[row] * tally.weights[self.ranks[row] as usize];
                cubes += join(tally, row, 1.0);
            }
            counts[4] += tied_after - tied_before;
            counts[5] += dead * (tally.total.powi(3) - cubes) / (3.0 * tally.total);
            for &row in &self.entering[time] {
                cubes += join(tally, row as usize, -1.0);
            }
            later = dying.start;
        }
        counts[3] -= counts[4];
        counts
    }

    /// Sets the `pairs` of the stratum's rows as survivors.
    #[inline(always)]
    fn forward(&self, worker: &Worker, of: &Stratum, tally: &mut Tally, pairs: &mut [Pairs]) {
        let Timeline { weights, survived, deaths, .. } = self.timeline;
        let mut look_up = |tally: &Tally, row: usize, sign: f64| {
            if !survived[row].is_empty() {
                let [below, _, above] = tally.around(self.ranks[row] as usize);
                let found = [below - above, tally.total];
                simd::add_multiple(&mut pairs[row - of.rows.start], sign, &found);
            }
        };
        let mut earlier = of.rows.start;
        for time in worker.paced(of.times.clone()) {
            let dying = wide(&deaths[time]);
            self.entering[time].iter().for_each(|&row| look_up(tally, row as usize, -1.0));
            for row in earlier..dying.end {
                tally.expect(self.ranks.get(row + AHEAD));
                look_up(tally, row, 1.0);
            }
            earlier = dying.end;
            for row in dying {
                tally.add(self.ranks[row] as usize, weights[row]);
            }
        }
        (earlier..of.rows.end).for_each(|row| look_up(tally, row, 1.0));
    }
}

/// Each stratum's counts, and the change in the concordance that is due to each of the cohort's
/// rows.
pub fn concordance(
    job: &Job,
    timeline: &Timeline,
    predictors: &[f64],
) -> Result<(Vec<Counts>, Matrix)> {
    let (ranked, n) = (Ranked::new(job, timeline, predictors)?, predictors.len());
    let mut pairs = [job.zeros::<f64>(2, n)?, job.zeros(2, n)?];
    let mut counts = job.filled([0.0; 6], timeline.strata.len())?;
    let [mut of_deaths, mut of_survivors] =
        pairs.each_mut().map(|all| all.values_mut().as_chunks_mut().0);
    let (mut tasks, mut rest, mut first) = (Vec::new(), &mut counts[..], 0);
    for strata in timeline.strata.chunk_by(|a, b| a.rows.start / GRAIN == b.rows.start / GRAIN) {
        let rows = ..strata[strata.len() - 1].rows.end - strata[0].rows.start;
        let counts = rest.split_off_mut(..strata.len());
        tasks.push((first, strata, of_deaths.split_off_mut(rows).expect("its rows"), counts));
        tasks.push((first, strata, of_survivors.split_off_mut(rows).expect("its rows"), None));
        first += strata.len();
    }
    job.each(tasks.into_iter(), |worker, (first, strata, mut pairs, mut counts)| {
        let mut tally = Tally::default();
        for (index, of) in worker.paced(strata.iter().enumerate()) {
            tally.reset(worker, ranked.distinct[first + index] as usize)?;
            let pairs = pairs.split_off_mut(..of.rows.len()).expect("its rows");
            simd::vectorised(
                #[inline(always)]
                || match &mut counts {
                    Some(counts) => counts[index] = ranked.back(worker, of, &mut tally, pairs),
                    None => ranked.forward(worker, of, &mut tally, pairs),
                },
            );
        }
        Ok(())
    })?;
    let [concordant, discordant, tied] =
        [0, 1, 2].map(|k| counts.iter().map(|of| of[k]).sum::<f64>());
    let all = concordant + discordant + tied;
    let somers = (concordant - discordant) / all;
    let mut changes = job.result(n, 1)?;
    timeline.scatter(job, changes.values_mut(), |row| {
        let [net, count] = [0, 1].map(|k| pairs[0][(k, row)] + pairs[1][(k, row)]);
        timeline.weights[row] * (net - somers * count) / (2.0 * all)
    })?;
    Ok((counts, changes))
}
