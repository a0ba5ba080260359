//! Matrices that stay on the card, and the cheap operations that only pay there.
//!
//! Each operation returns `None` if the dispatcher chose the CPU. The values are then ordinary
//! ones, on which the interpreter's own arithmetic is the right tool.

use crate::dense::{Backend, Gpu};
use crate::dispatch::{self, Cost, Operation, Work};
use crate::{Array, Job, Matrix, Result, Source};
use gpurs_cuda::{Argument, Context, DeviceBlock, DeviceMatrix, Grid, Kernels};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;

/// An immutable float64 matrix on a card.
pub struct Resident {
    matrix: DeviceMatrix,
    /// Made when the host first needs the values, and kept from then on.
    host: OnceLock<Matrix>,
}

// SAFETY: other threads only read the host copy, which is made and dropped on the calling thread.
unsafe impl Sync for Resident {}

impl From<DeviceMatrix> for Resident {
    fn from(matrix: DeviceMatrix) -> Self {
        Self { matrix, host: OnceLock::new() }
    }
}

thread_local! {
    /// Bytes held on the card at their lowest since the collector last ran.
    static HELD_AFTER_COLLECTING: Cell<usize> = const { Cell::new(0) };
}

impl Resident {
    /// The interpreter's collector does not see device memory, so it is run whenever that has
    /// doubled. This keeps a loop's temporaries within the memory that the pool already holds.
    pub(crate) fn new(gpu: &Gpu, rows: usize, cols: usize) -> Result<Self> {
        let held = || gpu.context.bytes_held();
        let low = HELD_AFTER_COLLECTING.get().min(held());
        HELD_AFTER_COLLECTING.set(low);
        if held() > 2 * low + gpu.context.card().bytes / 16 {
            gpu.job().session.collect(false);
            HELD_AFTER_COLLECTING.set(held());
        }
        gpu.allocate(rows, cols).map(Self::from)
    }

    pub fn block(&self) -> DeviceBlock<'_> {
        self.matrix.block()
    }

    pub(crate) fn is_on(&self, context: &Context) -> bool {
        self.matrix.is_on(context)
    }

    /// Downloads the values into `to`, whichever card is in use.
    pub fn download(&self, job: &Job, to: &Matrix) -> Result<()> {
        if let Some(copy) = self.host.get() {
            return crate::dense::Cpu(job).store(copy.block(), to.target());
        }
        let stored =
            Gpu::<f64>::new(self.matrix.context(job)?, job).store(self.block(), to.target());
        if gpurs_cuda::is_started(job.settings.ordinal) {
            Context::open(job.settings.ordinal, job)?;
        }
        stored
    }

    pub fn downloaded(&self) -> Option<&[f64]> {
        self.host.get().map(Matrix::values)
    }

    pub fn host_copy(&self, job: &Job) -> Result<&[f64]> {
        if let Some(values) = self.downloaded() {
            return Ok(values);
        }
        let copy = job.zeros(self.block().rows(), self.block().cols())?;
        self.download(job, &copy)?;
        Ok(self.host.get_or_init(|| copy).values())
    }
}

/// Runs `work` on the card if an operand is there or is large enough to belong there.
fn on_card<R>(
    job: &Job,
    operands: &[Source],
    work: impl Fn(&Gpu) -> Result<R>,
) -> Result<Option<R>> {
    /// A smaller matrix is done with on the CPU in the time that a kernel takes to start.
    const LEAST_BYTES: f64 = 8.0 * 256.0 * 256.0;
    let bytes: f64 = operands.iter().map(Source::bytes).sum();
    let cost = Cost::new(Operation::Resident, Work { bytes, ..Work::default() }).reading(operands);
    dispatch::run(job, cost.resident(bytes >= LEAST_BYTES), |place| {
        place.gpu().as_ref().map(&work).transpose()
    })
}

/// A new resident matrix, written by `write`.
fn make(
    gpu: &Gpu,
    (rows, cols): (usize, usize),
    write: impl FnOnce(DeviceBlock) -> Result<()>,
) -> Result<Array> {
    let result = Resident::new(gpu, rows, cols)?;
    write(result.block())?;
    Ok(Array::Resident(result))
}

fn launch(gpu: &Gpu, name: &'static CStr, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
    Ok(gpu.context.launch(Kernels::Resident.program::<f64>(0), name, grid, arguments)?)
}

fn flat(block: DeviceBlock) -> DeviceBlock {
    block.reshape(block.len(), 1)
}

/// The source, with its picks of rows and columns, as a resident matrix.
pub fn copy(job: &Job, x: Source) -> Result<Option<Array>> {
    on_card(job, &[x], |gpu| make(gpu, x.shape(), |out| gpu.load(x, out)))
}

/// The same, but only if that leaves room for `spare` more values.
pub fn copy_if_roomy(job: &Job, x: Source, spare: usize) -> Result<Option<Array>> {
    let wanted = x.rows() * x.cols() + spare;
    let copied = on_card(job, &[x], |gpu| {
        (gpu.room(wanted)? == wanted)
            .then(|| make(gpu, x.shape(), |out| gpu.load(x, out)))
            .transpose()
    });
    copied.map(Option::flatten)
}

pub fn transpose(job: &Job, x: Source) -> Result<Option<Array>> {
    on_card(job, &[x], |gpu| {
        make(gpu, (x.cols(), x.rows()), |out| gpu.transpose(gpu.hold(x)?.view(), false, out))
    })
}

/// Operation number `operation` of `resident.cu`. The shorter operand is recycled.
pub fn arithmetic(
    job: &Job,
    operation: i32,
    a: Source,
    b: Source,
    shape: (usize, usize),
) -> Result<Option<Array>> {
    on_card(job, &[a, b], |gpu| {
        // A scalar travels with the launch, since an upload would wait for the card.
        let is_scalar = |x: Source| x.shape() == (1, 1) && !x.is_resident();
        let [scalar_a, scalar_b] = [a, b].map(|x| {
            let mut scalar = [0.0];
            if is_scalar(x) {
                x.fill(0, 0, &mut scalar);
            }
            scalar[0]
        });
        let [a, b] = [a, b].map(|x| gpu.hold(if is_scalar(x) { x.row_range(0..0) } else { x }));
        let (a, b) = (a?, b?);
        make(gpu, shape, |out| {
            let (a, b, out) = (flat(a.view()), flat(b.view()), flat(out));
            launch(
                gpu,
                c"arithmetic",
                Grid::over(out.rows()),
                &[&operation, &a, &scalar_a, &b, &scalar_b, &out],
            )
        })
    })
}

/// Function number `function` of `resident.cu`, and whether it made NaN of a number.
pub fn mathematics(job: &Job, function: i32, x: Source) -> Result<Option<(Array, bool)>> {
    on_card(job, &[x], |gpu| {
        let (a, made_nan) = (gpu.hold(x)?, gpu.context.send(&[0i32])?);
        let result = make(gpu, x.shape(), |out| {
            launch(
                gpu,
                c"mathematics",
                Grid::over(out.len()),
                &[&function, &flat(a.view()), &flat(out), &made_nan.block()],
            )
        })?;
        Ok((result, gpu.context.fetch(made_nan.block())?[0] != 0))
    })
}

/// The sums or means of the rows or columns.
pub fn sums(
    job: &Job,
    x: Source,
    of_rows: bool,
    mean: bool,
    skip_nan: bool,
) -> Result<Option<Matrix>> {
    on_card(job, &[x], |gpu| {
        let (a, (rows, cols)) = (gpu.hold(x)?, x.shape());
        // Each sum is split into as many parts as it takes to fill the card.
        let (name, count, parts, grid) = if of_rows {
            let across = rows.div_ceil(Grid::THREADS);
            let parts = (512 / across).min(cols / 64).max(1);
            (c"row_sums", rows, parts, Grid::blocks(across, parts))
        } else {
            let parts = (2048 / cols).min(rows / 4096).max(1);
            (c"column_sums", cols, parts, Grid::blocks(parts, cols.min(1 << 15)))
        };
        let partial = gpu.allocate(parts, 2 * count)?;
        launch(gpu, name, grid, &[&a.view(), &i32::from(skip_nan), &partial.block()])?;
        let partial = gpu.fetch(partial.block())?;
        let total = |col: usize| partial.column(col).iter().sum::<f64>();
        let mut sums = job.result(count, 1)?;
        for (index, sum) in sums.values_mut().iter_mut().enumerate() {
            *sum = total(2 * index) / if mean { total(2 * index + 1) } else { 1.0 };
        }
        Ok(sums)
    })
}
