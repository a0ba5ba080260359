//! Products of a sparse matrix with a dense one.

mod choice;
mod cpu;
mod features;
mod gpu;
mod matrix;
#[cfg(test)]
mod tests;
mod trees;

pub(super) use cpu::{multiply_in_turn, multiply_vector};
pub use features::{Features, Kernel};
pub use gpu::{OnCard, Timing};
pub use matrix::Sparse;

use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::{Array, Matrix, Source};
use crate::runtime::dispatch::{Cost, Profile, Trial, Work, Workload};
use crate::runtime::{GRAIN, Job, random};
use gpurs_array::{Error, Kind, Result};
use gpurs_cuda::Precision;

pub(super) static SPARSE: Profile = Profile {
    name: "Sparse",
    // cuSPARSE is loaded only for a transposition.
    libraries: &[],
    gpu_call: 4e-4,
    gpu_step: 5e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20],
        columns: |_| [20, 2],
        make: trial,
    }],
    programs: || vec![gpu::Kernels::new().program],
};

/// A matrix of either kind.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Dense(Source<'a>),
    /// It has passed its check. The card may have a copy.
    Sparse(Sparse<'a>, Option<&'a OnCard>),
}

impl Stored<'_> {
    pub(super) fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(a) => a.shape(),
            Self::Sparse(a, _) => (a.rows, a.cols),
        }
    }

    pub(super) fn bytes(&self) -> f64 {
        match self {
            Self::Dense(a) => a.bytes(),
            Self::Sparse(a, _) => 12.0 * a.values.len() as f64,
        }
    }

    pub(super) fn is_on_card(&self) -> bool {
        match self {
            Self::Dense(a) => a.is_resident(),
            Self::Sparse(_, kept) => kept.is_some(),
        }
    }
}

/// A square matrix with `each` entries in a column, one in each of so many bands of rows.
fn trial(job: &Job, n: usize, each: usize) -> Result<Trial> {
    let (values, x, band) = (job.generated(1, n * each, 1)?, job.generated(2, n, 1)?, n / each);
    let row =
        |entry: usize| entry % each * band + (random::uniform(3, entry) * band as f64) as usize;
    let indices = job.map(n * each, 8, |entry| row(entry) as i32)?;
    let starts = job.map(n + 1, 1, |col| (col * each) as i32)?;
    Ok(Box::new(move |job| {
        let a = Sparse {
            rows: n,
            cols: n,
            starts: &starts,
            indices: &indices,
            values: values.values(),
        };
        product(job, (a, false), None, x.source(), false).map(drop)
    }))
}

/// The cost of a product with `count` columns, apart from moving those.
fn cost(a: Sparse, count: usize, is_on_card: bool) -> Cost {
    let entries = a.values.len() as f64;
    let bytes = count as f64 * (20.0 * entries + 8.0 * (a.rows + a.cols) as f64);
    Cost::new(Work { bytes, ..Work::default() }).reading_bytes(16.0 * entries, is_on_card)
}

struct Upload<'a>(Sparse<'a>);

impl Operation for Upload<'_> {
    type Output = Option<OnCard>;

    fn profile(&self) -> &'static Profile {
        &SPARSE
    }

    fn cost(&self) -> Cost {
        cost(self.0, 1, false).resident(self.0.values.len() >= GRAIN)
    }

    fn on_cpu(&mut self, _: &Cpu) -> Result<Option<OnCard>> {
        Ok(None)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Option<OnCard>> {
        OnCard::new(&gpu.double(), self.0).map(Some)
    }
}

/// A copy to keep on the card, unless the dispatcher chooses the CPU. `a` must have passed its
/// check.
pub fn upload(job: &Job, a: Sparse) -> Result<Option<OnCard>> {
    Upload(a).run(job)
}

struct Product<'a> {
    a: Sparse<'a>,
    transposed: bool,
    kept: Option<&'a OnCard>,
    b: Source<'a>,
    /// The rows of the result.
    rows: usize,
    resident: bool,
}

impl Operation for Product<'_> {
    type Output = Array;

    fn profile(&self) -> &'static Profile {
        &SPARSE
    }

    fn cost(&self) -> Cost {
        cost(self.a, self.b.cols(), self.kept.is_some())
            .reading([&self.b])
            .writing(8.0 * self.rows as f64 * self.b.cols() as f64, self.resident)
    }

    fn on_cpu(&mut self, &Cpu(job): &Cpu) -> Result<Array> {
        cpu::product(job, self.a, self.transposed, self.b).map(Array::Host)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Array> {
        let (gpu, mut uploaded) = (&gpu.double(), None);
        let copy = OnCard::kept_or_new(gpu, (self.a, self.kept), &mut uploaded)?;
        let mut result = gpu.output(self.rows, self.b.cols(), self.resident)?;
        gpu.write(result.target(), |y| {
            copy.multiply(gpu, (self.a, self.transposed), gpu.hold(self.b)?.view(), y)
        })?;
        Ok(result)
    }
}

/// `a * b`, or with `transposed` `a' * b`. `a` must have passed its check, unless `kept` is its
/// copy.
pub fn product(
    job: &Job,
    (a, transposed): (Sparse, bool),
    kept: Option<&OnCard>,
    b: Source,
    resident: bool,
) -> Result<Array> {
    let (rows, inner) = if transposed { (a.cols, a.rows) } else { (a.rows, a.cols) };
    assert_eq!(inner, b.rows(), "the inner dimensions differ");
    Product { a, transposed, kept, b, rows, resident }.run(job)
}

struct TryOut<'a> {
    a: Sparse<'a>,
    kept: &'a OnCard,
    b: Source<'a>,
    timing: Timing,
}

fn needs_its_card() -> Error {
    Kind::Unavailable.error("a trial needs the matrix's GPU")
}

impl Operation for TryOut<'_> {
    type Output = (Matrix, f64);

    fn profile(&self) -> &'static Profile {
        &SPARSE
    }

    fn cost(&self) -> Cost {
        Cost::new(Work::default()).resident(true)
    }

    fn on_cpu(&mut self, _: &Cpu) -> Result<(Matrix, f64)> {
        Err(needs_its_card())
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<(Matrix, f64)> {
        let gpu =
            Some(gpu.double()).filter(|gpu| self.kept.is_on(gpu)).ok_or_else(needs_its_card)?;
        self.kept.try_out(&gpu, self.a, self.b, self.timing)
    }
}

/// For tests and training: `a' * b` as `timing` says, and the seconds that its products took.
pub fn try_out(
    job: &Job,
    a: Sparse,
    kept: &OnCard,
    b: Source,
    timing: Timing,
) -> Result<(Matrix, f64)> {
    TryOut { a, kept, b, timing }.run(job)
}
