//! The rows on the card.

use super::objective::{Family, LEAST_CURVATURE, Objective, Pair, Sample, TILE, Totals, added};
use super::rows::{Device, Level, Plan, Rows, Slot, by_word, span_of};
use super::tree::{Routes, Step};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Matrix;
use crate::runtime::GRAIN;
use gpurs_array::{Owner, Result, ViewMut};
use gpurs_cuda::{Choice, DeviceMatrix, Grid, In, Out, Prelude, kernels};

kernels! {
    pub struct Kernels<T> in ["elementary.cuh", "boost.cu"];
    fn begin(offset: In, intercept: f64, eta: Out);
    fn advance(
        table: In<u8>, width: usize, steps: In<Step>, sets: In<u32>, values: In, roots: In<u32>,
        eta: Out,
    );
    fn assess(
        family: Choice<Family>, damping: f64, share: f64, key: u64, eta: In, y: In, weights: In,
        pairs: Out<Pair>, totals: Out,
    );
    fn fix(gradient_scale: f64, curvature_scale: f64, pairs: Out<Pair>);
    fn clear(sums: Out<Pair>);
    fn sum(
        table: In<u8>, width: usize, pairs: In<Pair>, list: In<u32>, spans: In<[i32; 4]>,
        tile_rows: i32, groups: In<[i32; 4]>, slots: In<[i32; 4]>, sums: Out<Pair>,
    );
    fn divide(
        table: In<u8>, width: usize, list: In<u32>, spans: In<[i32; 4]>, steps: In<Step>,
        sets: In<u32>, counts: Out<u32>, next: Out<u32>,
    );
}

/// The sums that fit a block's shared memory, and the threads of such a block.
const SHARED_SUMS: usize = 3072;
const SUM_THREADS: usize = 512;
/// The rows that a thread sends to their sides.
const DIVIDED: usize = 8;

impl Kernels<f64> {
    pub fn new() -> Self {
        let prelude = Prelude::default().declare::<Family>().define("TILE", TILE);
        let prelude = prelude.define("LEAST_CURVATURE", format_args!("{LEAST_CURVATURE:e}"));
        let prelude = prelude.define("SHARED_SUMS", SHARED_SUMS).define("SUM_THREADS", SUM_THREADS);
        Self::with(prelude.define("DIVIDED", DIVIDED))
    }
}

pub struct OnCard<'a> {
    gpu: Gpu<'a>,
    kernels: Kernels<f64>,
    table: DeviceMatrix<u8>,
    width: usize,
    y: DeviceMatrix,
    weights: DeviceMatrix,
    eta: DeviceMatrix,
    pairs: DeviceMatrix<Pair>,
    /// A column for even depths, and one for odd.
    lists: DeviceMatrix<u32>,
    /// The host's copy of a batch's histograms.
    fetched: Vec<Pair>,
}

impl<'a> Device<'a> for Gpu<'a> {
    type Rows = OnCard<'a>;

    fn hold(&self, sample: Sample<'a>, intercept: f64, grows: bool) -> Result<OnCard<'a>> {
        let (context, kernels, rows) = (&self.context, Kernels::new(), sample.table.rows());
        let grown = if grows { rows } else { 0 };
        let mut eta = context.matrix(rows, 1)?;
        let (pairs, lists) = (context.matrix(grown, 1)?, context.matrix(grown, 2)?);
        let offset = self.send(sample.offset)?;
        kernels.begin(context, Grid::over(rows), offset.view(), intercept, eta.view_mut())?;
        drop(offset);
        Ok(OnCard {
            gpu: *self,
            kernels,
            table: self.send(sample.table.bytes)?,
            width: sample.table.layout.width,
            y: self.send(sample.y)?,
            weights: self.send(sample.weights)?,
            eta,
            pairs,
            lists,
            fetched: Vec::new(),
        })
    }
}

/// Each node's first place, its number of rows and its first tile, and the number of all tiles.
fn tiled(nodes: Level, tile_rows: usize) -> (Vec<[i32; 4]>, usize) {
    let (mut spans, mut tiles) = (Vec::new(), 0);
    for span in nodes.spans {
        spans.push([span.start, span.len(), tiles, 0].map(|part| part as i32));
        tiles += span.len().div_ceil(tile_rows);
    }
    (spans, tiles)
}

/// The plan as `sum` takes it. A group has its first word, its number of words, and the start and
/// length of its sums. A word has four slots, each with its first bit, its mask and its first sum.
fn described(plan: &Plan) -> [Vec<[i32; 4]>; 2] {
    let (mut groups, mut slots) = (Vec::new(), Vec::new());
    for group in plan.groups(SHARED_SUMS, 16) {
        let (first, sums) = (slots.len() / 4, span_of(group));
        for word in by_word(group) {
            let used = |slot: &Slot| {
                [8 * slot.place, slot.predictor.mask() as usize, slot.start - sums.start, 0]
            };
            let unused = [8 * word[0].place, 0, 0, 0];
            slots.extend((0..4).map(|k| word.get(k).map_or(unused, used).map(|part| part as i32)));
        }
        groups
            .push([first, slots.len() / 4 - first, sums.start, sums.len()].map(|part| part as i32));
    }
    [groups, slots]
}

/// The root's rows need no list.
fn unless_root(depth: usize, list: In<u32>) -> In<u32> {
    if depth == 0 { In::empty() } else { list }
}

impl Rows for OnCard<'_> {
    fn advance(&mut self, routes: &Routes) -> Result<()> {
        let context = &self.gpu.context;
        let (steps, sets) = (context.send(&routes.steps)?, context.send(&routes.sets)?);
        let (values, roots) = (context.send(&routes.values)?, context.send(&routes.roots)?);
        let (table, grid) = (self.table.view(), Grid::over(self.eta.view().rows()));
        let (steps, sets, values, roots) = (steps.view(), sets.view(), values.view(), roots.view());
        self.kernels.advance(
            context,
            grid,
            table,
            self.width,
            steps,
            sets,
            values,
            roots,
            self.eta.view_mut(),
        )?;
        context.finish()
    }

    fn linear_predictors(&self) -> Result<Matrix> {
        self.gpu.fetch_result(self.eta.view())
    }

    fn assess(&mut self, objective: Objective) -> Result<Totals> {
        let Objective { family, damping, share, key } = objective;
        let (context, tiles) = (&self.gpu.context, self.eta.view().rows().div_ceil(TILE));
        let mut totals = context.matrix(3 * tiles, 1)?;
        self.kernels.assess(
            context,
            Grid::blocks(tiles, 1),
            family.into(),
            damping,
            share,
            key as u64,
            self.eta.view(),
            self.y.view(),
            self.weights.view(),
            self.pairs.view_mut(),
            totals.view_mut(),
        )?;
        Ok(added(context.fetch(totals.view())?.as_chunks().0))
    }

    fn fix(&mut self, scales: [f64; 2]) -> Result<()> {
        let grid = Grid::over(self.pairs.view().rows());
        self.kernels.fix(&self.gpu.context, grid, scales[0], scales[1], self.pairs.view_mut())
    }

    fn sum(&mut self, nodes: Level, plan: &Plan, histograms: &mut [Vec<Pair>]) -> Result<()> {
        let (context, job) = (&self.gpu.context, self.gpu.job());
        let [groups, slots] = described(plan);
        // A block pays for its shared sums once, so tiles are as long as keeps the card full.
        let blocks = 16 * context.card().processors;
        let tile_rows = (nodes.rows() * groups.len() / blocks).clamp(2048, GRAIN / 2);
        let (spans, tiles) = tiled(nodes, tile_rows);
        let (grid, len) = (Grid::blocks(tiles * groups.len(), 1), plan.len * spans.len());
        let mut sums = context.matrix(plan.len, spans.len())?;
        self.kernels.clear(context, Grid::over(len), sums.view_mut().flat())?;
        let (spans, groups, slots) =
            (context.send(&spans)?, context.send(&groups)?, context.send(&slots)?);
        self.kernels.sum(
            context,
            grid.of(SUM_THREADS),
            self.table.view(),
            self.width,
            self.pairs.view(),
            unless_root(nodes.depth, self.lists.view().col(nodes.depth % 2)),
            spans.view(),
            tile_rows as i32,
            groups.view(),
            slots.view(),
            sums.view_mut(),
        )?;
        if self.fetched.len() < len {
            self.fetched = job.filled([0; 2], len)?;
        }
        context.finish()?;
        let to = ViewMut::new(&mut self.fetched[..len], len, 1);
        context.download(sums.view().flat(), to, &|from, to| to.copy_from_slice(from))?;
        let pairs = histograms.iter_mut().zip(self.fetched.chunks(plan.len));
        job.map_items(pairs, 4 * plan.len, |_, _, (to, from)| {
            to.copy_from_slice(from);
            Ok(())
        })
        .map(drop)
    }

    fn divide(&mut self, nodes: Level, routes: &Routes) -> Result<Vec<usize>> {
        let context = &self.gpu.context;
        let (spans, tiles) = tiled(nodes, DIVIDED * Grid::THREADS);
        let mut counts = context.send(&vec![0; 2 * spans.len()])?;
        let (spans, steps, sets) =
            (context.send(&spans)?, context.send(&routes.steps)?, context.send(&routes.sets)?);
        let (even, odd) = self.lists.view_mut().split_cols(1);
        let (from, to) = if nodes.depth.is_multiple_of(2) { (even, odd) } else { (odd, even) };
        self.kernels.divide(
            context,
            Grid::blocks(tiles, 1),
            self.table.view(),
            self.width,
            unless_root(nodes.depth, from.view()),
            spans.view(),
            steps.view(),
            sets.view(),
            counts.view_mut(),
            to,
        )?;
        Ok(context.fetch(counts.view())?.iter().step_by(2).map(|&left| left as usize).collect())
    }
}
