//! Single linkage as a minimum spanning tree, by Boruvka's rounds.
//!
//! In a round each component takes its shortest edge to another. Neighbour lists outlive a round,
//! and a point is searched again only when its list is used up and an edge beyond it could still
//! be its component's shortest. The largest component waits for the others to come to it.

use super::tree::{Forest, Merge};
use crate::data::Matrix;
use crate::ops::nearest::{Key, NEIGHBOURS, NOBODY, Neighbour, Neighbours, Points, Search};
use crate::runtime::Job;
use gpurs_array::Result;

/// The tree's edges. A missing distance ends the search, as a last edge of negative height.
pub fn merges(job: &Job, search: Search, coordinates: &Matrix, key: Key) -> Result<Vec<Merge>> {
    let n = coordinates.cols();
    let (mut forest, mut merges) = (Forest::new(job, n)?, job.vector(n - 1)?);
    // At first the lists rule nothing out.
    let mut lists = job.filled([(f64::NEG_INFINITY, NOBODY.1); NEIGHBOURS], n)?;
    while merges.len() < n - 1 {
        let groups = job.listed((0..n as u32).map(|point| forest.find(point)))?;
        let mut counts = job.filled(0u32, n)?;
        groups.iter().for_each(|&group| counts[group as usize] += 1);
        let largest = (0..n as u32)
            .max_by_key(|&group| counts[group as usize])
            .filter(|_| !merges.is_empty());
        let active = (0..n as u32).filter(|&point| Some(groups[point as usize]) != largest);

        let mut shortest = job.filled(Merge { a: 0, b: 0, height: f64::INFINITY }, n)?;
        let consider = |shortest: &mut [Merge], a: u32, list: &[Neighbour]| {
            let group = groups[a as usize];
            let edge = list.entries().find(|&(_, b)| groups[b as usize] != group);
            if let Some((height, b)) = edge.filter(|edge| edge.0 < shortest[group as usize].height)
            {
                shortest[group as usize] = Merge { a, b, height };
            }
        };
        job.paced(active.clone())
            .for_each(|point| consider(&mut shortest, point, &lists[point as usize]));
        let in_doubt = |&point: &u32| {
            lists[point as usize].radius() < shortest[groups[point as usize] as usize].height
        };
        let queries = job.listed(job.paced(active).filter(in_doubt))?;
        job.check()?;

        let points = Points { groups: &groups, ..Points::new(coordinates.source(), key) };
        // The first search is about half of the work.
        let done = if merges.is_empty() { 0.0 } else { 0.5 + 0.5 * merges.len() as f64 / n as f64 };
        let found = job.within(done..done.max(0.5), || points.nearest(search, &queries))?;
        for (&point, &list) in job.paced(queries.iter().zip(found.as_chunks().0)) {
            consider(&mut shortest, point, &list);
            lists[point as usize] = list;
        }
        // Edges that close a cycle are all equally long, so any of them may be left out.
        for edge in job.paced(shortest.into_iter()).filter(|edge| edge.height < f64::INFINITY) {
            let (first, second) = forest.join(edge.a, edge.b);
            if edge.height < 0.0 {
                return Ok(vec![edge]);
            }
            merges.extend((first != second).then_some(edge));
        }
        job.check()?;
    }
    Ok(merges)
}
