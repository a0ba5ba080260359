//! Ward linkage from centroids, by merging reciprocal nearest neighbours.
//!
//! Such a merge never brings a cluster closer to a third than both of its parts were. So once a
//! cluster has been searched, every cluster that holds none of its listed neighbours stays at
//! least its `radius` away for good, and its nearest neighbour is known while some listed one is
//! no farther. A round searches the clusters for which it is not known, then follows chains of
//! nearest neighbours and merges for as long as the lists allow. Where many pairs are each other's
//! nearest, threads merge them all at once instead.

mod centroids;
mod list;

use super::tree::{Forest, Merge};
use crate::data::Matrix;
use crate::ops::nearest::{Key, NEIGHBOURS, Neighbours, Points, Search, ward_key};
use crate::runtime::Job;
use crate::runtime::sort::sort;
use centroids::{Centroids, picked};
use gpurs_array::Result;
use list::{Entry, List};

/// A cluster is named by its first point.
struct Clusters<'a> {
    centroids: Centroids<'a>,
    /// Zero for a cluster that has been merged away.
    sizes: &'a mut [u32],
    forest: Forest,
    /// The height at which each was made.
    heights: Vec<f64>,
    merges: Vec<Merge>,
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
            let (own, size) = (self.sizes[owner as usize], self.sizes[cluster as usize]);
            let key = ward_key(own, size, self.centroids.squared(owner, cluster));
            list.insert(Entry { key, cluster, size });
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

    /// Makes one cluster of two that are `key` apart, but for its centroid and list. Returns its
    /// radius.
    fn join(&mut self, (a, b): (u32, u32), key: f64, lists: &[List]) -> f64 {
        let (kept, gone) = self.forest.join(a, b);
        let (i, j) = (kept as usize, gone as usize);
        let (si, sj) = (f64::from(self.sizes[i]), f64::from(self.sizes[j]));
        self.sizes[i] += std::mem::take(&mut self.sizes[j]);
        // Rounding must not put a merge under those of its parts.
        self.heights[i] = key.max(self.heights[i]).max(self.heights[j]);
        self.merges.push(Merge { a, b, height: self.heights[i] });

        // Ward's update of the two radii is monotone in the third cluster's size, so it is least
        // for a single point or in the limit.
        let (ri, rj) = (lists[i].radius, lists[j].radius);
        (((si + 1.0) * ri + (sj + 1.0) * rj - key) / (si + sj + 1.0)).min(ri + rj - key)
    }

    /// The list of two clusters that have been joined, from both of theirs.
    fn list_of(&self, (kept, gone): (u32, u32), radius: f64, lists: &[List]) -> List {
        let (mut union, parts) =
            (List { radius, ..List::default() }, [kept, gone].map(|c| &lists[c as usize]));
        for entry in parts.into_iter().flat_map(|list| &list.entries[..list.len]) {
            self.relist(kept, Entry { size: 0, ..*entry }, &mut union);
        }
        union
    }

    /// Brings every list up to date.
    fn refresh_all(&self, job: &Job, lists: &mut [List]) -> Result<()> {
        job.each_chunk(lists, 512, |first, lists| {
            for (list, owner) in
                lists.iter_mut().zip(first..).filter(|(_, owner)| self.sizes[*owner] > 0)
            {
                self.refresh(owner as u32, list);
            }
        })
    }

    /// Merges all pairs that are each other's nearest, and says how many there were. The lists must
    /// be up to date.
    fn merge_pairs(&mut self, job: &Job, live: &[u32], lists: &mut [List]) -> Result<usize> {
        let nearest = |of: u32| Some(lists[of as usize].nearest()?.cluster);
        let partners = job.map(live.len(), 64, |at| {
            nearest(live[at]).filter(|&other| other > live[at] && nearest(other) == Some(live[at]))
        })?;
        let pairs = job.listed(live.iter().zip(partners).filter_map(|(&a, b)| Some((a, b?))))?;
        self.centroids.join(job, &pairs, self.sizes)?;
        let radii = job.listed(
            pairs.iter().map(|&pair| self.join(pair, lists[pair.0 as usize].floor(), lists)),
        )?;
        let found = job.map(pairs.len(), 32 * (self.centroids.values.rows() + 32), |at| {
            self.list_of(pairs[at], radii[at], lists)
        })?;
        pairs.iter().zip(found).for_each(|(pair, list)| lists[pair.0 as usize] = list);
        Ok(pairs.len())
    }

    /// Follows a chain from each cluster, and merges wherever one ends in a pair.
    fn merge_chains(&mut self, job: &Job, live: &[u32], lists: &mut [List]) -> Result<()> {
        let mut chain = job.vector(live.len() + 1)?;
        // Whether a cluster's chain has led to one whose nearest neighbour is not known.
        let mut is_blocked = job.filled(false, lists.len())?;
        for &start in job.paced(live.iter()) {
            chain.push(start);
            while let Some(&top) = chain.last() {
                if self.sizes[top as usize] == 0 {
                    chain.pop();
                    continue;
                }
                let nearest = (!is_blocked[top as usize])
                    .then(|| self.refresh(top, &mut lists[top as usize]))
                    .and(lists[top as usize].nearest());
                let Some(Entry { key, cluster: other, .. }) = nearest else {
                    chain.drain(..).for_each(|cluster| is_blocked[cluster as usize] = true);
                    break;
                };
                self.refresh(other, &mut lists[other as usize]);
                if lists[other as usize].floor() < key {
                    chain.push(other);
                    continue;
                }
                let pair = (top.min(other), top.max(other));
                self.centroids.join(job, &[pair], self.sizes)?;
                let radius = self.join((top, other), key, lists);
                lists[pair.0 as usize] = self.list_of(pair, radius, lists);
                chain.pop();
                chain.extend(chain.is_empty().then_some(pair.0));
            }
        }
        job.check()
    }
}

/// The merges, with squared heights, each after those of its parts. It spoils the centroids and sizes.
/// `in_pairs` lets threads merge, which changes only how ties are broken.
pub fn merges(
    job: &Job,
    search: Search,
    (centroids, sizes): (&mut Matrix, &mut [u32]),
    in_pairs: bool,
) -> Result<Vec<Merge>> {
    let n = sizes.len();
    let (forest, heights, merges) = (Forest::new(job, n)?, job.filled(0.0, n)?, job.vector(n - 1)?);
    let centroids = Centroids { values: centroids, key: Key::Squared };
    let mut clusters = Clusters { centroids, sizes, forest, heights, merges };
    let (mut lists, mut live) = (job.filled(List::default(), n)?, job.listed(0..n as u32)?);
    let mut told = 0;
    while live.len() > 1 {
        // The first search is about half of the work.
        let done = if live.len() == n { 0.0 } else { 1.0 - 0.5 * (live.len() as f64 / n as f64) };
        job.within(done..done.max(0.5), || {
            search_unknown(job, search, &clusters, (&live, &mut told), &mut lists)
        })?;
        let before = live.len();
        if before == n {
            // Centroids first count in a point's second merge.
            let spacing = |point: usize| match lists[point] {
                List { len: 2.., entries, .. } => {
                    (entries[1].key / (2.0 * f64::from(clusters.sizes[point]))).sqrt()
                }
                _ => f64::INFINITY,
            };
            clusters.centroids.split_if_far(job, spacing)?;
        }
        // A pass over all the lists must be repaid by the pairs that it finds.
        let mut is_fruitful = in_pairs;
        while is_fruitful {
            is_fruitful = 256 * clusters.merge_pairs(job, &live, &mut lists)? >= live.len();
            live.retain(|&cluster| clusters.sizes[cluster as usize] > 0);
            clusters.refresh_all(job, &mut lists)?;
        }
        if 32 * (before - live.len()) < before {
            clusters.merge_chains(job, &live, &mut lists)?;
            live.retain(|&cluster| clusters.sizes[cluster as usize] > 0);
            clusters.refresh_all(job, &mut lists)?;
        }
    }
    Ok(clusters.merges)
}

/// Searches for the clusters whose nearest is not known. The lists must be up to date. The last
/// search was `told` of so many merges.
fn search_unknown(
    job: &Job,
    search: Search,
    clusters: &Clusters,
    (live, told): (&[u32], &mut usize),
    lists: &mut [List],
) -> Result<()> {
    let unknown = |&place: &u32| lists[live[place as usize] as usize].nearest().is_none();
    let queries = job.listed((0..live.len() as u32).filter(unknown))?;
    let sizes = job.listed(live.iter().map(|&cluster| clusters.sizes[cluster as usize]))?;
    let coordinates = clusters.centroids.values.source().with_cols(live);
    let mut moved = job.listed(
        clusters.merges[*told..]
            .iter()
            .map(|merge| merge.a.min(merge.b))
            .filter(|&kept| clusters.sizes[kept as usize] > 0),
    )?;
    sort(job, &mut moved)?;
    moved.dedup();
    *told = if queries.is_empty() { *told } else { clusters.merges.len() };
    let points =
        Points { moved: &moved, sizes: &sizes, ..Points::new(coordinates, clusters.centroids.key) };
    let found = points.nearest(search, &queries)?;
    let found = found.as_chunks::<NEIGHBOURS>().0;
    let asked = picked(lists.iter_mut(), queries.iter().map(|&query| live[query as usize]));
    let learnt = job.map_items(asked, 128, |_, at, list| {
        **list = List { radius: found[at].radius(), ..List::default() };
        for (key, place) in found[at].entries() {
            list.insert(Entry { key, cluster: live[place as usize], size: sizes[place as usize] });
        }
        Ok(())
    });
    learnt.map(drop)
}
