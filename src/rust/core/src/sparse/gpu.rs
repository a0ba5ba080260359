//! Sparse products on the card. See `sparse.cu`.

use super::Sparse;
use super::choice::{Kernel, REUSE, choose};
use crate::dense::{Backend, Gpu};
use crate::{Matrix, Result, Source, simd};
use gpurs_cuda::{Argument, CompressedRows, DeviceBlock, DeviceMatrix, Grid, Kernels};
use std::cell::{OnceCell, RefCell};
use std::ffi::CStr;
use std::time::Instant;

const TILE: usize = 2048;
/// Up to this many rows are measured sooner on the host than by a round trip to the card.
/// `tools/train-sparse.R` has the same.
const MOST_HOST_ROWS: usize = 1 << 17;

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
pub struct Trial {
    pub kernel: Option<Kernel>,
    pub products: usize,
    /// Whether to measure the rows on the card first.
    pub measure: bool,
}

fn launch(gpu: &Gpu, name: &'static CStr, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
    Ok(gpu.context.launch(Kernels::Sparse.program::<f64>(0), name, grid, arguments)?)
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
        self.transpose.starts.is_on(&gpu.context)
    }

    pub(super) fn multiply(
        &self,
        gpu: &Gpu,
        (original, transposed): (Sparse, bool),
        x: DeviceBlock,
        y: DeviceBlock,
    ) -> Result<()> {
        if self.transpose.entries() == 0 || y.is_empty() {
            return gpu.fill(0.0, 0, y);
        }
        let a = match self.itself.get() {
            _ if transposed => &self.transpose,
            Some(itself) => itself,
            None => {
                let itself = gpu.context.transpose_sparse(&self.transpose)?;
                self.itself.get_or_init(|| itself)
            }
        };
        let mut plan = self.plans[usize::from(transposed)].borrow_mut();
        let kernel = plan.next_kernel(gpu, a, transposed.then_some(original.starts))?;
        plan.run(gpu, kernel, a, x, y)
    }

    pub(super) fn try_out(
        &self,
        gpu: &Gpu,
        original: Sparse,
        x: Source,
        trial: Trial,
    ) -> Result<(Matrix, f64)> {
        let (a, mut plan) = (&self.transpose, Plan::default());
        assert!(
            x.rows() == a.cols && a.entries() > 0,
            "a trial needs entries, and operands that conform"
        );
        let (x, y) = (gpu.hold(x)?, gpu.allocate(a.rows(), x.cols())?);
        gpu.pause()?;
        let began = Instant::now();
        if trial.measure {
            plan.longest(gpu, a, None)?;
        }
        for _ in 0..trial.products {
            let kernel =
                trial.kernel.map_or_else(|| plan.next_kernel(gpu, a, Some(original.starts)), Ok)?;
            plan.run(gpu, kernel, a, x.view(), y.block())?;
        }
        gpu.pause()?;
        let seconds = began.elapsed().as_secs_f64();
        let result = gpu.job().result(a.rows(), y.block().cols())?;
        gpu.store(y.block(), result.target()).map(|()| (result, seconds))
    }
}

impl Plan {
    /// The choice is made for the first product, and once more when the matrix is seen to be reused.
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
        let parts = gpu.context.matrix::<i32>(blocks * Grid::THREADS / 32, 1)?;
        launch(
            gpu,
            c"longest_rows",
            Grid::blocks(blocks, 1),
            &[&a.starts.block(), &parts.block()],
        )?;
        let longest = gpu.context.fetch(parts.block())?.into_iter().fold(0, i32::max);
        Ok(*self.longest.insert(longest as usize))
    }

    fn run(
        &mut self,
        gpu: &Gpu,
        kernel: Kernel,
        a: &CompressedRows,
        x: DeviceBlock,
        y: DeviceBlock,
    ) -> Result<()> {
        gpu.job().kernel.set(Some(kernel.name()));
        let (starts, indices, values) = (a.starts.block(), a.indices.block(), a.values.block());
        let grid =
            |threads: usize| Grid::blocks(threads.div_ceil(Grid::THREADS), y.cols().min(1 << 15));
        match kernel {
            Kernel::Thread => launch(
                gpu,
                c"thread_per_row",
                grid(a.rows()),
                &[&starts, &indices, &values, &x, &y],
            ),
            Kernel::Warp => {
                // About four entries for each thread, or fewer if the card would not be full.
                let each = if a.entries() < 1 << 19 { 1 } else { 4 };
                let lanes = (a.entries() / (each * a.rows())).next_power_of_two().clamp(2, 32);
                launch(
                    gpu,
                    c"warp_per_row",
                    grid(a.rows() * lanes),
                    &[&starts, &indices, &values, &(lanes as i32), &x, &y],
                )
            }
            Kernel::Balanced => {
                let tiles = (a.rows() + a.entries()).div_ceil(TILE);
                let ended = match &mut self.ended {
                    Some(ended) => ended,
                    unprepared => {
                        let ended = gpu.context.matrix(tiles + 1, 1)?;
                        launch(
                            gpu,
                            c"cut_tiles",
                            Grid::over(tiles + 1),
                            &[&starts, &ended.block()],
                        )?;
                        unprepared.insert(ended)
                    }
                };
                let carries = gpu.allocate(tiles, y.cols())?;
                let (ended, carries) = (ended.block(), carries.block());
                launch(
                    gpu,
                    c"balanced",
                    grid(tiles * Grid::THREADS),
                    &[&starts, &indices, &values, &ended, &x, &carries, &y],
                )?;
                launch(gpu, c"add_carries", grid(tiles * 32), &[&ended, &carries, &y])
            }
            Kernel::Library => {
                (0..y.cols()).try_for_each(|col| Ok(gpu.context.spmv(a, x.col(col), y.col(col))?))
            }
        }
    }
}
