//! The GPU backend: cuBLAS, cuSOLVER and the kernels of `matrix.cu`, in either precision.

use super::{Algebra, Backend, Operand, Triangle, View, greatest};
use crate::dispatch::{GpuRates, Work};
use crate::matrix::Target;
use crate::source::Scale;
use crate::{Array, Data, Job, Resident, Result, Source, ranges};
use gpurs_cuda::{
    Argument, Context, Device, DeviceBlock, DeviceMatrix, Grid, Kernels, Mark, Real,
    startup_seconds,
};
use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Gpu<'a, T = f64> {
    pub(crate) context: Context<'a>,
    job: &'a Job<'a>,
    real: PhantomData<T>,
}

/// Adds the time of a transfer, less any start-up within it, to `seconds`.
fn timed<R>(seconds: &Cell<f64>, transfer: impl FnOnce() -> R) -> R {
    let (began, startup) = (Instant::now(), startup_seconds());
    let result = transfer();
    seconds.set(seconds.get() + began.elapsed().as_secs_f64() - (startup_seconds() - startup));
    result
}

impl<'a, T: Real> Gpu<'a, T> {
    pub(crate) fn new(context: Context<'a>, job: &'a Job<'a>) -> Self {
        Self { context, job, real: PhantomData }
    }

    fn kernel(&self, name: &'static CStr, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        Ok(self.context.launch(Kernels::Matrix.program::<T>(0), name, grid, arguments)?)
    }

    /// See [`GpuRates::blocks_per_launch`].
    pub(crate) fn blocks_per_launch(&self, work: Work, single: bool) -> usize {
        let card = self.context.card();
        GpuRates::of(card).blocks_per_launch(work, single, card.processors)
    }

    /// The source's whole data, if it is on this card.
    fn here<'s>(&self, source: &Source<'s>) -> Option<DeviceBlock<'s>> {
        let elsewhere = matches!(source.data, Data::Resident(data) if !data.is_on(&self.context));
        source.device_block().filter(|_| !elsewhere)
    }

    /// A float64 block as one of `T`, if that is the same.
    fn same<'s>(block: DeviceBlock<'s>) -> Option<DeviceBlock<'s, T>> {
        // SAFETY: a `Real` that is not single is f64, and a block's layout is the same for all.
        (!T::SINGLE).then(|| unsafe { std::mem::transmute(block) })
    }

    fn gather(&self, from: Source, whole: DeviceBlock, to: DeviceBlock<T>) -> Result<()> {
        let (rows, row_list) = from.row_pick.locate(whole.rows());
        let (cols, col_list) = from.col_pick.locate(whole.cols());
        let row_list = self.context.send(row_list.unwrap_or_default())?;
        let col_list = self.context.send(col_list.unwrap_or_default())?;
        let sent;
        let scale = match from.scale {
            None => DeviceBlock::empty(),
            Some(Scale::Device(factors)) => factors.row_range(rows.clone()),
            Some(Scale::Host(factors)) => {
                sent = self.context.send(&factors[rows.clone()])?;
                sent.block()
            }
        };
        let (whole, rows, cols) = (whole.part(rows, cols), row_list.block(), col_list.block());
        self.kernel(c"gather", Grid::cells(to), &[&whole, &rows, &cols, &scale, &to])
    }

    /// Uploads an operand that needs no conversion.
    pub(crate) fn send<V: Copy + Sync>(&self, values: &[V]) -> Result<DeviceMatrix<V>> {
        Ok(timed(&self.job.upload_seconds, || self.context.send(values))?)
    }

    /// Downloads into `to`, passing each value through `convert`.
    pub(crate) fn download(
        &self,
        mark: &Mark,
        from: DeviceBlock<T>,
        to: gpurs_cuda::HostBlock,
        convert: impl Fn(T) -> f64 + Sync,
    ) -> Result<()> {
        assert_eq!(from.shape(false), to.shape(false));
        self.context.wait(mark)?;
        let drain = |col: usize, row: usize, values: &[T]| {
            // SAFETY: pieces do not overlap.
            let run = unsafe { to.run_mut(col, row..row + values.len()) };
            crate::simd::stream(values, run, &convert);
        };
        Ok(timed(&self.job.download_seconds, || self.context.download(from, &drain))?)
    }
}

impl<'a, T: Real> Backend for Gpu<'a, T> {
    type Real = T;
    type Space = Device;
    type Matrix = DeviceMatrix<T>;
    type Mark = Mark;
    type Double = Gpu<'a>;

    fn job(&self) -> &Job<'_> {
        self.job
    }

    fn double(&self) -> Gpu<'a> {
        Gpu::new(self.context, self.job)
    }

    fn quantum(&self) -> f64 {
        0.3 * GpuRates::of(self.context.card()).blas[usize::from(T::SINGLE)]
    }

    fn narrow_quantum(&self) -> f64 {
        self.quantum()
    }

    fn pause(&self) -> Result<()> {
        Ok(self.context.finish()?)
    }

    fn mark(&self) -> Result<Mark> {
        Ok(self.context.mark()?)
    }

    fn panel(&self) -> Option<usize> {
        Some(1 << 25)
    }

    fn room(&self, wanted: usize) -> Result<usize> {
        Ok(self.context.room(wanted.saturating_mul(size_of::<T>()))? / size_of::<T>())
    }

    fn allocate(&self, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        Ok(self.context.matrix(rows, cols)?)
    }

    fn view(matrix: &DeviceMatrix<T>) -> View<'_, Self> {
        matrix.block()
    }

    fn output(&self, rows: usize, cols: usize, resident: bool) -> Result<Array> {
        if resident && self.double().room(rows * cols)? == rows * cols {
            return Resident::new(&self.double(), rows, cols).map(Array::Resident);
        }
        self.job.result(rows, cols).map(Array::Host)
    }

    fn keep(&self, source: Source) -> Result<Option<Resident>> {
        let (whole, gpu) = (source.unpicked(), self.double());
        let wanted = whole.rows() * whole.cols() * 3 / 2;
        if self.here(&whole).is_some() || gpu.room(wanted)? < wanted {
            return Ok(None);
        }
        let matrix = gpu.allocate(whole.rows(), whole.cols())?;
        gpu.load(whole, matrix.block())?;
        Ok(Some(Resident::from(matrix)))
    }

    fn borrow<'s>(&self, source: Source<'s>) -> Option<View<'s, Self>> {
        let (rows, cols) = source.rectangle()?;
        Self::same(self.here(&source)?.part(rows, cols))
    }

    fn alias<'s>(&self, target: Target<'s>) -> Option<View<'s, Self>> {
        match target {
            Target::Host(_) => None,
            Target::Device(block) => Self::same(block),
        }
    }

    fn load_after(&self, mark: &Mark, from: Source, to: View<Self>) -> Result<()> {
        assert_eq!(from.shape(), to.shape(false));
        if to.is_empty() {
            return Ok(());
        }
        if let Some(whole) = self.here(&from) {
            return self.gather(from, whole, to);
        }
        let from = from.on_host(self.job)?;
        self.context.wait(mark)?;
        let fill = |col: usize, row: usize, out: &mut [T]| from.fill(col, row, out);
        Ok(timed(&self.job.upload_seconds, || self.context.upload(to, &fill))?)
    }

    fn store_after(&self, mark: &Mark, from: View<Self>, to: Target) -> Result<()> {
        match to {
            Target::Host(to) => self.download(mark, from, to, T::wide),
            Target::Device(to) if to.start().cast() == from.start() => Ok(()),
            Target::Device(to) => self.kernel(c"widen", Grid::cells(to), &[&from, &to]),
        }
    }

    fn fill(&self, diagonal: f64, shift: usize, to: View<Self>) -> Result<()> {
        self.kernel(c"fill", Grid::cells(to), &[&diagonal, &shift, &to])
    }

    fn transpose(&self, from: View<Self>, lower_only: bool, to: View<Self>) -> Result<()> {
        assert_eq!(from.shape(true), to.shape(false));
        let grid = Grid::over(to.rows().div_ceil(32) * to.cols().div_ceil(32) * Grid::THREADS);
        self.kernel(c"transpose", grid, &[&from, &i32::from(lower_only), &to])
    }

    fn scale_below(&self, factors: &[f64], a: View<Self>) -> Result<()> {
        let factors = self.context.send(&factors[..a.cols()])?;
        self.kernel(c"scale_below", Grid::cells(a), &[&factors.block(), &a])
    }

    /// The swaps are composed on the host, so that the rows can then move in parallel.
    fn swap_rows(&self, swaps: &[usize], a: View<Self>) -> Result<()> {
        let mut origin = self.job.listed(0..a.rows() as u32)?;
        swaps.iter().enumerate().for_each(|(row, &other)| origin.swap(row, other));
        let (to, from): (Vec<u32>, Vec<u32>) =
            (0..).zip(origin).filter(|(to, from)| to != from).unzip();
        if to.is_empty() {
            return Ok(());
        }
        let (count, to, from) = (to.len(), self.context.send(&to)?, self.context.send(&from)?);
        let width = self.room(count * a.cols().min(1024))? / count;
        let moved = self.allocate(count, width.max(1))?;
        for cols in ranges(a.cols(), width) {
            let (moved, a) = (moved.block().col_range(0..cols.len()), a.col_range(cols));
            self.kernel(c"take_rows", Grid::cells(moved), &[&a, &from.block(), &moved])?;
            self.kernel(c"put_rows", Grid::cells(moved), &[&moved, &to.block(), &a])?;
        }
        Ok(())
    }

    fn one_norm(&self, a: View<Self>) -> Result<f64> {
        let parts = a.rows().div_ceil(1 << 16).clamp(1, 256);
        let sums = self.context.matrix::<f64>(parts, a.cols())?;
        let grid = Grid::blocks(parts, a.cols().min(1 << 15));
        self.kernel(c"absolute_sums", grid, &[&a, &sums.block()])?;
        Ok(greatest(self.context.fetch(sums.block())?.chunks(parts).map(|sums| sums.iter().sum())))
    }

    fn gemm(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        c: View<Self>,
    ) -> Result<()> {
        Ok(self.context.gemm(alpha, a, b, beta, c)?)
    }

    fn syrk(&self, alpha: f64, a: Operand<Self>, beta: f64, c: View<Self>) -> Result<()> {
        Ok(self.context.syrk(alpha, a, beta, c)?)
    }

    fn trsm(&self, triangle: Triangle, a: Operand<Self>, b: View<Self>) -> Result<()> {
        Ok(self.context.trsm(triangle, a, b)?)
    }

    fn getrf(&self, a: View<Self>) -> Result<(Vec<usize>, Option<usize>)> {
        Ok(self.context.getrf(a)?)
    }

    fn geqrf(&self, a: View<Self>) -> Result<Vec<f64>> {
        Ok(self.context.geqrf(a)?)
    }

    /// cuSOLVER's routine refuses very tall matrices, so this goes panel by panel.
    fn ormqr(&self, (a, transposed): Operand<Self>, tau: &[f64], c: View<Self>) -> Result<()> {
        const WIDTH: usize = 256;
        let (scalars, most) = (self.context.send(tau)?, tau.len().min(WIDTH));
        let scratch = self.context.workspace::<T>(most, 2 * most + c.cols())?;
        let mut panels: Vec<_> = ranges(tau.len(), WIDTH).collect();
        if !transposed {
            panels.reverse();
        }
        for panel in panels {
            let (k, below) = (panel.len(), panel.end..a.rows());
            let [head, inverse, along] = [0..k, k..2 * k, 2 * k..2 * k + c.cols()]
                .map(|cols| scratch.block().part(0..k, cols));
            let (corner, tau) =
                (a.part(panel.clone(), panel.clone()), scalars.block().row_range(panel.clone()));
            self.kernel(c"reflector_heads", Grid::cells(head), &[&corner, &tau, &head])?;
            let (v, c) = ([head, a.part(below, panel.clone())], c.row_range(panel.start..c.rows()));
            let set_diagonal = || self.kernel(c"set_reciprocals", Grid::over(k), &[&tau, &inverse]);
            self.reflect_panel((v, transposed), [inverse, along], set_diagonal, c)?;
        }
        Ok(())
    }

    fn potrf(&self, a: View<Self>) -> Result<Option<usize>> {
        Ok(self.context.potrf(a)?)
    }
}
