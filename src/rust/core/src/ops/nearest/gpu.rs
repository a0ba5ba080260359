//! Drives the search of `nearest.cu`, for the queries that the screen cannot answer.

use super::placed::{Placed, collect, hop};
use super::points::{Key, NOBODY, Neighbour, Points};
use super::screen::{self, Screen};
use crate::backend::{Backend, Gpu};
use crate::data::Resident;
use crate::ops::dist::Measure;
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{Grid, In, Out, Precision, Program, kernels};
use std::cell::RefCell;

kernels! {
    struct Kernels<C> in ["metric.cuh", "squared.cuh", "nearest.cu"];
    fn pack(points: In, chosen: In<u32>, centre: In, scale: f64, packed: Out<C>, norms: Out<f32>);
    fn nearest(
        points: In, sizes: In<u32>, groups: In<u32>, chosen: In<u32>, queries: In<C>,
        query_norms: In<f32>, candidates: In<C>, norms: In<f32>, scale: f64, power: f64,
        is_rooted: bool, first_query: usize, hop: usize, first_visit: usize, last_visit: usize,
        keys: Out, found: Out<u32>,
    );
}

/// Tiles are in float32 for squared distances and their roots, and otherwise in float64.
impl<C: Precision> Kernels<C> {
    /// The side of a tile of pairs.
    const WIDTH: usize = if C::SINGLE { 128 } else { 64 };

    fn new(measure: Measure) -> Self {
        Self::with(
            measure.prelude().define("SQUARED", u8::from(C::SINGLE)).define("WIDTH", Self::WIDTH),
        )
    }
}

pub fn programs() -> Vec<Program> {
    let exact = Measure::variants().map(|measure| Kernels::<f64>::new(measure).program);
    exact
        .chain([Kernels::<f32>::new(Measure::EUCLIDEAN).program])
        .chain(screen::programs())
        .collect()
}

/// A search for one set of points, which may move between its calls.
pub fn searcher(gpu: Gpu) -> impl Fn(&Points, &[u32]) -> Result<Vec<Neighbour>> {
    let kept = RefCell::new(None);
    move |points, queries| search(&gpu, points, queries, &mut kept.borrow_mut())
}

fn search(
    gpu: &Gpu,
    points: &Points,
    queries: &[u32],
    kept: &mut Option<Resident>,
) -> Result<Vec<Neighbour>> {
    let (job, placed) = (gpu.job(), &Placed::new(gpu, points, kept)?);
    if let Key::Distance(measure) = points.key {
        return search_in::<f64>(gpu, placed, queries, measure);
    }
    let in_full = |queries: &[u32]| search_in::<f32>(gpu, placed, queries, Measure::EUCLIDEAN);
    let Some(screen) = Screen::new(gpu, placed)? else { return in_full(queries) };
    let (k, mut lists) = (points.k, points.empty_lists(job, queries.len())?);
    let defeated = screen.search(queries, &mut lists)?;
    let most = if 2 * defeated.len() < queries.len() { "float16 screen" } else { "float32 screen" };
    job.kernel.set(job.kernel.get().or(Some(most)));
    if !defeated.is_empty() {
        let found = in_full(&job.listed(defeated.iter().map(|&place| queries[place as usize]))?)?;
        for (place, list) in defeated.into_iter().zip(found.chunks(k)) {
            lists[k * place as usize..][..k].copy_from_slice(list);
        }
    }
    Ok(lists)
}

fn search_in<C: Precision>(
    gpu: &Gpu,
    placed: &Placed,
    queries: &[u32],
    measure: Measure,
) -> Result<Vec<Neighbour>> {
    let (context, kernels) = (&gpu.context, Kernels::<C>::new(measure));
    let (Placed { exact, sizes, groups, centre, scale, k, is_rooted, .. }, chosen) =
        (placed, context.send(queries)?);
    let (exact, sizes, groups, chosen) = (exact.view(), sizes.view(), groups.view(), chosen.view());
    let ((p, n), width, scale) = (placed.shape(), Kernels::<C>::WIDTH, *scale);
    let pack = |count: usize, chosen: In<u32>| -> Result<_> {
        let (mut packed, mut norms) = (context.matrix(count, p)?, context.matrix(count, 1)?);
        let (grid, centre) = (Grid::over(count), centre.view());
        kernels.pack(
            context,
            grid,
            exact,
            chosen,
            centre,
            scale,
            packed.view_mut(),
            norms.view_mut(),
        )?;
        Ok((packed, norms))
    };
    let (asked, all) = (pack(queries.len(), chosen)?, pack(n, In::empty())?);
    let (asked, asked_norms, all, norms) =
        (asked.0.view(), asked.1.view(), all.0.view(), all.1.view());

    // With few queries, the candidates are split among blocks to fill the card.
    let (tiles, at_once) = (n.div_ceil(width), 2 * context.card().processors);
    let splits = (at_once / queries.len().div_ceil(width)).min(tiles / k.max(&8)).clamp(1, 64);
    let mut keys = gpu.matrix(splits * k, queries.len())?;
    let mut found = context.matrix::<u32>(splits * k, queries.len())?;
    let hop = hop(tiles);
    // Moving a long list up takes as long as more coordinates would.
    let most =
        gpu.blocks_per_launch(measure.work((width * width) as f64, p + k * k / 8).1, C::SINGLE);
    let launches = ranges(queries.len(), 4 * at_once * width).flat_map(|part| {
        let visits = (most / part.len().div_ceil(width)).max(1).next_multiple_of(splits);
        ranges(tiles, visits).map(move |visits| (part.clone(), visits))
    });
    for (part, visits) in launches {
        gpu.pause()?;
        gpu.job().progress(part.start, queries.len());
        kernels.nearest(
            context,
            Grid::blocks(part.len().div_ceil(width), splits),
            exact,
            sizes,
            groups,
            chosen,
            asked,
            asked_norms,
            all,
            norms,
            scale,
            measure.power,
            *is_rooted,
            part.start,
            hop,
            visits.start,
            visits.end,
            keys.view_mut(),
            found.view_mut(),
        )?;
    }
    let mut lists = gpu.job().filled(NOBODY, k * queries.len())?;
    collect(gpu, (keys.view(), found.view()), *k, &mut lists).map(|()| lists)
}
