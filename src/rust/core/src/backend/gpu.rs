//! The GPU backend: cuBLAS, cuSOLVER and the kernels of `matrix.cu`, in either precision.

use super::algebra::{Algebra, reflection_panels};
use super::interface::{Backend, LEADING, Later, Limits, Operand, greatest};
use super::kernels::Kernels;
use super::staging::Staging;
use super::{bidiagonal, emulation};
use crate::data::transfer::download;
use crate::data::{Resident, Scale, Source, Target};
use crate::runtime::Job;
use crate::runtime::dispatch::{GpuRates, Work};
use gpurs_array::{Device, Owner, Result, ranges};
use gpurs_cuda::{
    Band, Context, DeviceMatrix, Grid, Heap, In, Mark, Out, Precision, Spent, Triangle,
};
use std::marker::PhantomData;

#[derive(Clone, Copy)]
pub struct Gpu<'a, T = f64> {
    pub context: Context<'a>,
    job: &'a Job<'a>,
    real: PhantomData<T>,
}

/// For the kernels that transpose, in which a block owns tiles of 32 by 32.
fn over_tiles((rows, cols): (usize, usize)) -> Grid {
    Grid::over(rows.div_ceil(32) * cols.div_ceil(32) * Grid::THREADS)
}

impl<'a, T: Precision> Gpu<'a, T> {
    pub fn new(context: Context<'a>, job: &'a Job<'a>) -> Self {
        Self { context, job, real: PhantomData }
    }

    /// See [`GpuRates::blocks_per_launch`].
    pub fn blocks_per_launch(&self, work: Work, single: bool) -> usize {
        let card = self.context.card();
        GpuRates::of(card).blocks_per_launch(work, single, card.processors)
    }

    fn gather(&self, from: Source, whole: In, to: Out<T>) -> Result<()> {
        let (rows, row_list) = from.row_pick.locate(whole.rows());
        let (cols, col_list) = from.col_pick.locate(whole.cols());
        let row_list = self.context.send(row_list.unwrap_or_default())?;
        let col_list = self.context.send(col_list.unwrap_or_default())?;
        let sent;
        let scale = match from.scale {
            None => In::empty(),
            Some(Scale::Device(factors)) => factors.row_range(rows.clone()),
            Some(Scale::Host(factors)) => {
                sent = self.context.send(&factors[rows.clone()])?;
                sent.view()
            }
        };
        let pairs = from.standard.map_or(&[][..], |pairs| &pairs[cols.clone()]);
        let standard = self.context.send(pairs.as_flattened())?;
        let (whole, rows, cols) = (whole.part(rows, cols), row_list.view(), col_list.view());
        let grid = Grid::cells(to.shape());
        Kernels::new().gather(&self.context, grid, whole, rows, cols, standard.view(), scale, to)
    }

    /// Brings the listed columns of a copy of `whole` up to date. None is listed twice.
    pub fn reload_columns(&self, whole: Source, cols: &[u32], copy: Out<T>) -> Result<()> {
        assert_eq!(whole.shape(), copy.shape());
        let (values, cols) = (self.copy(whole.with_cols(cols))?, self.send(cols)?);
        let grid = Grid::cells(values.view().shape());
        Kernels::new().put_columns(&self.context, grid, values.view(), cols.view(), copy)
    }

    /// Uploads an operand that needs no conversion.
    pub fn send<V: Copy + Send + Sync>(&self, values: &[V]) -> Result<DeviceMatrix<V>> {
        self.context.timed(Spent::UploadSeconds, || self.context.send(values))
    }
}

impl<'a, T: Precision> Backend for Gpu<'a, T> {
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

    fn limits(&self) -> Limits {
        let quantum = 0.3 * GpuRates::of(self.context.card()).blas[usize::from(T::SINGLE)];
        Limits { quantum, narrow_quantum: quantum, panel: Some(1 << 25), alignment: 64 }
    }

    fn emulates(&self, shape: [usize; 3]) -> Result<bool> {
        Ok(!T::SINGLE && emulation::is_chosen(self.job, &self.context, shape)?)
    }

    fn pause(&self) -> Result<()> {
        self.context.finish()
    }

    fn mark(&self) -> Result<Mark> {
        self.context.mark()
    }

    fn device(&self) -> Option<usize> {
        Some(self.context.id())
    }

    fn room(&self, wanted: usize) -> Result<usize> {
        Ok(self.context.room(wanted.saturating_mul(size_of::<T>()))? / size_of::<T>())
    }

    fn matrix(&self, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        self.context.matrix(rows, cols)
    }

    fn resident(&self, rows: usize, cols: usize) -> Result<Option<Resident>> {
        Ok(Some(Resident::new(self.context.matrix::<f64>(rows, cols)?)))
    }

    fn sweep(&self) {
        self.context.collect_if_doubled();
    }

    fn borrow<'s>(&self, source: Source<'s>) -> Option<In<'s, T>> {
        source.device_view(self.context.id())
    }

    fn alias<'s>(&self, target: Target<'s>) -> std::result::Result<Out<'s, T>, Target<'s>> {
        target.device_view()
    }

    fn load_after(&self, mark: &Mark, from: Source, to: Out<T>) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        if to.is_empty() {
            return Ok(());
        }
        if let Some(whole) = from.on_device(self.context.id()) {
            return self.gather(from, whole, to);
        }
        let from = from.on_host(self.job)?;
        let fill = |col: usize, row: usize, out: &mut [T]| from.fill(col, row, out);
        self.context.wait_to_upload(mark, to.view())?;
        self.context.timed(Spent::UploadSeconds, || self.context.upload(to, &fill))
    }

    fn store_after(&self, mark: &Mark, from: In<T>, to: Target) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        match to {
            Target::Host(to) => download(self.job, (&self.context, mark), from, to, T::wide),
            Target::Device(to) => {
                Kernels::new().widen(&self.context, Grid::cells(to.shape()), from, to)
            }
        }
    }

    fn fill(&self, diagonal: f64, to: Out<T>) -> Result<()> {
        Kernels::new().fill(&self.context, Grid::cells(to.shape()), diagonal, to)
    }

    fn assign(&self, from: In<T>, to: Out<T>) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        Kernels::new().assign(&self.context, Grid::cells(to.shape()), from, to)
    }

    fn transpose(&self, from: In<T>, to: Out<T>) -> Result<()> {
        assert_eq!(from.shape_if(true), to.shape());
        Kernels::new().transpose(&self.context, over_tiles(to.shape()), from, to)
    }

    fn mirror(&self, a: Out<T>) -> Result<()> {
        assert_eq!(a.rows(), a.cols());
        Kernels::new().mirror(&self.context, over_tiles(a.shape()), a)
    }

    fn scale_below(&self, factors: &[f64], a: Out<T>) -> Result<()> {
        let factors = self.context.send(&factors[..a.cols()])?;
        Kernels::new().scale_below(&self.context, Grid::cells(a.shape()), factors.view(), a)
    }

    fn scale_columns(&self, factors: &[f64], a: Out<T>) -> Result<()> {
        let factors = self.context.send(&factors[..a.cols()])?;
        Kernels::new().scale_columns(&self.context, Grid::cells(a.shape()), factors.view(), a)
    }

    fn unsign_zeros(&self, a: Out<T>) -> Result<()> {
        Kernels::new().unsign_zeros(&self.context, Grid::cells(a.shape()), a)
    }

    fn square_cells(&self, a: Out<T>) -> Result<()> {
        Kernels::new().square_cells(&self.context, Grid::cells(a.shape()), a)
    }

    fn leading_signs(&self, a: In<T>) -> Result<Vec<f64>> {
        let mut signs = self.context.matrix::<f64>(a.cols(), 1)?;
        let grid = Grid::blocks(a.cols().min(1 << 15), 1);
        Kernels::new().leading_signs(&self.context, grid, a, LEADING, signs.view_mut())?;
        self.context.fetch(signs.view())
    }

    /// The swaps are composed on the host, so that the rows can then move in parallel.
    fn swap_rows(&self, swaps: &[usize], mut a: Out<T>) -> Result<()> {
        let mut origin = self.job.listed(0..a.rows() as u32)?;
        swaps.iter().enumerate().for_each(|(row, &other)| origin.swap(row, other));
        let (to, from): (Vec<u32>, Vec<u32>) =
            (0..).zip(origin).filter(|(to, from)| to != from).unzip();
        if to.is_empty() {
            return Ok(());
        }
        let (count, to, from) = (to.len(), self.context.send(&to)?, self.context.send(&from)?);
        let width = self.room(count * a.cols().min(1024))? / count;
        let (mut moved, kernels) = (self.matrix(count, width.max(1))?, Kernels::new());
        for cols in ranges(a.cols(), width) {
            let mut moved = moved.view_mut().col_range(0..cols.len());
            let (grid, a) = (Grid::cells(moved.shape()), a.view_mut().col_range(cols));
            kernels.take_rows(&self.context, grid, a.view(), from.view(), moved.view_mut())?;
            kernels.put_rows(&self.context, grid, moved.view(), to.view(), a)?;
        }
        Ok(())
    }

    fn one_norm_later(&self, a: In<T>) -> Result<Later<'_>> {
        let parts = a.rows().div_ceil(1 << 16).clamp(1, 256);
        let mut sums = self.context.matrix::<f64>(parts, a.cols())?;
        let grid = Grid::blocks(parts, a.cols().min(1 << 15));
        Kernels::new().absolute_sums(&self.context, grid, a, sums.view_mut())?;
        Ok(Box::new(move || {
            let sums = self.context.fetch(sums.view())?;
            Ok(greatest(sums.chunks(parts).map(|sums| sums.iter().sum())))
        }))
    }

    fn gemm(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        c: Out<T>,
    ) -> Result<()> {
        if self.emulates([c.rows(), c.cols(), a.0.shape_if(a.1).1])? {
            return self.context.emulated_gemm(self.job.accuracy.get(), alpha, a, b, beta, c);
        }
        self.context.gemm(alpha, a, b, beta, c)
    }

    fn syrk(&self, alpha: f64, a: Operand<Self>, beta: f64, c: Out<T>) -> Result<()> {
        self.context.syrk(alpha, a, beta, c)
    }

    fn trsm(&self, triangle: Triangle, a: Operand<Self>, b: Out<T>) -> Result<()> {
        self.context.trsm(triangle, a, b)
    }

    fn getrf(&self, a: Out<T>) -> Result<(Vec<usize>, Option<usize>)> {
        self.context.getrf(a)
    }

    fn geqrf(&self, a: Out<T>) -> Result<Vec<f64>> {
        self.context.geqrf(a)
    }

    /// cuSOLVER's routine refuses very tall matrices, so this goes panel by panel.
    fn ormqr(&self, (a, transposed): (Out<T>, bool), tau: &[f64], mut c: Out<T>) -> Result<()> {
        let (a, context, kernels) = (a.view(), &self.context, Kernels::new());
        // An emulated product needs more terms to repay its passes over the result.
        let width = if self.emulates([c.rows(), c.cols(), 512])? { 512 } else { 256 };
        let (scalars, most) = (context.send(tau)?, tau.len().min(width));
        let mut scratch = context.workspace::<T>(most, 2 * most + c.cols())?;
        for panel in reflection_panels(tau.len(), width, transposed) {
            let (k, below) = (panel.len(), panel.end..a.rows());
            let (mut head, rest) = scratch.view_mut().part(0..k, 0..2 * k + c.cols()).split_cols(k);
            let (corner, tau) =
                (a.part(panel.clone(), panel.clone()), scalars.view().row_range(panel.clone()));
            kernels.reflector_heads(context, Grid::cells((k, k)), corner, tau, head.view_mut())?;
            self.reflect_panel(
                ([head.view(), a.part(below, panel.clone())], transposed),
                rest.split_cols(k).into(),
                |inverse| kernels.set_reciprocals(context, Grid::over(k), tau, inverse),
                c.view_mut().row_range(panel.start..a.rows()),
            )?;
        }
        Ok(())
    }

    fn potrf(&self, a: Out<T>) -> Result<Option<usize>> {
        self.context.potrf(a)
    }

    fn sytrd(&self, a: Out<T>) -> Result<(Band, Vec<f64>)> {
        self.context.sytrd(a)
    }

    fn gebrd(&self, a: Out<T>) -> Result<(Band, [Vec<f64>; 2])> {
        bidiagonal::reduce(&self.context, a)
    }
}
