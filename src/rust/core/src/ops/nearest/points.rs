//! What is searched, and what a search finds.

use crate::data::Source;
use crate::ops::dist::Measure;
use crate::runtime::Job;
use gpurs_array::Result;

/// The length of the lists on which clustering rests.
pub const NEIGHBOURS: usize = 8;
pub const NOBODY: Neighbour = (f64::INFINITY, u32::MAX);

/// What pairs are ranked by.
#[derive(Clone, Copy)]
pub enum Key {
    /// Squared Euclidean distance, or [`ward_key`] if there are sizes.
    Squared,
    /// The same, for points that are each the sum of the two halves of their column. The halves are
    /// subtracted first.
    SquaredOfSplit,
    /// The root of the squared distance, which may be the same for different squares.
    Euclidean,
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

/// A key and a point.
pub type Neighbour = (f64, u32);

/// A list of neighbours, nearest first, which is filled up with [`NOBODY`].
pub trait Neighbours {
    fn entries(&self) -> impl Iterator<Item = Neighbour>;
    /// No point outside the list has a lower key.
    fn radius(&self) -> f64;
    fn consider(&mut self, entry: Neighbour);
}

impl Neighbours for [Neighbour] {
    fn entries(&self) -> impl Iterator<Item = Neighbour> {
        self.iter().copied().take_while(|entry| entry.1 != NOBODY.1)
    }

    fn radius(&self) -> f64 {
        self[self.len() - 1].0
    }

    #[inline]
    fn consider(&mut self, entry: Neighbour) {
        let last = self.len() - 1;
        if entry < self[last] {
            let place = self.partition_point(|other| *other < entry);
            self.copy_within(place..last, place + 1);
            self[place] = entry;
        }
    }
}

#[derive(Clone, Copy)]
pub struct Points<'a> {
    /// One column per point, on the host.
    pub coordinates: Source<'a>,
    /// So many of the first can be neighbours. Any others are only queries.
    pub candidates: usize,
    /// The length of a list.
    pub k: usize,
    /// The columns of its whole data that have changed since the last search of them.
    pub moved: &'a [u32],
    pub key: Key,
    /// Empty, or the observations behind each point.
    pub sizes: &'a [u32],
    /// Empty, or each point's group, whose members are not its neighbours.
    pub groups: &'a [u32],
}

/// One device's search, for at least one query. It gives their lists, one after another.
pub type Search<'a> = &'a dyn Fn(&Points, &[u32]) -> Result<Vec<Neighbour>>;

impl<'a> Points<'a> {
    /// Points that are all candidates, for lists of [`NEIGHBOURS`].
    pub fn new(coordinates: Source<'a>, key: Key) -> Self {
        let candidates = coordinates.cols();
        Self { coordinates, candidates, k: NEIGHBOURS, moved: &[], key, sizes: &[], groups: &[] }
    }

    pub fn nearest(&self, search: Search, queries: &[u32]) -> Result<Vec<Neighbour>> {
        if queries.is_empty() { Ok(Vec::new()) } else { search(self, queries) }
    }

    pub fn empty_lists(&self, job: &Job, queries: usize) -> Result<Vec<Neighbour>> {
        job.filled(NOBODY, self.k * queries)
    }
}
