//! The two statistics of every pair, on the card.

use super::table::{MISSING, Ranks};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Matrix;
use crate::ops::dist::{Measure, pair_count};
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{DeviceMatrix, Grid, In, Out, kernels};

kernels! {
    pub struct Kernels<T> in ["metric.cuh", "extended.cuh", "correlation.cuh", "ranks.cu"];
    fn orderings(ranks: In<u32>, first_word: usize, words: Out<u64>);
    fn concordances(x: In<u64>, y: In<u64>, score: Out, untied_x: Out, untied_y: Out);
    fn tau(is_scaled: bool, score: Out, untied_x: In, untied_y: In);
    fn spearman(
        x_ranks: In<u32>, x_order: In<u32>, y_ranks: In<u32>, y_order: In<u32>, scratch: Out<u32>,
        out: Out,
    );
}

impl Kernels<f64> {
    /// They share the tiles of the distances, but no metric.
    pub fn new() -> Self {
        Self::with(Measure::EUCLIDEAN.prelude().define("MISSING", format_args!("{MISSING}u")))
    }
}

fn send(gpu: &Gpu, matrix: &Matrix<u32>) -> Result<DeviceMatrix<u32>> {
    Ok(gpu.context.send(matrix.values())?.reshaped(matrix.rows(), matrix.cols()))
}

/// The card compares all pairs of rows instead, 32 to an instruction.
pub fn kendall(gpu: &Gpu, x: &Ranks, y: &Ranks, is_scaled: bool, out: &mut Matrix) -> Result<()> {
    let (context, kernels) = (&gpu.context, Kernels::new());
    let (ranks, (rows, cols)) = ([send(gpu, &x.ranks)?, send(gpu, &y.ranks)?], out.shape());
    let mut sums = gpu.matrix(rows, 3 * cols)?;
    gpu.fill(0.0, sums.view_mut())?;
    let (mut score, untied) = sums.view_mut().split_cols(cols);
    let (mut untied_x, mut untied_y) = untied.split_cols(cols);
    let (total, most) =
        (pair_count(x.ranks.rows()).div_ceil(32), (1 << 34) / (rows * cols).max(1 << 18));
    for words in ranges(total, gpu.room((rows + cols) * most.min(total).max(1))? / (rows + cols)) {
        gpu.pause()?;
        gpu.job().progress(words.start, total);
        let mut bits = [context.matrix(rows, words.len())?, context.matrix(cols, words.len())?];
        for (ranks, bits) in ranks.iter().zip(&mut bits) {
            let grid = Grid::cells(bits.view().shape());
            kernels.orderings(context, grid, ranks.view(), words.start, bits.view_mut())?;
        }
        kernels.concordances(
            context,
            Grid::blocks(rows.div_ceil(64), cols.div_ceil(64)),
            bits[0].view(),
            bits[1].view(),
            score.view_mut(),
            untied_x.view_mut(),
            untied_y.view_mut(),
        )?;
    }
    kernels.tau(
        context,
        Grid::cells((rows, cols)),
        is_scaled,
        score.view_mut(),
        untied_x.view(),
        untied_y.view(),
    )?;
    gpu.store(score.view(), out.target())
}

pub fn spearman(gpu: &Gpu, x: &Ranks, y: &Ranks, out: &mut Matrix) -> Result<()> {
    let (n, (rows, cols), kernels) = (x.ranks.rows(), out.shape(), Kernels::new());
    let (x_ranks, x_order) = (send(gpu, &x.ranks)?, send(gpu, &x.order)?);
    let (y_ranks, y_order) = (send(gpu, &y.ranks)?, send(gpu, &y.order)?);
    let threads = (gpu.room(n * (rows * cols).min(1 << 16))? / n).max(1);
    let mut scratch = gpu.context.matrix(threads, n)?;
    for strip in ranges(cols, 8 * threads / rows) {
        gpu.job().progress(strip.start, cols);
        let [ranks, order] = [&y_ranks, &y_order].map(|part| part.view().col_range(strip.clone()));
        gpu.write(out.target().part(0..rows, strip), |values| {
            let (grid, scratch) = (Grid::over(threads), scratch.view_mut());
            kernels.spearman(
                &gpu.context,
                grid,
                x_ranks.view(),
                x_order.view(),
                ranks,
                order,
                scratch,
                values,
            )
        })?;
    }
    Ok(())
}
