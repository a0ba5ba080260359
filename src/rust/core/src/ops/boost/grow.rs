//! Grows one tree, a batch of nodes at a time. Of two children, only the one with fewer rows is
//! summed: the other's histogram is what is left of their parent's.

use super::objective::Pair;
use super::rows::{Level, Plan, Rows, Slot, span_of};
use super::split::{Judge, Split, minus, plus};
use super::table::Table;
use super::tree::{Branch, Node, Routes};
use crate::runtime::{GRAIN, Job};
use gpurs_array::Result;
use std::ops::Range;

/// A node that may yet be split.
struct Open {
    place: usize,
    span: Range<usize>,
    sums: Pair,
    histogram: Vec<Pair>,
}

pub struct Grower<'a> {
    pub job: &'a Job<'a>,
    pub table: Table<'a>,
    pub eta: f64,
    pub max_depth: usize,
    /// The most sums in the histograms of a batch. Deep trees then take bounded memory for each
    /// depth.
    pub batch_sums: usize,
    /// Histograms that are free for another node.
    pub spare: Vec<Vec<Pair>>,
}

impl Grower<'_> {
    pub fn grow(&mut self, rows: &mut impl Rows, plan: &Plan, judge: &Judge) -> Result<Vec<Node>> {
        let span = 0..self.table.rows();
        let root = Level { depth: 0, spans: std::slice::from_ref(&span) };
        let histogram = self.summed(rows, root, plan)?.remove(0);
        let sums = histogram[span_of(&plan.slots[..1])].iter().copied().fold([0; 2], plus);
        let mut tree = vec![self.leaf(judge, sums)];
        let mut waiting = vec![(0, vec![Open { place: 0, span, sums, histogram }])];
        let most = (self.batch_sums / plan.len).max(1);
        while let Some((depth, mut batch)) = waiting.pop() {
            if batch.len() > most {
                waiting.push((depth, batch.split_off(most)));
            }
            let splits = self.search(&batch, plan, judge)?;
            self.job.reserve(&mut tree, 2 * batch.len())?;
            let mut parents = Vec::new();
            for (node, split) in batch.into_iter().zip(splits) {
                let Some(Split { predictor, rule, gain, right }) = split else {
                    self.spare.push(node.histogram);
                    continue;
                };
                let (sides, left) = ([minus(node.sums, right), right], tree.len());
                tree[node.place].branch = Some(Branch { predictor, rule, left, gain });
                tree.extend(sides.map(|sums| self.leaf(judge, sums)));
                if depth + 1 < self.max_depth && sides.iter().any(|&sums| judge.can_split(sums)) {
                    parents.push((node, sides));
                } else {
                    self.spare.push(node.histogram);
                }
            }
            if !parents.is_empty() {
                waiting.push((depth + 1, self.children(rows, depth, parents, &tree, plan)?));
            }
        }
        Ok(tree)
    }

    fn leaf(&self, judge: &Judge, sums: Pair) -> Node {
        Node { branch: None, value: self.eta * judge.value(sums), cover: judge.cover(sums) }
    }

    fn summed(
        &mut self,
        rows: &mut impl Rows,
        nodes: Level,
        plan: &Plan,
    ) -> Result<Vec<Vec<Pair>>> {
        let mut histograms =
            self.spare.split_off(self.spare.len().saturating_sub(nodes.spans.len()));
        histograms.resize(nodes.spans.len(), Vec::new());
        self.job
            .require::<Pair>(plan.len, histograms.iter().filter(|one| one.is_empty()).count())?;
        for histogram in &mut histograms {
            self.job.reserve(histogram, plan.len.saturating_sub(histogram.len()))?;
            histogram.resize(plan.len, [0; 2]);
        }
        rows.sum(nodes, plan, &mut histograms)?;
        Ok(histograms)
    }

    /// Each node's best split. Of equal ones, that of the first predictor wins.
    fn search(&self, batch: &[Open], plan: &Plan, judge: &Judge) -> Result<Vec<Option<Split>>> {
        let better = |a: Split, b: Split| {
            if (b.gain, a.predictor) > (a.gain, b.predictor) { b } else { a }
        };
        let groups = plan.groups(4096, usize::MAX);
        let mut found =
            self.job.map(batch.len() * groups.len(), 8 * plan.len / groups.len(), |task| {
                let node = &batch[task / groups.len()];
                let best = |slot: &Slot| {
                    let histogram = &node.histogram[span_of(std::slice::from_ref(slot))];
                    judge.best((slot.number, slot.predictor), histogram, node.sums)
                };
                let slots =
                    groups[task % groups.len()].iter().filter(|_| judge.can_split(node.sums));
                slots.filter_map(best).reduce(better)
            })?;
        let of_node = |splits: &mut [Option<Split>]| {
            splits.iter_mut().filter_map(Option::take).reduce(better)
        };
        Ok(found.chunks_mut(groups.len()).map(of_node).collect())
    }

    fn children(
        &mut self,
        rows: &mut impl Rows,
        depth: usize,
        mut parents: Vec<(Open, [Pair; 2])>,
        tree: &[Node],
        plan: &Plan,
    ) -> Result<Vec<Open>> {
        let branches: Vec<&Branch> =
            parents.iter().filter_map(|(node, _)| tree[node.place].branch.as_ref()).collect();
        let routes = Routes::of_branches(self.job, self.table.layout, &branches)?;
        let spans: Vec<_> = parents.iter().map(|(node, _)| node.span.clone()).collect();
        let lefts = rows.divide(Level { depth, spans: &spans }, &routes)?;
        let halves = |(span, left): (&Range<usize>, &usize)| {
            [span.start..span.start + left, span.start + left..span.end]
        };
        let halves: Vec<[Range<usize>; 2]> = spans.iter().zip(&lefts).map(halves).collect();
        let lesser = |halves: &[Range<usize>; 2]| usize::from(halves[1].len() < halves[0].len());
        let spans: Vec<_> = halves.iter().map(|both| both[lesser(both)].clone()).collect();
        let summed = self.summed(rows, Level { depth: depth + 1, spans: &spans }, plan)?;

        let each = (GRAIN / plan.len).max(1);
        self.job.each(
            parents.chunks_mut(each).zip(summed.chunks(each)),
            |_, (parents, summed)| {
                for ((parent, _), child) in parents.iter_mut().zip(summed) {
                    parent
                        .histogram
                        .iter_mut()
                        .zip(child)
                        .for_each(|(all, &own)| *all = minus(*all, own));
                }
                Ok(())
            },
        )?;
        let mut children = Vec::with_capacity(2 * parents.len());
        for ((((parent, sides), own), both), branch) in
            parents.into_iter().zip(summed).zip(&halves).zip(branches)
        {
            let mut histograms = [own, parent.histogram];
            histograms.rotate_left(lesser(both));
            children.extend(histograms.into_iter().enumerate().map(|(side, histogram)| Open {
                place: branch.left + side,
                span: both[side].clone(),
                sums: sides[side],
                histogram,
            }));
        }
        Ok(children)
    }
}
