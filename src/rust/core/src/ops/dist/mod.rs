//! Distances between the rows of a matrix, in the condensed order of R's `dist`.

mod bands;
pub(super) mod cpu;
pub(super) mod gpu;
mod measure;
mod points;
mod silhouette;
mod square;
#[cfg(test)]
mod tests;
pub(super) mod tile;

pub use measure::{Measure, Metric};
pub(super) use measure::{pair_count, row_start};
pub(super) use points::{MOST_SIZE, as_columns, first_copies};
pub use silhouette::silhouette;
pub use square::square;
pub use tile::POWER;

use super::operation::Operation;
use crate::backend::{Cpu, Gpu};
use crate::data::{Matrix, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Workload};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Precision, Program};

pub(super) static DIST: Profile = Profile {
    name: "Dist",
    libraries: &[],
    gpu_call: 1.5e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14],
        columns: |_| [50, 6],
        make: |job, n, p| {
            let points = job.generated(1, n, p)?;
            Ok(Box::new(move |job| dist(job, points.source(), Measure::EUCLIDEAN, false).map(drop)))
        },
    }],
    programs: gpu::programs,
};

struct Dist<'a> {
    points: Source<'a>,
    measure: Measure,
    single: bool,
    result: &'a mut Matrix,
}

impl Operation for Dist<'_> {
    type Output = ();

    fn profile(&self) -> &'static Profile {
        &DIST
    }

    fn cost(&self) -> Cost {
        let pairs = self.result.rows() as f64;
        let (cpu, gpu) = self.measure.work(pairs, self.points.cols());
        Cost::new(cpu)
            .on_gpu(gpu)
            .reading([&self.points])
            .writing(8.0 * pairs, false)
            .single(self.single)
            .needing_cpu(self.measure.needs_cpu(self.single))
    }

    fn programs<T: Precision>(&self) -> Vec<Program> {
        vec![gpu::program::<T>(self.measure)]
    }

    fn on_cpu(&mut self, &Cpu(job): &Cpu) -> Result<()> {
        let condensed =
            if self.single { cpu::condensed::<f32, f64> } else { cpu::condensed::<f64, f64> };
        condensed(job, self.points, self.measure, self.result.values_mut())
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<()> {
        gpu::to_host(gpu, self.points, self.measure, self.result.view_mut())
    }
}

pub fn dist(job: &Job, points: Source, measure: Measure, single: bool) -> Result<Matrix> {
    let mut result = job.result(pair_count(points.rows()), 1)?;
    Dist { points, measure, single, result: &mut result }.run(job).map(|()| result)
}
