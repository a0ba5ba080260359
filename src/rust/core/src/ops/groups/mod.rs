//! Sums of rows by group, gathered over many calls, on the host.
//!
//! The groups are spread over shards by their keys. Threads first sort blocks of rows by shard, and
//! then take a shard each. A group's rows are so added in their own order, on any number of
//! threads.

mod block;
mod shard;
#[cfg(test)]
mod tests;

use crate::data::{Matrix, Source};
use crate::runtime::{Job, simd};
use block::Block;
use gpurs_array::{Result, ranges};
use shard::{KEY, Key, SHARDS, Shard};
use std::ops::Range;

/// The values in a block, and the blocks that are held at once.
const BLOCK: usize = 1 << 15;
const ROUND: usize = 64;

pub struct GroupSums {
    width: usize,
    blocks: Vec<Block>,
    shards: Vec<Shard>,
    /// The order in which the groups were announced: a shard, and some of its groups.
    order: Vec<(usize, Range<usize>)>,
}

impl GroupSums {
    pub fn new(width: usize) -> Self {
        let blocks = (0..ROUND).map(|_| Block::default()).collect();
        let shards = (0..SHARDS).map(|_| Shard::new(width)).collect();
        Self { width, blocks, shards, order: Vec::new() }
    }

    /// Adds each row of `x` to the group of its key. Returns a row of each group that is new.
    pub fn add(
        &mut self,
        job: &Job,
        x: Source,
        key_of: impl Fn(usize) -> Key + Sync,
    ) -> Result<Vec<u32>> {
        assert_eq!(x.cols(), self.width, "a column for each sum");
        let (x, stride) = (x.on_host(job)?, KEY + self.width);
        let (height, mut firsts) = (BLOCK.div_ceil(stride), job.vector(x.rows())?);
        job.require::<f64>(x.rows().min(ROUND * height), stride + 2)?;
        for round in ranges(x.rows(), ROUND * height) {
            let blocks = &mut self.blocks[..round.len().div_ceil(height)];
            job.each(blocks.iter_mut().zip(ranges(round.len(), height)), |_, (block, rows)| {
                block.fill(&x, round.start + rows.start..round.start + rows.end, &key_of);
                Ok(())
            })?;
            let steps = round.len() * (stride + 64) / SHARDS;
            let found = job.map_items(self.shards.iter_mut(), steps, |worker, number, shard| {
                let mut firsts = Vec::new();
                let part = |at: usize| blocks[at.min(blocks.len() - 1)].part(number);
                for at in 0..blocks.len() {
                    let (marks, records) = part(at);
                    part(at + 3).0.iter().step_by(8).for_each(|mark| simd::prefetch(mark));
                    part(at + 1).1.iter().step_by(8).for_each(|value| simd::prefetch(value));
                    shard.expect(part(at + 1).0, part(at + 2).0);
                    shard.add(worker, marks, records, &mut firsts)?;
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
                groups.clone().map(move |group| self.shards[*shard].sums(group)[col])
            });
            column.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum);
            Ok(())
        })?;
        Ok(result)
    }
}
