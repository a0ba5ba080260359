//! Which points each cluster has, and what is known of its nearest.

use super::groups::{Group, Groups};
use super::interface::{NOBODY, Nearest};
use crate::ops::hclust::linkage::Method;
use crate::ops::hclust::tree::Merge;
use crate::runtime::{GRAIN, Job};
use gpurs_array::Result;

#[derive(Clone, Copy)]
pub struct Cluster {
    /// The number of its points, or zero once it has been merged away.
    pub members: u32,
    /// The observations behind them.
    pub size: u32,
    /// The sum of its merges' heights. For Ward, that is its size times the mean distance within it.
    spread: f64,
    /// Its nearest in the window while it is there, and otherwise among all when it left.
    pub nearest: Nearest,
    /// The members that that one had then.
    nearest_members: u32,
}

/// A cluster is named by one of its points.
pub struct Clusters {
    pub all: Vec<Cluster>,
    method: Method,
    /// Each point's cluster, and its observations or, for McQuitty, its share of the cluster.
    points: Vec<(u32, f64)>,
    /// The points in the order of their clusters, and where each cluster's begin.
    order: Vec<u32>,
    starts: Vec<u32>,
}

impl Clusters {
    pub fn new(job: &Job, method: Method, sizes: &[u32]) -> Result<Self> {
        let alone =
            |&size| Cluster { members: 1, size, spread: 0.0, nearest: NOBODY, nearest_members: 0 };
        let weight = |size: u32| if method == Method::McQuitty { 1.0 } else { f64::from(size) };
        let names = 0..sizes.len() as u32;
        Ok(Self {
            all: job.listed(sizes.iter().map(alone))?,
            method,
            points: job
                .listed(names.clone().zip(sizes).map(|(name, &size)| (name, weight(size))))?,
            order: job.listed(names.clone())?,
            starts: job.listed(names)?,
        })
    }

    pub fn get(&self, name: u32) -> &Cluster {
        &self.all[name as usize]
    }

    pub fn set_nearest(&mut self, name: u32, nearest: Nearest) {
        let members = self.all.get(nearest.1 as usize).map_or(0, |other| other.members);
        let cluster = &mut self.all[name as usize];
        (cluster.nearest, cluster.nearest_members) = (nearest, members);
    }

    /// The cluster that is still at the distance that was found to it, if it is.
    pub fn partner(&self, name: u32) -> Option<u32> {
        let Cluster { nearest: (_, other), nearest_members, .. } = *self.get(name);
        (self.all.get(other as usize)?.members == nearest_members).then_some(other)
    }

    /// Makes merges of slots, and frees the second slot of each.
    pub fn merge(&mut self, job: &Job, slots: &mut [Option<u32>], merges: &[Merge]) -> Result<()> {
        // From the last merge back: the cluster that each slot ends in, and its share of that.
        let mut ends = job.listed(slots.iter().map(|&name| (name, 1.0)))?;
        for &Merge { a, b, .. } in merges.iter().rev() {
            ends[a as usize].1 *= if self.method == Method::McQuitty { 0.5 } else { 1.0 };
            ends[b as usize] = ends[a as usize];
        }
        for (&name, (end, share)) in slots.iter().zip(ends) {
            let (Some(name), Some(end)) = (name, end) else { continue };
            for &point in &self.order[self.places(name)] {
                let (cluster, weight) = &mut self.points[point as usize];
                (*cluster, *weight) = (end, *weight * share);
            }
        }
        for &Merge { a, b, height } in merges {
            let [kept, gone] = [slots[a as usize], slots[b as usize].take()]
                .map(|name| name.expect("a merged slot is in use") as usize);
            let [kept, gone] = self.all.get_disjoint_mut([kept, gone]).expect("two clusters");
            kept.members += std::mem::take(&mut gone.members);
            kept.size += gone.size;
            kept.spread += gone.spread + height;
        }
        self.sort_points();
        job.check()
    }

    fn places(&self, name: u32) -> std::ops::Range<usize> {
        let start = self.starts[name as usize] as usize;
        start..start + self.get(name).members as usize
    }

    fn sort_points(&mut self) {
        let mut end = 0;
        for (start, cluster) in self.starts.iter_mut().zip(&self.all) {
            end += cluster.members;
            *start = end;
        }
        for (point, &(cluster, _)) in self.points.iter().enumerate().rev() {
            self.starts[cluster as usize] -= 1;
            self.order[self.starts[cluster as usize] as usize] = point as u32;
        }
    }

    /// Lays out clusters, each given with the name that its group is to have.
    pub fn groups(&self, job: &Job, named: impl Iterator<Item = (u32, u32)>) -> Result<Groups> {
        let (named, mut end) = (job.listed(named)?, 0);
        let total = |size: u32| if self.method == Method::McQuitty { 1.0 } else { f64::from(size) };
        let groups = job.listed(named.iter().map(|&(cluster, name)| {
            let Cluster { members, size, spread, .. } = *self.get(cluster);
            end += members as usize;
            Group {
                name,
                members: end - members as usize..end,
                size,
                radius: spread / (2.0 * total(size)),
            }
        }))?;
        let mut members = job.filled((0, 0.0), end)?;
        job.each_chunk(&mut members, GRAIN / 8, |first, members| {
            let mut at = groups.partition_point(|group| group.members.end <= first);
            for (member, place) in members.iter_mut().zip(first..) {
                at += usize::from(place == groups[at].members.end);
                let point = self.order[self.places(named[at].0)][place - groups[at].members.start];
                *member = (point, self.points[point as usize].1 / total(groups[at].size));
            }
        })?;
        Ok(Groups { groups, members })
    }
}
