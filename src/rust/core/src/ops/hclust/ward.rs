//! Ward linkage from centroids, by merging reciprocal nearest neighbours.
//!
//! Such a merge never brings a cluster closer to a third than both of its parts were. So once a
//! cluster has been searched, every cluster that holds none of its listed neighbours stays at
//! least its `radius` away for good, and its nearest neighbour is known while some listed one is
//! no farther. A round searches the clusters for which it is not known, then follows chains of
//! nearest neighbours and merges for as long as the lists allow.

use super::nearest::{Key, NEIGHBOURS, Points, Search, ward_key};
use super::tree::{Forest, Merge};
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::{Owner, Result};

#[derive(Clone, Copy, Default)]
struct Entry {
    key: f64,
    cluster: u32,
    /// The cluster's size when `key` was computed, which shows whether it still holds.
    size: u32,
}

#[derive(Clone, Copy, Default)]
struct List {
    /// The first `len` are in use, nearest first.
    entries: [Entry; NEIGHBOURS],
    len: usize,
    radius: f64,
}

impl List {
    fn insert(&mut self, entry: Entry) {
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

    fn nearest(&self) -> Option<Entry> {
        Some(self.entries[0]).filter(|first| self.len > 0 && first.key <= self.radius)
    }

    /// No cluster is closer than this.
    fn floor(&self) -> f64 {
        self.nearest().map_or(self.radius, |first| first.key)
    }
}

/// A cluster is named by its first point.
struct Clusters<'a> {
    centroids: &'a mut Matrix,
    /// Zero for a cluster that has been merged away.
    sizes: &'a mut [u32],
    forest: Forest,
}

impl Clusters<'_> {
    /// Adds to the list of `owner` the cluster that now holds `entry`, measured again if need be.
    fn relist(&self, owner: u32, entry: Entry, list: &mut List) {
        if self.sizes[entry.cluster as usize] == entry.size && entry.size > 0 {
            return list.insert(entry);
        }
        let cluster = self.forest.root(entry.cluster);
        if cluster != owner && list.entries[..list.len].iter().all(|other| other.cluster != cluster)
        {
            let [a, b] = [owner, cluster]
                .map(|c| (self.centroids.column(c as usize), self.sizes[c as usize]));
            let squared = a.0.iter().zip(b.0).fold(0.0, |sum, (x, y)| sum + (x - y) * (x - y));
            list.insert(Entry { key: ward_key(a.1, b.1, squared), cluster, size: b.1 });
        }
    }

    fn refresh(&self, owner: u32, list: &mut List) {
        if list.entries[..list.len]
            .iter()
            .any(|entry| self.sizes[entry.cluster as usize] != entry.size)
        {
            let old = std::mem::replace(list, List { radius: list.radius, ..List::default() });
            old.entries[..old.len].iter().for_each(|&entry| self.relist(owner, entry, list));
        }
    }

    /// Merges two clusters that are `key` apart, and returns the union's name.
    fn merge(&mut self, a: u32, b: u32, key: f64, lists: &mut [List]) -> u32 {
        let (kept, gone) = self.forest.join(a, b);
        let (i, j) = (kept as usize, gone as usize);
        let (si, sj) = (f64::from(self.sizes[i]), f64::from(self.sizes[j]));
        let mut centroids = self.centroids.view_mut().matrix_mut();
        let (mut own, other) = centroids.columns_range_pair_mut(i, j);
        own.zip_apply(&other, |own, other| *own += (other - *own) * (sj / (si + sj)));
        self.sizes[i] += std::mem::take(&mut self.sizes[j]);

        // Ward's update of the two radii is monotone in the third cluster's size, so it is least
        // for a single point or in the limit.
        let (ri, rj) = (lists[i].radius, lists[j].radius);
        let radius =
            (((si + 1.0) * ri + (sj + 1.0) * rj - key) / (si + sj + 1.0)).min(ri + rj - key);
        let mut union = List { radius, ..List::default() };
        for entry in [&lists[i], &lists[j]].into_iter().flat_map(|list| &list.entries[..list.len]) {
            self.relist(kept, Entry { size: 0, ..*entry }, &mut union);
        }
        lists[i] = union;
        kept
    }
}

/// The merges, with squared heights, each after those of its parts. It spoils its arguments.
pub fn merges(
    job: &Job,
    search: Search,
    centroids: &mut Matrix,
    sizes: &mut [u32],
) -> Result<Vec<Merge>> {
    let n = sizes.len();
    let mut clusters = Clusters { centroids, sizes, forest: Forest::new(job, n)? };
    let (mut lists, mut heights) = (job.filled(List::default(), n)?, job.filled(0.0f64, n)?);
    let (mut live, mut merges) = (job.listed(0..n as u32)?, job.vector(n - 1)?);
    let mut chain = job.vector(n)?;
    // The last round in which a cluster's chain led to one whose nearest neighbour is not known.
    let mut blocked = job.filled(0, n)?;
    for round in 1usize.. {
        live.retain(|&cluster| clusters.sizes[cluster as usize] > 0);
        if live.len() == 1 {
            break;
        }
        update_lists(job, search, &clusters, &live, &mut lists)?;
        for &start in job.paced(live.iter()) {
            chain.push(start);
            while let Some(&top) = chain.last() {
                if clusters.sizes[top as usize] == 0 {
                    chain.pop();
                    continue;
                }
                let open = blocked[top as usize] != round;
                let nearest = open
                    .then(|| clusters.refresh(top, &mut lists[top as usize]))
                    .and(lists[top as usize].nearest());
                let Some(Entry { key, cluster: other, .. }) = nearest else {
                    chain.drain(..).for_each(|cluster| blocked[cluster as usize] = round);
                    break;
                };
                clusters.refresh(other, &mut lists[other as usize]);
                if lists[other as usize].floor() < key {
                    chain.push(other);
                    continue;
                }
                // Rounding must not put a merge under those of its parts.
                let height = key.max(heights[top as usize]).max(heights[other as usize]);
                let union = clusters.merge(top, other, key, &mut lists);
                heights[union as usize] = height;
                merges.push(Merge { a: top, b: other, height });
                chain.pop();
                chain.extend(chain.is_empty().then_some(union));
                job.check()?;
            }
        }
        job.progress(merges.len(), n);
    }
    Ok(merges)
}

/// Brings every list up to date, and searches for the clusters whose nearest is not known.
fn update_lists(
    job: &Job,
    search: Search,
    clusters: &Clusters,
    live: &[u32],
    lists: &mut [List],
) -> Result<()> {
    job.each_chunk(lists, 4096, |first, lists| {
        for (list, owner) in
            lists.iter_mut().zip(first..).filter(|(_, owner)| clusters.sizes[*owner] > 0)
        {
            clusters.refresh(owner as u32, list);
        }
    })?;
    let unknown = |&place: &u32| lists[live[place as usize] as usize].nearest().is_none();
    let queries = job.listed((0..live.len() as u32).filter(unknown))?;
    let sizes = job.listed(live.iter().map(|&cluster| clusters.sizes[cluster as usize]))?;
    let coordinates = clusters.centroids.source().with_cols(live);
    let points = Points { coordinates, key: Key::Squared, sizes: &sizes, groups: &[] };
    for (&query, found) in job.paced(queries.iter().zip(points.nearest(search, &queries)?)) {
        let list = &mut lists[live[query as usize] as usize];
        *list = List { radius: found.radius(), ..List::default() };
        for (key, place) in found.entries() {
            list.insert(Entry { key, cluster: live[place as usize], size: sizes[place as usize] });
        }
    }
    job.check()
}
