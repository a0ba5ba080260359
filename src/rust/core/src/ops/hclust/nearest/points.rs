//! What is searched, and what a search finds.

use crate::data::Source;
use crate::ops::dist::Measure;
use gpurs_array::Result;

pub const NEIGHBOURS: usize = 8;
const NOBODY: u32 = u32::MAX;

/// What pairs are ranked by.
#[derive(Clone, Copy)]
pub enum Key {
    /// Squared Euclidean distance, or [`ward_key`] if there are sizes.
    Squared,
    /// The same, for points that are each the sum of the two halves of their column. The halves are
    /// subtracted first.
    SquaredOfSplit,
    /// The distance, or -1 where that is missing or infinite.
    Distance(Measure),
}

impl Key {
    /// The coordinates of a point whose column has so many rows.
    pub fn coordinates(self, rows: usize) -> usize {
        if matches!(self, Self::SquaredOfSplit) { rows / 2 } else { rows }
    }
}

/// The squared ward.D2 distance of two clusters whose centroids are `squared` apart.
#[inline(always)]
pub fn ward_key(a: u32, b: u32, squared: f64) -> f64 {
    let (a, b) = (f64::from(a), f64::from(b));
    2.0 * a * b / (a + b) * squared
}

/// Keys and points, nearest first.
#[derive(Clone, Copy)]
pub struct Neighbours([(f64, u32); NEIGHBOURS]);

impl Neighbours {
    pub const EMPTY: Self = Self([(f64::INFINITY, NOBODY); NEIGHBOURS]);
    /// A list that rules nothing out.
    pub const UNSEARCHED: Self = Self([(f64::NEG_INFINITY, NOBODY); NEIGHBOURS]);

    pub fn entries(&self) -> impl Iterator<Item = (f64, u32)> {
        self.0.into_iter().take_while(|entry| entry.1 != NOBODY)
    }

    /// No point outside the list has a lower key.
    pub fn radius(&self) -> f64 {
        self.0[NEIGHBOURS - 1].0
    }

    pub fn consider(&mut self, entry: (f64, u32)) {
        let place = self.0.partition_point(|other| *other < entry);
        if place < NEIGHBOURS {
            self.0.copy_within(place..NEIGHBOURS - 1, place + 1);
            self.0[place] = entry;
        }
    }
}

pub struct Points<'a> {
    /// One column per point, on the host.
    pub coordinates: Source<'a>,
    /// The columns of its whole data that have changed since the last search of them.
    pub moved: &'a [u32],
    pub key: Key,
    /// Empty, or the observations behind each point.
    pub sizes: &'a [u32],
    /// Empty, or each point's group, whose members are not its neighbours.
    pub groups: &'a [u32],
}

/// One device's search, for at least one query.
pub type Search<'a> = &'a dyn Fn(&Points, &[u32]) -> Result<Vec<Neighbours>>;

impl Points<'_> {
    pub fn nearest(&self, search: Search, queries: &[u32]) -> Result<Vec<Neighbours>> {
        if queries.is_empty() { Ok(Vec::new()) } else { search(self, queries) }
    }
}
