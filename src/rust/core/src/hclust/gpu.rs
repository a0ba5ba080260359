//! Drives the merge loop of `hclust.cu`, which runs many merges per launch.

use super::tree::Merge;
use super::{Linkage, missing_distance, overflow};
use crate::dense::{Backend, Gpu};
use crate::{Result, Source, ranges};
use gpurs_cuda::{DeviceBlock, Grid, Kernels, Real};

/// `TEAM` in `hclust.cu`.
const TEAM: usize = 512;
/// Merges between two looks for an interrupt.
const MERGES_PER_LAUNCH: usize = 2048;

pub fn merges<T: Real>(
    gpu: &Gpu<T>,
    d: DeviceBlock<T>,
    sizes: &[f64],
    linkage: Linkage,
) -> Result<Vec<Merge>> {
    let (n, context, program) = (sizes.len(), gpu.context, Kernels::Hclust.program::<T>(0));
    let (method, processors) = (linkage.method as i32, context.card().processors);
    let (bound, neighbour) = (gpu.allocate(n, 1)?, context.matrix::<i32>(n, 1)?);
    let (bound, neighbour) = (bound.block(), neighbour.block());
    let faulty = context.send(&[u64::MAX])?;
    let grid = Grid::blocks(n.min(16 * processors), 1).of(TEAM);
    context.launch(
        program,
        c"prepare",
        grid,
        &[&d, &method, &bound, &neighbour, &faulty.block()],
    )?;
    let pair = context.fetch(faulty.block())?[0];
    if pair != u64::MAX {
        return Err(missing_distance(pair as usize / n, pair as usize % n));
    }

    let blocks = n.div_ceil(128).min(processors).min(TEAM);
    let (size, heights) = (gpu.copy(Source::column(sizes))?, gpu.allocate(n - 1, 1)?);
    let board = context.matrix::<[i32; 4]>(2 * blocks, 2)?;
    let pairs = context.send(&vec![-1i32; 2 * (n - 1)])?;
    let (size, heights, board, pairs) =
        (size.view(), heights.block(), board.block(), pairs.block().reshape(2, n - 1));
    for steps in ranges(n - 1, MERGES_PER_LAUNCH) {
        let (arrivals, grid) =
            (context.send(&[0u32])?, Grid::blocks(blocks, 1).of(TEAM).together());
        gpu.job().progress(steps.start, n);
        context.launch(
            program,
            c"merge",
            grid,
            &[
                &d,
                &method,
                &linkage.beta,
                &size,
                &bound,
                &neighbour,
                &board,
                &arrivals.block(),
                &steps.start,
                &steps.end,
                &pairs,
                &heights,
            ],
        )?;
    }
    let (pairs, heights) = (context.fetch(pairs)?, context.fetch(heights)?);
    let merge = |(pair, height): (&[i32], T)| match (pair[0].try_into(), pair[1].try_into()) {
        (Ok(a), Ok(b)) => Ok(Merge { a, b, height: height.wide() }),
        _ => Err(overflow()),
    };
    pairs.chunks(2).zip(heights).map(merge).collect()
}
