//! The groups that one thread looks after.

use crate::runtime::Worker;
use gpurs_array::{Error, Result};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

pub const SHARDS: usize = 64;

/// The bits of one label or two.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key(pub [u64; 2]);

impl Key {
    fn mixed(self) -> u64 {
        let fold = |bits: u64| {
            let product = u128::from(bits) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        fold(fold(fold(self.0[0]) ^ self.0[1]))
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.mixed());
    }
}

/// By bits that the table within a shard does not use.
pub fn shard_of(key: Key) -> usize {
    (key.mixed() >> 40) as usize % SHARDS
}

/// A key has mixed its own bits.
#[derive(Default)]
struct AsGiven(u64);

impl Hasher for AsGiven {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(bytes.try_into().expect("one word"));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
pub struct Shard {
    groups: HashMap<Key, usize, BuildHasherDefault<AsGiven>>,
    /// Group after group.
    pub sums: Vec<f64>,
    /// The group of each row in hand.
    found: Vec<usize>,
}

impl Shard {
    pub fn count(&self) -> usize {
        self.groups.len()
    }

    fn reserve(&mut self, worker: &Worker, more: usize, width: usize) -> Result<()> {
        if self.groups.capacity() < self.count() + more {
            let bytes = worker.require::<f64>(2 * (self.count() + more), width + 4)?;
            self.groups.try_reserve(more).map_err(|_| Error::host_shortage(bytes))?;
            let values = (self.groups.capacity() - self.count()) * width;
            self.sums.try_reserve_exact(values).map_err(|_| Error::host_shortage(bytes))?;
        }
        Ok(())
    }

    /// Adds rows that have these keys and numbers. `firsts` gets the numbers that begin a group.
    pub fn add(
        &mut self,
        worker: &Worker,
        keys: &[(Key, usize)],
        values: &[f64],
        firsts: &mut Vec<usize>,
    ) -> Result<()> {
        let Some(width) = values.len().checked_div(keys.len()) else { return Ok(()) };
        self.reserve(worker, keys.len(), width)?;
        // In two short loops, the processor can wait for many places in memory at once.
        self.found.clear();
        for &(key, row) in keys {
            let count = self.groups.len();
            self.found.push(*self.groups.entry(key).or_insert_with(|| {
                firsts.push(row);
                count
            }));
        }
        self.sums.resize(self.groups.len() * width, 0.0);
        for (group, row) in self.found.iter().zip(values.chunks(width.max(1))) {
            self.sums[group * width..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        Ok(())
    }
}
