//! The families: each row's loss and its first two derivatives, and the sums of those.
//!
//! `boost.cu` does the same arithmetic in the same order, so both devices get the same bits.

use super::table::Table;
use crate::runtime::elementary::{exp, ln};
use crate::runtime::random::uniform;
use crate::runtime::{Job, simd};
use gpurs_array::{Kind, Result, named, ranges};
use gpurs_cuda::Grid;

named! {
    pub enum Family {
        Gaussian = "gaussian",
        Binomial = "binomial",
        Poisson = "poisson",
    }
}

/// The rows of a tile, whose sums have a fixed order.
pub const TILE: usize = 8192;
/// A binomial row never has less curvature.
pub const LEAST_CURVATURE: f64 = 1e-16;

/// A gradient and a curvature in fixed point. Until a round's scale is known, the bits of two
/// doubles.
pub type Pair = [i64; 2];

/// Sums of the losses, of the sizes of the gradients, and of the curvatures.
pub type Totals = [f64; 3];

/// Rows with their responses. Weights and offsets may be empty, and so may responses for a
/// prediction.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub table: Table<'a>,
    pub y: &'a [f64],
    pub weights: &'a [f64],
    pub offset: &'a [f64],
}

/// What a pass over the rows needs to know of its round.
#[derive(Clone, Copy)]
pub struct Objective {
    pub family: Family,
    /// Multiplies a Poisson row's curvature, which shortens the steps.
    pub damping: f64,
    /// The chance that a row has a say in the tree, and where the round's random numbers begin.
    pub share: f64,
    pub key: usize,
}

impl Family {
    /// The mean, its slope, and half the deviance but for a term in `y` alone.
    #[inline(always)]
    fn at(self, eta: f64, y: f64) -> [f64; 3] {
        match self {
            Self::Gaussian => [eta, 1.0, 0.5 * (eta - y) * (eta - y)],
            Self::Binomial => {
                let odds = exp(-eta.abs());
                let greater = 1.0 / (1.0 + odds);
                let mean = if eta < 0.0 { odds * greater } else { greater };
                let slope = (odds * greater * greater).max(LEAST_CURVATURE);
                [mean, slope, ln(1.0 + odds) + (eta.max(0.0) - y * eta)]
            }
            Self::Poisson => {
                let mean = exp(eta);
                [mean, mean, mean - y * eta]
            }
        }
    }

    /// That term.
    fn saturated(self, y: f64) -> f64 {
        let times_log = |x: f64| if x > 0.0 { x * ln(x) } else { 0.0 };
        match self {
            Self::Gaussian => 0.0,
            Self::Binomial => times_log(y) + times_log(1.0 - y),
            Self::Poisson => times_log(y) - y,
        }
    }
}

impl Objective {
    /// The totals of a tile that begins at row `start`. Sets its `pairs`, unless there are none.
    pub fn assess(self, sample: &Sample, start: usize, eta: &[f64], pairs: &mut [Pair]) -> Totals {
        const LANES: usize = Grid::THREADS;
        let mut lanes = [[0.0; LANES]; 3];
        for rows in ranges(eta.len(), LANES) {
            let own = start + rows.start..start + rows.end;
            let weights = sample.weights.get(own.clone()).unwrap_or(&[1.0; LANES]);
            let (eta, y) = (&eta[rows.clone()], &sample.y[own.clone()]);
            let mut found = [[0.0; LANES]; 3];
            let [losses, gradients, curvatures] = &mut found;
            simd::vectorised(
                #[inline(always)]
                || {
                    macro_rules! of {
                        ($family:expr) => {
                            for k in 0..eta.len().min(y.len()).min(weights.len()).min(LANES) {
                                let [mean, slope, loss] = $family.at(eta[k], y[k]);
                                losses[k] = weights[k] * loss;
                                gradients[k] = weights[k] * (mean - y[k]);
                                curvatures[k] = weights[k] * slope * self.damping;
                            }
                        };
                    }
                    match self.family {
                        Family::Gaussian => of!(Family::Gaussian),
                        Family::Binomial => of!(Family::Binomial),
                        Family::Poisson => of!(Family::Poisson),
                    }
                },
            );
            for (k, row) in own.enumerate().filter(|_| self.share < 1.0) {
                let is_drawn = uniform(0, self.key + row) < self.share;
                gradients[k] = if is_drawn { gradients[k] } else { 0.0 };
                curvatures[k] = if is_drawn { curvatures[k] } else { 0.0 };
            }
            for (k, pair) in pairs.get_mut(rows).unwrap_or_default().iter_mut().enumerate() {
                *pair = [gradients[k].to_bits() as i64, curvatures[k].to_bits() as i64];
            }
            for k in 0..LANES {
                lanes[0][k] += losses[k];
                lanes[1][k] += gradients[k].abs();
                lanes[2][k] += curvatures[k];
            }
        }
        lanes.map(|mut lanes| lanes.chunks_mut(32).map(warp_sum).sum())
    }
}

fn warp_sum(lanes: &mut [f64]) -> f64 {
    for step in [16, 8, 4, 2, 1] {
        (0..step).for_each(|lane| lanes[lane] += lanes[lane + step]);
    }
    lanes[0]
}

/// The sums of some lists of values, in their order.
pub fn added<const N: usize>(parts: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|k| parts.iter().map(|part| part[k]).sum())
}

/// Powers of two that bring the totals of gradients and curvatures to at most 2^62.
pub fn scales([_, gradients, curvatures]: Totals) -> [f64; 2] {
    let exponent = |total: f64| (total.to_bits() >> 52 & 0x7ff) as i64 - 1023;
    let scale = |total| f64::from_bits((((61 - exponent(total)).min(1000) + 1023) as u64) << 52);
    [gradients, curvatures].map(scale)
}

/// A pair in fixed point. A row that has any curvature keeps some.
#[inline(always)]
pub fn fixed(pair: Pair, scales: [f64; 2]) -> Pair {
    let [gradient, curvature] = [0, 1].map(|k| f64::from_bits(pair[k] as u64) * scales[k]);
    [gradient as i64, (curvature as i64).max(i64::from(pair[1] > 0))]
}

impl Sample<'_> {
    /// The weighted sums of `term(y, offset)`, whatever the number of threads.
    fn sums<const N: usize>(
        &self,
        job: &Job,
        term: impl Fn(f64, f64) -> [f64; N] + Sync,
    ) -> Result<[f64; N]> {
        let mut parts = job.filled([0.0; N], self.y.len().div_ceil(TILE))?;
        job.each_chunk(&mut parts, 1, |tile, part| {
            part[0] =
                (tile * TILE..self.y.len().min((tile + 1) * TILE)).fold([0.0; N], |sums, row| {
                    let terms = term(self.y[row], self.offset.get(row).copied().unwrap_or(0.0));
                    let weight = self.weights.get(row).unwrap_or(&1.0);
                    std::array::from_fn(|k| sums[k] + weight * terms[k])
                });
        })?;
        Ok(added(&parts))
    }

    /// A function that gives the mean deviance from a pass's totals.
    pub fn deviance(&self, job: &Job, family: Family) -> Result<impl Fn(Totals) -> f64 + use<>> {
        let [weight, saturated] = self.sums(job, |y, _| [1.0, family.saturated(y)])?;
        Ok(move |[loss, ..]: Totals| (2.0 * (loss + saturated) / weight).clamp(0.0, f64::INFINITY))
    }

    /// The constant that fits best, beside the offsets.
    pub fn intercept(&self, job: &Job, family: Family) -> Result<f64> {
        let [weight, y, rest, offset] = self.sums(job, |y, offset| [1.0, y, 1.0 - y, offset])?;
        let link = match family {
            Family::Gaussian => return Ok((y - offset) / weight),
            Family::Binomial => ln(y) - ln(rest),
            Family::Poisson => ln(y) - ln(weight),
        };
        if y == 0.0 || (family == Family::Binomial && rest == 0.0) {
            let message = format!("the response is {} in every row", u8::from(y > 0.0));
            return Err(Kind::Input.error(message + ", so there is nothing to learn"));
        }
        if self.offset.is_empty() {
            return Ok(link);
        }
        // Newton's method, within bounds that close in on the root.
        let ends = [f64::INFINITY, f64::NEG_INFINITY];
        let [least, most] = self.offset.iter().fold(ends, |[a, b], &x| [a.min(x), b.max(x)]);
        let (mut bounds, mut point) = ([link - most, link - least], link - offset / weight);
        for _ in 0..200 {
            let [mean, slope, _] = self.sums(job, |y, offset| family.at(point + offset, y))?;
            bounds[usize::from(mean > y)] = point;
            let step = ln(y / mean) * mean / slope;
            if step.abs() < 1e-9 {
                return Ok(point + step);
            }
            let is_within = point + step > bounds[0] && point + step < bounds[1];
            point = if is_within { point + step } else { (bounds[0] + bounds[1]) / 2.0 };
        }
        Ok(point)
    }
}
