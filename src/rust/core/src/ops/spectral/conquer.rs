//! The order of work in dividing and conquering a band. Its small parts are solved side by side,
//! each by one thread. Then all threads share each merge above those.

use super::secular::Poles;
use super::tree::{Merge, Tree};
use crate::runtime::{GRAIN, Job, Worker};
use gpurs_array::Result;

/// A part up to this order has its vectors multiplied out on the host, which spares a device
/// hundreds of tiny products.
const MOST_SMALL: usize = 128;

/// Consecutive rows of a band.
pub trait Part: Clone + Send {
    const POLES: Poles;

    fn order(&self) -> usize;

    /// `None` for a leaf.
    fn halves(&self) -> Option<[Self; 2]>;

    /// `None` if it does not converge.
    fn leaf(&self, worker: &Worker) -> Result<Option<Tree>>;

    /// The merge of its halves, and the places that are left to mix after deflation.
    fn merge(&self, halves: [Tree; 2]) -> (Merge, Vec<usize>);
}

/// `None` if it does not converge.
pub fn conquer(job: &Job, whole: impl Part) -> Result<Option<Tree>> {
    let mut small = Vec::new();
    gather(whole.clone(), &mut small);
    let trees = job.map_items(small.into_iter(), GRAIN, |worker, _, part| alone(worker, part))?;
    let trees: Option<Vec<Tree>> = trees.into_iter().collect();
    trees.map(|trees| together(job, &whole, &mut trees.into_iter())).transpose()
}

fn large_halves<P: Part>(part: &P) -> Option<[P; 2]> {
    part.halves().filter(|_| part.order() > MOST_SMALL)
}

fn gather<P: Part>(part: P, small: &mut Vec<P>) {
    match large_halves(&part) {
        Some(halves) => halves.into_iter().for_each(|half| gather(half, small)),
        None => small.push(part),
    }
}

fn alone<P: Part>(worker: &Worker, part: &P) -> Result<Option<Tree>> {
    let Some([first, second]) = part.halves() else { return part.leaf(worker) };
    let (Some(first), Some(second)) = (alone(worker, &first)?, alone(worker, &second)?) else {
        return Ok(None);
    };
    let (merge, mixed) = part.merge([first, second]);
    Ok(Some(merge.finish(None, P::POLES, mixed)?.multiplied_out()))
}

fn together<P: Part>(job: &Job, part: &P, small: &mut impl Iterator<Item = Tree>) -> Result<Tree> {
    let Some([first, second]) = large_halves(part) else {
        return Ok(small.next().expect("a tree for each small part"));
    };
    let (merge, mixed) =
        part.merge([together(job, &first, small)?, together(job, &second, small)?]);
    merge.finish(Some(job), P::POLES, mixed)
}
