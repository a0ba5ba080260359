//! What a device does with the rows of a sample, and the plan of its histograms.

use super::objective::{Objective, Pair, Sample, Totals};
use super::table::{Layout, Predictor};
use super::tree::Routes;
use crate::data::Matrix;
use gpurs_array::Result;
use std::ops::Range;

/// Holds samples on a device.
pub trait Device<'a> {
    type Rows: Rows;

    /// The linear predictors start from `intercept` and the offsets. Only rows that are to `grow`
    /// trees have gradients.
    fn hold(&self, sample: Sample<'a>, intercept: f64, grows: bool) -> Result<Self::Rows>;
}

/// The rows of a node are a span of a list, of which even and odd depths have one each. Those of
/// the root are in their own order. All sums are of whole numbers, so any order gives the same.
pub trait Rows {
    /// Adds the values of some trees to the linear predictors.
    fn advance(&mut self, routes: &Routes) -> Result<()>;
    fn linear_predictors(&self) -> Result<Matrix>;
    /// Finds the loss, and the gradients and curvatures.
    fn assess(&mut self, objective: Objective) -> Result<Totals>;
    /// Puts those in fixed point.
    fn fix(&mut self, scales: [f64; 2]) -> Result<()>;
    /// Sets the histogram of each node.
    fn sum(&mut self, nodes: Level, plan: &Plan, histograms: &mut [Vec<Pair>]) -> Result<()>;
    /// Sends each node's rows through its step, to the same span of the next depth. Gives the
    /// number that go left, and so come first.
    fn divide(&mut self, nodes: Level, routes: &Routes) -> Result<Vec<usize>>;
}

/// Nodes of one depth, whose spans rise.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub depth: usize,
    pub spans: &'a [Range<usize>],
}

impl Level<'_> {
    pub fn rows(self) -> usize {
        self.spans.iter().map(Range::len).sum()
    }
}

/// A predictor that a tree may use.
pub struct Slot {
    pub number: usize,
    pub predictor: Predictor,
    /// Its first byte in a row, and its first place in a histogram.
    pub place: usize,
    pub start: usize,
}

/// The part of a histogram that some neighbouring slots fill.
pub fn span_of(slots: &[Slot]) -> Range<usize> {
    let last = &slots[slots.len() - 1];
    slots[0].start..last.start + last.predictor.codes()
}

/// The slots of a tree, in the order of their bytes.
pub struct Plan {
    pub slots: Vec<Slot>,
    /// The length of a histogram.
    pub len: usize,
}

impl Plan {
    pub fn new(layout: &Layout, mut numbers: Vec<usize>) -> Self {
        numbers.sort_unstable_by_key(|&number| layout.places[number]);
        let mut len = 0;
        let slot = |number: usize| {
            let (predictor, start) = (layout.predictors[number], len);
            len += predictor.codes();
            Slot { number, predictor, place: layout.places[number], start }
        };
        Self { slots: numbers.into_iter().map(slot).collect(), len }
    }

    /// Runs of the slots of at most `most_words` whole words. Each has at most `most_sums`, unless
    /// it is a single word.
    pub fn groups(&self, most_sums: usize, most_words: usize) -> Vec<&[Slot]> {
        let (mut groups, mut run, mut words) = (Vec::new(), 0..0, 0);
        for word in by_word(&self.slots) {
            let longer = &self.slots[run.start..run.end + word.len()];
            if words == most_words || (words > 0 && span_of(longer).len() > most_sums) {
                groups.push(&self.slots[run.clone()]);
                (run.start, words) = (run.end, 0);
            }
            (run.end, words) = (run.end + word.len(), words + 1);
        }
        groups.push(&self.slots[run]);
        groups
    }
}

pub fn by_word(slots: &[Slot]) -> impl Iterator<Item = &[Slot]> {
    slots.chunk_by(|a, b| a.place / 4 == b.place / 4)
}
