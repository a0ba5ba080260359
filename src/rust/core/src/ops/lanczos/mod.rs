//! The leading singular values and vectors of a matrix that is only ever multiplied by vectors.

mod operator;
mod restarts;
#[cfg(test)]
mod tests;

pub use restarts::{Control, Leading};

use super::operation::Operation;
use super::sparse::{self, OnCard, Sparse};
use crate::backend::{Algebra, Backend, Cpu, Gpu, Staging};
use crate::data::Source;
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use crate::runtime::system::with_quiet_blas;
use gpurs_array::{Kind, Result};
use gpurs_cuda::{Library, Precision};
use operator::{Operator, Product};

pub(super) static LANCZOS: Profile = Profile {
    name: "Lanczos",
    libraries: &[Library::Blas],
    gpu_call: 1e-3,
    gpu_step: 2e-5,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 9, 1 << 11, 1 << 13, 1 << 15],
        columns: |_| [400, 60],
        make: |job, n, p| {
            let (x, start) = (job.generated(1, n, p)?, job.generated(2, p, 1)?);
            let control = Control { wanted: [5, 5], work: 35, tolerance: 1e-5, most_restarts: 100 };
            Ok(Box::new(move |job| {
                let problem = Problem {
                    a: Stored::Dense(x.source()),
                    centre: &[],
                    scale: &[],
                    start: start.values(),
                    control,
                };
                leading(job, problem).map(drop)
            }))
        },
    }],
    programs: Vec::new,
};

#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Dense(Source<'a>),
    /// It has passed its check. The card may have a copy.
    Sparse(Sparse<'a>, Option<&'a OnCard>),
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub a: Stored<'a>,
    /// Empty, or what is subtracted from each column, and what it is then divided by.
    pub centre: &'a [f64],
    pub scale: &'a [f64],
    /// A value for each column.
    pub start: &'a [f64],
    pub control: Control,
}

impl Problem<'_> {
    fn shape(&self) -> (usize, usize) {
        match self.a {
            Stored::Dense(a) => a.shape(),
            Stored::Sparse(a, _) => (a.rows, a.cols),
        }
    }

    /// `size` bounds the matrix's values.
    fn solve<B: Backend>(&self, backend: &B, size: f64, product: Product<B>) -> Result<Leading> {
        if !size.is_finite() {
            return Err(
                Kind::Input.error("`A` has missing or infinite values, or their sum overflows")
            );
        }
        let operator =
            Operator::new(backend, (self.shape(), size, product), self.centre, self.scale)?;
        backend.job().normwise(|| restarts::leading(operator, self.start, self.control))
    }

    fn dense<B: Backend>(&self, backend: &B, a: Source) -> Result<Leading> {
        let a = backend.hold(a)?;
        self.solve(backend, backend.one_norm(a.view())?, &|is_transposed, x, y| {
            backend.multiply(1.0, (a.view(), is_transposed), (x, false), 0.0, y)
        })
    }
}

impl Operation for Problem<'_> {
    type Output = Leading;

    fn profile(&self) -> &'static Profile {
        &LANCZOS
    }

    fn cost(&self) -> Cost {
        let ((m, n), work) = (self.shape(), self.control.work as f64);
        let (bytes, is_on_card) = match self.a {
            Stored::Dense(a) => (a.bytes(), a.is_resident()),
            Stored::Sparse(a, kept) => (12.0 * a.values.len() as f64, kept.is_some()),
        };
        let (steps, bases) = (5.0 * work, 8.0 * (m + n) as f64);
        let moved = steps * (2.0 * bytes + 1.5 * bases * work);
        Cost::new(Work { bytes: moved, steps: 12.0 * steps, ..Work::default() })
            .reading_bytes(bytes, is_on_card)
            .writing(bases * self.control.wanted[0] as f64, false)
    }

    fn on_cpu(&mut self, cpu @ &Cpu(job): &Cpu) -> Result<Leading> {
        match self.a {
            Stored::Dense(a) => self.dense(cpu, a),
            Stored::Sparse(a, _) => with_quiet_blas(|| {
                self.solve(cpu, a.one_norm(job)?, &|is_transposed, x, y| {
                    sparse::multiply_vector(job, (a, is_transposed), x.column(0), y.column_mut(0))
                })
            }),
        }
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Leading> {
        let (gpu, mut uploaded) = (&gpu.double(), None);
        let (a, kept) = match self.a {
            Stored::Dense(a) => return self.dense(gpu, a),
            Stored::Sparse(a, kept) => (a, kept),
        };
        let copy = OnCard::kept_or_new(gpu, (a, kept), &mut uploaded)?;
        self.solve(gpu, a.one_norm(gpu.job())?, &|is_transposed, x, y| {
            copy.multiply(gpu, (a, is_transposed), x, y)
        })
    }

    #[cfg(test)]
    fn on_test_device<T: Precision>(
        &mut self,
        device: &crate::backend::test_device::TestDevice<T>,
    ) -> Result<Leading> {
        let Stored::Dense(a) = self.a else { unreachable!("the test device runs no kernels") };
        self.dense(&device.double(), a)
    }
}

pub fn leading(job: &Job, problem: Problem) -> Result<Leading> {
    problem.run(job)
}
