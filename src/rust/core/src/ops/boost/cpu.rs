//! The rows on the host.

use super::objective::{Objective, Pair, Sample, TILE, Totals, added, fixed};
use super::rows::{Device, Level, Plan, Rows, Slot, span_of};
use super::split::plus;
use super::table::Table;
use super::tree::Routes;
use crate::data::Matrix;
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Result, ranges};
use gpurs_cuda::lock;
use std::ops::Range;
use std::sync::Mutex;

/// How many rows ahead a loop asks for the memory of a row.
const AHEAD: usize = 16;
/// The sums of a task, which stay in a core's own cache.
const CACHED_SUMS: usize = 1 << 14;

pub struct Host<'a>(pub &'a Job<'a>);

pub struct OnHost<'a> {
    job: &'a Job<'a>,
    sample: Sample<'a>,
    eta: Vec<f64>,
    pairs: Vec<Pair>,
    lists: [Vec<u32>; 2],
}

impl<'a> Device<'a> for Host<'a> {
    type Rows = OnHost<'a>;

    fn hold(&self, sample: Sample<'a>, intercept: f64, grows: bool) -> Result<OnHost<'a>> {
        let (job, rows) = (self.0, sample.table.rows());
        let grown = if grows { rows } else { 0 };
        job.require::<u8>(8 * rows + 24 * grown, 1)?;
        let start = |row| intercept + sample.offset.get(row).unwrap_or(&0.0);
        let (eta, pairs) = (job.listed((0..rows).map(start))?, job.filled([0; 2], grown)?);
        Ok(OnHost {
            job,
            sample,
            eta,
            pairs,
            lists: [job.filled(0, grown)?, job.filled(0, grown)?],
        })
    }
}

/// Calls `visit` on the rows in a span of a depth's list, after `expect` on each of them.
#[inline(always)]
fn each_row(
    (depth, list, span): (usize, &[u32], Range<usize>),
    expect: impl Fn(usize),
    mut visit: impl FnMut(usize),
) {
    if depth == 0 {
        return span.for_each(visit);
    }
    let rows = &list[span];
    let later = rows.get(AHEAD..).unwrap_or_default();
    for (&row, &later) in rows.iter().zip(later) {
        expect(later as usize);
        visit(row as usize);
    }
    rows[later.len()..].iter().for_each(|&row| visit(row as usize));
}

/// What the threads read to sum the rows of one depth.
struct Summands<'a> {
    table: Table<'a>,
    pairs: &'a [Pair],
    depth: usize,
    list: &'a [u32],
}

impl Summands<'_> {
    /// Adds some rows to the part of a histogram that `slots` fill.
    fn add(&self, span: Range<usize>, slots: &[Slot], sums: &mut [Pair]) {
        let (bytes, width, pairs) = (self.table.bytes, self.table.layout.width, self.pairs);
        let (first, last) = (slots[0].place, slots[slots.len() - 1].place);
        let places: Vec<(usize, usize)> =
            slots.iter().map(|slot| (slot.place, slot.start - slots[0].start)).collect();
        let (wide, narrow) =
            places.split_at(slots.partition_point(|slot| slot.predictor.is_wide()));
        let expect = |row: usize| {
            simd::prefetch(pairs.as_ptr().wrapping_add(row));
            simd::prefetch(bytes.as_ptr().wrapping_add(row * width + first));
            simd::prefetch(bytes.as_ptr().wrapping_add(row * width + last));
        };
        each_row(
            (self.depth, self.list, span),
            expect,
            #[inline(always)]
            |row| {
                let (codes, pair) = (&bytes[row * width..][..width], pairs[row]);
                for &(place, start) in wide {
                    let sum = &mut sums
                        [start + usize::from(u16::from_le_bytes([codes[place], codes[place + 1]]))];
                    *sum = plus(*sum, pair);
                }
                for &(place, start) in narrow {
                    let sum = &mut sums[start + usize::from(codes[place])];
                    *sum = plus(*sum, pair);
                }
            },
        );
    }
}

impl Rows for OnHost<'_> {
    fn advance(&mut self, routes: &Routes) -> Result<()> {
        /// Rows go down a tree side by side, so that none waits for its own last step.
        const LANES: usize = 64;
        let (words, width) =
            (self.sample.table.bytes.as_chunks().0, self.sample.table.layout.width / 4);
        let len = (GRAIN / 16 / routes.roots.len()).next_multiple_of(LANES);
        self.job.each_chunk(&mut self.eta, len, |start, eta| {
            for &root in &routes.roots {
                for (eta, first) in eta.chunks_mut(LANES).zip((start..).step_by(LANES)) {
                    let rows = words[first * width..][..eta.len() * width].chunks_exact(width);
                    let (mut nodes, mut masks) = ([root as usize; LANES], 1);
                    while masks != 0 {
                        masks = 0;
                        for (node, row) in nodes.iter_mut().zip(rows.clone()) {
                            let step = routes.steps[*node];
                            *node = step[3] as usize + routes.turn(step, row);
                            masks |= routes.steps[*node][1];
                        }
                    }
                    eta.iter_mut().zip(nodes).for_each(|(eta, node)| *eta += routes.values[node]);
                }
            }
        })
    }

    fn linear_predictors(&self) -> Result<Matrix> {
        let mut result = self.job.result(self.eta.len(), 1)?;
        result.values_mut().copy_from_slice(&self.eta);
        Ok(result)
    }

    fn assess(&mut self, objective: Objective) -> Result<Totals> {
        let (sample, mut pairs) = (&self.sample, self.pairs.chunks_mut(TILE));
        let tiles = self.eta.chunks(TILE).map(|eta| (eta, pairs.next().unwrap_or_default()));
        let totals = self.job.map_items(tiles, GRAIN, |_, tile, (eta, pairs)| {
            Ok(objective.assess(sample, tile * TILE, eta, pairs))
        })?;
        Ok(added(&totals))
    }

    fn fix(&mut self, scales: [f64; 2]) -> Result<()> {
        self.job.each_chunk(&mut self.pairs, GRAIN / 4, |_, pairs| {
            pairs.iter_mut().for_each(|pair| *pair = fixed(*pair, scales));
        })
    }

    fn sum(&mut self, nodes: Level, plan: &Plan, histograms: &mut [Vec<Pair>]) -> Result<()> {
        let (job, groups) = (self.job, plan.groups(CACHED_SUMS, 16));
        let most =
            (nodes.rows() * groups.len() / (4 * job.settings.threads)).clamp(4096, 16 * GRAIN);
        // Each part of a histogram is locked apart, and tells whether anything has been added yet.
        let mut parts = Vec::new();
        for histogram in histograms {
            let mut rest = &mut histogram[..];
            for slots in &groups {
                let sums = rest.split_off_mut(..span_of(slots).len()).expect("a whole histogram");
                parts.push(Mutex::new((sums, false)));
            }
        }
        let mut tasks = Vec::new();
        for (span, parts) in nodes.spans.iter().zip(parts.chunks(groups.len())) {
            for rows in ranges(span.len(), most) {
                let rows = span.start + rows.start..span.start + rows.end;
                let is_whole = rows == *span;
                tasks.extend(
                    groups
                        .iter()
                        .zip(parts)
                        .map(|(slots, part)| (rows.clone(), is_whole, *slots, part)),
                );
            }
        }
        let (table, depth) = (self.sample.table, nodes.depth);
        let summands = Summands { table, pairs: &self.pairs, depth, list: &self.lists[depth % 2] };
        let steps = (nodes.rows() * plan.slots.len() + nodes.spans.len() * plan.len) / tasks.len();
        job.map_items(tasks.into_iter(), 2 * steps, |worker, _, (rows, is_whole, slots, part)| {
            if *is_whole {
                let sums = &mut *lock(part).0;
                sums.fill([0; 2]);
                summands.add(rows.clone(), slots, sums);
                return Ok(());
            }
            let mut own = worker.filled([0; 2], span_of(slots).len())?;
            summands.add(rows.clone(), slots, &mut own);
            let (sums, is_begun) = &mut *lock(part);
            for (sum, own) in sums.iter_mut().zip(own) {
                *sum = if *is_begun { plus(*sum, own) } else { own };
            }
            *is_begun = true;
            Ok(())
        })
        .map(drop)
    }

    fn divide(&mut self, nodes: Level, routes: &Routes) -> Result<Vec<usize>> {
        const RUN: usize = 1 << 13;
        let (words, width) =
            (self.sample.table.bytes.as_chunks().0, self.sample.table.layout.width / 4);
        let [even, odd] = &mut self.lists;
        let (from, to) = if nodes.depth.is_multiple_of(2) { (&*even, odd) } else { (&*odd, even) };
        // What is still free of each span, and how many rows have gone left. It fills from both
        // ends.
        let (mut rooms, mut tasks, mut rest, mut passed) = (Vec::new(), Vec::new(), &mut to[..], 0);
        for (node, span) in nodes.spans.iter().enumerate() {
            let upto = rest.split_off_mut(..span.end - passed).expect("rising spans");
            rooms.push(Mutex::new((&mut upto[span.start - passed..], 0)));
            tasks.extend(
                ranges(span.len(), RUN)
                    .map(|run| (node, span.start + run.start..span.start + run.end)),
            );
            passed = span.end;
        }
        let steps = 4 * nodes.rows() / tasks.len();
        self.job.map_items(tasks.into_iter(), steps, |_, _, (node, run)| {
            let step = routes.steps[*node];
            let (mut sides, mut counts) = ([vec![0; run.len()], vec![0; run.len()]], [0, 0]);
            let expect = |row: usize| {
                simd::prefetch(words.as_ptr().wrapping_add(row * width + step[0] as usize / 32))
            };
            each_row(
                (nodes.depth, from, run.clone()),
                expect,
                #[inline(always)]
                |row| {
                    let turn = routes.turn(step, &words[row * width..]);
                    (sides[0][counts[0]], sides[1][counts[1]]) = (row as u32, row as u32);
                    counts = [counts[0] + 1 - turn, counts[1] + turn];
                },
            );
            let places = {
                let (room, lefts) = &mut *lock(&rooms[*node]);
                *lefts += counts[0];
                [room.split_off_mut(..counts[0]), room.split_off_mut(room.len() - counts[1]..)]
            };
            for (place, side) in places.into_iter().flatten().zip(sides) {
                place.copy_from_slice(&side[..place.len()]);
            }
            Ok(())
        })?;
        Ok(rooms.iter().map(|room| lock(room).1).collect())
    }
}
