//! Drives the merge loop of `hclust.cu`, which runs many merges per launch.

use super::failure::{overflow, unusable};
use super::linkage::{Linkage, Method, TIE};
use super::tree::Merge;
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Source;
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{Grid, In, Out, Precision, Prelude, Program, kernels};

/// The threads of a block.
const BLOCK_SIZE: usize = 512;
/// A warp reads a post from each block, so their number is bounded.
const MOST_BLOCKS: usize = 160;
/// The most merges in one step.
const BATCH: usize = 4;
/// Merges between two looks for an interrupt.
const MERGES_PER_LAUNCH: usize = 2048;

kernels! {
    struct Kernels<T> in ["choice.cuh", "hclust.cu"];
    fn prepare(
        d: Out<T>, size: In<T>, bound: Out<T>, neighbour: Out<i32>, faulty: Out<u64>,
    );
    fn merge(
        d: Out<T>, beta: f64, size: Out<T>, bound: Out<T>, neighbour: Out<i32>, saved: Out<T>,
        saved_neighbour: Out<i32>, board: Out<[i32; 4]>, done: usize, until: usize,
        ceiling: f64, pairs: Out<i32>, heights: Out<T>, tied: Out<i32>,
    );
    fn nearest_rows(d: In<T>, size: In<T>, least: Out, found: Out<u32>);
}

impl<T: Precision> Kernels<T> {
    fn new(method: Method, is_window: bool) -> Self {
        let sizes =
            Prelude::default().define("BLOCK_SIZE", BLOCK_SIZE).define("MOST_BLOCKS", MOST_BLOCKS);
        let window = sizes.define("IS_WINDOW", is_window).define("TIE", TIE);
        Self::with(window.define("BATCH", BATCH).choose("METHOD", method))
    }
}

pub fn program<T: Precision>(method: Method, is_window: bool) -> Program {
    Kernels::<T>::new(method, is_window).program
}

/// The nearest row to each, among those whose size is not zero.
pub fn nearest_rows(gpu: &Gpu, d: In, sizes: &[f64], method: Method) -> Result<Vec<(f64, u32)>> {
    let (n, context, size) = (sizes.len(), &gpu.context, gpu.send(sizes)?);
    let (mut least, mut found) = (gpu.matrix(n, 1)?, context.matrix(n, 1)?);
    let (kernels, grid) = (Kernels::new(method, true), Grid::blocks(n, 1).of(BLOCK_SIZE));
    kernels.nearest_rows(context, grid, d, size.view(), least.view_mut(), found.view_mut())?;
    gpu.job().listed(context.fetch(least.view())?.into_iter().zip(context.fetch(found.view())?))
}

/// With a `ceiling`, it stops before the first merge above that, and rows of size zero are absent.
/// It then also says whether a merge had a rival as close that shared one of its rows.
pub fn merges<T: Precision>(
    gpu: &Gpu<T>,
    mut d: Out<T>,
    sizes: &[f64],
    Linkage { method, beta }: Linkage,
    ceiling: Option<f64>,
) -> Result<(Vec<Merge>, bool)> {
    let (n, context, kernels) =
        (sizes.len(), &gpu.context, Kernels::new(method, ceiling.is_some()));
    let mut size = gpu.copy(Source::column(sizes))?;
    let (mut bound, mut neighbour) = (gpu.matrix(n, 1)?, context.matrix(n, 1)?);
    let (mut faulty, processors) = (context.send(&[u64::MAX])?, context.card().processors);
    kernels.prepare(
        context,
        Grid::blocks(n.min(16 * processors), 1).of(BLOCK_SIZE),
        d.view_mut(),
        size.view(),
        bound.view_mut(),
        neighbour.view_mut(),
        faulty.view_mut(),
    )?;
    let pair = context.fetch(faulty.view())?[0];
    if pair != u64::MAX {
        return Err(unusable(pair as usize / n, pair as usize % n, ceiling));
    }

    let blocks = n.div_ceil(128).min(processors).min(MOST_BLOCKS);
    let (mut heights, mut tied) = (gpu.matrix(n - 1, 1)?, context.send(&[0])?);
    let mut pairs = context.send(&vec![-1i32; 2 * (n - 1)])?.reshaped(2, n - 1);
    let (mut saved, mut saved_neighbour) = (gpu.matrix(n, BATCH + 1)?, context.matrix(n, 1)?);
    let columns = 2 * (BATCH + 2);
    for steps in ranges(n - 1, MERGES_PER_LAUNCH) {
        gpu.pause()?;
        let mut board = context.send(&vec![[0; 4]; blocks * columns])?.reshaped(blocks, columns);
        gpu.job().progress(steps.start, n);
        kernels.merge(
            context,
            Grid::blocks(blocks, 1).of(BLOCK_SIZE).together(),
            d.view_mut(),
            beta,
            size.view_mut(),
            bound.view_mut(),
            neighbour.view_mut(),
            saved.view_mut(),
            saved_neighbour.view_mut(),
            board.view_mut(),
            steps.start,
            steps.end,
            ceiling.unwrap_or(f64::INFINITY),
            pairs.view_mut(),
            heights.view_mut(),
            tied.view_mut(),
        )?;
        if ceiling.is_some() && context.fetch(pairs.view().col(steps.end - 1))?[0] < 0 {
            break;
        }
    }
    let (pairs, heights) = (context.fetch(pairs.view())?, context.fetch(heights.view())?);
    let made = pairs.chunks(2).zip(heights).map_while(|(pair, height)| {
        Some(Merge {
            a: pair[0].try_into().ok()?,
            b: pair[1].try_into().ok()?,
            height: height.wide(),
        })
    });
    let made: Vec<Merge> = made.collect();
    match ceiling {
        None if made.len() < n - 1 => Err(overflow()),
        None => Ok((made, false)),
        Some(_) => Ok((made, context.fetch(tied.view())?[0] != 0)),
    }
}
