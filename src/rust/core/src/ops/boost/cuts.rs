//! Where to cut a predictor into bins: between all its values if they are few, or else at its exact
//! weighted quantiles. The result does not depend on the order of the rows.

use super::search::each_rank;
use crate::data::spill::Column;
use crate::runtime::random::uniform;
use crate::runtime::sort::{of_ordinal, ordinal};
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Result, ranges};
use std::ops::Range;

/// A value's ordinal, and its weight as a whole number.
type Item = (u64, u64);

pub struct Binning<'a> {
    /// Those of all the rows, which are positive. Without any, the rows count alike.
    weights: &'a [f64],
    /// The power of two below the greatest weight, by which whole weights divide exactly.
    unit: f64,
    runs: Vec<Range<usize>>,
    rows: usize,
    most_bins: usize,
    /// Up to this many rows, a thread simply sorts a column. Several at once may be longer.
    pub(super) most_sorted: usize,
}

/// The cuts of a column, and whether it has missing values.
pub type Cuts = (Vec<f64>, bool);

impl<'a> Binning<'a> {
    pub fn new(rows: usize, weights: &'a [f64], most_bins: usize) -> Self {
        let runs = ranges(rows, GRAIN / 4).collect();
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let unit = f64::from_bits(heaviest.to_bits() >> 52 << 52).max(f64::MIN_POSITIVE);
        Self { weights, unit, runs, rows, most_bins, most_sorted: GRAIN / 2 }
    }

    pub fn cuts(&self, job: &Job, columns: &[Column]) -> Result<Vec<Cuts>> {
        if self.rows > self.most_sorted * columns.len().min(job.settings.threads).min(8) {
            let mut found = Vec::new();
            // With the usual bins the opened cells hold a 32nd of the rows, and with many far more.
            for group in columns.chunks((4096 / self.most_bins).clamp(1, 16)) {
                let group = group.iter().map(|values| self.narrowed(job, values));
                let group = group.collect::<Result<Vec<_>>>()?.into_iter();
                found.extend(job.map_items(group, self.rows, |_, _, (items, has_missing)| {
                    Ok((chosen(std::mem::take(items), self.bins(*has_missing)), *has_missing))
                })?);
            }
            return Ok(found);
        }
        job.map_items(columns.iter(), 16 * self.rows, |worker, _, values| {
            let mut items = worker.vector(self.rows)?;
            for run in &self.runs {
                self.each_known(values, run, &[], |value, weight, _| {
                    items.push((ordinal(value), weight))
                })?;
            }
            let has_missing = items.len() < self.rows;
            Ok((chosen(items, self.bins(has_missing)), has_missing))
        })
    }

    /// The missing values take one of 256 bins, so that a code still fits a byte.
    fn bins(&self, has_missing: bool) -> usize {
        self.most_bins - usize::from(has_missing && self.most_bins == 256)
    }

    /// Calls `visit(value, weight, rank)` on the values of a run. See [`each_rank`].
    #[inline(always)]
    fn each_known(
        &self,
        values: &Column,
        rows: &Range<usize>,
        marks: &[f64],
        mut visit: impl FnMut(f64, u64, usize),
    ) -> Result<()> {
        let whole = |weight: &f64| ((weight / self.unit * 2f64.powi(32)) as u64).max(1);
        each_rank(marks, values, rows.clone(), |row, value, rank| {
            if !value.is_nan() {
                visit(value, self.weights.get(row).map_or(1, whole), rank);
            }
        })
    }

    /// Some of the values, in order. They decide how long the search takes, and not what it finds.
    fn marks(&self, job: &Job, values: &Column) -> Result<Vec<f64>> {
        let count = (self.rows / 32).clamp(1, 32 * self.most_bins);
        let mut marks = job.filled(0.0, count)?;
        job.try_each_chunk(&mut marks, 256, |_, start, marks| {
            let row = |k: usize| (uniform(0, k) * self.rows as f64) as usize;
            marks.chunks_mut(1).zip(start..).try_for_each(|(mark, k)| values.read(row(k), mark))
        })?;
        marks.retain(|mark| !mark.is_nan());
        marks.sort_unstable_by(f64::total_cmp);
        marks.dedup();
        Ok(marks)
    }

    /// Weighs the cells at and between some marks, and lists only those that hold a quantile. Also
    /// says whether values are missing.
    fn narrowed(&self, job: &Job, values: &Column) -> Result<(Vec<Item>, bool)> {
        let marks = self.marks(job, values)?;
        let cells = 2 * marks.len() + 1;
        let groups = self.runs.chunks(self.runs.len().div_ceil(4 * job.settings.threads));
        let weighed = job.map_items(groups, GRAIN, |worker, _, runs| {
            let (mut weights, mut known) = (worker.filled(0u64, cells)?, 0);
            for run in *runs {
                worker.check()?;
                self.each_known(values, run, &marks, |value, weight, rank| {
                    let is_mark = marks.get(rank.wrapping_sub(1)) == Some(&value);
                    weights[2 * rank - usize::from(is_mark)] += weight;
                    known += 1;
                })?;
            }
            Ok((weights, known))
        })?;
        let weights = job.map(cells, weighed.len(), |cell| -> u64 {
            weighed.iter().map(|(weights, _)| weights[cell]).sum()
        })?;
        let has_missing = weighed.iter().map(|(_, known)| known).sum::<usize>() < self.rows;
        let bins = self.bins(has_missing);

        // With few marks the values may be few, and all are needed to tell. The least always is.
        let mut is_wanted = job.filled(marks.len() <= bins, cells)?;
        for cell in holders(weights.iter().copied(), bins).chain([0]) {
            is_wanted[cell] = true;
        }
        let is_opened = |cell: usize| is_wanted[cell] && weights[cell] > 0;
        // A value is within an opened cell if it reaches an odd number of their ends.
        let mut ends = job.vector(cells + 1)?;
        for above in (0..=marks.len()).filter(|above| is_opened(2 * above)) {
            ends.push(
                above.checked_sub(1).map_or(f64::NEG_INFINITY, |below| marks[below].next_up()),
            );
            ends.extend(marks.get(above));
        }
        let runs = self.runs[..if ends.is_empty() { 0 } else { self.runs.len() }].iter();
        let inner = job.map_items(runs, GRAIN, |worker, _, run| {
            let mut found = worker.vector(run.len())?;
            self.each_known(values, run, &ends, |value, weight, rank| {
                if rank % 2 == 1 {
                    found.push((ordinal(value), weight));
                }
            })?;
            worker.listed(found.iter().copied())
        })?;
        let mut items = job.vector(marks.len() + inner.iter().map(Vec::len).sum::<usize>())?;
        // A closed cell's weight goes to the mark before it, which moves no quantile.
        items.extend(marks.iter().zip((1..).step_by(2)).map(|(&mark, cell): (_, usize)| {
            (ordinal(mark), weights[cell] + if is_opened(cell + 1) { 0 } else { weights[cell + 1] })
        }));
        items.extend(inner.into_iter().flatten());
        Ok((items, has_missing))
    }
}

/// The places of the weights within which one of `bins` equal parts of their sum begins.
fn holders(weights: impl Iterator<Item = u64> + Clone, bins: usize) -> impl Iterator<Item = usize> {
    let total = u128::from(weights.clone().sum::<u64>());
    let (mut upto, mut part) = (0, 0);
    weights.enumerate().filter_map(move |(place, weight)| {
        upto += u128::from(weight) * bins as u128;
        let before = part;
        while total * part < upto {
            part += 1;
        }
        (part > before).then_some(place)
    })
}

fn chosen(mut items: Vec<Item>, bins: usize) -> Vec<f64> {
    items.sort_unstable_by_key(|item| item.0);
    items.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        kept.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    let value = |place: usize| of_ordinal(items[place].0);
    let leasts: Vec<f64> = if items.len() <= bins {
        (0..items.len()).map(value).collect()
    } else {
        holders(items.iter().map(|item| item.1), bins).map(value).collect()
    };
    // Where float32 can tell two bins apart, a cut divides all numbers as it does their roundings.
    let cut = |pair: &[f64]| Some(least_alike(pair[1])).filter(|&cut| cut > pair[0]);
    leasts.windows(2).map(|pair| cut(pair).unwrap_or(pair[1])).collect()
}

/// The least number that float32 rounds as it does `value`.
fn least_alike(value: f64) -> f64 {
    let rounded = value as f32;
    let extended = |x: f32| f64::from(x).clamp(-2f64.powi(128), 2f64.powi(128));
    let between = (extended(rounded.next_down()) + extended(rounded)) / 2.0;
    let least = if between as f32 == rounded { between } else { between.next_up() };
    least.min(value)
}
