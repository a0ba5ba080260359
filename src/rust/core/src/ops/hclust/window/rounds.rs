//! Decides who is in the window, round after round.

use super::clusters::Clusters;
use super::groups::MOST_MEMBERS;
use super::interface::{Nearest, Window};
use crate::ops::hclust::failure::overflow;
use crate::ops::hclust::linkage::{Method, are_tied};
use crate::ops::hclust::tree::Merge;
use crate::runtime::Job;
use crate::runtime::sort::ordinal;
use gpurs_array::Result;

/// About the share of the time that the first search takes.
pub const FIRST_SEARCH: f64 = 0.12;

/// Their 6.4 GB fit the smallest cards that are rented. Fewer slots take more searches.
const MOST_SLOTS: usize = 40_000;

#[derive(Clone, Copy)]
pub struct Plan {
    pub slots: usize,
    /// A cluster with more points never leaves the window, so two such are never measured.
    pub most_members: usize,
    /// Whether to give up at the first tie.
    pub minds_ties: bool,
}

impl Plan {
    /// For so many points. It does not depend on the machine, since the breaking of ties follows it.
    pub fn usual(points: usize) -> Self {
        let slots = (points / 8).min(MOST_SLOTS).max(Self::fewest_slots(points));
        Self { slots, most_members: MOST_MEMBERS, minds_ties: false }
    }

    /// The clusters that never leave then take at most half of the window.
    fn fewest_slots(points: usize) -> usize {
        (2 * points / MOST_MEMBERS).max(8).min(points)
    }

    /// With the window halved until it `fits`, or is as small as it can be.
    pub fn shrunk(mut self, points: usize, fits: impl Fn(usize) -> Result<bool>) -> Result<Self> {
        while self.slots > Self::fewest_slots(points) && !fits(self.slots)? {
            self.slots = (self.slots / 2).max(Self::fewest_slots(points));
        }
        Ok(self)
    }
}

struct Rounds<'a, W> {
    job: &'a Job<'a>,
    window: W,
    plan: Plan,
    clusters: Clusters,
    /// The cluster in each slot.
    slots: Vec<Option<u32>>,
    /// All the other clusters.
    outside: Vec<u32>,
}

/// Clusters that are to be in the window.
struct Chosen {
    is_chosen: Vec<bool>,
    count: usize,
    /// Whether the first in line came with its partner, so that a merge is due.
    has_pair: bool,
}

impl Chosen {
    fn has(&self, name: u32) -> bool {
        self.is_chosen[name as usize]
    }

    fn add(&mut self, name: u32) {
        self.count += usize::from(!std::mem::replace(&mut self.is_chosen[name as usize], true));
    }
}

impl<W: Window> Rounds<'_, W> {
    fn inside(&self) -> impl Iterator<Item = u32> + Clone {
        self.slots.iter().filter_map(|&name| name)
    }

    fn sizes(&self) -> Result<Vec<f64>> {
        let size = |name: u32| f64::from(self.clusters.get(name).size);
        self.job.listed(self.slots.iter().map(|name| name.map_or(0.0, size)))
    }

    /// The nearest cluster outside to each of `asked`.
    fn search(&self, asked: &[u32]) -> Result<Vec<Nearest>> {
        let groups = |names: &[u32]| self.clusters.groups(self.job, names.iter().map(|&n| (n, n)));
        self.window.search(&groups(asked)?, &groups(&self.outside)?)
    }

    /// Takes what was `found` into the nearest of each of `asked`. Gives the first pair without a
    /// finite distance, if there is one.
    fn learn(&mut self, asked: &[u32], found: Vec<Nearest>) -> Option<(u32, u32)> {
        for (&name, found) in asked.iter().zip(found) {
            if found.0 < 0.0 {
                return Some((name, found.1));
            }
            if found < self.clusters.get(name).nearest {
                self.clusters.set_nearest(name, found);
            }
        }
        None
    }

    /// The clusters that must `stay`, and the nearest to merging of all others, `room` in all.
    /// Partners come together, or a tie of more clusters than there are slots might merge none.
    fn choose(&self, room: usize, stay: impl Iterator<Item = u32>) -> Result<Chosen> {
        let is_chosen = self.job.filled(false, self.clusters.all.len())?;
        let mut chosen = Chosen { is_chosen, count: 0, has_pair: false };
        stay.for_each(|name| chosen.add(name));
        let others = self.inside().chain(self.outside.iter().copied()).filter(|&n| !chosen.has(n));
        let ranked = |name| (ordinal(self.clusters.get(name).nearest.0), name);
        let mut line = self.job.listed(others.map(ranked))?;
        if line.len() > room {
            line.select_nth_unstable(room);
            line.truncate(room);
        }
        line.sort_unstable();
        chosen.has_pair =
            line.first().is_some_and(|first| self.clusters.partner(first.1).is_some());
        for name in
            line.into_iter().flat_map(|(_, n)| [Some(n), self.clusters.partner(n)]).flatten()
        {
            if chosen.count < room {
                chosen.add(name);
            }
        }
        Ok(chosen)
    }

    /// Those in the window are ranked by a distance within it, which is no floor. So the ones that
    /// would leave are searched, and may then be chosen after all.
    fn choose_next(&mut self) -> Result<Chosen> {
        let room = self.slots.len();
        if self.inside().count() + self.outside.len() <= room {
            return self.choose(room, self.inside());
        }
        let is_large =
            |&name: &u32| self.clusters.get(name).members as usize > self.plan.most_members;
        // Two slots are kept for the first in line and its partner.
        let likely = self.choose(room - 2, self.inside().filter(is_large))?;
        let leaving = self.job.listed(self.inside().filter(|&name| !likely.has(name)))?;
        if !leaving.is_empty() && self.learn(&leaving, self.search(&leaving)?).is_some() {
            return Err(overflow());
        }
        self.choose(room, self.inside().filter(|&name| likely.has(name)))
    }

    /// Makes the window that of the chosen clusters.
    fn admit(&mut self, chosen: &Chosen) -> Result<()> {
        let job = self.job;
        let newcomers =
            job.listed(self.outside.iter().copied().filter(|&name| chosen.has(name)))?;
        self.outside.retain(|&name| !chosen.has(name));
        let gone = self.slots.iter_mut().filter_map(|slot| slot.take_if(|&mut n| !chosen.has(n)));
        self.outside.extend(gone);
        // In order, they are far quicker to go through.
        self.outside.sort();
        let slots = self.slots.iter().zip(0..);
        let old = slots.clone().filter_map(|(&name, slot)| Some((name?, slot)));
        let free = slots.filter_map(|(name, slot)| name.is_none().then_some(slot));
        let new = job.listed(newcomers.into_iter().zip(free))?;
        let own = self.clusters.groups(job, new.iter().copied())?;
        self.window.admit(&own, &self.clusters.groups(job, old.chain(new.iter().copied()))?)?;
        new.into_iter().for_each(|(name, slot)| self.slots[slot as usize] = Some(name));
        Ok(())
    }

    fn note_nearest(&mut self) -> Result<()> {
        for (&name, (distance, slot)) in self.slots.iter().zip(self.window.nearest(&self.sizes()?)?)
        {
            let other = self.slots.get(slot as usize).copied().flatten().unwrap_or(u32::MAX);
            name.inspect(|&name| self.clusters.set_nearest(name, (distance, other)));
        }
        Ok(())
    }

    /// Adds the merges of one round. Says whether any was tied.
    fn play(&mut self, slack: &mut f64, merges: &mut Vec<Merge>) -> Result<bool> {
        let chosen = self.choose_next()?;
        self.admit(&chosen)?;
        let floors = self.outside.iter().map(|&name| self.clusters.get(name).nearest.0);
        let floor = floors.fold(f64::INFINITY, f64::min);
        let ceiling = floor + *slack * floor + f64::MIN_POSITIVE;
        let (made, mut is_tied) = self.window.merge(&self.sizes()?, ceiling)?;
        if self.outside.is_empty() && made.len() + 1 < chosen.count {
            return Err(overflow());
        }
        if made.is_empty() && chosen.has_pair {
            *slack *= 2.0;
        }
        for &Merge { a, b, height } in &made {
            let [a, b] = [a, b].map(|slot| self.slots[slot as usize].expect("a slot in use"));
            let last = merges.last().map(|last| last.height);
            is_tied |= last.is_some_and(|last| height < last || are_tied(last, height));
            is_tied |= height > floor || are_tied(height, floor);
            merges.push(Merge { a, b, height: height.max(last.unwrap_or(0.0)) });
        }
        self.clusters.merge(self.job, &mut self.slots, &made)?;
        if !self.outside.is_empty() {
            self.note_nearest()?;
        }
        Ok(is_tied)
    }
}

/// The merges of points that stand for so many observations, in order. Those of ward.D2 have squared
/// heights. A missing distance ends the work, as a last merge of negative height. `None` if the plan
/// minds ties and there is one. Each point's `nearest` is found unless it is given.
pub fn merges(
    job: &Job,
    window: impl Window,
    plan: Plan,
    (method, sizes): (Method, &[u32]),
    nearest: Option<Vec<Nearest>>,
) -> Result<Option<Vec<Merge>>> {
    let n = sizes.len();
    let (mut merges, everyone) = (job.vector(n - 1)?, job.listed(0..n as u32)?);
    let (clusters, slots) = (Clusters::new(job, method, sizes)?, job.filled(None, plan.slots)?);
    let mut rounds =
        Rounds { job, window, plan, clusters, slots, outside: job.listed(0..n as u32)? };
    let first_search = || job.within(0.0..FIRST_SEARCH, || rounds.search(&everyone));
    let nearest = nearest.map_or_else(first_search, Ok)?;
    if let Some((a, b)) = rounds.learn(&everyone, nearest) {
        return Ok(Some(vec![Merge { a, b, height: -1.0 }]));
    }
    // One distance is rounded differently in a search and in the window. Within this share of a
    // floor, a merge counts as tied with it.
    let mut slack = 1e-12;
    while merges.len() < n - 1 {
        let done = FIRST_SEARCH + (1.0 - FIRST_SEARCH) * merges.len() as f64 / n as f64;
        if job.within(done..done, || rounds.play(&mut slack, &mut merges))? && plan.minds_ties {
            return Ok(None);
        }
    }
    Ok(Some(merges))
}
