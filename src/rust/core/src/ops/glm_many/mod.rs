//! Many generalised linear models that share a design.
//!
//! Each fit follows its own [`StepControl`](super::glm::StepControl) on the host, and a device makes the
//! passes over the rows for a batch of fits at once. The least squares are solved from sums of
//! products. A fit for which those are not accurate enough is left to the caller.

mod basis;
mod batch;
mod cpu;
mod factor;
mod fit;
mod gpu;
mod pass;
mod problem;
mod results;
#[cfg(test)]
mod tests;
mod tile;

pub use problem::{Preparation, Problem, Role, Start};
pub use results::{Detail, Fits};

use super::glm::{Control, Family, Link, Variance};
use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu};
use crate::runtime::dispatch::{Cost, Profile, Trial, Work, Workload};
use crate::runtime::{Job, random};
use basis::Basis;
use batch::{Batch, host_capacity};
use fit::Common;
use gpurs_array::{Named, Result, ranges};
use gpurs_cuda::{Library, Precision, Program};
use pass::Passes;

pub(super) static GLM_MANY: Profile = Profile {
    name: "GlmMany",
    libraries: &[Library::Blas],
    gpu_call: 1e-3,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 6, 1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16],
        columns: |_| [24, 3],
        make: trial,
    }],
    programs: || {
        // Each link and each variance is in at least one of these.
        let pairs = Link::ALL.iter().zip(Variance::ALL.iter().cycle());
        pairs.map(|(&link, &variance)| gpu::Kernels::new(link, variance).program).collect()
    },
};

/// Logistic fits of 256 responses.
fn trial(job: &Job, n: usize, p: usize) -> Result<Trial> {
    let (x, mut y) = (job.generated(1, n, p)?, job.zeros(n, 256)?);
    for (cell, y) in y.values_mut().iter_mut().enumerate() {
        *y = f64::from(x[(cell % n, 0)] > 2.0 * random::centred(2, cell));
    }
    let (ones, zeros) = (job.filled(1.0, n)?, job.filled(0.0, n)?);
    Ok(Box::new(move |job| {
        let problem = Problem {
            x: x.source(),
            has_intercept: false,
            values: y.source(),
            rows: None,
            role: Role::Response,
            y: &[],
            prior: &ones,
            offset: &zeros,
            start: Start::Family,
            family: Family {
                link: Link::Logit,
                lambda: 0.0,
                variance: Variance::Binomial,
                theta: 0.0,
            },
            preparation: Preparation::Binomial,
            dispersion: Some(1.0),
            control: Control { epsilon: 1e-8, most_iterations: 25, trace: false },
        };
        fit(job, &problem).map(drop)
    }))
}

struct Many<'a>(&'a Common<'a>);

impl Many<'_> {
    fn fit_all(&self, job: &Job, passes: impl Passes) -> Result<Fits> {
        let (problem, count) = (self.0.problem, self.0.problem.values.cols());
        let most = passes.capacity().min(host_capacity(job, problem));
        let each = count.div_ceil(count.div_ceil(most).max(1));
        let (mut fits, mut batch) =
            (Fits::new(job, problem)?, Batch::new(job, self.0, passes, each)?);
        for cols in ranges(count, each) {
            job.progress(cols.start, count);
            for (fit, col) in batch.fit(cols.clone())?.iter().zip(cols) {
                fits.set(problem, col, fit);
            }
        }
        Ok(fits)
    }
}

impl Operation for Many<'_> {
    type Output = Fits;

    fn profile(&self) -> &'static Profile {
        &GLM_MANY
    }

    fn cost(&self) -> Cost {
        let Problem { x, values, role, family, .. } = self.0.problem;
        let (cells, width) = ((x.rows() * values.cols()) as f64, self.0.problem.width() as f64);
        let (passes, squarings) = match (family.has_fixed_weights(), role) {
            (false, _) => (6.0, 6.0),
            (true, Role::Weights) => (3.0, 1.0),
            (true, _) => (3.0, 0.0),
        };
        let products = cells * width * (4.0 * passes + width * squarings);
        let (loops, bytes) = (300.0 * passes * cells, 64.0 * passes * cells);
        Cost::new(Work { loops: loops + 0.5 * products, ..Work::default() })
            .on_gpu(Work { blas: products, loops, bytes, steps: 60.0 * passes })
            .reading([x, values])
    }

    fn programs<T: Precision>(&self) -> Vec<Program> {
        let Family { link, variance, .. } = self.0.problem.family;
        vec![gpu::Kernels::new(link, variance).program]
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Fits> {
        self.fit_all(cpu.0, cpu::OnHost::new(cpu.0, self.0.problem, &self.0.basis))
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Fits> {
        let Common { problem, basis, .. } = self.0;
        let most = host_capacity(gpu.job(), problem).min(problem.values.cols());
        self.fit_all(gpu.job(), gpu::OnCard::new(gpu.double(), problem, basis, most)?)
    }
}

/// The design must have rows and be finite, and the fits must have a coefficient.
pub fn fit(job: &Job, problem: &Problem) -> Result<Fits> {
    /// A wider fit is work enough for a device by itself, and its factor too much for one thread.
    const MOST_COLUMNS: usize = 1024;
    if problem.width() > MOST_COLUMNS {
        return Fits::new(job, problem);
    }
    match Basis::new(job, problem)? {
        Some(basis) => Many(&Common::new(job, problem, basis)?).run(job),
        None => Fits::new(job, problem),
    }
}
