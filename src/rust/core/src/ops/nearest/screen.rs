//! Drives the search of `screen.cu`. Each stage takes twice the candidates that were seen before it,
//! so about twice `k` of them pass a query's limit.

use super::placed::{Placed, collect, hop};
use super::points::{NEIGHBOURS, Neighbour};
use crate::backend::{Backend, Gpu};
use crate::runtime::dispatch::Work;
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{DeviceMatrix, Grid, Heap, In, Out, Prelude, Program, kernels};

/// Longer lists would not leave their candidates in a warp's registers.
const MOST_NEIGHBOURS: usize = 170;
/// The points of a panel, and the queries of a block.
const PANEL: usize = 64;
const BLOCK: usize = 4 * PANEL;
/// The sampled coordinates are brought up to this size, well within half precision's range.
const REACH: f64 = 256.0;
/// Beyond this, the error of the float32 sums leaves little to rule out.
const MOST_COORDINATES: usize = 1 << 14;

kernels! {
    struct Kernels<T> in ["squared.cuh", "screen.cu"];
    fn pack(
        points: In, sizes: In<u32>, groups: In<u32>, chosen: In<u32>, n: usize, hop: usize, centre: In,
        scale: f64, packed: Out<[i32; 4]>, terms: Out<[i32; 4]>,
    );
    fn screen(
        queries: In<[i32; 4]>, query_terms: In<[i32; 4]>, candidates: In<[i32; 4]>,
        terms: In<[i32; 4]>, n: usize, first: usize, last: usize, limits: In<f32>,
        counts: Out<u32>, places: Out<u32>, lows: Out<f32>,
    );
    fn tighten(
        query_terms: In<[i32; 4]>, terms: In<[i32; 4]>, k: u32, limits: Out<f32>, counts: Out<u32>,
        places: Out<u32>, lows: Out<f32>,
    );
    fn decide(
        points: In, p: usize, sizes: In<u32>, is_rooted: bool, chosen: In<u32>, n: usize,
        hop: usize, counts: In<u32>, places: In<u32>, keys: Out, found: Out<u32>,
    );
}

impl Kernels<f64> {
    fn new(k: usize) -> Self {
        Self::with(Prelude::default().define("ROOM", room(k)))
    }
}

/// The candidates that a query can hold. In the first stage, a whole panel passes.
fn room(k: usize) -> usize {
    (6 * k + 32).next_power_of_two().clamp(2 * PANEL, 1024)
}

pub fn programs() -> [Program; 2] {
    [NEIGHBOURS, MOST_NEIGHBOURS].map(|k| Kernels::new(k).program)
}

/// A warp for each of so many items.
fn warps(count: usize) -> Grid {
    Grid::blocks((32 * count).div_ceil(Grid::THREADS), 1)
}

/// Points in half precision, and the terms of each.
type Packed = [DeviceMatrix<[i32; 4]>; 2];

pub struct Screen<'a> {
    gpu: &'a Gpu<'a>,
    placed: &'a Placed,
    hop: usize,
    /// The most queries at a time.
    batch: usize,
}

impl<'a> Screen<'a> {
    /// `None` if the card has no tensor cores or too little memory, or points or lists are too long.
    pub fn new(gpu: &'a Gpu<'a>, placed: &'a Placed) -> Result<Option<Self>> {
        let (card, (p, n)) = (gpu.context.card(), placed.shape());
        let packed = 2 * p.next_multiple_of(32) + 16;
        // A query is given twice its bytes, which leaves room for the small arrays.
        let (all, each) = (packed * (n + BLOCK), 2 * (packed + 8 * room(placed.k) + 12 * placed.k));
        let most =
            (4 * card.processors * BLOCK).min(placed.exact.view().cols().next_multiple_of(BLOCK));
        let spare = gpu.context.bytes_free(all + each * most)?.saturating_sub(all);
        let batch = most.min(spare / each / BLOCK * BLOCK);
        let is_able = card.architecture >= 75
            && p <= MOST_COORDINATES
            && placed.k <= MOST_NEIGHBOURS
            && batch > 0;
        Ok(is_able.then(|| Self { gpu, placed, hop: hop(n), batch }))
    }

    /// Packs the chosen points as queries, or without any, all points as candidates.
    fn pack(&self, chosen: In<u32>) -> Result<Packed> {
        let (context, Placed { exact, sizes, groups, centre, scale, k, .. }) =
            (&self.gpu.context, self.placed);
        let n = self.placed.shape().1;
        let count = if chosen.is_empty() { n } else { chosen.rows() };
        let (count, depth) =
            (count.next_multiple_of(BLOCK), self.placed.shape().0.next_multiple_of(32));
        let (mut packed, mut terms) =
            (context.matrix(8 * depth, count / PANEL)?, context.matrix(count, 1)?);
        Kernels::new(*k).pack(
            context,
            warps(count),
            exact.view(),
            sizes.view(),
            groups.view(),
            chosen,
            n,
            self.hop,
            centre.view(),
            REACH * scale,
            packed.view_mut(),
            terms.view_mut(),
        )?;
        Ok([packed, terms])
    }

    /// Sets the lists of the queries. Returns the places of those that defeated it instead.
    pub fn search(&self, queries: &[u32], lists: &mut [Neighbour]) -> Result<Vec<u32>> {
        let (job, candidates) = (self.gpu.job(), self.pack(In::empty())?);
        let (k, mut defeated) = (self.placed.k, job.vector(queries.len())?);
        for batch in ranges(queries.len(), self.batch) {
            job.progress(batch.start, queries.len());
            let counts = self.search_batch(
                &candidates,
                &queries[batch.clone()],
                &mut lists[k * batch.start..k * batch.end],
            )?;
            let is_defeated = batch.zip(counts).filter(|&(_, count)| count as usize > room(k));
            defeated.extend(is_defeated.map(|(place, _)| place as u32));
        }
        Ok(defeated)
    }

    /// Returns how many candidates each query was left with.
    fn search_batch(
        &self,
        [all, terms]: &Packed,
        queries: &[u32],
        lists: &mut [Neighbour],
    ) -> Result<Vec<u32>> {
        let (k, (p, n)) = (self.placed.k, self.placed.shape());
        let (gpu, context, kernels) = (self.gpu, &self.gpu.context, Kernels::new(k));
        let (exact, count, chosen) =
            (self.placed.exact.view(), queries.len(), context.send(queries)?);
        let [asked, asked_terms] = self.pack(chosen.view())?;
        let mut limits = context.send(&gpu.job().filled(f32::INFINITY, count)?)?;
        let mut counts = context.send(&gpu.job().filled(0u32, count)?)?;
        let (mut places, mut lows) =
            (context.matrix(room(k), count)?, context.matrix(room(k), count)?);

        // Tensor cores are at least four times as fast as float32 arithmetic.
        let work = Work { loops: (BLOCK * PANEL * (p + 32)) as f64 / 2.0, ..Work::default() };
        let (blocks, panels) = (count.div_ceil(BLOCK), n.div_ceil(PANEL));
        let (most, mut seen) = ((gpu.blocks_per_launch(work, true) / blocks).max(2), 0);
        while seen < panels {
            let width = (2 * seen).clamp(1, most).min(panels - seen);
            // Splitting the candidates keeps the card full to the end, and the queries in its cache.
            let splits = (32 * context.card().processors).div_ceil(blocks).min(width / 32).max(1);
            if width > most / 16 {
                gpu.pause()?;
            }
            kernels.screen(
                context,
                Grid::blocks(splits, blocks),
                asked.view(),
                asked_terms.view(),
                all.view(),
                terms.view(),
                n,
                seen,
                seen + width,
                limits.view(),
                counts.view_mut(),
                places.view_mut(),
                lows.view_mut(),
            )?;
            kernels.tighten(
                context,
                warps(count),
                asked_terms.view(),
                terms.view(),
                k as u32,
                limits.view_mut(),
                counts.view_mut(),
                places.view_mut(),
                lows.view_mut(),
            )?;
            seen += width;
        }
        let (mut keys, mut found) = (gpu.matrix(k, count)?, context.matrix(k, count)?);
        kernels.decide(
            context,
            warps(count),
            exact,
            p,
            self.placed.sizes.view(),
            self.placed.is_rooted,
            chosen.view(),
            n,
            self.hop,
            counts.view(),
            places.view(),
            keys.view_mut(),
            found.view_mut(),
        )?;
        collect(gpu, (keys.view(), found.view()), k, lists)?;
        context.fetch(counts.view())
    }
}
