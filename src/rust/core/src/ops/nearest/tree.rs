//! A k-d tree over panels of points, with the box around each node's points.

use crate::data::Matrix;
use crate::ops::dist::tile::SIDE;
use crate::runtime::Job;
use crate::runtime::sort::ordinal;
use gpurs_array::{Result, View};
use std::ops::Range;

/// The root is node 1, and the children of a node are twice its number and the next.
#[derive(Clone, Copy)]
pub struct Shape {
    points: usize,
    depth: u32,
}

impl Shape {
    /// A leaf has at least `least` panels, unless it is the root.
    pub fn new(points: usize, least: usize) -> Self {
        Self { points, depth: (points.div_ceil(SIDE) / least).max(1).ilog2() }
    }

    pub fn is_leaf(self, node: usize) -> bool {
        node.ilog2() == self.depth
    }

    pub fn panels(self, node: usize) -> Range<usize> {
        let (level, count) = (node.ilog2(), self.points.div_ceil(SIDE));
        let start = |node: usize| ((node - (1 << level)) * count) >> level;
        start(node)..start(node + 1)
    }

    fn places(self, node: usize) -> Range<usize> {
        let panels = self.panels(node);
        SIDE * panels.start..(SIDE * panels.end).min(self.points)
    }

    /// Orders the items so that each node has those whose `point` lies on one side of a cut.
    pub fn order<'a>(self, job: &Job, point: impl Fn(u32) -> &'a [f64] + Sync) -> Result<Vec<u32>> {
        let mut items = job.listed((0..self.points as u32).map(|item| (0, item)))?;
        for level in 0..self.depth {
            let mut rest = &mut items[..];
            let nodes = (1usize << level..2 << level).map(|node| {
                (node, rest.split_off_mut(..self.places(node).len()).expect("its points"))
            });
            job.map_items(nodes, (16 * self.points) >> level, |worker, _, (node, items)| {
                let across = widest(items, &point);
                for (key, item) in worker.paced(items.iter_mut()) {
                    *key = ordinal(point(*item)[across]);
                }
                items.select_nth_unstable(self.places(2 * *node).len());
                Ok(())
            })?;
        }
        job.listed(items.iter().map(|item| item.1))
    }
}

/// The coordinate in which a sample is most spread out. It affects only how much is passed over.
fn widest<'a>(items: &[(u64, u32)], point: impl Fn(u32) -> &'a [f64]) -> usize {
    let sample: Vec<_> =
        items.iter().step_by(items.len().div_ceil(16)).map(|of| point(of.1)).collect();
    let spread = |k: usize| sample.windows(2).map(|two| (two[0][k] - two[1][k]).abs()).sum();
    let spreads = (0..sample[0].len()).map(|k| (ordinal(spread(k)), k));
    spreads.max().map_or(0, |widest| widest.1)
}

pub struct Tree {
    pub shape: Shape,
    /// The point at each place.
    pub order: Vec<u32>,
    /// For each node, the least and the greatest value of each coordinate.
    boxes: Matrix,
    /// For each node, its earliest point.
    pub earliest: Vec<u32>,
}

impl Tree {
    /// The points are columns, and are finite unless the root is the only node.
    pub fn new(job: &Job, points: View, shape: Shape) -> Result<Self> {
        let order = shape.order(job, |point| points.column(point as usize))?;
        let (leaves, len) = (1 << shape.depth, 2 * points.rows());
        let (mut boxes, mut earliest) = (job.zeros(len, 2 * leaves)?, job.filled(0, 2 * leaves)?);
        if shape.depth > 0 {
            let of_leaves = boxes.values_mut()[len * leaves..].chunks_mut(len);
            let found = job.map_items(of_leaves, 32 * len, |_, leaf, sides| {
                let own = &order[shape.places(leaves + leaf)];
                let sides = sides.as_chunks_mut().0;
                sides.fill([f64::INFINITY, f64::NEG_INFINITY]);
                for &point in own {
                    for (side, &value) in sides.iter_mut().zip(points.column(point as usize)) {
                        *side = [value.min(side[0]), value.max(side[1])];
                    }
                }
                Ok(own.iter().copied().fold(u32::MAX, u32::min))
            })?;
            earliest[leaves..].copy_from_slice(&found);
        }
        for node in job.paced((1..leaves).rev()) {
            earliest[node] = earliest[2 * node].min(earliest[2 * node + 1]);
            for row in 0..len {
                let outer = if row % 2 == 0 { f64::min } else { f64::max };
                boxes[(row, node)] = outer(boxes[(row, 2 * node)], boxes[(row, 2 * node + 1)]);
            }
        }
        job.check().map(|()| Self { shape, order, boxes, earliest })
    }

    /// For each query of a panel, the sum of `term` of its gaps to a node's box. Rounding keeps
    /// order, so the same sum for any point within is no less.
    #[inline(always)]
    pub fn bounds(
        &self,
        node: usize,
        queries: &[[f64; SIDE]],
        term: impl Fn(f64) -> f64,
    ) -> [f64; SIDE] {
        let greater = |a: f64, b: f64| if a > b { a } else { b };
        let mut sums = [0.0; SIDE];
        for ([least, most], values) in self.boxes.column(node).as_chunks().0.iter().zip(queries) {
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += term(greater(greater(least - value, value - most), 0.0));
            }
        }
        sums
    }
}
