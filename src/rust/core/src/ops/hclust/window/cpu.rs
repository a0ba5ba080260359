//! A window on the CPU. A task keeps a few groups in cache while all the others stream by.

use super::groups::{Group, Groups, distance, take};
use super::interface::{NOBODY, Nearest, Window};
use crate::data::Matrix;
use crate::ops::dist::tile::{self, Panels, SIDE, Tile};
use crate::ops::dist::{Measure, pair_count, row_start};
use crate::ops::hclust::cpu::merges;
use crate::ops::hclust::linkage::{Linkage, Method};
use crate::ops::hclust::tree::Merge;
use crate::runtime::{Job, simd};
use gpurs_array::Result;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The members that make a task. Its first and last panels are shared with others.
const BAND: usize = 16 * SIDE;

#[derive(Clone, Copy)]
struct Ruler<'a> {
    job: &'a Job<'a>,
    /// One column per point.
    points: &'a Matrix,
    measure: Measure,
    method: Method,
}

impl Ruler<'_> {
    fn panels(&self, groups: &Groups) -> Result<Panels<f64>> {
        let (points, members) = (self.points, &groups.members);
        Panels::new(self.job, members.len(), points.rows(), |k, first, out| {
            for (out, &(point, _)) in out.iter_mut().zip(&members[first..]) {
                *out = points[(k, point as usize)];
            }
        })
    }

    /// Calls `found(state of own, own, other, distance)` for each pair of groups. Past the first
    /// `known` others, it does so only for those of lower names.
    fn each_pair<S: Clone + Send>(
        &self,
        (own, others, known): (&Groups, &Groups, usize),
        tile: Tile<f64>,
        start: S,
        found: impl Fn(&mut S, &Group, &Group, f64) + Sync,
    ) -> Result<Vec<S>> {
        let (ours, theirs) = (self.panels(own)?, self.panels(others)?);
        let (power, method) = (self.measure.power, self.method);
        let mut states = self.job.filled(start, own.groups.len())?;
        let mut rest = &mut states[..];
        let bands = own.groups.chunk_by(|a, b| a.members.start / BAND == b.members.start / BAND);
        let tasks =
            bands.map(|band| (band, rest.split_off_mut(..band.len()).expect("a state each")));
        self.job.each(self.job.listed(tasks)?.into_iter(), |worker, (band, states)| {
            let last = &band[band.len() - 1];
            let panels = band[0].members.start / SIDE..last.members.end.div_ceil(SIDE);
            worker.progress(panels.start, ours.count());
            let mut values = vec![[[0.0; SIDE]; SIDE]; panels.len()];
            let mut taken = vec![[0.0; SIDE]; panels.len()];
            for (index, other) in others.groups.iter().enumerate() {
                if index >= known && other.name >= last.name {
                    break;
                }
                for member in other.members.clone() {
                    if member % SIDE == 0 {
                        worker.check()?;
                        for (values, panel) in values.iter_mut().zip(panels.clone()) {
                            *values =
                                tile(worker, theirs.get(member / SIDE), ours.get(panel), power);
                        }
                    }
                    take_row(method, &mut taken, others.members[member].1, &values, member % SIDE);
                }
                let (sums, origin) = (taken.as_flattened_mut(), panels.start * SIDE);
                for (group, state) in band.iter().zip(&mut *states) {
                    if if index < known {
                        group.name != other.name
                    } else {
                        group.name > other.name
                    } {
                        let add = |so_far, at: usize| {
                            take(method, so_far, own.members[at].1, sums[at - origin])
                        };
                        let total = group.members.clone().fold(0.0, add);
                        found(state, group, other, distance(method, group, other, total));
                    }
                }
                sums.fill(0.0);
            }
            Ok(())
        })?;
        Ok(states)
    }
}

/// Takes one row of each tile into the sums of its own members.
fn take_row(
    method: Method,
    taken: &mut [[f64; SIDE]],
    weight: f64,
    tiles: &[[[f64; SIDE]; SIDE]],
    row: usize,
) {
    simd::vectorised(
        #[inline(always)]
        || {
            for (taken, tile) in taken.iter_mut().zip(tiles) {
                let values =
                    if method == Method::Ward2 { tile[row].map(|d| d * d) } else { tile[row] };
                *taken = std::array::from_fn(|at| take(method, taken[at], weight, values[at]));
            }
        },
    );
}

pub struct OnCpu<'a> {
    ruler: Ruler<'a>,
    slots: usize,
    /// The condensed matrix.
    d: Matrix,
}

impl<'a> OnCpu<'a> {
    pub fn new(
        job: &'a Job,
        points: &'a Matrix,
        (measure, method): (Measure, Method),
        slots: usize,
    ) -> Result<Self> {
        let d = job.zeros(pair_count(slots), 1)?;
        Ok(Self { ruler: Ruler { job, points, measure, method }, slots, d })
    }
}

/// The place of two different slots in the condensed matrix.
fn place(a: usize, b: usize, slots: usize) -> usize {
    row_start(a.min(b), slots) + a.abs_diff(b) - 1
}

impl Window for OnCpu<'_> {
    fn search(&self, own: &Groups, others: &Groups) -> Result<Vec<Nearest>> {
        let measure = self.ruler.measure;
        let tile = if measure.is_plain_euclidean() {
            tile::fused()
        } else {
            tile::Routines::new(measure).tile
        };
        self.ruler.each_pair((own, others, usize::MAX), tile, NOBODY, |best, _, other, distance| {
            let found = (if distance.is_finite() { distance } else { -1.0 }, other.name);
            if found < *best {
                *best = found;
            }
        })
    }

    fn admit(&mut self, own: &Groups, all: &Groups) -> Result<()> {
        let (known, slots) = (all.groups.len() - own.groups.len(), self.slots);
        // SAFETY: the two types have one size and alignment, and the borrow is exclusive.
        let cells = unsafe { &*(std::ptr::from_mut(self.d.values_mut()) as *const [AtomicU64]) };
        let write = |(): &mut (), own: &Group, other: &Group, distance: f64| {
            cells[place(own.name as usize, other.name as usize, slots)]
                .store(distance.to_bits(), Relaxed);
        };
        self.ruler
            .each_pair((own, all, known), tile::Routines::new(self.ruler.measure).tile, (), write)
            .map(drop)
    }

    fn merge(&mut self, sizes: &[f64], ceiling: f64) -> Result<(Vec<Merge>, bool)> {
        let linkage = Linkage::once_squared(self.ruler.method);
        Ok((merges(self.ruler.job, self.d.values_mut(), sizes, linkage, Some(ceiling))?, false))
    }

    fn nearest(&self, sizes: &[f64]) -> Result<Vec<Nearest>> {
        /// Slots whose columns are read together, a few cache lines from each earlier row.
        const TOGETHER: usize = 64;
        let (d, slots, job) = (self.d.values(), self.slots, self.ruler.job);
        let mut found = job.filled(NOBODY, slots)?;
        job.each_chunk(&mut found, TOGETHER, |first, found| {
            for other in (0..slots).filter(|&other| sizes[other] > 0.0) {
                for (best, own) in found.iter_mut().zip(first..) {
                    if sizes[own] > 0.0 && own != other && d[place(own, other, slots)] < best.0 {
                        *best = (d[place(own, other, slots)], other as u32);
                    }
                }
            }
        })?;
        Ok(found)
    }
}
