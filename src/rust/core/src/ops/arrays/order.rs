//! The order and the ranks of numbers that are not missing.
//!
//! Threads deal the values into buckets between sampled splitters, and then sort a bucket each. The
//! sample decides only how evenly the work is shared.

use crate::runtime::sort::{ordinal, sort};
use crate::runtime::{GRAIN, Job, Worker};
use gpurs_array::{Result, named, ranges};
use std::hint::select_unpredictable;

const MOST_BUCKETS: usize = 256;

named! {
    /// Which of their ranks equal values get.
    pub enum Ties {
        Average = "average",
        First = "first",
        Last = "last",
        Least = "min",
        Greatest = "max",
        /// Their place among the distinct values.
        Dense = "dense",
    }
}

/// The keys of `count` of `len` values, in order. Steps of the golden section sample any pattern
/// evenly.
pub fn sorted_sample(len: usize, count: usize, key: impl Fn(usize) -> u64) -> Vec<u64> {
    let place = |k: usize| ((k as f64 * 0.618_033_988_75).fract() * len as f64) as usize;
    let mut sample: Vec<u64> = (0..count).map(|k| key(place(k))).collect();
    sample.sort_unstable();
    sample
}

/// A key and then an index, as one number.
type Pair = u128;

pub fn key_of(pair: Pair) -> u64 {
    (pair >> 64) as u64
}

/// The pairs of `len` values in buckets of rising keys, and the buckets' lengths. Equal keys share
/// a bucket, in the order of their indices.
fn deal(
    job: &Job,
    len: usize,
    key: impl Fn(usize) -> u64 + Sync,
) -> Result<(Vec<Pair>, Vec<usize>)> {
    let count = (len / 4096).next_power_of_two().min(MOST_BUCKETS);
    let sample = sorted_sample(len, 8 * count, &key);
    let splitters: [u64; MOST_BUCKETS] = std::array::from_fn(|k| sample[8 * (k % count)]);
    let part = len.div_ceil(4 * job.settings.threads).max(GRAIN / 8);
    let mut buckets = job.filled(0u8, len)?;
    let counts = job.map_items(buckets.chunks_mut(part), part, |worker, index, buckets| {
        let mut counts = [0usize; MOST_BUCKETS];
        // The searches of a few keys go side by side, since each step waits for its last.
        for (buckets, first) in worker.paced(buckets.chunks_mut(8).zip((index * part..).step_by(8)))
        {
            let keys: [u64; 8] = std::array::from_fn(|k| key((first + k).min(len - 1)));
            let mut found = [0u8; 8];
            for half in (0..count.ilog2()).rev().map(|bit| 1u8 << bit) {
                for (at, key) in found.iter_mut().zip(keys) {
                    *at = select_unpredictable(
                        splitters[usize::from(*at | half)] <= key,
                        *at | half,
                        *at,
                    );
                }
            }
            for (bucket, found) in buckets.iter_mut().zip(found) {
                *bucket = found;
                counts[usize::from(found)] += 1;
            }
        }
        Ok(counts.to_vec())
    })?;
    let mut pairs = job.vector(len)?;
    let mut rest = &mut pairs.spare_capacity_mut()[..len];
    let mut shares: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
    for bucket in 0..count {
        for (share, counts) in shares.iter_mut().zip(&counts) {
            share.push(rest.split_off_mut(..counts[bucket]).expect("a place for each").iter_mut());
        }
    }
    job.each(shares.into_iter().zip(ranges(len, part)), |worker, (mut share, indices)| {
        for index in worker.paced(indices) {
            let place = share[usize::from(buckets[index])].next().expect("a place for each");
            place.write(Pair::from(key(index)) << 64 | index as Pair);
        }
        Ok(())
    })?;
    // SAFETY: the shares cover the pairs, and each was as long as the count of what was dealt to
    // it.
    unsafe { pairs.set_len(len) };
    Ok((pairs, (0..count).map(|bucket| counts.iter().map(|of| of[bucket]).sum()).collect()))
}

/// A bucket's keys are about evenly spread, so their leading bits put most in their places.
fn sort_bucket(worker: &Worker, bucket: &mut [Pair]) -> Result<()> {
    if bucket.is_sorted() {
        return Ok(());
    }
    let keys = || bucket.iter().map(|pair| (pair >> 64) as u64);
    let (least, most) =
        keys().fold((u64::MAX, 0), |(least, most), key| (key.min(least), key.max(most)));
    let bits = bucket.len().ilog2().min(16);
    let shift = (64 - (most - least).leading_zeros()).saturating_sub(bits);
    let slot = |pair: Pair| ((key_of(pair) - least) >> shift) as usize;
    let mut ends = worker.filled(0u32, 1 << bits)?;
    bucket.iter().for_each(|&pair| ends[slot(pair)] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for pair in worker.listed(bucket.iter().copied())? {
        bucket[ends[slot(pair)] as usize] = pair;
        ends[slot(pair)] += 1;
    }
    let mut start = 0;
    for end in ends {
        match &mut bucket[start..end as usize] {
            [] | [_] => (),
            run if run.len() <= GRAIN => run.sort_unstable(),
            run => sort(worker, run)?,
        }
        start = end as usize;
    }
    Ok(())
}

/// The pairs of the values, in their order.
pub fn sorted(job: &Job, x: &[f64], is_falling: bool) -> Result<Vec<Pair>> {
    let sign = if is_falling { -1.0 } else { 1.0 };
    let (mut pairs, lengths) = deal(job, x.len(), |index| ordinal(sign * x[index]))?;
    let mut rest = &mut pairs[..];
    job.each(lengths.iter().map(|&len| rest.split_off_mut(..len).expect("a bucket")), sort_bucket)?;
    Ok(pairs)
}

/// Sets the positions of the values in their order, counted from one. Ties keep theirs.
pub fn order(job: &Job, x: &[f64], is_falling: bool, out: &mut [i32]) -> Result<()> {
    let pairs = sorted(job, x, is_falling)?;
    job.each_chunk(out, GRAIN, |first, out| {
        out.iter_mut().zip(&pairs[first..]).for_each(|(out, &pair)| *out = pair as i32 + 1);
    })
}

pub fn rank(job: &Job, x: &[f64], ties: Ties, out: &mut [f64]) -> Result<()> {
    let pairs = sorted(job, x, false)?;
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
                        Ties::Least | Ties::Dense => 2,
                        Ties::Greatest => 2 * run.len(),
                    };
                    *out = (2 * before + twice) as f64 / 2.0;
                }
            }
            before += if ties == Ties::Dense { 1 } else { run.len() };
        }
        Ok(())
    })
}
