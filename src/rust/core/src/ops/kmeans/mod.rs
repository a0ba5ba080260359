//! k-means from given centres, with the decisions and the bits of R's `kmeans`.
//!
//! Every sum of squares adds its coordinates in order without fusing, and every mean its points.

mod centres;
mod gpu;
mod hartigan_wong;
mod lloyd;
mod macqueen;
mod outcome;

pub use outcome::{Algorithm, Clustering, Ending, Outcome, Plan};

use super::dist::{as_columns, first_copies};
use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use crate::runtime::{Job, simd};
use gpurs_array::{Kind, Result, View};
use gpurs_cuda::{Precision, lock};
use std::sync::Mutex;

pub(super) static KMEANS: Profile = Profile {
    name: "Kmeans",
    libraries: &[],
    gpu_call: 6e-4,
    gpu_step: 1e-5,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18],
        columns: |_| [40, 4],
        make: |job, n, p| {
            let (x, starts) = (job.generated(1, n, p)?, job.generated(2, p, 32)?);
            let plan = Plan { k: 32, algorithm: Algorithm::Lloyd, most_iterations: 5 };
            Ok(Box::new(move |job| kmeans(job, x.source(), starts.values(), plan).map(drop)))
        },
    }],
    programs: || vec![gpu::program()],
};

struct Kmeans<'a> {
    x: Source<'a>,
    starts: &'a [f64],
    plan: Plan,
}

impl Kmeans<'_> {
    /// The values of one start.
    fn width(&self) -> usize {
        self.plan.k * self.x.cols()
    }

    /// One without starts. It refuses values whose `total` shows that a distance may overflow.
    fn outcome(&self, job: &Job, total: f64) -> Result<Outcome> {
        let first_row = Cpu(job).copy(self.x.row_range(0..1).on_host(job)?)?;
        let gaps = self.starts.iter().zip(first_row.values().iter().cycle());
        if !(16.0 * gaps.fold(total, |sum, (start, x)| sum + (start - x).powi(2))).is_finite() {
            return Err(Kind::Input.error("the values are too large for their squares to be added"));
        }
        let endings = job.filled(Ending::default(), self.starts.len() / self.width())?;
        Ok(Outcome { endings, total, ..Outcome::default() })
    }

    /// Has `run` take so many starts at a time through Lloyd's steps.
    fn in_batches(
        &self,
        job: &Job,
        (most, total): (usize, f64),
        run: impl Fn(&[f64]) -> Result<Vec<(usize, Clustering)>>,
    ) -> Result<Outcome> {
        let (mut outcome, most) = (self.outcome(job, total)?, most.clamp(1, 1 << 10));
        let count = outcome.endings.len() as f64;
        for (starts, first) in self.starts.chunks(most * self.width()).zip((0..).step_by(most)) {
            let part = first as f64 / count..((first + most) as f64 / count).min(1.0);
            for ((iterations, found), start) in
                job.within(part, || run(starts))?.into_iter().zip(first..)
            {
                outcome.consider(start, Ending { iterations, ..Ending::default() }, found);
            }
        }
        Ok(outcome)
    }
}

impl Operation for Kmeans<'_> {
    type Output = Outcome;

    fn profile(&self) -> &'static Profile {
        &KMEANS
    }

    fn cost(&self) -> Cost {
        let steps = self.plan.most_iterations.min(20) as f64;
        let reads = steps * self.x.bytes() * (self.starts.len() / self.width()) as f64;
        let loops = 3.0 * reads / 8.0 * (self.plan.k + 4) as f64;
        // On the card, a cluster's sum is a chain of additions.
        let chains = steps * (4.0 + (self.x.rows() / self.plan.k) as f64 / 500.0);
        let is_serial = self.plan.algorithm != Algorithm::Lloyd;
        Cost::new(Work { loops, bytes: 2.0 * reads, ..Work::default() })
            .on_gpu(Work { loops, bytes: 2.0 * reads, steps: chains, ..Work::default() })
            .reading([&self.x])
            .needing_cpu(is_serial.then_some("this algorithm moves one point at a time"))
    }

    fn on_cpu(&mut self, cpu @ &Cpu(job): &Cpu) -> Result<Outcome> {
        let (plan, held) = (self.plan, cpu.hold(self.x)?);
        let total = total_squares(job, held.view())?;
        let run = match plan.algorithm {
            Algorithm::HartiganWong => hartigan_wong::run,
            Algorithm::MacQueen => macqueen::run,
            Algorithm::Lloyd => {
                let rows = lloyd::Rows::new(job, held.view())?;
                return self.in_batches(job, ((1 << 20) / self.x.rows(), total), |starts| {
                    rows.run(job, starts, plan)
                });
            }
        };
        let (points, outcome) =
            (cpu.transposed(held.view())?, Mutex::new(self.outcome(job, total)?));
        let count = self.starts.len() / self.width();
        job.each(self.starts.chunks(self.width()).enumerate(), |worker, (start, centres)| {
            let part = start as f64 / count as f64..(start + 1) as f64 / count as f64;
            let (ending, found) = worker.within(part, || run(worker, &points, centres, plan))?;
            lock(&outcome).consider(start, ending, found);
            Ok(())
        })?;
        Ok(std::mem::take(&mut lock(&outcome)))
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Outcome> {
        let (gpu, n) = (&gpu.double(), self.x.rows());
        let rows = gpu::Rows::new(gpu, self.x)?;
        let each = n + 4 * self.width();
        self.in_batches(gpu.job(), (gpu.room(1 << 25)? / each, rows.total_squares()?), |starts| {
            rows.run(starts, self.plan)
        })
    }
}

/// The sum of squares about the means of the columns.
fn total_squares(job: &Job, x: View) -> Result<f64> {
    let of_columns = job.map(x.cols(), 2 * x.rows(), |col| {
        simd::vectorised(
            #[inline(always)]
            || {
                // The second pass corrects for the rounding of the mean.
                let (values, n) = (x.column(col), x.rows() as f64);
                let mean = simd::sum_of(values, |value| value) / n;
                let sums = values.chunks(1 << 10).map(|run| {
                    [
                        simd::sum_of(run, |x| x - mean),
                        simd::sum_of(run, |x| (x - mean) * (x - mean)),
                    ]
                });
                let [gaps, squares] = sums.fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
                squares - gaps * gaps / n
            },
        )
    })?;
    Ok(of_columns.iter().sum())
}

/// Clusters the rows of `x`, which is not empty. `starts` has one centre after another, `k` for each
/// start. Hartigan and Wong need from two centres to one less than the rows.
pub fn kmeans(job: &Job, x: Source, starts: &[f64], plan: Plan) -> Result<Outcome> {
    Kmeans { x, starts, plan }.run(job)
}

/// The rows that equal no earlier one.
pub fn distinct_rows(job: &Job, x: Source) -> Result<Vec<u32>> {
    let points: Matrix = as_columns(job, x)?;
    let firsts = first_copies(job, &points)?.into_iter().zip(0..points.cols() as u32);
    job.listed(firsts.filter(|(first, row)| first == row).map(|pair| pair.0))
}
