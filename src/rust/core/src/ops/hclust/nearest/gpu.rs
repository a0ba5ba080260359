//! Drives the search of `nearest.cu`.

use super::points::{Key, NEIGHBOURS, Neighbours, Points};
use crate::backend::{Backend, Gpu, Staging};
use crate::ops::dist::Measure;
use crate::runtime::Job;
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{Grid, In, Out, Precision, Program, kernels};

kernels! {
    struct Kernels<C> in ["metric.cuh", "nearest.cu"];
    fn pack(points: In, chosen: In<u32>, centre: In, scale: f64, packed: Out<C>, norms: Out<f32>);
    fn nearest(
        points: In, sizes: In<u32>, groups: In<u32>, chosen: In<u32>, queries: In<C>,
        query_norms: In<f32>, candidates: In<C>, norms: In<f32>, scale: f64, power: f64,
        first_query: usize, hop: usize, first_visit: usize, last_visit: usize, keys: Out,
        found: Out<u32>,
    );
}

/// Tiles are in float32 for [`Key::Squared`], and otherwise in float64.
impl<C: Precision> Kernels<C> {
    /// The side of a tile of pairs.
    const WIDTH: usize = if C::SINGLE { 128 } else { 64 };

    fn new(measure: Measure) -> Self {
        let prelude =
            measure.prelude().define("SQUARED", u8::from(C::SINGLE)).define("WIDTH", Self::WIDTH);
        Self::with(prelude.define("NEIGHBOURS", NEIGHBOURS))
    }
}

pub fn programs() -> Vec<Program> {
    let exact = Measure::variants().map(|measure| Kernels::<f64>::new(measure).program);
    exact.chain([Kernels::<f32>::new(Measure::EUCLIDEAN).program]).collect()
}

pub fn search(gpu: &Gpu, points: &Points, queries: &[u32]) -> Result<Vec<Neighbours>> {
    match points.key {
        Key::Squared => search_in::<f32>(gpu, points, queries, Measure::EUCLIDEAN),
        Key::Distance(measure) => search_in::<f64>(gpu, points, queries, measure),
    }
}

/// A centre and a scale that bring the points well within float32's range, from a sample of them.
/// They affect only how many pairs must be measured exactly.
fn frame(job: &Job, points: &Points) -> Result<(Vec<f64>, f64)> {
    let (p, n) = points.coordinates.shape();
    let (count, mut centre, mut point) = (n.min(1024), job.filled(0.0, p)?, job.filled(0.0, p)?);
    let mut reach = 1e-140f64;
    for index in 0..count {
        points.coordinates.fill(index * n / count, 0, &mut point);
        centre.iter_mut().zip(&point).for_each(|(sum, value)| *sum += value / count as f64);
        reach = point.iter().fold(reach, |reach, value: &f64| reach.max(value.abs()));
    }
    Ok((centre, 1.0 / reach))
}

/// A step near the golden section of `tiles` that visits each of them once.
fn hop(tiles: usize) -> usize {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    ((tiles as f64 * 0.618) as usize..).find(|&hop| gcd(hop, tiles) == 1).unwrap_or(1)
}

fn search_in<C: Precision>(
    gpu: &Gpu,
    points: &Points,
    queries: &[u32],
    measure: Measure,
) -> Result<Vec<Neighbours>> {
    let (context, kernels) = (&gpu.context, Kernels::<C>::new(measure));
    let ((p, n), width) = (points.coordinates.shape(), Kernels::<C>::WIDTH);
    let (centre, scale) = frame(gpu.job(), points)?;
    let (exact, centre) = (gpu.copy(points.coordinates)?, context.send(&centre)?);
    let (sizes, groups, chosen) =
        (context.send(points.sizes)?, context.send(points.groups)?, context.send(queries)?);
    let (exact, sizes, groups, chosen) = (exact.view(), sizes.view(), groups.view(), chosen.view());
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
    let splits = (at_once / queries.len().div_ceil(width)).min(tiles / 8).clamp(1, 64);
    let mut keys = gpu.matrix(splits * NEIGHBOURS, queries.len())?;
    let mut found = context.matrix::<u32>(splits * NEIGHBOURS, queries.len())?;
    let hop = hop(tiles);
    let most = gpu.blocks_per_launch(measure.work((width * width) as f64, p).1, C::SINGLE);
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
            part.start,
            hop,
            visits.start,
            visits.end,
            keys.view_mut(),
            found.view_mut(),
        )?;
    }
    let (keys, found) = (gpu.fetch(keys.view())?, context.fetch(found.view())?);
    let mut lists = gpu.job().filled(Neighbours::EMPTY, queries.len())?;
    gpu.job().each_chunk(&mut lists, 4096, |first, lists| {
        for (list, query) in lists.iter_mut().zip(first..) {
            let points = &found[query * keys.rows()..];
            keys.column(query)
                .iter()
                .zip(points)
                .for_each(|(&key, &point)| list.offer((key, point)));
        }
    })?;
    Ok(lists)
}
