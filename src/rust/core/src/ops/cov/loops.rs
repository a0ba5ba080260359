//! Covariances by R's own loops, in its order and its precision. `cov.cu` has the same.

use crate::backend::{Backend, Gpu, Staging};
use crate::data::{Source, Target};
use crate::ops::pairs::formula::pearson_correlation;
use crate::ops::scale::without_gaps;
use crate::runtime::dispatch::Work;
use crate::runtime::{Extended, GRAIN, Job, Worker};
use gpurs_array::{NA, Owner, Result, ViewMut, ranges};
use gpurs_cuda::{Grid, In, Out, Prelude, kernels};

/// The rows that are read at a time.
const RUN: usize = 256;

/// Which rows a pair of columns uses.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// All, about these means of each side. NaN marks a column with missing values.
    All([&'a [f64]; 2]),
    /// Those that both columns have. The result is then a correlation if it `is_scaled`.
    Shared { is_scaled: bool },
}

#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    pub sides: [Source<'a>; 2],
    pub rows: Rows<'a>,
    /// Whether the two sides are one, so that only the upper triangle is written.
    pub is_symmetric: bool,
}

/// Calls `visit` on runs of the rows that two columns on the host both have. Returns their number.
pub fn each_shared(
    worker: &Worker,
    [(x, i), (y, j)]: [(Source, usize); 2],
    mut visit: impl FnMut([&[f64]; 2]),
) -> usize {
    let (mut a, mut b) = ([0f64; RUN], [0f64; RUN]);
    let counts = worker.paced(ranges(x.rows(), RUN)).map(|rows| {
        let (a, b) = (&mut a[..rows.len()], &mut b[..rows.len()]);
        x.fill(i, rows.start, a);
        y.fill(j, rows.start, b);
        let has_gaps = a.iter().zip(&*b).fold(false, |any, (a, b)| any | a.is_nan() | b.is_nan());
        let count = if has_gaps { without_gaps([a, b]) } else { a.len() };
        visit([&a[..count], &b[..count]]);
        count
    });
    counts.sum()
}

/// One pair's covariance on the rows that it shares, or its correlation.
pub fn of_shared_rows(worker: &Worker, pair: [(Source, usize); 2], is_scaled: bool) -> f64 {
    let (zero, mut totals) = (Extended::default(), [Extended::default(); 2]);
    let count = each_shared(worker, pair, |runs| {
        totals.iter_mut().zip(runs).for_each(|(total, run)| total.add_about(run, zero));
    }) as f64;
    let (means, mut sums) = (totals.map(|total| total / Extended::of(count)), [zero; 3]);
    if count > 1.0 {
        each_shared(worker, pair, |runs| Extended::add_moments(&mut sums, runs, means));
    }
    match is_scaled {
        true => pearson_correlation(sums, count - 1.0),
        false if count < 2.0 => NA,
        false => sums[0].over(count - 1.0),
    }
}

/// The side of the tile of pairs that a task owns.
const TILE: usize = 8;

/// Sets the tile of covariances that begins at the columns `firsts` of the two sides. `runs` is room
/// to work in.
fn of_all_rows(
    worker: &Worker,
    (sides, means): ([Source; 2], [&[f64]; 2]),
    firsts: [usize; 2],
    runs: &mut [[[f64; RUN]; TILE]; 2],
    tile: ViewMut,
) {
    let (n, counts) = (sides[0].rows(), [tile.rows(), tile.cols()]);
    // The x87 is very slow on NaN, so a column with missing values is not read.
    let means = [0, 1].map(|side| &means[side][firsts[side]..][..counts[side]]);
    let centre = |side: usize, k: usize| means[side].get(k).copied().filter(|mean| !mean.is_nan());
    // Four columns of the wider side are summed at once.
    let [wide, narrow] = if counts[0] >= counts[1] { [0, 1] } else { [1, 0] };
    let mut sums = [[Extended::default(); TILE]; TILE];
    for rows in ranges(n, RUN).take_while(|_| n <= RUN || !worker.stopped()) {
        for (side, runs) in runs.iter_mut().enumerate() {
            for k in (0..TILE).filter(|&k| centre(side, k).is_some()) {
                sides[side].fill(firsts[side] + k, rows.start, &mut runs[k][..rows.len()]);
            }
        }
        for (j, sums) in sums.iter_mut().enumerate() {
            let Some(own) = centre(narrow, j) else { continue };
            let own = (&runs[narrow][j][..rows.len()], own);
            for (sums, first) in sums.as_chunks_mut().0.iter_mut().zip((0..counts[wide]).step_by(4))
            {
                let others = std::array::from_fn(|k| &runs[wide][first + k][..]);
                let centres = std::array::from_fn(|k| centre(wide, first + k).unwrap_or(0.0));
                Extended::add_products(sums, own, (others, centres));
            }
        }
    }
    for (j, column) in tile.columns_mut().enumerate() {
        for (i, value) in column.iter_mut().enumerate() {
            let is_known = centre(0, i).and(centre(1, j)).is_some();
            *value =
                if is_known { sums[[i, j][narrow]][[i, j][wide]].over(n as f64 - 1.0) } else { NA };
        }
    }
}

/// The side of a kernel's tile of pairs.
const SIDE: usize = 16;

kernels! {
    pub struct Kernels<T> in ["extended.cuh", "correlation.cuh", "cov.cu"];
    fn of_all_rows(
        x: In, x_means: In, y: In, y_means: In, is_symmetric: bool, first: usize, out: Out,
    );
    fn of_shared_rows(x: In, y: In, is_scaled: bool, is_symmetric: bool, first: usize, out: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(Prelude::default().define("SIDE", SIDE))
    }
}

impl Pairs<'_> {
    /// The work of one pair, on the CPU and on the GPU.
    pub fn work(&self) -> [f64; 2] {
        let each = if matches!(self.rows, Rows::All(_)) { [14.0, 100.0] } else { [100.0, 500.0] };
        each.map(|steps| steps * (self.sides[0].rows() + 16) as f64)
    }

    pub fn on_cpu(&self, job: &Job, out: ViewMut) -> Result<()> {
        let sides = [self.sides[0].on_host(job)?, self.sides[1].on_host(job)?];
        let (shape, is_long) = (out.shape(), sides[0].rows() > RUN);
        // A task is one tile if the columns are long, and otherwise many. Little work is one task.
        let most = match is_long {
            _ if self.work()[0] * (out.len() as f64) < 4.0 * GRAIN as f64 => shape,
            true => (TILE, TILE),
            false => (32 * TILE, TILE),
        };
        job.each(out.tiles(most), |worker, (top, left, strip)| {
            worker.progress(left, shape.1);
            let runs = &mut [[[0.0; RUN]; TILE]; 2];
            let tiles = strip.tiles((TILE, TILE)).map(|(i, j, tile)| (top + i, left + j, tile));
            for (i, j, tile) in tiles.filter(|(i, j, _)| !self.is_symmetric || i <= j) {
                match self.rows {
                    Rows::All(means) => of_all_rows(worker, (sides, means), [i, j], runs, tile),
                    Rows::Shared { is_scaled } => {
                        for (column, j) in tile.columns_mut().zip(j..) {
                            let cells = column.iter_mut().zip(i..);
                            for (value, i) in cells.filter(|(_, i)| !self.is_symmetric || *i <= j) {
                                let pair = [(sides[0], i), (sides[1], j)];
                                *value = of_shared_rows(worker, pair, is_scaled);
                            }
                        }
                    }
                }
            }
            Ok(())
        })
    }

    pub fn on_gpu(&self, gpu: &Gpu, mut out: Target) -> Result<()> {
        let (context, kernels, (rows, cols)) = (&gpu.context, Kernels::new(), out.shape());
        let x = gpu.hold(self.sides[0])?;
        let y = (!self.is_symmetric).then(|| gpu.hold(self.sides[1])).transpose()?;
        let (x, y) = (x.view(), y.as_ref().unwrap_or(&x).view());
        let means = if let Rows::All(means) = self.rows { means } else { [&[][..]; 2] };
        let means = [gpu.send(means[0])?, gpu.send(means[1])?];
        let block = Work { loops: (SIDE * SIDE) as f64 * self.work()[1], ..Work::default() };
        let width = SIDE * gpu.blocks_per_launch(block, true).div_ceil(rows.div_ceil(SIDE));
        let width = gpu.room(rows * width.min(cols).min(1 << 16))? / rows;
        for strip in ranges(cols, width) {
            gpu.pause()?;
            gpu.job().progress(strip.start, cols);
            let (is_symmetric, first) = (self.is_symmetric, strip.start);
            let (y, height) =
                (y.col_range(strip.clone()), if is_symmetric { strip.end } else { rows });
            let grid = Grid::blocks(height.div_ceil(SIDE), strip.len().div_ceil(SIDE));
            gpu.write(out.part(0..height, strip.clone()), |out| match self.rows {
                Rows::All(_) => {
                    let [of_x, of_y] = [means[0].view(), means[1].view().row_range(strip)];
                    kernels.of_all_rows(context, grid, x, of_x, y, of_y, is_symmetric, first, out)
                }
                Rows::Shared { is_scaled } => {
                    kernels.of_shared_rows(context, grid, x, y, is_scaled, is_symmetric, first, out)
                }
            })?;
        }
        Ok(())
    }
}
