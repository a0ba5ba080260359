//! Kendall's and Spearman's correlations on the rows that each pair of columns shares.

mod cpu;
mod gpu;
mod table;

pub use table::{MOST_EXACT_ROWS, mean_ranks, untied_pairs};

use super::operation::Operation;
use super::pairs::formula::rank_correlation;
use crate::backend::{Backend, Cpu, Gpu};
use crate::data::{Matrix, Source};
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use crate::runtime::{Extended, Job};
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
            Ok(Box::new(move |job| of_pairs(job, x.source(), None, Statistic::Kendall).map(drop)))
        },
    }],
    programs: || vec![gpu::Kernels::new().program],
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    /// Kendall's covariance.
    Concordance,
    Kendall,
    Spearman,
}

struct Correlate<'a> {
    x: Ranks,
    y: Option<Ranks>,
    statistic: Statistic,
    out: &'a mut Matrix,
}

impl Operation for Correlate<'_> {
    type Output = ();

    fn profile(&self) -> &'static Profile {
        &RANKS
    }

    fn cost(&self) -> Cost {
        let (n, pairs) = (self.x.ranks.rows() as f64, self.out.values().len() as f64);
        let is_kendall = self.statistic != Statistic::Spearman;
        let is_long = !is_kendall && self.x.ranks.rows() > MOST_EXACT_ROWS;
        let (cpu, gpu) =
            if is_kendall { (30.0 * n * n.log2(), n * n / 4.0) } else { (80.0 * n, 400.0 * n) };
        let [cpu, gpu] =
            [cpu * pairs / if self.y.is_none() { 2.0 } else { 1.0 }, gpu * pairs.max(5e5)]
                .map(|loops| Work { loops, ..Work::default() });
        Cost::new(cpu)
            .on_gpu(gpu)
            .writing(8.0 * pairs, false)
            .needing_cpu(is_long.then_some("the order of so long a sum decides its last digit"))
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<()> {
        let (x, y, symmetric) = (&self.x, self.y.as_ref().unwrap_or(&self.x), self.y.is_none());
        let ((rows, cols), chunk) = (self.out.shape(), (1 << 14) / x.ranks.rows().max(1));
        let statistic = self.statistic;
        cpu.job().try_each_chunk(self.out.values_mut(), chunk, |worker, start, values| {
            worker.progress(start, rows * cols);
            let cells = values.iter_mut().zip(start..);
            for (value, cell) in cells.filter(|(_, cell)| !symmetric || cell % rows <= cell / rows)
            {
                let (x, y) = ((x, cell % rows), (y, cell / rows));
                *value = match statistic {
                    Statistic::Concordance => cpu::concordance(worker, x, y)?[0],
                    Statistic::Kendall => {
                        rank_correlation(cpu::concordance(worker, x, y)?.map(Extended::of), 1.0)
                    }
                    Statistic::Spearman => cpu::spearman(worker, x, y)?,
                };
            }
            Ok(())
        })?;
        if symmetric { cpu.mirror(self.out.view_mut()) } else { Ok(()) }
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<()> {
        let (gpu, x, y) = (&gpu.double(), &self.x, self.y.as_ref().unwrap_or(&self.x));
        match self.statistic {
            Statistic::Spearman => gpu::spearman(gpu, x, y, self.out),
            other => gpu::kendall(gpu, x, y, other == Statistic::Kendall, self.out),
        }
    }
}

/// The statistic of each column of `x` with each of `y`, or of `x` itself. Neither lacks columns.
pub fn of_pairs(job: &Job, x: Source, y: Option<Source>, statistic: Statistic) -> Result<Matrix> {
    let mut out = job.result(x.cols(), y.unwrap_or(x).cols())?;
    let (x, y) = (Ranks::new(job, x)?, y.map(|y| Ranks::new(job, y)).transpose()?);
    Correlate { x, y, statistic, out: &mut out }.run(job).map(|()| out)
}
