//! Singular value decompositions.

mod square;
mod tall;
#[cfg(test)]
mod tests;

use super::eigen;
use super::operation::{DenseOperation, Operation};
use super::spectral::{BY_LAPACK, Iterative, MOST_SMALL_ORDER};
use crate::backend::{Backend, Cpu, Staging, bidiagonal};
use crate::data::{Array, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::Result;
use gpurs_cuda::{Library, Precision, Program};
use tall::Tall;

pub(super) static SVD: Profile = Profile {
    name: "Svd",
    libraries: &[Library::Blas, Library::Solver],
    gpu_call: 1e-3,
    gpu_step: 1.5e-5,
    is_factorisation: true,
    workloads: &[Workload {
        sizes: &[1 << 11, 1 << 13, 1 << 15],
        columns: |n| [520 + n / 32, 48],
        make: |job, n, p| {
            let x = job.generated(1, n, p)?;
            Ok(Box::new(move |job| svd(job, x.source(), [0, p], false, false).map(drop)))
        },
    }],
    programs: || vec![bidiagonal::program::<f64>(), bidiagonal::program::<f32>()],
};

pub struct Decomposition {
    /// In falling order.
    pub values: Vec<f64>,
    /// The left vectors and the right ones, as columns.
    pub vectors: [Array; 2],
}

struct Svd<'a> {
    x: Source<'a>,
    /// How many left and right vectors.
    wanted: [usize; 2],
    single: bool,
    resident: bool,
    /// Whether R's LAPACK is to take the last step.
    is_small: bool,
    /// Under so many values, a matrix of small order goes to LAPACK whole, which gives R's bits.
    least_factored: usize,
}

impl Svd<'_> {
    fn tall(&self) -> Tall {
        let ((rows, cols), [left, right]) = (self.x.shape(), self.wanted);
        let (is_turned, is_small) = (rows < cols, self.is_small);
        let wanted = if is_turned { [right, left] } else { [left, right] };
        Tall { rows: rows.max(cols), order: rows.min(cols), wanted, is_turned, is_small }
    }

    /// Whether LAPACK gets the matrix as it is, and not a factor of it.
    fn is_left_whole(&self, by_bands: bool) -> bool {
        let Tall { rows, order, .. } = self.tall();
        match self.is_small {
            true => rows < 2 * order || rows * order < self.least_factored,
            false => rows < 2 * order && !by_bands,
        }
    }

    fn by_lapack<B: Backend>(&self, backend: &B) -> Result<Option<Decomposition>> {
        let cpu = Cpu(backend.job());
        let Some((values, vectors)) = square::by_lapack(&cpu, cpu.copy(self.x)?, self.wanted)?
        else {
            return Ok(None);
        };
        let [u, v] = [0, 1].map(|side| {
            backend.deliver(vectors[side].source().col_range(0..self.wanted[side]), self.resident)
        });
        Ok(Some(Decomposition { values, vectors: [u?, v?] }))
    }
}

impl Iterative for Svd<'_> {
    type Output = Decomposition;

    fn attempt<B: Backend>(&self, backend: &B) -> Result<Option<Decomposition>> {
        if self.is_small && backend.device().is_some() {
            backend.job().note.set(Some(BY_LAPACK));
        }
        if self.is_left_whole(backend.reduces_to_bands()) {
            return self.by_lapack(backend);
        }
        let tall = self.tall();
        Ok(tall.decompose(backend, self.x, self.resident)?.map(|(values, mut vectors)| {
            if tall.is_turned {
                vectors.reverse();
            }
            Decomposition { values, vectors }
        }))
    }
}

impl DenseOperation for Svd<'_> {
    type Output = Decomposition;

    fn profile(&self) -> &'static Profile {
        &SVD
    }

    fn cost(&self) -> Cost {
        let Tall { rows, order, wanted: [long, short], .. } = self.tall();
        let (n, p, has_vectors) = (rows as f64, order as f64, long + short > 0);
        let blas = 2.0 * n * p * (p + 2.0 * long as f64);
        let qr = Work { blas, bytes: 12.0 * self.x.bytes(), steps: p / 3.0, ..Work::default() };
        // What LAPACK does for a small order takes the same time, whichever device is chosen.
        let work = match self.is_small {
            true if self.is_left_whole(true) => Default::default(),
            true => qr,
            false => {
                let once = eigen::work(order, has_vectors);
                qr + once + once + once
            }
        };
        Cost::new(work)
            .reading([&self.x])
            .writing(8.0 * (n * long as f64 + p * short as f64), self.resident)
            .single(self.single)
    }

    fn programs<T: Precision>(&self) -> Vec<Program> {
        (!self.is_small).then(bidiagonal::program::<T>).into_iter().collect()
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Decomposition> {
        self.persist(backend)
    }
}

/// `x` must be finite and not empty, and have the numbers of left and right vectors `wanted`.
pub fn svd(
    job: &Job,
    x: Source,
    wanted: [usize; 2],
    single: bool,
    resident: bool,
) -> Result<Decomposition> {
    let is_small = x.rows().min(x.cols()) <= MOST_SMALL_ORDER;
    Svd { x, wanted, single, resident, is_small, least_factored: 1 << 14 }.run(job)
}

fn large(x: Source<'_>, wanted: [usize; 2]) -> Svd<'_> {
    Svd { x, wanted, single: false, resident: false, is_small: false, least_factored: 0 }
}

pub(super) fn cost_of_large(x: Source, wanted: [usize; 2]) -> Cost {
    DenseOperation::cost(&large(x, wanted))
}

/// One [`Iterative::attempt`] at a matrix whose order is not small.
pub(super) fn attempt_large(
    backend: &impl Backend,
    x: Source,
    wanted: [usize; 2],
) -> Result<Option<Decomposition>> {
    large(x, wanted).attempt(backend)
}
