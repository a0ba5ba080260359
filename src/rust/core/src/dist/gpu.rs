//! Distances on the GPU, in bands of consecutive points. See `dist.cu`.

use super::{Measure, pair_count, row_start};
use crate::dense::{Backend, Gpu};
use crate::{NA, Result, Source, ranges};
use gpurs_cuda::{DeviceBlock, Grid, HostBlock, Kernels, Real};
use std::ops::Range;

const TILE: usize = 64;
/// The distances in a band, which bounds its memory.
const BAND: usize = 1 << 25;

/// Bands of points that have at most `most` distances, or one point.
fn bands(n: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |first: usize| {
        let count = most / n.saturating_sub(first + 1).max(1);
        let count = if count > TILE { count / TILE * TILE } else { count.max(1) };
        (first + 1 < n).then(|| first..n.min(first + count))
    };
    std::iter::successors(from(0), move |band| from(band.end))
}

fn places(band: &Range<usize>, n: usize) -> Range<usize> {
    row_start(band.start, n)..row_start(band.end, n)
}

fn launch<T: Real>(
    gpu: &Gpu<T>,
    points: DeviceBlock<T>,
    measure: Measure,
    band: &Range<usize>,
    out: DeviceBlock<T>,
) -> Result<()> {
    let tiles = (points.rows() - band.start).div_ceil(TILE) * band.len().div_ceil(TILE);
    let most =
        gpu.blocks_per_launch(measure.work((TILE * TILE) as f64, points.cols()).1, T::SINGLE);
    let program = Kernels::Dist.program::<T>(measure.variant());
    gpu.job().progress(row_start(band.start, points.rows()), pair_count(points.rows()));
    for part in ranges(tiles, most) {
        if part.start > 0 {
            gpu.pause()?;
        }
        gpu.context.launch(
            program,
            c"distances",
            Grid::blocks(part.len(), 1),
            &[&points, &band.start, &band.end, &part.start, &measure.power, &out],
        )?;
    }
    Ok(())
}

/// Downloads each band while the next is computed, so the result need only fit on the host.
pub fn to_host<T: Real>(
    gpu: &Gpu<T>,
    points: Source,
    measure: Measure,
    out: HostBlock,
) -> Result<()> {
    let (n, points) = (points.rows(), gpu.hold(points)?);
    let len = (gpu.room(2 * BAND.min(out.rows()))? / 2).max(n);
    let buffers = [gpu.allocate(len, 1)?, gpu.allocate(len, 1)?];
    let download = |(mark, from, to)| {
        gpu.download(&mark, from, to, |value: T| if value.is_nan() { NA } else { value.wide() })
    };
    let mut computing = None;
    for (band, buffer) in bands(n, len).zip(buffers.iter().cycle()) {
        let to = out.row_range(places(&band, n));
        let from = buffer.block().row_range(0..to.rows());
        launch(gpu, points.view(), measure, &band, from)?;
        computing.replace((gpu.mark()?, from, to)).map_or(Ok(()), download)?;
    }
    computing.map_or(Ok(()), download)
}

/// Writes all distances to device memory.
pub fn on_device<T: Real>(
    gpu: &Gpu<T>,
    points: Source,
    measure: Measure,
    out: DeviceBlock<T>,
) -> Result<()> {
    let (n, points) = (points.rows(), gpu.hold(points)?);
    bands(n, 4 * BAND).try_for_each(|band| {
        gpu.pause()?;
        launch(gpu, points.view(), measure, &band, out.row_range(places(&band, n)))
    })
}
