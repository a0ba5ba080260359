//! Sums of rows by group, gathered over many calls, on the host.
//!
//! The groups are spread over shards by their keys. Threads first sort blocks of rows by shard, and
//! then take a shard each. A group's rows are so added in their own order, on any number of threads.

mod shard;
#[cfg(test)]
mod tests;

pub use shard::Key;

use crate::data::{Matrix, Source};
use crate::runtime::{GRAIN, Job, Worker};
use gpurs_array::{Result, ranges};
use shard::{SHARDS, Shard, shard_of};
use std::ops::Range;

/// The values in a block, and the blocks that are held at once.
const BLOCK: usize = 1 << 15;
const ROUND: usize = 64;

/// Some rows in the order of their shards. Those of shard `k` begin at `starts[k]`.
#[derive(Default)]
struct Block {
    starts: Vec<usize>,
    keys: Vec<(Key, usize)>,
    /// Row after row.
    values: Vec<f64>,
}

impl Block {
    fn new(
        worker: &Worker,
        x: &Source,
        rows: Range<usize>,
        key_of: impl Fn(usize) -> Key,
    ) -> Result<Self> {
        let mut starts = vec![0; SHARDS + 1];
        rows.clone().for_each(|row| starts[shard_of(key_of(row)) + 1] += 1);
        (0..SHARDS).for_each(|shard| starts[shard + 1] += starts[shard]);
        let (mut next, mut keys) = (starts.clone(), vec![(Key::default(), 0); rows.len()]);
        let place_of = |row| {
            let key = key_of(row);
            let next = &mut next[shard_of(key)];
            keys[*next] = (key, row);
            std::mem::replace(next, *next + 1) * x.cols()
        };
        let places: Vec<usize> = rows.clone().map(place_of).collect();
        let mut values = worker.filled(0.0, rows.len() * x.cols())?;
        for col in 0..x.cols() {
            x.read(col, rows.clone(), |first, run| {
                let places = &places[first - rows.start..];
                run.iter().zip(places).for_each(|(&value, place)| values[place + col] = value);
            });
        }
        Ok(Self { starts, keys, values })
    }
}

pub struct GroupSums {
    width: usize,
    shards: Vec<Shard>,
    /// The order in which the groups were announced: a shard, and some of its groups.
    order: Vec<(usize, Range<usize>)>,
}

impl GroupSums {
    pub fn new(width: usize) -> Self {
        Self { width, shards: (0..SHARDS).map(|_| Shard::default()).collect(), order: Vec::new() }
    }

    /// Adds each row of `x` to the group of its key. Returns a row of each group that is new.
    pub fn add(
        &mut self,
        job: &Job,
        x: Source,
        key_of: impl Fn(usize) -> Key + Sync,
    ) -> Result<Vec<usize>> {
        assert_eq!(x.cols(), self.width, "a column for each sum");
        let (x, width) = (x.on_host(job)?, self.width);
        let (height, mut firsts) = ((BLOCK / (width + 4)).max(16), job.vector(x.rows())?);
        for round in ranges(x.rows(), ROUND * height) {
            let blocks = job.map_items(ranges(round.len(), height), GRAIN, |worker, _, rows| {
                Block::new(worker, &x, round.start + rows.start..round.start + rows.end, &key_of)
            })?;
            let steps = round.len() * (width + 64) / SHARDS;
            let found = job.map_items(self.shards.iter_mut(), steps, |worker, number, shard| {
                let mut firsts = Vec::new();
                for Block { starts, keys, values } in &blocks {
                    let (from, to) = (starts[number], starts[number + 1]);
                    shard.add(
                        worker,
                        &keys[from..to],
                        &values[from * width..to * width],
                        &mut firsts,
                    )?;
                }
                Ok(firsts)
            })?;
            for (number, new) in found.into_iter().enumerate().filter(|pair| !pair.1.is_empty()) {
                let count = self.shards[number].count();
                self.order.push((number, count - new.len()..count));
                firsts.extend(new);
            }
        }
        Ok(firsts)
    }

    /// A row for each group, in the order in which `add` gave them.
    pub fn sums(&self, job: &Job) -> Result<Matrix> {
        let count = self.shards.iter().map(Shard::count).sum();
        let mut result = job.result(count, self.width)?;
        job.each(result.values_mut().chunks_mut(count.max(1)).enumerate(), |_, (col, column)| {
            let sums = self.order.iter().flat_map(|(shard, groups)| {
                groups.clone().map(move |group| self.shards[*shard].sums[group * self.width + col])
            });
            column.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum);
            Ok(())
        })?;
        Ok(result)
    }
}
