//! Agglomerative clustering, from a distance matrix or straight from the points.

mod boruvka;
mod condensed;
mod cpu;
mod distinct;
mod failure;
mod gpu;
mod linkage;
mod matrix_free;
#[cfg(test)]
mod tests;
mod tree;
mod ward;
mod window;

pub use linkage::{Linkage, Method};
pub use tree::Tree;

use super::dist::{Measure, dist, pair_count};
use super::nearest;
use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu};
use crate::data::Source;
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Trial, Work, Workload};
use condensed::{Condensed, Distances};
use gpurs_array::{Kind, Result};
use gpurs_cuda::{Precision, Program};
use matrix_free::MatrixFree;

pub(super) static HCLUST: Profile = Profile {
    name: "Hclust",
    libraries: &[],
    gpu_call: 4e-4,
    gpu_step: 3.5e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14],
        columns: |_| [10, 1],
        make: |job, n, p| {
            let given = dist(job, job.generated(1, n, p)?.source(), Measure::EUCLIDEAN, false)?;
            let (sizes, linkage) =
                (job.filled(1.0, n)?, Linkage { method: Method::Average, beta: 0.0 });
            Ok(Box::new(move |job| hclust(job, given.source(), &sizes, linkage, false).map(drop)))
        },
    }],
    // The methods differ only in which case of one function is kept.
    programs: || {
        let window = gpu::program::<f64>(Method::Ward, true);
        vec![
            gpu::program::<f64>(Method::Ward2, false),
            gpu::program::<f32>(Method::Single, false),
            window,
        ]
    },
};

pub(super) static DIST_CLUST: Profile = Profile {
    name: "DistClust",
    libraries: &[],
    gpu_call: 4e-4,
    gpu_step: 3.5e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14],
        columns: |_| [50, 6],
        make: |job, n, p| from_points(job, (n, p), Method::Average, None),
    }],
    programs: Vec::new,
};

pub(super) static MATRIX_FREE: Profile = Profile {
    name: "MatrixFree",
    libraries: &[],
    gpu_call: 2e-3,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15],
        columns: |_| [10, 1],
        make: |job, n, p| from_points(job, (n, p), Method::Ward2, Some(0)),
    }],
    programs: || nearest::gpu::programs().into_iter().chain(window::gpu::programs()).collect(),
};

fn from_points(
    job: &Job,
    (n, p): (usize, usize),
    method: Method,
    most_matrix_rows: Option<usize>,
) -> Result<Trial> {
    let (points, linkage) = (job.generated(1, n, p)?, Linkage { method, beta: 0.0 });
    Ok(Box::new(move |job| {
        dist_clust(job, points.source(), Measure::EUCLIDEAN, linkage, false, most_matrix_rows)
            .map(drop)
    }))
}

impl Operation for MatrixFree<'_> {
    type Output = Tree;

    fn profile(&self) -> &'static Profile {
        &MATRIX_FREE
    }

    fn cost(&self) -> Cost {
        let (n, filtered) =
            (self.points.rows() as f64, self.measure.is_plain_euclidean() && !self.has_window());
        let searches = match self.method {
            Method::Single => 1.5,
            _ if self.has_window() => 6.0,
            _ => 4.0,
        };
        let (cpu, mut gpu) = self.measure.work(searches * n * n, self.points.cols());
        gpu.loops /= if filtered { 3.0 } else { 1.0 };
        let merging = Work { steps: n, ..Work::default() };
        Cost::new(cpu + merging)
            .on_gpu(gpu + merging)
            .reading([&self.points])
            .single(filtered)
            .needing_cpu(self.measure.needs_cpu(false))
    }

    /// Its programs depend on the points, and have nothing else to be compiled beside.
    fn programs<T: Precision>(&self) -> Vec<Program> {
        Vec::new()
    }

    fn on_cpu(&mut self, &Cpu(job): &Cpu) -> Result<Tree> {
        MatrixFree::on_cpu(self, job)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Tree> {
        let found = MatrixFree::on_gpu(self, gpu.double(), false)?;
        found.map_or_else(|| for_ties(gpu.job(), MatrixFree::on_cpu(self, gpu.job())), Ok)
    }
}

/// Tells the user that the CPU made a tree that was begun on the card.
fn for_ties(job: &Job, tree: Result<Tree>) -> Result<Tree> {
    job.note.set(Some("on the CPU after all, for the order of tied merges"));
    job.kernel.take();
    tree
}

struct WithMatrix<'a> {
    problem: Condensed<'a>,
    /// What to do on the same device if the matrix does not fit.
    otherwise: Option<MatrixFree<'a>>,
}

impl<'a> WithMatrix<'a> {
    /// The other way, if there is one and the matrix did not fit.
    fn way_after(&self, tried: &Result<Tree>) -> Option<MatrixFree<'a>> {
        let kind = tried.as_ref().err()?.kind;
        self.otherwise.filter(|_| matches!(kind, Kind::HostMemory | Kind::DeviceMemory))
    }
}

impl Operation for WithMatrix<'_> {
    type Output = Tree;

    fn profile(&self) -> &'static Profile {
        match self.problem.distances {
            Distances::Given(_) => &HCLUST,
            Distances::Between(..) => &DIST_CLUST,
        }
    }

    fn cost(&self) -> Cost {
        let Condensed { distances, sizes, single, .. } = self.problem;
        let (n, pairs) = (sizes.len() as f64, pair_count(sizes.len()) as f64);
        // The CPU merges on one thread, so each cell it visits is a short step.
        let cpu = Work { steps: 0.02 * pairs, ..Work::default() };
        let gpu = Work { steps: n, bytes: 200.0 * pairs, ..Work::default() };
        let (input, measuring, needs_cpu) = match distances {
            Distances::Given(given) => (given, Default::default(), None),
            Distances::Between(points, measure) => {
                (points, measure.work(pairs, points.cols()), measure.needs_cpu(single))
            }
        };
        Cost::new(cpu + measuring.0)
            .on_gpu(gpu + measuring.1)
            .reading([&input])
            .single(single)
            .needing_cpu(needs_cpu)
    }

    fn programs<T: Precision>(&self) -> Vec<Program> {
        let measuring = match self.problem.distances {
            Distances::Given(_) => None,
            Distances::Between(_, measure) => Some(super::dist::gpu::program::<T>(measure)),
        };
        measuring
            .into_iter()
            .chain([gpu::program::<T>(self.problem.linkage.method, false)])
            .collect()
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Tree> {
        let tried = self.problem.on_cpu(cpu.job());
        self.way_after(&tried).map_or(tried, |way| way.on_cpu(cpu.job()))
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Tree> {
        let (job, tried) = (gpu.job(), self.problem.on_gpu(gpu));
        let Some(way) = self.way_after(&tried) else { return tried };
        let found = way.on_gpu(gpu.double(), way.has_window() && self.problem.fits_host(job))?;
        found.map_or_else(|| for_ties(job, self.on_cpu(&Cpu(job))), Ok)
    }
}

/// Clusters a condensed matrix of distances between `sizes.len()` rows.
pub fn hclust(
    job: &Job,
    distances: Source,
    sizes: &[f64],
    linkage: Linkage,
    single: bool,
) -> Result<Tree> {
    assert_eq!(distances.shape(), (pair_count(sizes.len()), 1), "not a condensed matrix");
    let problem = Condensed { distances: Distances::Given(distances), sizes, linkage, single };
    WithMatrix { problem, otherwise: None }.run(job)
}

/// Clusters the rows of `points`. Where the linkage allows, no matrix is made if it does not fit, nor
/// for more than `most_matrix_rows` rows. A window is slower than a matrix, so it takes the place of
/// one that fits only if that number is zero. Without the number, a matrix is always made.
pub fn dist_clust(
    job: &Job,
    points: Source,
    measure: Measure,
    linkage: Linkage,
    single: bool,
    most_matrix_rows: Option<usize>,
) -> Result<Tree> {
    let otherwise = most_matrix_rows.and(MatrixFree::new(points, measure, linkage.method));
    let is_better = |way: &MatrixFree| match most_matrix_rows {
        Some(1..) if way.has_window() => false,
        most => Some(points.rows()) > most,
    };
    if let Some(way) = otherwise.filter(is_better) {
        return MatrixFree { is_large: true, ..way }.run(job);
    }
    let (distances, sizes) =
        (Distances::Between(points, measure), &job.filled(1.0, points.rows())?);
    WithMatrix { problem: Condensed { distances, sizes, linkage, single }, otherwise }.run(job)
}
