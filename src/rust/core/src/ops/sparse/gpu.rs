//! Sparse products on the card. See `sparse.cu`.

use super::choice::{REUSE, choose};
use super::features::Kernel;
use super::matrix::Sparse;
use super::trees::MOST_HOST_ROWS;
use crate::backend::{Backend, Gpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::simd;
use gpurs_array::{Named, Owner, Result};
use gpurs_cuda::{CompressedRows, DeviceMatrix, Grid, In, Out, Prelude, kernels};
use std::cell::{OnceCell, RefCell};
use std::time::Instant;

/// Entries and row ends in a tile of the balanced kernel.
const TILE: usize = 2048;

kernels! {
    pub struct Kernels<T> in ["sparse.cu"];
    fn thread_per_row(starts: In<i32>, indices: In<i32>, values: In, x: In, y: Out);
    fn warp_per_row(starts: In<i32>, indices: In<i32>, values: In, lanes: i32, x: In, y: Out);
    fn warp_in_turn(starts: In<i32>, indices: In<i32>, values: In, x: In, y: Out);
    fn cut_tiles(starts: In<i32>, ended: Out<i32>);
    fn balanced(
        starts: In<i32>, indices: In<i32>, values: In, ended: In<i32>, x: In, carries: Out, y: Out,
    );
    fn add_carries(ended: In<i32>, carries: In, y: Out);
    fn longest_rows(starts: In<i32>, longest: Out<i32>);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(Prelude::default().define("TILE", TILE))
    }
}

/// What has been learnt and prepared for one matrix so far.
#[derive(Default)]
struct Plan {
    uses: usize,
    kernel: Option<Kernel>,
    longest: Option<usize>,
    /// For the balanced kernel, the rows that end before each tile.
    ended: Option<DeviceMatrix<i32>>,
}

/// A matrix on a card. Its compressed columns are the compressed rows of its transpose.
pub struct OnCard {
    transpose: CompressedRows,
    /// Made for the first product that is not transposed.
    itself: OnceCell<CompressedRows>,
    /// For itself, and for its transpose.
    plans: [RefCell<Plan>; 2],
}

/// Products from a fresh start, by a given kernel or by the chosen one.
#[derive(Clone, Copy)]
pub struct Timing {
    pub kernel: Option<Kernel>,
    pub products: usize,
    /// Whether to measure the rows on the card first.
    pub measure: bool,
}

impl OnCard {
    pub(super) fn new(gpu: &Gpu, a: Sparse) -> Result<Self> {
        let transpose = CompressedRows {
            starts: gpu.send(a.starts)?,
            indices: gpu.send(a.indices)?,
            values: gpu.send(a.values)?,
            cols: a.rows,
        };
        Ok(Self { transpose, itself: OnceCell::new(), plans: Default::default() })
    }

    pub(super) fn is_on(&self, gpu: &Gpu) -> bool {
        self.transpose.starts.card_id() == gpu.context.id()
    }

    /// The copy that was `kept` if this card has it, or else a new one, which `place` then holds.
    pub(crate) fn kept_or_new<'a>(
        gpu: &Gpu,
        (a, kept): (Sparse, Option<&'a Self>),
        place: &'a mut Option<Self>,
    ) -> Result<&'a Self> {
        match kept.filter(|copy| copy.is_on(gpu)) {
            Some(copy) => Ok(copy),
            None => Ok(place.insert(Self::new(gpu, a)?)),
        }
    }

    /// A new copy that is ready for products on both sides. `a` must have entries.
    pub(crate) fn both_ways(gpu: &Gpu, a: Sparse) -> Result<Self> {
        let copy = Self::new(gpu, a)?;
        copy.rows(gpu, false)?;
        Ok(copy)
    }

    fn rows(&self, gpu: &Gpu, transposed: bool) -> Result<&CompressedRows> {
        Ok(match self.itself.get() {
            _ if transposed => &self.transpose,
            Some(itself) => itself,
            None => {
                let itself = gpu.context.transpose_sparse(&self.transpose)?;
                self.itself.get_or_init(|| itself)
            }
        })
    }

    /// A product with a vector, with each sum taken in the order of its terms.
    pub(crate) fn multiply_in_turn(
        &self,
        gpu: &Gpu,
        transposed: bool,
        x: In,
        y: Out,
    ) -> Result<()> {
        let (a, kernels) = (self.rows(gpu, transposed)?, Kernels::new());
        let (starts, indices, values) = (a.starts.view(), a.indices.view(), a.values.view());
        if a.entries() < 16 * a.rows() {
            let grid = Grid::over(a.rows());
            return kernels.thread_per_row(&gpu.context, grid, starts, indices, values, x, y);
        }
        let grid = Grid::blocks((32 * a.rows()).div_ceil(Grid::THREADS), 1);
        kernels.warp_in_turn(&gpu.context, grid, starts, indices, values, x, y)
    }

    pub(crate) fn multiply(
        &self,
        gpu: &Gpu,
        (original, transposed): (Sparse, bool),
        x: In,
        y: Out,
    ) -> Result<()> {
        if self.transpose.entries() == 0 || y.is_empty() {
            return gpu.fill(0.0, y);
        }
        let a = self.rows(gpu, transposed)?;
        let mut plan = self.plans[usize::from(transposed)].borrow_mut();
        let kernel = plan.next_kernel(gpu, a, transposed.then_some(original.starts))?;
        plan.run(gpu, kernel, a, x, y)
    }

    pub(super) fn try_out(
        &self,
        gpu: &Gpu,
        original: Sparse,
        x: Source,
        timing: Timing,
    ) -> Result<(Matrix, f64)> {
        let (a, mut plan) = (&self.transpose, Plan::default());
        assert!(
            x.rows() == a.cols && a.entries() > 0,
            "a timing needs entries, and operands that conform"
        );
        let (x, mut y) = (gpu.hold(x)?, gpu.matrix(a.rows(), x.cols())?);
        gpu.pause()?;
        let began = Instant::now();
        if timing.measure {
            plan.longest(gpu, a, None)?;
        }
        for _ in 0..timing.products {
            let kernel = timing
                .kernel
                .map_or_else(|| plan.next_kernel(gpu, a, Some(original.starts)), Ok)?;
            plan.run(gpu, kernel, a, x.view(), y.view_mut())?;
        }
        gpu.pause()?;
        let seconds = began.elapsed().as_secs_f64();
        Ok((gpu.fetch_result(y.view())?, seconds))
    }
}

impl Plan {
    /// The choice is made for the first product, and once more when the matrix is seen to be
    /// reused.
    fn next_kernel(
        &mut self,
        gpu: &Gpu,
        a: &CompressedRows,
        starts: Option<&[i32]>,
    ) -> Result<Kernel> {
        self.uses += 1;
        let kernel = match self.kernel {
            Some(kernel) if self.uses != REUSE => kernel,
            _ => choose(a.rows(), a.entries(), self.uses, || self.longest(gpu, a, starts))?,
        };
        Ok(*self.kernel.insert(kernel))
    }

    /// `starts` are the matrix's own, if the host has them.
    fn longest(&mut self, gpu: &Gpu, a: &CompressedRows, starts: Option<&[i32]>) -> Result<usize> {
        if let Some(longest) = self.longest {
            return Ok(longest);
        }
        if let Some(starts) = starts.filter(|_| a.rows() <= MOST_HOST_ROWS) {
            let lengths = starts[1..].iter().zip(starts).map(|(end, start)| end - start);
            let longest = simd::vectorised(
                #[inline(always)]
                || lengths.fold(0, i32::max),
            );
            return Ok(*self.longest.insert(longest as usize));
        }
        let blocks = a.rows().div_ceil(4 * Grid::THREADS).min(256);
        let mut parts = gpu.context.matrix(blocks * Grid::THREADS / 32, 1)?;
        Kernels::new().longest_rows(
            &gpu.context,
            Grid::blocks(blocks, 1),
            a.starts.view(),
            parts.view_mut(),
        )?;
        let longest = gpu.context.fetch(parts.view())?.into_iter().fold(0, i32::max);
        Ok(*self.longest.insert(longest as usize))
    }

    fn run(
        &mut self,
        gpu: &Gpu,
        kernel: Kernel,
        a: &CompressedRows,
        x: In,
        mut y: Out,
    ) -> Result<()> {
        gpu.job().kernel.set(Some(kernel.name()));
        let (starts, indices, values) = (a.starts.view(), a.indices.view(), a.values.view());
        let (context, kernels, count) = (&gpu.context, Kernels::new(), y.cols());
        let grid =
            |threads: usize| Grid::blocks(threads.div_ceil(Grid::THREADS), count.min(1 << 15));
        match kernel {
            Kernel::Thread => {
                kernels.thread_per_row(context, grid(a.rows()), starts, indices, values, x, y)
            }
            Kernel::Warp => {
                // About four entries for each thread, or fewer if the card would not be full.
                let each = if a.entries() < 1 << 19 { 1 } else { 4 };
                let lanes = (a.entries() / (each * a.rows())).next_power_of_two().clamp(2, 32);
                let grid = grid(a.rows() * lanes);
                kernels.warp_per_row(context, grid, starts, indices, values, lanes as i32, x, y)
            }
            Kernel::Balanced => {
                let tiles = (a.rows() + a.entries()).div_ceil(TILE);
                let ended = match &mut self.ended {
                    Some(ended) => ended,
                    unprepared => {
                        let mut ended = context.matrix(tiles + 1, 1)?;
                        kernels.cut_tiles(
                            context,
                            Grid::over(tiles + 1),
                            starts,
                            ended.view_mut(),
                        )?;
                        unprepared.insert(ended)
                    }
                };
                let (ended, mut carries) = (ended.view(), gpu.matrix(tiles, count)?);
                let (all, kept) = (grid(tiles * Grid::THREADS), carries.view_mut());
                kernels.balanced(
                    context,
                    all,
                    starts,
                    indices,
                    values,
                    ended,
                    x,
                    kept,
                    y.view_mut(),
                )?;
                kernels.add_carries(context, grid(tiles * 32), ended, carries.view(), y)
            }
            Kernel::Library => {
                (0..count).try_for_each(|col| context.spmv(a, x.col(col), y.view_mut().col(col)))
            }
        }
    }
}
