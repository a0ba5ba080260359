//! The search on the CPU. A task keeps a band of queries in cache.

use super::points::{Key, Neighbour, Neighbours, Points, ward_key};
use super::tree::{Shape, Tree};
use crate::backend::{Cpu, Staging};
use crate::ops::dist::tile::{self, Panels, SIDE, Tile};
use crate::ops::dist::{MOST_SIZE, Metric};
use crate::runtime::{Job, Worker, simd};
use gpurs_array::Result;
use std::ops::Range;

fn squared_of_split(
    _: &Worker,
    a: &[[f64; SIDE]],
    b: &[[f64; SIDE]],
    _: f64,
) -> [[f64; SIDE]; SIDE] {
    let [(a, a_rest), (b, b_rest)] = [a, b].map(|panel| panel.split_at(panel.len() / 2));
    simd::vectorised(
        #[inline(always)]
        || {
            let mut sums = [[0.0; SIDE]; SIDE];
            for ((xs, x_rests), (ys, y_rests)) in a.iter().zip(a_rest).zip(b.iter().zip(b_rest)) {
                for i in 0..SIDE {
                    for j in 0..SIDE {
                        let gap = (xs[i] - ys[j]) + (x_rests[i] - y_rests[j]);
                        sums[i][j] += gap * gap;
                    }
                }
            }
            sums
        },
    )
}

/// The most panels of queries in a band.
const BAND: usize = 8;

/// Queries that go through the tree together.
struct Band<'a> {
    worker: &'a Worker<'a>,
    points: &'a Points<'a>,
    tree: &'a Tree,
    candidates: &'a Panels<f64>,
    tile: (Tile<f64>, f64),
    panels: Vec<&'a [[f64; SIDE]]>,
    queries: &'a [u32],
    lists: &'a mut [Neighbour],
}

impl Band<'_> {
    /// The key of a query and a point of so many observations, from their value in a tile.
    #[inline(always)]
    fn key(&self, query: usize, size: impl FnOnce() -> u32, value: f64) -> f64 {
        match self.points.sizes {
            _ if matches!(self.points.key, Key::Euclidean) => value.sqrt(),
            [] => value,
            sizes => ward_key(sizes[self.queries[query] as usize], size(), value),
        }
    }

    /// Whether no point from `earliest` on, with this value or more, can enter a query's list.
    #[inline(always)]
    fn is_beyond(&self, query: usize, value: f64, earliest: u32) -> bool {
        // Ward's weight is least for a single point.
        (self.key(query, || 1, value), earliest) > self.lists[(query + 1) * self.points.k - 1]
    }

    fn members(&self, panel: usize) -> Range<usize> {
        SIDE * panel..(SIDE * (panel + 1)).min(self.queries.len())
    }

    /// Searches a node for those of the `open` panels that its `bounds` leave in doubt.
    fn visit(&mut self, node: usize, bounds: &[[f64; SIDE]; BAND], mut open: [bool; BAND]) {
        for (panel, is_open) in open.iter_mut().enumerate().filter(|(_, is_open)| **is_open) {
            let mut members = self.members(panel).zip(bounds[panel]);
            *is_open = members
                .any(|(query, bound)| !self.is_beyond(query, bound, self.tree.earliest[node]));
        }
        let panels = (0..BAND).filter(|&panel| open[panel]);
        if !open.contains(&true) {
            return;
        }
        if self.tree.shape.is_leaf(node) {
            let worker = self.worker;
            let goes_on = |right: &usize| !right.is_multiple_of(64) || !worker.stopped();
            for right in self.tree.shape.panels(node).take_while(goes_on) {
                panels.clone().for_each(|panel| self.measure(panel, right));
            }
            return;
        }
        let mut children = [2 * node, 2 * node + 1].map(|child| {
            let mut bounds = [[0.0; SIDE]; BAND];
            for panel in panels.clone() {
                bounds[panel] = simd::vectorised(
                    #[inline(always)]
                    || match self.points.key {
                        Key::Distance(_) => self.tree.bounds(child, self.panels[panel], |gap| gap),
                        _ => self.tree.bounds(child, self.panels[panel], |gap| gap * gap),
                    },
                );
            }
            (bounds.as_flattened()[..self.queries.len()].iter().sum::<f64>(), child, bounds)
        });
        if children[1].0 < children[0].0 {
            children.reverse();
        }
        for (_, child, bounds) in &children {
            if self.tree.shape.panels(node).len() < 256 || !self.worker.stopped() {
                self.visit(*child, bounds, open);
            }
        }
    }

    /// Has a panel of queries consider one of candidates.
    fn measure(&mut self, panel: usize, right: usize) {
        let (Points { k, sizes, groups, .. }, (tile, power)) = (*self.points, self.tile);
        let group = |point: u32| groups.get(point as usize).copied().unwrap_or(point);
        let values = tile(self.worker, self.panels[panel], self.candidates.get(right), power);
        for (query, row) in self.members(panel).zip(values) {
            let least = row
                .iter()
                .fold(f64::INFINITY, |least, &value| if value < least { value } else { least });
            if self.is_beyond(query, least, 0)
                && row.iter().fold(true, |all, value| all & value.is_finite())
            {
                continue;
            }
            for (value, &point) in row.into_iter().zip(&self.tree.order[SIDE * right..]) {
                if group(point) != group(self.queries[query]) {
                    let key = self.key(query, || sizes[point as usize], value);
                    let key = if key.is_finite() { key } else { -1.0 };
                    self.lists[query * k..][..k].consider((key, point));
                }
            }
        }
    }
}

pub fn search(job: &Job, points: &Points, queries: &[u32]) -> Result<Vec<Neighbour>> {
    let (p, k, held) = (points.coordinates.rows(), points.k, Cpu(job).hold(points.coordinates)?);
    let coordinates = held.view();
    let (tile, has_boxes) = match points.key {
        Key::Squared | Key::Euclidean => ((tile::squared(), 0.0), true),
        Key::SquaredOfSplit => ((squared_of_split as Tile<f64>, 0.0), false),
        Key::Distance(measure) => (
            (tile::Routines::new(measure).tile, measure.power),
            measure.metric == Metric::Manhattan && points.coordinates.is_within(job, MOST_SIZE)?,
        ),
    };
    // Few queries do not repay a tree. With many coordinates its boxes seldom rule anything out.
    let (band, leaf) = if p <= 8 { (1, 2) } else { (BAND, 8) };
    let leaf = if has_boxes && queries.len() >= 16 * SIDE { leaf } else { usize::MAX };
    let tree = &Tree::new(job, coordinates, Shape::new(points.candidates, leaf))?;
    let point_of = |place: u32| coordinates.column(queries[place as usize] as usize);
    let places = Shape::new(queries.len(), (leaf / 2).max(band)).order(job, point_of)?;
    let ordered = job.listed(places.iter().map(|&place| queries[place as usize]))?;
    let panels = |chosen: &[u32]| {
        Panels::new(job, chosen.len(), p, |row, first, out: &mut [f64]| {
            for (out, &point) in out.iter_mut().zip(&chosen[first..]) {
                *out = coordinates.column(point as usize)[row];
            }
        })
    };
    let (asked, candidates) = (panels(&ordered)?, &panels(&tree.order)?);

    let mut found = points.empty_lists(job, queries.len())?;
    job.try_each_chunk(&mut found, BAND * SIDE * k, |worker, start, lists| {
        worker.progress(start / k, queries.len());
        let width = if tree.shape.is_leaf(1) { BAND } else { band } * SIDE;
        for (lists, first) in lists.chunks_mut(width * k).zip((start / k..).step_by(width)) {
            let queries = &ordered[first..][..lists.len() / k];
            let count = queries.len().div_ceil(SIDE);
            let panels = (0..count).map(|panel| asked.get(first / SIDE + panel)).collect();
            let mut band = Band { worker, points, tree, candidates, tile, panels, queries, lists };
            band.visit(1, &[[0.0; SIDE]; BAND], std::array::from_fn(|panel| panel < count));
        }
        Ok(())
    })?;
    let mut lists = points.empty_lists(job, queries.len())?;
    for (&place, list) in job.paced(places.iter().zip(found.chunks(k))) {
        lists[place as usize * k..][..k].copy_from_slice(list);
    }
    job.check().map(|()| lists)
}
