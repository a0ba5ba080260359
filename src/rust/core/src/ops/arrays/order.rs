//! The order, ranks and order statistics of numbers that are not missing.
//!
//! Threads deal the values into buckets between sampled splitters, and then take a bucket each. The
//! sample decides only how evenly the work is shared.

use crate::runtime::sort::{ordinal, sort};
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Result, named, ranges};

const MOST_BUCKETS: usize = 256;

named! {
    /// Which of their ranks equal values get.
    pub enum Ties {
        Average = "average",
        First = "first",
        Last = "last",
        Least = "min",
        Greatest = "max",
    }
}

/// An `item(index)` for each of `len` values, in buckets of rising `key(index)`, and the buckets'
/// lengths. Equal keys share a bucket, in the order of their indices.
fn deal<T: Copy + Default + Send>(
    job: &Job,
    len: usize,
    key: impl Fn(usize) -> u64 + Sync,
    item: impl Fn(usize) -> T + Sync,
) -> Result<(Vec<T>, Vec<usize>)> {
    let count = (len / 2048).next_power_of_two().min(MOST_BUCKETS);
    // Steps of the golden section sample any pattern evenly.
    let place = |k: usize| ((k as f64 * 0.618_033_988_75).fract() * len as f64) as usize;
    let mut sample: Vec<u64> = (0..8 * count).map(|k| key(place(k))).collect();
    sample.sort_unstable();
    let bucket_of = |key: u64| {
        let halves = (0..count.ilog2()).rev().map(|bit| 1 << bit);
        halves.fold(0, |at, half| at + half * usize::from(sample[8 * (at + half)] <= key))
    };
    let (part, mut buckets) =
        (len.div_ceil(4 * job.settings.threads).max(GRAIN / 8), job.filled(0u8, len)?);
    let counts = job.map_items(buckets.chunks_mut(part), part, |worker, index, buckets| {
        let mut counts = vec![0usize; count];
        for (bucket, index) in worker.paced(buckets.iter_mut().zip(index * part..)) {
            *bucket = bucket_of(key(index)) as u8;
            counts[usize::from(*bucket)] += 1;
        }
        Ok(counts)
    })?;
    let mut items = job.vector(len)?;
    let mut rest = &mut items.spare_capacity_mut()[..len];
    let mut shares: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
    for bucket in 0..count {
        for (share, counts) in shares.iter_mut().zip(&counts) {
            share.push(rest.split_off_mut(..counts[bucket]).expect("a place for each").iter_mut());
        }
    }
    job.each(shares.into_iter().zip(ranges(len, part)), |worker, (mut share, indices)| {
        for index in worker.paced(indices) {
            share[usize::from(buckets[index])].next().expect("a place for each").write(item(index));
        }
        Ok(())
    })?;
    // SAFETY: the shares cover the items, and each was as long as the count of what was dealt to it.
    unsafe { items.set_len(len) };
    Ok((items, (0..count).map(|bucket| counts.iter().map(|of| of[bucket]).sum()).collect()))
}

/// Consecutive parts of those lengths, each with the place where it starts.
fn parts<'a, T>(mut values: &'a mut [T], lengths: &[usize]) -> Vec<(usize, &'a mut [T])> {
    let len = values.len();
    let part =
        |&count: &usize| (len - values.len(), values.split_off_mut(..count).expect("a part"));
    lengths.iter().map(part).collect()
}

/// Pairs of a key and an index in rising order, each as one number, and the lengths of their buckets.
fn sorted(job: &Job, x: &[f64], is_falling: bool) -> Result<(Vec<u128>, Vec<usize>)> {
    let key = |index: usize| ordinal(if is_falling { -x[index] } else { x[index] });
    let pair = |index: usize| u128::from(key(index)) << 64 | index as u128;
    let (mut pairs, lengths) = deal(job, x.len(), key, pair)?;
    job.each(parts(&mut pairs, &lengths).into_iter(), |worker, (_, bucket)| {
        if bucket.is_sorted() { Ok(()) } else { sort(worker, bucket) }
    })?;
    Ok((pairs, lengths))
}

/// Sets the positions of the values in their order, counted from one. Ties keep theirs.
pub fn order(job: &Job, x: &[f64], is_falling: bool, out: &mut [i32]) -> Result<()> {
    let (pairs, _) = sorted(job, x, is_falling)?;
    job.each_chunk(out, GRAIN, |first, out| {
        out.iter_mut().zip(&pairs[first..]).for_each(|(out, &pair)| *out = pair as i32 + 1);
    })
}

pub fn rank(job: &Job, x: &[f64], ties: Ties, out: &mut [f64]) -> Result<()> {
    let (pairs, _) = sorted(job, x, false)?;
    let len = out.len().div_ceil(job.settings.threads).max(GRAIN);
    // Each thread reads all pairs, which is quick beside the scattered writes that are its own.
    job.try_each_chunk(out, len, |worker, first, out| {
        let mut before = 0;
        for run in worker.paced(pairs.chunk_by(|a, b| a >> 64 == b >> 64)) {
            for (k, &pair) in run.iter().enumerate() {
                if let Some(out) = out.get_mut((pair as usize).wrapping_sub(first)) {
                    let twice = match ties {
                        Ties::Average => run.len() + 1,
                        Ties::First => 2 * (k + 1),
                        Ties::Last => 2 * (run.len() - k),
                        Ties::Least => 2,
                        Ties::Greatest => 2 * run.len(),
                    };
                    *out = (2 * before + twice) as f64 / 2.0;
                }
            }
            before += run.len();
        }
        Ok(())
    })
}

/// The values that sorting would put at these places, counted from zero.
pub fn select(job: &Job, x: &[f64], places: &[usize]) -> Result<Vec<f64>> {
    let (mut values, lengths) = deal(job, x.len(), |index| ordinal(x[index]), |index| x[index])?;
    job.each(parts(&mut values, &lengths).into_iter(), |_, (first, bucket)| {
        let mut own = places.iter().filter(|place| (first..first + bucket.len()).contains(place));
        match (own.next(), own.next()) {
            (None, _) => (),
            (Some(place), None) => _ = bucket.select_nth_unstable_by(place - first, f64::total_cmp),
            _ => bucket.sort_unstable_by(f64::total_cmp),
        }
        Ok(())
    })?;
    job.listed(places.iter().map(|&place| values[place]))
}
