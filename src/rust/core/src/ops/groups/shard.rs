//! The groups that one thread looks after: a table of their numbers, and a record of each.

use crate::runtime::{Worker, simd};
use gpurs_array::Result;

pub const SHARDS: usize = 64;
/// The values of a record that hold its key. Its sums follow.
pub const KEY: usize = 2;
const EMPTY: u32 = u32::MAX;

/// The bits of one label or two.
pub type Key = [u64; KEY];

pub fn hash(key: Key) -> u64 {
    let fold = |bits: u64| {
        let product = u128::from(bits) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(key[0]) ^ key[1])
}

/// By bits that the table within a shard does not use.
pub fn shard_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

fn key_of(record: &[f64]) -> Key {
    [record[0].to_bits(), record[1].to_bits()]
}

pub struct Shard {
    /// The hash and the number of each group. Its length is a power of two, and at least twice
    /// theirs.
    table: Vec<(u32, u32)>,
    records: Vec<f64>,
    stride: usize,
}

impl Shard {
    pub fn new(width: usize) -> Self {
        Self { table: Vec::new(), records: Vec::new(), stride: KEY + width }
    }

    pub fn count(&self) -> usize {
        self.records.len() / self.stride
    }

    pub fn sums(&self, group: usize) -> &[f64] {
        &self.records[group * self.stride..][KEY..self.stride]
    }

    /// The first place for a hash that is empty, or has a group of that hash that `is_wanted`.
    #[inline(always)]
    fn place(&self, hash: u32, is_wanted: impl Fn(usize) -> bool) -> usize {
        let mut place = hash as usize;
        loop {
            place &= self.table.len() - 1;
            let (own, group) = self.table[place];
            if group == EMPTY || (own == hash && is_wanted(group as usize)) {
                return place;
            }
            place += 1;
        }
    }

    fn make_room(&mut self, worker: &Worker, more: usize) -> Result<()> {
        let count = self.count() + more;
        if 2 * count > self.table.len() {
            let most = count.next_power_of_two();
            let mut records = worker.vector(most * self.stride)?;
            records.extend_from_slice(&self.records);
            let old = std::mem::replace(&mut self.table, worker.filled((0, EMPTY), 2 * most)?);
            self.records = records;
            for entry in old.into_iter().filter(|entry| entry.1 != EMPTY) {
                let place = self.place(entry.0, |_| false);
                self.table[place] = entry;
            }
        }
        Ok(())
    }

    /// Asks the memory for what adding will need: the records of the `next` marks, and the places
    /// in the table of those `after` them.
    pub fn expect(&self, next: &[(u32, u32)], after: &[(u32, u32)]) {
        let Some(mask) = self.table.len().checked_sub(1) else { return };
        after.iter().for_each(|mark| simd::prefetch(&self.table[mark.0 as usize & mask]));
        for mark in next {
            let start = self.table[self.place(mark.0, |_| true)].1 as usize * self.stride;
            for at in [start, start + self.stride - 1] {
                simd::prefetch(self.records.as_ptr().wrapping_add(at));
            }
        }
    }

    /// Adds a few records, of which `marks` has the hashes and the rows. `firsts` gets the rows
    /// that begin a group.
    pub fn add(
        &mut self,
        worker: &Worker,
        marks: &[(u32, u32)],
        records: &[f64],
        firsts: &mut Vec<u32>,
    ) -> Result<()> {
        self.make_room(worker, marks.len())?;
        for (&(hash, row), record) in marks.iter().zip(records.chunks_exact(self.stride)) {
            let has_key = |group| key_of(&self.records[group * self.stride..]) == key_of(record);
            let place = self.place(hash, has_key);
            if self.table[place].1 == EMPTY {
                self.table[place] = (hash, self.count() as u32);
                self.records.extend_from_slice(record);
                firsts.push(row);
            } else {
                let sums = &mut self.records[self.table[place].1 as usize * self.stride + KEY..];
                sums.iter_mut().zip(&record[KEY..]).for_each(|(sum, value)| *sum += value);
            }
        }
        Ok(())
    }
}
