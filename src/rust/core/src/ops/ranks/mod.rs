//! Kendall's and Spearman's correlations on the rows that each pair of columns shares.

mod cpu;
mod gpu;
mod table;

pub use table::each_rank;

use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu};
use crate::data::{Matrix, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::{Owner, Result};
use gpurs_cuda::Precision;
use table::Ranks;

pub(super) static RANKS: Profile = Profile {
    name: "Ranks",
    libraries: &[],
    gpu_call: 1.5e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 6, 1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 11],
        columns: |n| [n / 4, n / 32],
        make: |job, n, p| {
            let x = job.generated(1, n, p)?;
            Ok(Box::new(move |job| correlate(job, x.source(), None, true, &mut job.result(p, p)?)))
        },
    }],
    programs: || vec![gpu::Kernels::new().program],
};

struct Correlate<'a> {
    x: Ranks,
    y: Option<Ranks>,
    is_kendall: bool,
    out: &'a mut Matrix,
}

impl Operation for Correlate<'_> {
    type Output = ();

    fn profile(&self) -> &'static Profile {
        &RANKS
    }

    fn cost(&self) -> Cost {
        let (n, pairs) = (self.x.ranks.rows() as f64, self.out.values().len() as f64);
        let (cpu, gpu) = if self.is_kendall {
            (30.0 * n * n.log2(), n * n / 4.0)
        } else {
            (80.0 * n, 400.0 * n)
        };
        let [cpu, gpu] =
            [cpu * pairs / if self.y.is_none() { 2.0 } else { 1.0 }, gpu * pairs.max(5e5)]
                .map(|loops| Work { loops, ..Work::default() });
        Cost::new(cpu).on_gpu(gpu).writing(8.0 * pairs, false)
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<()> {
        let (x, y, symmetric) = (&self.x, self.y.as_ref().unwrap_or(&self.x), self.y.is_none());
        let ((rows, cols), chunk) = (self.out.shape(), (1 << 14) / x.ranks.rows().max(1));
        let statistic = if self.is_kendall { cpu::kendall } else { cpu::spearman };
        cpu.job().try_each_chunk(self.out.values_mut(), chunk, |worker, start, values| {
            worker.progress(start, rows * cols);
            let cells = values.iter_mut().zip(start..);
            for (value, cell) in cells.filter(|(_, cell)| !symmetric || cell % rows <= cell / rows)
            {
                *value = statistic(worker, x, cell % rows, y, cell / rows)?;
            }
            Ok(())
        })?;
        if symmetric { cpu.mirror(self.out.view_mut()) } else { Ok(()) }
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<()> {
        if self.out.values().is_empty() {
            return Ok(());
        }
        let statistic = if self.is_kendall { gpu::kendall } else { gpu::spearman };
        statistic(&gpu.double(), &self.x, self.y.as_ref().unwrap_or(&self.x), self.out)
    }
}

/// Writes Kendall's or Spearman's correlations. NaN marks a pair in which a column does not vary.
pub fn correlate(
    job: &Job,
    x: Source,
    y: Option<Source>,
    is_kendall: bool,
    out: &mut Matrix,
) -> Result<()> {
    let (x, y) = (Ranks::new(job, x)?, y.map(|y| Ranks::new(job, y)).transpose()?);
    Correlate { x, y, is_kendall, out }.run(job)
}
