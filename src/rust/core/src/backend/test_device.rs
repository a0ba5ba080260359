//! A device on the host, for tests of the paths that a GPU takes with large data.
//!
//! It has a few kilobytes of memory and tiny limits, so small matrices are tiled and halved. Its
//! memory counts as a device's, so algorithms can reach it only as they reach a GPU's. New memory
//! holds NaN. Arithmetic is the CPU's, rounded to the device's precision after each call.

use super::cpu::Cpu;
use super::interface::{Backend, Later, Limits, Operand};
use crate::data::{Matrix, Remote, Resident, Scale, Source, Target};
use crate::runtime::{Float64, Job};
use gpurs_array::{Device, Error, Owner, Real, Result, Strided, View, ViewMut};
use gpurs_cuda::{Band, Caller, Heap, In, Out, Spent, Triangle, lu_operations, product_operations};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub const LIMITS: Limits =
    Limits { quantum: 600.0, narrow_quantum: 2e4, panel: Some(64), alignment: 2 };

/// The device's memory, and counts of what it has been asked.
#[derive(Default)]
pub struct State {
    capacity: usize,
    pub held: AtomicUsize,
    /// The most arithmetic in one product.
    pub longest_product: AtomicUsize,
    pub pauses: AtomicUsize,
    /// The number of the pause at which the user interrupts, or 0.
    pub interrupt_at: AtomicUsize,
    /// Whether a library call may take any time, so that nothing is halved for that reason.
    pub is_patient: AtomicBool,
    /// Whether a reduction to a band gives NaN.
    pub diverges: AtomicBool,
}

thread_local! {
    static INSTALLED: RefCell<Option<Arc<State>>> = const { RefCell::new(None) };
}

/// Puts a new device in the place of this thread's GPU.
pub fn install(capacity: usize) -> Arc<State> {
    let state = Arc::new(State { capacity, ..State::default() });
    INSTALLED.set(Some(state.clone()));
    state
}

pub fn is_installed() -> bool {
    INSTALLED.with_borrow(Option::is_some)
}

/// A view of the test device's memory as the host's, for code that stands in for a kernel.
pub fn exposed<'a, T, A>(view: Strided<'a, T, Device, A>) -> Strided<'a, T, gpurs_array::Host, A> {
    assert!(is_installed(), "only the test device can be read directly");
    // SAFETY: with the test device installed, no view of a GPU is made.
    unsafe { view.in_space() }
}

pub struct Allocation<T> {
    values: Vec<T>,
    shape: (usize, usize),
    state: Arc<State>,
}

impl<T> Drop for Allocation<T> {
    fn drop(&mut self) {
        self.state.held.fetch_sub(size_of_val(&self.values[..]), Relaxed);
    }
}

impl<T> Owner<T, Device> for Allocation<T> {
    fn view(&self) -> In<'_, T> {
        // SAFETY: this device's addresses are the host's.
        unsafe { View::new(&self.values, self.shape.0, self.shape.1).in_space() }
    }

    fn view_mut(&mut self) -> Out<'_, T> {
        // SAFETY: as above.
        unsafe { ViewMut::new(&mut self.values, self.shape.0, self.shape.1).in_space() }
    }
}

impl Remote for Allocation<f64> {
    fn device(&self) -> usize {
        Arc::as_ptr(&self.state).addr()
    }

    fn download(&self, _: &Job, part: In, to: ViewMut) -> Result<()> {
        convert(exposed(part), to);
        Ok(())
    }
}

fn convert<T: Real, U: Real>(from: View<T>, to: ViewMut<U>) {
    to.matrix_mut().zip_apply(&from.matrix(), |to, from| *to = U::of(from.wide()));
}

/// A float64 copy on the host.
fn widened<T: Real>(from: In<T>) -> Matrix {
    let mut copy = Matrix::from_vec(vec![0.0; from.len()], from.rows(), from.cols());
    convert(exposed(from), copy.view_mut());
    copy
}

pub struct TestDevice<'a, T = f64> {
    job: &'a Job<'a>,
    state: Arc<State>,
    real: PhantomData<T>,
}

impl<'a, T: Real> TestDevice<'a, T> {
    pub fn new(job: &'a Job<'a>) -> Self {
        let state = INSTALLED.with_borrow(Clone::clone).expect("a test device is installed");
        Self { job, state, real: PhantomData }
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.state).addr()
    }

    fn spoiling<R>(&self) -> impl Fn((Band, R)) -> (Band, R) {
        let factor = if self.state.diverges.load(Relaxed) { f64::NAN } else { 1.0 };
        move |(mut band, scalars)| {
            band.diagonal[0] *= factor;
            (band, scalars)
        }
    }

    /// Changes `a` as `change` changes a float64 copy of it.
    fn update<R>(&self, a: Out<T>, change: impl FnOnce(Cpu, ViewMut) -> Result<R>) -> Result<R> {
        let mut copy = widened(a.view());
        let result = change(Cpu(self.job), copy.view_mut());
        convert(copy.view(), exposed(a));
        result
    }

    /// The same, for a library call of so many operations, which may not be given an empty matrix.
    fn call<R>(
        &self,
        operations: f64,
        a: Out<T>,
        change: impl FnOnce(Cpu, ViewMut) -> Result<R>,
    ) -> Result<R> {
        self.job.count(Spent::Operations, operations);
        assert!(!a.is_empty(), "a library call on an empty matrix");
        self.update(a, change)
    }
}

impl<T> Heap for TestDevice<'_, T> {
    fn capacity(&self) -> usize {
        self.state.capacity
    }

    fn bytes_held(&self) -> usize {
        self.state.held.load(Relaxed)
    }

    fn bytes_free(&self, _wanted: usize) -> Result<usize> {
        Ok(self.capacity() - self.bytes_held())
    }

    fn collect(&self, everything: bool) {
        self.job.collect(everything);
    }

    fn trim(&self) -> Result<()> {
        Ok(())
    }
}

impl<'a, T: Real> Backend for TestDevice<'a, T> {
    type Real = T;
    type Space = Device;
    type Matrix = Allocation<T>;
    type Mark = ();
    type Double = TestDevice<'a>;

    fn job(&self) -> &Job<'_> {
        self.job
    }

    fn double(&self) -> TestDevice<'a> {
        TestDevice::new(self.job)
    }

    fn limits(&self) -> Limits {
        let patient = Limits { quantum: f64::INFINITY, narrow_quantum: f64::INFINITY, ..LIMITS };
        if self.state.is_patient.load(Relaxed) { patient } else { LIMITS }
    }

    fn emulates(&self, shape: [usize; 3]) -> Result<bool> {
        let is_chosen = self.job.settings.float64 == Float64::Emulated;
        Ok(is_chosen && !T::SINGLE && shape.iter().all(|&size| size > 1))
    }

    fn pause(&self) -> Result<()> {
        let is_due =
            self.state.pauses.fetch_add(1, Relaxed) + 1 == self.state.interrupt_at.load(Relaxed);
        if is_due { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn mark(&self) -> Result<()> {
        Ok(())
    }

    fn device(&self) -> Option<usize> {
        Some(self.id())
    }

    fn room(&self, wanted: usize) -> Result<usize> {
        Ok(Heap::room(self, wanted * size_of::<T>())? / size_of::<T>())
    }

    fn matrix(&self, rows: usize, cols: usize) -> Result<Allocation<T>> {
        let bytes = rows * cols * size_of::<T>();
        if bytes > 0 {
            self.claim(bytes, || Ok((bytes <= self.bytes_free(bytes)?).then_some(())))?;
            self.state.held.fetch_add(bytes, Relaxed);
        }
        let values = vec![T::of(f64::NAN); rows * cols];
        Ok(Allocation { values, shape: (rows, cols), state: self.state.clone() })
    }

    fn resident(&self, rows: usize, cols: usize) -> Result<Option<Resident>> {
        Ok(Some(Resident::new(self.double().matrix(rows, cols)?)))
    }

    fn sweep(&self) {
        self.collect_if_doubled();
    }

    fn borrow<'s>(&self, source: Source<'s>) -> Option<In<'s, T>> {
        source.device_view(self.id())
    }

    fn alias<'s>(&self, target: Target<'s>) -> std::result::Result<Out<'s, T>, Target<'s>> {
        target.device_view()
    }

    fn load_after(&self, (): &(), from: Source, to: Out<T>) -> Result<()> {
        let Some(whole) = from.on_device(self.id()).map(widened) else {
            return from.write_to(self.job, exposed(to));
        };
        let mut here = whole.source();
        (here.row_pick, here.col_pick) = (from.row_pick, from.col_pick);
        here.standard = from.standard;
        here.scale = from.scale.map(|scale| match scale {
            Scale::Device(factors) => Scale::Host(exposed(factors).column(0)),
            on_host => on_host,
        });
        here.write_to(self.job, exposed(to))
    }

    fn store_after(&self, (): &(), from: In<T>, to: Target) -> Result<()> {
        match to {
            Target::Host(to) => convert(exposed(from), to),
            Target::Device(to) => convert(exposed(from), exposed(to)),
        }
        Ok(())
    }

    fn fill(&self, diagonal: f64, to: Out<T>) -> Result<()> {
        self.update(to, |cpu, to| cpu.fill(diagonal, to))
    }

    fn assign(&self, from: In<T>, to: Out<T>) -> Result<()> {
        convert(exposed(from), exposed(to));
        Ok(())
    }

    fn transpose(&self, from: In<T>, to: Out<T>) -> Result<()> {
        self.update(to, |cpu, to| cpu.transpose(widened(from).view(), to))
    }

    fn mirror(&self, a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.mirror(a))
    }

    fn scale_below(&self, factors: &[f64], a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.scale_below(factors, a))
    }

    fn scale_columns(&self, factors: &[f64], a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.scale_columns(factors, a))
    }

    fn unsign_zeros(&self, a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.unsign_zeros(a))
    }

    fn square_cells(&self, a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.square_cells(a))
    }

    fn leading_signs(&self, a: In<T>) -> Result<Vec<f64>> {
        Cpu(self.job).leading_signs(widened(a).view())
    }

    fn swap_rows(&self, swaps: &[usize], a: Out<T>) -> Result<()> {
        self.update(a, |cpu, a| cpu.swap_rows(swaps, a))
    }

    fn one_norm_later(&self, a: In<T>) -> Result<Later<'_>> {
        let norm = Cpu(self.job).one_norm(widened(a).view());
        Ok(Box::new(|| norm))
    }

    fn gemm(
        &self,
        alpha: f64,
        (a, ta): Operand<Self>,
        (b, tb): Operand<Self>,
        beta: f64,
        c: Out<T>,
    ) -> Result<()> {
        let shape = [c.rows(), c.cols(), a.shape_if(ta).1];
        let operations = product_operations(shape);
        self.state.longest_product.fetch_max(operations as usize, Relaxed);
        if self.emulates(shape)? {
            self.job.count(Spent::EmulatedOperations, operations);
        }
        self.call(operations, c, |cpu, c| {
            cpu.gemm(alpha, (widened(a).view(), ta), (widened(b).view(), tb), beta, c)
        })
    }

    fn syrk(&self, alpha: f64, (a, ta): Operand<Self>, beta: f64, c: Out<T>) -> Result<()> {
        self.state.longest_product.fetch_max(c.len() * a.shape_if(ta).1, Relaxed);
        self.call((c.rows() * a.len()) as f64, c, |cpu, mut c| {
            cpu.syrk(alpha, (widened(a).view(), ta), beta, c.view_mut())?;
            c.matrix_mut().fill_lower_triangle(f64::NAN, 1);
            Ok(())
        })
    }

    fn trsm(&self, triangle: Triangle, (a, ta): Operand<Self>, b: Out<T>) -> Result<()> {
        self.call((a.len() * b.cols()) as f64, b, |cpu, b| {
            cpu.trsm(triangle, (widened(a).view(), ta), b)
        })
    }

    fn getrf(&self, a: Out<T>) -> Result<(Vec<usize>, Option<usize>)> {
        self.call(lu_operations(a.shape()), a, |cpu, a| cpu.getrf(a))
    }

    fn geqrf(&self, a: Out<T>) -> Result<Vec<f64>> {
        self.call(2.0 * lu_operations(a.shape()), a, |cpu, a| cpu.geqrf(a))
    }

    fn ormqr(&self, (a, transposed): (Out<T>, bool), tau: &[f64], c: Out<T>) -> Result<()> {
        // As on a card, this is made of products, which are not counted here.
        self.call(0.0, c, |cpu, c| cpu.ormqr((widened(a.view()).view_mut(), transposed), tau, c))
    }

    fn potrf(&self, a: Out<T>) -> Result<Option<usize>> {
        self.call(lu_operations(a.shape()) / 2.0, a, |cpu, a| cpu.potrf(a))
    }

    fn sytrd(&self, a: Out<T>) -> Result<(Band, Vec<f64>)> {
        self.call(2.0 * lu_operations(a.shape()), a, |cpu, a| cpu.sytrd(a)).map(self.spoiling())
    }

    fn gebrd(&self, a: Out<T>) -> Result<(Band, [Vec<f64>; 2])> {
        self.call(4.0 * lu_operations(a.shape()), a, |cpu, a| cpu.gebrd(a)).map(self.spoiling())
    }
}
