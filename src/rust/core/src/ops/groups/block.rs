//! Some rows as records, in the order of their shards.

use super::shard::{KEY, Key, SHARDS, hash, shard_of};
use crate::data::Source;
use std::ops::Range;

/// It is filled again and again, since new memory would cost more than the filling.
#[derive(Default)]
pub struct Block {
    /// Where the records of each shard begin.
    starts: Vec<usize>,
    /// The hash and the row of each record.
    marks: Vec<(u32, u32)>,
    records: Vec<f64>,
    /// For each row its hash, and then where its sums are.
    places: Vec<u64>,
}

impl Block {
    pub fn fill(&mut self, x: &Source, rows: Range<usize>, key_of: impl Fn(usize) -> Key) {
        let stride = KEY + x.cols();
        self.places.clear();
        self.places.extend(rows.clone().map(|row| hash(key_of(row))));
        let mut next = [0; SHARDS + 1];
        self.places.iter().for_each(|&hash| next[shard_of(hash) + 1] += 1);
        (0..SHARDS).for_each(|shard| next[shard + 1] += next[shard]);
        self.starts = next.to_vec();
        self.marks.resize(rows.len(), (0, 0));
        self.records.resize(rows.len() * stride, 0.0);
        for (place, row) in self.places.iter_mut().zip(rows.clone()) {
            let next = &mut next[shard_of(*place)];
            self.marks[*next] = (*place as u32, row as u32);
            self.records[*next * stride..][..KEY].copy_from_slice(&key_of(row).map(f64::from_bits));
            *place = (*next * stride + KEY) as u64;
            *next += 1;
        }
        for col in 0..x.cols() {
            x.read(col, rows.clone(), |first, run| {
                let (records, places) =
                    (&mut self.records[col..], &self.places[first - rows.start..]);
                run.iter().zip(places).for_each(|(&value, &place)| records[place as usize] = value);
            });
        }
    }

    /// The marks and the records of one shard.
    pub fn part(&self, shard: usize) -> (&[(u32, u32)], &[f64]) {
        let (from, to) = (self.starts[shard], self.starts[shard + 1]);
        let stride = self.records.len() / self.marks.len();
        (&self.marks[from..to], &self.records[from * stride..to * stride])
    }
}
