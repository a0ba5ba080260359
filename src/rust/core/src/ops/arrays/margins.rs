//! A summary of each row or column of a matrix, with the bits that R's function gives for it.

use crate::data::Source;
use crate::ops::scale::sums::without_gaps;
use crate::runtime::{Extended, GRAIN, Job};
use gpurs_array::{Result, named};

named! {
    pub enum Summary {
        Sum = "sum",
        Mean = "mean",
        Variance = "var",
        Deviation = "sd",
        Median = "median",
        Least = "min",
        Greatest = "max",
    }
}

/// Which zero R finds at a place among sorted values then depends on how it sorts.
pub fn has_negative_zero(values: &[f64]) -> bool {
    values.iter().any(|value| value.to_bits() == 1 << 63)
}

fn sum_about(values: &[f64], centre: Extended) -> Extended {
    let mut sum = Extended::default();
    sum.add_about(values, centre);
    sum
}

/// With the mean of the deviations added, unless the values are integers.
fn mean(values: &[f64], is_whole: bool) -> f64 {
    let count = Extended::of(values.len() as f64);
    let first = sum_about(values, Extended::default()) / count;
    if is_whole { first } else { first + sum_about(values, first) / count }.narrowed()
}

fn variance(values: &[f64]) -> f64 {
    let (mut sums, centre) = ([Extended::default(); 3], Extended::of(mean(values, false)));
    Extended::add_moments(&mut sums, [values; 2], [centre; 2]);
    sums[0].over(values.len() as f64 - 1.0)
}

impl Summary {
    /// Of two or more finite values, which it may reorder.
    fn of(self, values: &mut [f64], is_whole: bool) -> f64 {
        let extreme = |beats: fn(f64, f64) -> bool| {
            values
                .iter()
                .fold(values[0], |best, &value| if beats(value, best) { value } else { best })
        };
        match self {
            Self::Sum => sum_about(values, Extended::default()).narrowed(),
            Self::Mean => mean(values, is_whole),
            Self::Variance => variance(values),
            Self::Deviation => variance(values).sqrt(),
            Self::Least => extreme(|value, best| value < best),
            Self::Greatest => extreme(|value, best| value > best),
            Self::Median if has_negative_zero(values) => f64::NAN,
            Self::Median => {
                let (half, is_odd) = (values.len() / 2, values.len() % 2 == 1);
                let (lower, &mut upper, _) = values.select_nth_unstable_by(half, f64::total_cmp);
                let below = lower.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                if is_odd { upper } else { mean(&[below, upper], is_whole) }
            }
        }
    }
}

/// Sets a value for each line. It is NaN for one that is left to R: one that has values that are
/// not finite, or fewer than two.
pub fn summarise(
    job: &Job,
    (x, of_rows): (Source, bool),
    (summary, skips_gaps): (Summary, bool),
    out: &mut [f64],
) -> Result<()> {
    let (len, is_whole) = (if of_rows { x.cols() } else { x.rows() }, x.integers().is_some());
    // Rows are read several at a time, so that whole cache lines are used.
    let least = if of_rows { out.len().div_ceil(job.settings.threads).min(16) } else { 1 };
    job.try_each_chunk(out, (GRAIN / len).max(least), |worker, first, out| {
        let (mut lines, mut run) = (worker.zeroed::<f64>(len, out.len())?, vec![0.0; out.len()]);
        if of_rows {
            for col in worker.paced(0..len) {
                x.fill(col, first, &mut run);
                lines.chunks_exact_mut(len).zip(&run).for_each(|(line, &value)| line[col] = value);
            }
        } else {
            lines.chunks_exact_mut(len).zip(first..).for_each(|(line, col)| x.fill(col, 0, line));
        }
        for (out, line) in out.iter_mut().zip(lines.chunks_exact_mut(len)) {
            let known = if skips_gaps { without_gaps([&mut *line]) } else { len };
            let line = &mut line[..known];
            let is_plain =
                known > 1 && line.iter().fold(true, |all, value| all & (value.abs() < 1e150));
            *out = if is_plain { summary.of(line, is_whole) } else { f64::NAN };
        }
        Ok(())
    })
}
