//! Drives the search of `nearest.cu`.

use super::{Key, NEIGHBOURS, Neighbours, Points};
use crate::dense::{Backend, Gpu};
use crate::dist::{Measure, Metric};
use crate::{Job, Result, ranges};
use gpurs_cuda::{DeviceBlock, Grid, Kernels, Real};

pub fn nearest(gpu: &Gpu, points: &Points, queries: &[u32]) -> Result<Vec<Neighbours>> {
    match points.key {
        Key::Squared => {
            let measure = Measure { metric: Metric::Euclidean, power: 0.0, gaps: false };
            search::<f32>(gpu, points, queries, 12, measure)
        }
        Key::Distance(measure) => search::<f64>(gpu, points, queries, measure.variant(), measure),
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

/// `C` is the kernel's `Coordinate`.
fn search<C: Real>(
    gpu: &Gpu,
    points: &Points,
    queries: &[u32],
    variant: u32,
    measure: Measure,
) -> Result<Vec<Neighbours>> {
    let (context, program) = (gpu.context, Kernels::Nearest.program::<f64>(variant));
    let ((p, n), width) = (points.coordinates.shape(), if C::SINGLE { 128 } else { 64 });
    let (centre, scale) = frame(gpu.job(), points)?;
    let (exact, centre) = (gpu.copy(points.coordinates)?, context.send(&centre)?);
    let (sizes, groups, chosen) =
        (context.send(points.sizes)?, context.send(points.groups)?, context.send(queries)?);
    let (exact, sizes, groups, chosen) =
        (exact.view(), sizes.block(), groups.block(), chosen.block());
    let pack = |count: usize, chosen: DeviceBlock<u32>| -> Result<_> {
        let (packed, norms) = (context.matrix::<C>(count, p)?, context.matrix::<f32>(count, 1)?);
        context.launch(
            program,
            c"pack",
            Grid::over(count),
            &[&exact, &chosen, &centre.block(), &scale, &packed.block(), &norms.block()],
        )?;
        Ok((packed, norms))
    };
    let (asked, all) = (pack(queries.len(), chosen)?, pack(n, DeviceBlock::empty())?);
    let (asked, asked_norms, all, norms) =
        (asked.0.block(), asked.1.block(), all.0.block(), all.1.block());

    // With few queries, the candidates are split among blocks to fill the card.
    let (tiles, at_once) = (n.div_ceil(width), 2 * context.card().processors);
    let splits = (at_once / queries.len().div_ceil(width)).min(tiles / 8).clamp(1, 64);
    let keys = gpu.allocate(splits * NEIGHBOURS, queries.len())?;
    let found = context.matrix::<u32>(splits * NEIGHBOURS, queries.len())?;
    let (keys, found, hop) = (keys.block(), found.block(), hop(tiles));
    let most = gpu.blocks_per_launch(measure.work((width * width) as f64, p).1, C::SINGLE);
    let launches = ranges(queries.len(), 4 * at_once * width).flat_map(|part| {
        let visits = (most / part.len().div_ceil(width)).max(1).next_multiple_of(splits);
        ranges(tiles, visits).map(move |visits| (part.clone(), visits))
    });
    for (part, visits) in launches {
        gpu.pause()?;
        gpu.job().progress(part.start, queries.len());
        context.launch(
            program,
            c"nearest",
            Grid::blocks(part.len().div_ceil(width), splits),
            &[
                &exact,
                &sizes,
                &groups,
                &chosen,
                &asked,
                &asked_norms,
                &all,
                &norms,
                &scale,
                &measure.power,
                &part.start,
                &hop,
                &visits.start,
                &visits.end,
                &keys,
                &found,
            ],
        )?;
    }
    let (keys, found) = (gpu.fetch(keys)?, context.fetch(found)?);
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
