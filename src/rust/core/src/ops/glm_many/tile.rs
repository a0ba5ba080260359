//! The arithmetic of a pass on the host, for a few rows that stay in the cache.

use super::basis::Basis;
use super::pass::{Layout, MARGIN, Sum};
use super::problem::{Problem, Role, Start, Survey};
use crate::data::Source;
use crate::ops::glm::step;
use crate::runtime::{Worker, simd};
use gpurs_array::{Result, ViewMut};
use std::ops::Range;

pub const HEIGHT: usize = 256;
/// The rows are padded to a multiple of this, with rows that every fit leaves out.
const STRIP: usize = 16;
/// Products are formed for this many columns by as many, whose sums fill the registers.
const BLOCK: usize = 3;

type Column = [f64; HEIGHT];

pub struct Tile<'a> {
    problem: &'a Problem<'a>,
    rows: Range<usize>,
    /// Those that are multiplied. See [`Layout`].
    columns: Vec<Column>,
    offset: Column,
    // The others are those of the fit at hand.
    values: Column,
    y: Column,
    prior: Column,
    eta: Column,
    pub weights: Column,
}

/// Sets `to` to these rows of `from`, and pads it.
#[inline(always)]
fn pad(to: &mut Column, from: &[f64], rows: &Range<usize>) {
    to[..rows.len()].copy_from_slice(&from[rows.clone()]);
    to[rows.len()..rows.len().next_multiple_of(STRIP)].fill(0.0);
}

impl<'a> Tile<'a> {
    pub fn new(worker: &Worker, problem: &'a Problem) -> Result<Self> {
        let (zeros, columns) = ([0.0; HEIGHT], worker.filled([0.0; HEIGHT], problem.width() + 1)?);
        let [offset, values, y, prior, eta, weights] = [zeros; 6];
        Ok(Self { problem, rows: 0..0, columns, offset, values, y, prior, eta, weights })
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.rows.len().next_multiple_of(STRIP).min(HEIGHT)
    }

    /// Goes to at most [`HEIGHT`] rows.
    pub fn go_to(&mut self, rows: Range<usize>) {
        pad(&mut self.offset, self.problem.offset, &rows);
        pad(&mut self.prior, self.problem.prior, &rows);
        if self.problem.role != Role::Response {
            pad(&mut self.y, self.problem.y, &rows);
        }
        self.rows = rows;
    }

    /// Assembles those rows of the basis, from the design on the host.
    #[inline(always)]
    pub fn load_basis(&mut self, x: Source, basis: &Basis) {
        let (len, shared) = (self.len(), &mut self.columns[..x.cols()]);
        for (col, column) in shared.iter_mut().enumerate() {
            x.fill(col, self.rows.start, &mut column[..self.rows.len()]);
            column[self.rows.len()..len].fill(0.0);
        }
        basis.replace(ViewMut::new(shared.as_flattened_mut(), HEIGHT, x.cols()).row_range(0..len));
    }

    /// Turns to the fit of a column of `values`. A row that it lacks gets no weight.
    #[inline(always)]
    pub fn load_fit(&mut self, values: Source, col: usize, shift: f64) {
        let (problem, len) = (self.problem, self.len());
        values.fill(col, self.rows.start, &mut self.values[..self.rows.len()]);
        self.values[self.rows.len()..len].fill(f64::NAN);
        pad(&mut self.prior, problem.prior, &self.rows);
        let is_weight = problem.role == Role::Weights;
        for (prior, &value) in self.prior[..len].iter_mut().zip(&self.values) {
            let factor = if is_weight { value } else { 1.0 };
            *prior = if value.is_nan() { 0.0 } else { *prior * factor };
        }
        match problem.role {
            Role::Response => {
                for row in 0..len {
                    self.y[row] = problem.preparation.response(self.values[row], self.prior[row]);
                }
            }
            Role::Predictor => {
                let added = &mut self.columns[problem.x.cols()][..len];
                for (added, &value) in added.iter_mut().zip(&self.values) {
                    *added = if value.is_nan() { 0.0 } else { value - shift };
                }
            }
            Role::Weights => {}
        }
    }

    /// Adds these rows to a fit's survey.
    #[inline(always)]
    pub fn survey(&self, [missing, used, fractional, least, greatest]: &mut Survey) {
        let seen = if self.problem.role == Role::Response { &self.y } else { &self.values };
        let mut counts = [0u64; 3];
        for row in 0..self.rows.len().min(HEIGHT) {
            let successes = self.prior[row] * self.y[row];
            counts[0] += u64::from(self.values[row].is_nan());
            counts[1] += u64::from(self.prior[row] != 0.0);
            counts[2] += u64::from((successes - successes.round_ties_even()).abs() > 0.001);
        }
        for (total, count) in [missing, used, fractional].into_iter().zip(counts) {
            *total += count as f64;
        }
        let (mut lows, mut highs) = ([*least; STRIP], [*greatest; STRIP]);
        let strips = seen[..self.len()].as_chunks::<STRIP>().0;
        for (seen, values) in strips.iter().zip(self.values.as_chunks::<STRIP>().0) {
            for k in 0..STRIP {
                let is_there = !values[k].is_nan();
                lows[k] = if is_there & (seen[k] < lows[k]) { seen[k] } else { lows[k] };
                highs[k] = if is_there & (seen[k] > highs[k]) { seen[k] } else { highs[k] };
            }
        }
        *least = lows.into_iter().fold(*least, f64::min);
        *greatest = highs.into_iter().fold(*greatest, f64::max);
    }

    #[inline(always)]
    fn predict(&mut self, point: Option<&[f64]>) {
        let (problem, len) = (self.problem, self.len());
        match (point, problem.start) {
            (Some(point), _) => {
                for (strip, eta) in
                    self.eta[..len].as_chunks_mut::<STRIP>().0.iter_mut().enumerate()
                {
                    let mut sums = [0.0; STRIP];
                    for (column, &factor) in self.columns.iter().zip(point) {
                        simd::add_multiple(
                            &mut sums,
                            factor,
                            &column.as_chunks::<STRIP>().0[strip],
                        );
                    }
                    simd::add_multiple(&mut sums, 1.0, &self.offset.as_chunks::<STRIP>().0[strip]);
                    *eta = sums;
                }
            }
            (None, Start::Predictors(eta)) => pad(&mut self.eta, eta, &self.rows),
            (None, _) => {
                for row in 0..len {
                    self.eta[row] = problem.preparation.mean(self.y[row], self.prior[row]);
                }
                problem.family.specialised(
                    #[inline(always)]
                    |family| {
                        for eta in &mut self.eta[..len] {
                            *eta = family.predictor(*eta);
                        }
                    },
                );
            }
        }
    }

    /// Sets the weights and the target at a point. Adds to all the sums but Pearson's.
    #[inline(always)]
    pub fn weigh(&mut self, point: Option<&[f64]>, sums: &mut [f64]) {
        self.predict(point);
        let (len, is_start) = (self.len(), point.is_none());
        let (mut deviances, mut targets) = ([0.0; HEIGHT], [0.0; HEIGHT]);
        let counts = self.problem.family.specialised(
            #[inline(always)]
            |family| {
                let mut counts = [0u64; 5];
                for row in 0..len {
                    let (y, prior, eta) = (self.y[row], self.prior[row], self.eta[row]);
                    let (mu, slope) = (family.mean(eta), family.slope(eta));
                    let variance = family.variance(mu);
                    let residual = step::working_residual(y, mu, slope);
                    let working =
                        step::working_response(prior, slope, eta, self.offset[row], residual);
                    let weight = step::working_weight(prior, slope, variance);
                    let (is_there, informs) =
                        (!self.values[row].is_nan(), step::informs(prior, slope));
                    let deviance = prior * family.deviance(y, mu);
                    deviances[row] = if is_there { deviance } else { 0.0 };
                    targets[row] = if is_start | !informs { working } else { residual };
                    self.weights[row] = weight;
                    counts[0] += u64::from(is_there & !family.is_valid(eta, mu));
                    counts[1] += u64::from(informs);
                    counts[2] += u64::from(step::is_unusable(prior, variance, working, weight));
                    counts[3] += u64::from(is_there & (mu < MARGIN));
                    counts[4] += u64::from(is_there & (mu > 1.0 - MARGIN));
                }
                counts
            },
        );
        self.columns[self.problem.width()][..len].copy_from_slice(&targets[..len]);
        sums[Sum::Deviance as usize] += simd::sum_of(&deviances[..len], |value| value);
        let counted = [Sum::Invalid, Sum::Informative, Sum::Unusable, Sum::Low, Sum::High];
        for (sum, count) in counted.into_iter().zip(counts) {
            sums[sum as usize] += count as f64;
        }
    }

    /// Adds to a record the weighted products of the columns from `first` on, and Pearson's sum.
    #[inline(always)]
    pub fn multiply(&self, first: usize, record: &mut [f64]) {
        let (layout, len) = (Layout::of(self.problem), self.len());
        let mut weighted = [[0.0; HEIGHT]; BLOCK];
        let mut end = layout.width + 1;
        while end > first {
            let cols = end.saturating_sub(BLOCK).max(first)..end;
            for (weighted, column) in weighted.iter_mut().zip(&self.columns[cols.clone()]) {
                for row in 0..len {
                    weighted[row] = self.weights[row] * column[row];
                }
            }
            let [a, b, c] = &weighted;
            match cols.len() {
                1 => self.add_products([a], cols.start, record),
                2 => self.add_products([a, b], cols.start, record),
                _ => self.add_products([a, b, c], cols.start, record),
            }
            end = cols.start;
        }
    }

    /// `weighted` stands for the columns from `first` on.
    #[inline(always)]
    fn add_products<const N: usize>(
        &self,
        weighted: [&Column; N],
        first: usize,
        record: &mut [f64],
    ) {
        const LANES: usize = 4;
        let layout = Layout::of(self.problem);
        for start in (0..first + N).step_by(BLOCK) {
            let others: [&Column; BLOCK] =
                std::array::from_fn(|k| &self.columns[(start + k).min(layout.width)]);
            let mut sums = [[[0.0; LANES]; BLOCK]; N];
            for at in 0..self.len() / LANES {
                for j in 0..N {
                    let left = weighted[j].as_chunks::<LANES>().0[at];
                    for i in 0..BLOCK {
                        let right = others[i].as_chunks::<LANES>().0[at];
                        for lane in 0..LANES {
                            sums[j][i][lane] += left[lane] * right[lane];
                        }
                    }
                }
            }
            // Seen through this, the sums stay in whole vectors until the loop has ended.
            for (sums, col) in std::hint::black_box(sums).iter().zip(first..) {
                for (lanes, other) in sums.iter().zip(start..=col) {
                    let is_pearson = other == layout.width;
                    let at = if is_pearson {
                        Sum::Pearson as usize
                    } else {
                        layout.column(col).start + other
                    };
                    record[at] += (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
                }
            }
        }
    }
}
