//! The leading singular values and vectors of a matrix that is only ever multiplied by vectors.

mod basis;
mod missed;
mod one_pass;
mod operator;
mod restarts;
#[cfg(test)]
mod tests;

pub use restarts::{Control, Leading};

use super::operation::Operation;
use super::sparse::{self, OnCard, Stored};
use crate::backend::{Algebra, Backend, Cpu, Gpu, Ref, Staging};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use crate::runtime::system::with_quiet_blas;
use gpurs_array::{Kind, Result};
use gpurs_cuda::{Library, Precision};
use operator::{Operator, Pass, Product};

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
    /// `size` bounds the matrix's values.
    fn solve<B: Backend>(
        &self,
        backend: &B,
        size: f64,
        product: Product<B>,
        pass: Option<Pass<B>>,
    ) -> Result<Leading> {
        if !size.is_finite() {
            return Err(
                Kind::Input.error("`A` has missing or infinite values, or their sum overflows")
            );
        }
        let mut operator =
            Operator::new(backend, (self.a.shape(), size, product), self.centre, self.scale)?;
        operator.pass = pass.map(|pass| pass as _);
        backend.job().normwise(|| restarts::leading(operator, self.start, self.control))
    }

    fn dense<B: Backend>(&self, backend: &B, a: Ref<B>, pass: Option<Pass<B>>) -> Result<Leading> {
        let product: Product<B> =
            &|is_transposed, x, y| backend.multiply(1.0, (a, is_transposed), (x, false), 0.0, y);
        self.solve(backend, backend.one_norm(a)?, product, pass)
    }
}

impl Operation for Problem<'_> {
    type Output = Leading;

    fn profile(&self) -> &'static Profile {
        &LANCZOS
    }

    fn cost(&self) -> Cost {
        let ((m, n), work, bytes) = (self.a.shape(), self.control.work as f64, self.a.bytes());
        let (steps, bases) = (5.0 * work, 8.0 * (m + n) as f64);
        let moved = steps * (2.0 * bytes + 1.5 * bases * work);
        Cost::new(Work { bytes: moved, steps: 12.0 * steps, ..Work::default() })
            .reading_bytes(bytes, self.a.is_on_card())
            .writing(bases * self.control.wanted[0] as f64, false)
    }

    fn on_cpu(&mut self, cpu @ &Cpu(job): &Cpu) -> Result<Leading> {
        with_quiet_blas(|| match self.a {
            Stored::Dense(a) => {
                let a = cpu.hold(a)?;
                let pass: Pass<Cpu> = &|standard, x, z, y| {
                    one_pass::multiply(
                        job,
                        (a.view(), standard),
                        x.column(0),
                        z.column_mut(0),
                        y.column_mut(0),
                    )
                };
                self.dense(
                    cpu,
                    a.view(),
                    Some(pass).filter(|_| a.view().rows() <= one_pass::MOST_ROWS),
                )
            }
            Stored::Sparse(a, _) => {
                let product: Product<Cpu> = &|is_transposed, x, y| {
                    sparse::multiply_vector(job, (a, is_transposed), x.column(0), y.column_mut(0))
                };
                self.solve(cpu, a.one_norm(job)?, product, None)
            }
        })
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Leading> {
        let (gpu, mut uploaded) = (&gpu.double(), None);
        let (a, kept) = match self.a {
            Stored::Dense(a) => return self.dense(gpu, gpu.hold(a)?.view(), None),
            Stored::Sparse(a, kept) => (a, kept),
        };
        let copy = OnCard::kept_or_new(gpu, (a, kept), &mut uploaded)?;
        let product: Product<Gpu> =
            &|is_transposed, x, y| copy.multiply(gpu, (a, is_transposed), x, y);
        self.solve(gpu, a.one_norm(gpu.job())?, product, None)
    }

    #[cfg(test)]
    fn on_test_device<T: Precision>(
        &mut self,
        device: &crate::backend::test_device::TestDevice<T>,
    ) -> Result<Leading> {
        let Stored::Dense(a) = self.a else { unreachable!("the test device runs no kernels") };
        let device = device.double();
        self.dense(&device, device.hold(a)?.view(), None)
    }
}

pub fn leading(job: &Job, problem: Problem) -> Result<Leading> {
    problem.run(job)
}
