//! A sort that takes no memory and stops for an interrupt.

use crate::threads::GRAIN;
use crate::{Job, Result};

/// A number whose order is that of `value`. The two zeros are equal.
pub fn ordinal(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

/// Sorts distinct values. Long runs are partitioned here, and short ones are the library's.
pub fn sort<T: Copy + Ord>(job: &Job, mut values: &mut [T]) -> Result<()> {
    while values.len() > 16 * GRAIN {
        // Steps of the golden section sample any pattern evenly.
        let place =
            |k: usize| ((k as f64 * 0.618_033_988_75).fract() * values.len() as f64) as usize;
        let mut sample: [T; 101] = std::array::from_fn(|k| values[place(k)]);
        let (pivot, mut smaller) = (*sample.select_nth_unstable(50).1, 0);
        for run in crate::ranges(values.len(), GRAIN) {
            job.check()?;
            for index in run {
                values.swap(index, smaller);
                smaller += usize::from(values[smaller] < pivot);
            }
        }
        let (low, high) = values.split_at_mut(smaller);
        let (shorter, longer) = if low.len() < high.len() { (low, high) } else { (high, low) };
        sort(job, shorter)?;
        values = longer;
    }
    values.sort_unstable();
    job.check()
}
