//! A sort that takes no memory and stops for an interrupt.

use super::worker::{GRAIN, Worker};
use gpurs_array::{Result, ranges};

/// A number whose order is that of `value`. The two zeros are equal.
pub fn ordinal(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

pub fn of_ordinal(ordinal: u64) -> f64 {
    f64::from_bits(if ordinal >> 63 == 1 { ordinal ^ 1 << 63 } else { !ordinal })
}

/// Sorts distinct values. Long runs are partitioned here, and short ones are the library's.
pub fn sort<T: Copy + Ord>(worker: &Worker, mut values: &mut [T]) -> Result<()> {
    while values.len() > 16 * GRAIN {
        // Steps of the golden section sample any pattern evenly.
        let place =
            |k: usize| ((k as f64 * 0.618_033_988_75).fract() * values.len() as f64) as usize;
        let mut sample: [T; 101] = std::array::from_fn(|k| values[place(k)]);
        let (pivot, mut smaller) = (*sample.select_nth_unstable(50).1, 0);
        for run in ranges(values.len(), GRAIN) {
            worker.check()?;
            for index in run {
                values.swap(index, smaller);
                smaller += usize::from(values[smaller] < pivot);
            }
        }
        let (low, high) = values.split_at_mut(smaller);
        let (shorter, longer) = if low.len() < high.len() { (low, high) } else { (high, low) };
        sort(worker, shorter)?;
        values = longer;
    }
    values.sort_unstable();
    worker.check()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::uniform;

    #[test]
    fn long_runs_sort_as_the_library_sorts_them() {
        let value = |index: usize| (20.0 * uniform(0, index)).floor() - 10.0;
        let mut values: Vec<_> =
            (0..17 * GRAIN).map(|index| (ordinal(value(index)), index)).collect();
        let mut expected: Vec<usize> = (0..values.len()).collect();
        expected.sort_by(|&a, &b| value(a).total_cmp(&value(b)));
        sort(&Worker::helping(Default::default()), &mut values).unwrap();
        assert!(values.iter().map(|pair| pair.1).eq(expected));
    }
}
