//! What is known of a cluster's nearest neighbours.

use crate::ops::nearest::NEIGHBOURS;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub key: f64,
    pub cluster: u32,
    /// The cluster's size when `key` was computed, which shows whether it still holds.
    pub size: u32,
}

#[derive(Clone, Copy, Default)]
pub struct List {
    /// The first `len` are in use, nearest first.
    pub entries: [Entry; NEIGHBOURS],
    pub len: usize,
    pub radius: f64,
}

impl List {
    /// An entry beyond the radius is left out, since the radius says as much.
    pub fn insert(&mut self, entry: Entry) {
        if entry.key > self.radius {
            return;
        }
        let place = self.entries[..self.len]
            .partition_point(|other| (other.key, other.cluster) < (entry.key, entry.cluster));
        if self.len == NEIGHBOURS {
            self.radius = self.radius.min(entry.key.max(self.entries[NEIGHBOURS - 1].key));
        }
        if place < NEIGHBOURS {
            self.len = NEIGHBOURS.min(self.len + 1);
            self.entries.copy_within(place..self.len - 1, place + 1);
            self.entries[place] = entry;
        }
    }

    pub fn nearest(&self) -> Option<Entry> {
        Some(self.entries[0]).filter(|first| self.len > 0 && first.key <= self.radius)
    }

    /// No cluster is closer than this.
    pub fn floor(&self) -> f64 {
        self.nearest().map_or(self.radius, |first| first.key)
    }
}
