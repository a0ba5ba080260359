//! The order in which levels are eliminated, by the rule of least degree.
//!
//! Two levels are neighbours if a row has both. Each round takes levels with few neighbours, of
//! which no two are neighbours, and joins the neighbours of each. So the levels of a round can be
//! factored side by side. One factor takes one round and nested ones a round each. Crossed factors
//! leave levels that are neighbours of most others, and those form the dense block.

use crate::runtime::lists::{Lists, map_tasks, tasks};
use crate::runtime::{Job, Worker};
use gpurs_array::Result;

/// A level goes to the dense block once one in so many of the others is its neighbour. The BLAS
/// is that much faster, squared, than loops over lists.
const DENSE_SHARE: usize = 8;
/// With no more neighbours than this it never does.
const FEW: usize = 8;
/// The graph may always grow to so many neighbours in all.
const ROOM: usize = 1 << 26;

pub type Graph = Vec<Vec<u32>>;

pub struct Ordering {
    /// The levels: those of each round, and then those of the dense block.
    pub order: Vec<u32>,
    /// Where each round begins, and where the last ends.
    pub rounds: Vec<usize>,
    /// Each eliminated level's neighbours at that time.
    pub fill: Graph,
}

/// Collects lists without repeats.
struct Union {
    /// The list in which each level was last seen.
    seen: Vec<u32>,
    items: Vec<u32>,
    len: usize,
    owner: u32,
}

impl Union {
    #[inline(always)]
    fn add(&mut self, level: u32) {
        self.items[self.len] = level;
        let seen = std::mem::replace(&mut self.seen[level as usize], self.owner);
        self.len += usize::from(seen != self.owner);
    }
}

/// Gives `keep` the union that `collect` makes for each of the `owners`, which is without the
/// owner.
fn unions<R: Send>(
    job: &Job,
    (count, owners, steps): (usize, &[u32], usize),
    collect: impl Fn(usize, &mut Union) + Sync,
    keep: impl Fn(&Worker, &[u32]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // A task's own vectors cost a step for each level.
    let parts = tasks(0..owners.len(), steps.min((steps / count.max(1)) << 14));
    let found = map_tasks(job, parts, |worker, part| {
        let (seen, items) = (worker.filled(u32::MAX, count)?, worker.filled(0, count + 1)?);
        let mut union = Union { seen, items, len: 0, owner: 0 };
        let mut kept = worker.vector(part.len())?;
        for &owner in &owners[part] {
            (union.len, union.owner, union.seen[owner as usize]) = (0, owner, owner);
            collect(owner as usize, &mut union);
            kept.push(keep(worker, &union.items[..union.len])?);
            if union.len >> 10 != 0 {
                worker.check()?;
            }
        }
        Ok(kept)
    })?;
    let mut all = job.vector(owners.len())?;
    all.extend(found.into_iter().flatten());
    Ok(all)
}

fn copied(worker: &Worker, items: &[u32]) -> Result<Vec<u32>> {
    let mut copy = worker.vector(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}

/// From the rows of each level, and the levels of each row.
pub fn neighbours<I: Iterator<Item = u32>>(
    job: &Job,
    rows: &Lists<u32>,
    levels: impl Fn(usize) -> I + Sync,
) -> Result<Graph> {
    let all = job.listed(0..rows.count() as u32)?;
    let collect = |level: usize, union: &mut Union| {
        rows[level].iter().flat_map(|&row| levels(row as usize)).for_each(|other| union.add(other));
    };
    unions(job, (all.len(), &all, 4 * rows.items.len()), collect, copied)
}

/// The levels of the next round, among those that are `left`. The first has the largest term whole.
/// They are of the term that has the most
/// to offer. A small factor's level may have few neighbours too, but would join those of a large
/// one.
fn next_round(
    job: &Job,
    (graph, term_of): (&Graph, &[u32]),
    left: &[u32],
    is_near: &mut [bool],
) -> Result<Vec<u32>> {
    let degree = |level: u32| graph[level as usize].len();
    let is_first = left.len() == graph.len();
    let most = if is_first { left.len() } else { FEW.max(left.len() / DENSE_SHARE) };
    let offered = job.listed(left.iter().copied().filter(|&level| degree(level) <= most))?;
    let by_term = offered.chunk_by(|&a, &b| term_of[a as usize] == term_of[b as usize]);
    let mut round =
        job.listed(by_term.max_by_key(|levels| levels.len()).unwrap_or(&[]).iter().copied())?;
    round.sort_unstable_by_key(|&level| (degree(level), level));
    let most = round
        .get(round.len() / 4)
        .filter(|_| !is_first)
        .map_or(most, |&level| 4 * degree(level) + 4);
    round.retain(|&level| {
        let is_taken = !is_near[level as usize] && degree(level) <= most;
        if is_taken {
            graph[level as usize].iter().for_each(|&other| is_near[other as usize] = true);
        }
        is_taken
    });
    round.sort_unstable();
    Ok(round)
}

/// `None` if the levels form many large groups, which take a round for each of their levels.
pub fn ordering(job: &Job, first: &Graph, term_of: &[u32]) -> Result<Option<Ordering>> {
    let count = first.len();
    let mut graph = job.map_items(first.iter(), 64, |worker, _, list| copied(worker, list))?;
    let (mut left, mut order, mut rounds) =
        (job.listed(0..count as u32)?, job.vector(count)?, vec![0]);
    let (mut is_near, mut is_gone) = (job.filled(false, count)?, job.filled(false, count)?);
    let size = |graph: &Graph, levels: &[u32], power: u32| -> usize {
        levels.iter().map(|&level| graph[level as usize].len().pow(power)).sum()
    };
    let given = size(&graph, &left, 1);
    let (room, mut spent, mut costliest, mut before) = (ROOM.max(4 * given), 0, 0, 0);
    loop {
        let (round, edges) =
            (next_round(job, (&graph, term_of), &left, &mut is_near)?, size(&graph, &left, 1));
        let joins = size(&graph, &round, 2);
        // The arithmetic that the dense block is spared must pay for the round.
        let spared = round.len().saturating_mul(left.len().pow(2)) / DENSE_SHARE.pow(2);
        let is_worth = order.is_empty() || spared >= edges || joins <= round.len() * FEW * FEW;
        if round.is_empty() || !is_worth {
            break;
        }
        round.iter().for_each(|&level| is_gone[level as usize] = true);
        order.extend_from_slice(&round);
        rounds.push(order.len());
        left.retain(|&level| !is_gone[level as usize]);
        let near =
            left.iter().copied().filter(|&level| std::mem::take(&mut is_near[level as usize]));
        let near = job.listed(near)?;
        let steps = joins + size(&graph, &near, 1);
        (spent, costliest) = (spent + steps, costliest.max(steps));
        // Within such groups there is nothing left to join, so the graph no longer grows.
        if spent > ROOM + 100 * given + 8 * costliest && edges < before {
            return Ok(None);
        }
        before = edges;
        let collect = |level: usize, union: &mut Union| {
            for &other in &graph[level] {
                if !is_gone[other as usize] {
                    union.add(other);
                } else if union.len + 1 < left.len() {
                    graph[other as usize].iter().for_each(|&joined| union.add(joined));
                }
            }
        };
        let loops = (count, &near[..], steps);
        if joins + edges > room {
            let degrees = unions(job, loops, collect, |_, items| Ok(items.len()))?;
            if degrees.iter().sum::<usize>() > room {
                break;
            }
        }
        for (&level, list) in near.iter().zip(unions(job, loops, collect, copied)?) {
            graph[level as usize] = list;
        }
    }
    left.iter().for_each(|&level| graph[level as usize] = Vec::new());
    order.extend(left);
    Ok(Some(Ordering { order, rounds, fill: graph }))
}
