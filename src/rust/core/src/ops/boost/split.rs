//! The best split of a node, from its histogram. Only the host does this, whoever made the sums.

use super::objective::Pair;
use super::table::Predictor;
use super::tree::Rule;

/// The most levels on the side of a split that the missing values are not on.
const MOST_LEVELS: usize = 63;
/// A gain that is less than this share of the children's scores is rounding.
const NOISE: f64 = 1e-13;

/// These have xgboost's meanings.
#[derive(Clone, Copy)]
pub struct Penalties {
    pub min_child_weight: f64,
    pub lambda: f64,
    pub alpha: f64,
    pub gamma: f64,
    /// Zero is no limit.
    pub max_delta_step: f64,
}

pub struct Split {
    pub predictor: usize,
    pub rule: Rule,
    pub gain: f64,
    /// The sums of the rows that go to the right.
    pub right: Pair,
}

#[inline(always)]
pub fn plus(a: Pair, b: Pair) -> Pair {
    [a[0] + b[0], a[1] + b[1]]
}

#[inline(always)]
pub fn minus(a: Pair, b: Pair) -> Pair {
    [a[0] - b[0], a[1] - b[1]]
}

/// Judges the sums of one round.
pub struct Judge {
    penalties: Penalties,
    /// What one stands for in a gradient and in a curvature.
    units: [f64; 2],
    /// The least curvature of a child, in those units.
    least: i64,
}

impl Judge {
    pub fn new(penalties: Penalties, scales: [f64; 2]) -> Self {
        let least = ((penalties.min_child_weight * scales[1]).ceil() as i64).max(1);
        Self { penalties, units: scales.map(f64::recip), least }
    }

    pub fn cover(&self, sums: Pair) -> f64 {
        sums[1] as f64 * self.units[1]
    }

    pub fn can_split(&self, sums: Pair) -> bool {
        sums[1] / 2 >= self.least
    }

    /// The best step for some rows, and twice what it takes off their penalised loss.
    #[inline(always)]
    fn step(&self, sums: Pair) -> (f64, f64) {
        let Penalties { lambda, alpha, max_delta_step: most, .. } = self.penalties;
        let gradient = sums[0] as f64 * self.units[0];
        let pull = (gradient.abs() - alpha).max(0.0).copysign(-gradient);
        let curvature = self.cover(sums) + lambda;
        let step = pull / curvature;
        if most == 0.0 || step.abs() <= most {
            return (step, step * pull);
        }
        let step = most.copysign(step);
        (step, step * (2.0 * pull - curvature * step))
    }

    /// Rows that are too light for a leaf take no step.
    pub fn value(&self, sums: Pair) -> f64 {
        if sums[1] < self.least { 0.0 } else { self.step(sums).0 }
    }

    /// The scores of both sides together, or zero if either is too light.
    #[inline(always)]
    fn score(&self, side: Pair, total: Pair) -> f64 {
        let other = minus(total, side);
        if side[1].min(other[1]) < self.least {
            0.0
        } else {
            self.step(side).1 + self.step(other).1
        }
    }

    /// The best split on one predictor, whose `histogram` has the sums of each code.
    pub fn best(
        &self,
        (number, predictor): (usize, Predictor),
        histogram: &[Pair],
        total: Pair,
    ) -> Option<Split> {
        let (bins, missing) = histogram.split_at(predictor.bins);
        let (score, right, rule) = if predictor.is_factor {
            self.of_levels(bins, total)
        } else {
            self.of_bins(bins, missing.first().copied().unwrap_or_default(), total)
        };
        let gain = score - self.step(total).1;
        let is_worth = score > 0.0 && gain > NOISE * score && gain >= self.penalties.gamma;
        is_worth.then_some(Split { predictor: number, rule, gain, right })
    }

    /// If the node has no missing values, later ones will follow its heavier side.
    fn of_bins(&self, bins: &[Pair], missing: Pair, total: Pair) -> (f64, Pair, Rule) {
        let has_missing = missing[1] > 0;
        let (mut best, mut chosen) = (self.score(missing, total), (0, missing, false));
        let mut below = [0; 2];
        for (&sums, next) in bins.iter().zip(1..).filter(|(sums, _)| sums[1] > 0) {
            below = plus(below, sums);
            let mut consider = |left: Pair, sends_missing_right: bool| {
                let score = self.score(left, total);
                if score > best {
                    (best, chosen) = (score, (next, left, sends_missing_right));
                }
            };
            consider(below, true);
            if has_missing {
                consider(plus(below, missing), false);
            }
        }
        let (bin, left, sends_missing_right) = chosen;
        let right = minus(total, left);
        let missing = if has_missing { sends_missing_right } else { right[1] > left[1] };
        (best, right, Rule::From { bin, missing })
    }

    /// Orders the levels by their own steps, and tries those at either end against all else. Of two
    /// sets that divide the rows alike, the lighter is taken.
    fn of_levels(&self, bins: &[Pair], total: Pair) -> (f64, Pair, Rule) {
        let mut levels: Vec<(f64, u16)> = bins
            .iter()
            .enumerate()
            .map(|(code, &sums)| (self.value(sums) + 0.0, code as u16))
            .collect();
        let order = |a: &(f64, u16), b: &(f64, u16)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        if let Some(middle) = levels.len().checked_sub(2 * MOST_LEVELS + 1) {
            levels.select_nth_unstable_by(MOST_LEVELS, order);
            levels[MOST_LEVELS..].select_nth_unstable_by(middle, order);
            levels.drain(MOST_LEVELS..=MOST_LEVELS + middle);
        }
        levels.sort_unstable_by(order);
        let (mut best, mut right, mut chosen) = (0.0, [0; 2], Vec::new());
        for _ in 0..2 {
            let (mut sums, mut count) = ([0; 2], 0);
            for (&(_, code), taken) in levels.iter().zip(1..=MOST_LEVELS) {
                sums = plus(sums, bins[usize::from(code)]);
                let score = self.score(sums, total);
                if score > best || (score == best && sums[1] < right[1]) {
                    (best, right, count) = (score, sums, taken);
                }
            }
            if count > 0 {
                chosen = levels[..count].iter().map(|level| level.1).collect();
            }
            levels.reverse();
        }
        chosen.sort_unstable();
        (best, right, Rule::Among(chosen))
    }
}
