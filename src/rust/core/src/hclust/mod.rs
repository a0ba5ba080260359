//! Agglomerative clustering, from a distance matrix or straight from the points.

mod boruvka;
mod cpu;
mod gpu;
mod linkage;
mod matrix_free;
mod tree;
mod ward;

pub use linkage::{Linkage, Method};
pub use tree::Tree;

use crate::dense::{Backend, Gpu};
use crate::dispatch::{self, Cost, Operation, Place, Work};
use crate::dist::{self, Measure, pair_count};
use crate::{Error, Job, Result, Source};
use gpurs_cuda::Real;
use tree::Merge;

fn missing_distance(a: usize, b: usize) -> Error {
    Error::InputAt(
        "the distance between rows {1} and {2} is missing or infinite",
        vec![a.min(b), a.max(b)],
    )
}

fn overflow() -> Error {
    Error::Input("the distances are too large to combine. Rescale the data".into())
}

/// Where the condensed matrix comes from.
#[derive(Clone, Copy)]
enum Distances<'a> {
    Given(Source<'a>),
    Between(Source<'a>, Measure),
}

struct Problem<'a> {
    distances: Distances<'a>,
    /// The number of observations behind each row.
    sizes: &'a [f64],
    linkage: Linkage,
    single: bool,
}

impl Problem<'_> {
    fn cost(&self) -> Cost {
        let (n, pairs) = (self.sizes.len() as f64, pair_count(self.sizes.len()) as f64);
        // The CPU merges on one thread, so each cell it visits is a short step.
        let cpu = Work { steps: 0.02 * pairs, ..Work::default() };
        let gpu = Work { steps: n, bytes: 200.0 * pairs, ..Work::default() };
        let cost = match &self.distances {
            Distances::Given(given) => {
                Cost::new(Operation::Hclust, cpu).on_gpu(gpu).reading([given])
            }
            Distances::Between(points, measure) => {
                let measuring = measure.work(pairs, points.cols());
                Cost::new(Operation::DistClust, cpu + measuring.0)
                    .on_gpu(gpu + measuring.1)
                    .reading([points])
            }
        };
        cost.single(self.single)
    }

    fn on_cpu<T: Real>(&self, job: &Job) -> Result<Vec<Merge>> {
        let mut d = job.zeros::<T>(pair_count(self.sizes.len()), 1)?;
        match self.distances {
            Distances::Given(given) => {
                let given = given.on_host(job)?;
                job.each_chunk(d.values_mut(), 1 << 20, |first, out| given.fill(0, first, out))?;
            }
            Distances::Between(points, measure) => {
                dist::cpu::condensed::<T, T>(job, points, measure, d.block())?
            }
        }
        cpu::merges(job, d, self.sizes, self.linkage)
    }

    fn on_gpu<T: Real>(&self, gpu: &Gpu<T>) -> Result<Vec<Merge>> {
        let d = gpu.allocate(pair_count(self.sizes.len()), 1)?;
        match self.distances {
            Distances::Given(given) => gpu.load(given, d.block())?,
            Distances::Between(points, measure) => {
                dist::gpu::on_device(gpu, points, measure, d.block())?
            }
        }
        gpu::merges(gpu, d.block(), self.sizes, self.linkage)
    }

    /// Clusters on the whole matrix. If that does not fit, the error says what would.
    fn solve(&self, job: &Job, place: &Place) -> Result<Tree> {
        let merges = match place {
            Place::Cpu(_) if self.single => self.on_cpu::<f32>(job),
            Place::Cpu(_) => self.on_cpu::<f64>(job),
            Place::Double(gpu) => self.on_gpu(gpu),
            Place::Single(gpu) => self.on_gpu(gpu),
        };
        let advice = |memory: &str| {
            let n = self.sizes.len();
            let gigabytes = pair_count(n) as f64 * if self.single { 4e-9 } else { 8e-9 };
            format!(
                "the distances of {n} rows need {gigabytes:.3} GB of {memory}, more than is free. \
                 gpuDistClust() needs no such matrix for \"single\", or for \"ward.D2\" on Euclidean \
                 distances without missing values; useSingle = TRUE halves it"
            )
        };
        let mut merges = merges.map_err(|error| match error {
            Error::HostMemory(_) => Error::HostMemory(advice("memory")),
            Error::DeviceMemory(_) => Error::DeviceMemory(advice("GPU memory")),
            other => other,
        })?;
        if self.linkage.method == Method::Ward2 {
            merges.iter_mut().for_each(|merge| merge.height = merge.height.sqrt());
        }
        Tree::new(job, &merges, self.linkage.method.is_monotone())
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
    let problem = Problem { distances: Distances::Given(distances), sizes, linkage, single };
    dispatch::run(job, problem.cost(), |place| problem.solve(job, place))
}

/// Clusters the rows of `points`. Where the linkage allows, no matrix is made for more than
/// `most_matrix_rows` rows, or if it does not fit.
pub fn dist_clust(
    job: &Job,
    points: Source,
    measure: Measure,
    linkage: Linkage,
    single: bool,
    most_matrix_rows: usize,
) -> Result<Tree> {
    let matrix_free = matrix_free::Kind::of(linkage.method, measure);
    if let Some(kind) = matrix_free.filter(|_| points.rows() > most_matrix_rows) {
        return dispatch::run(job, kind.cost(&points, measure), |place| {
            kind.cluster(job, place, points, measure)
        });
    }
    let sizes = job.filled(1.0, points.rows())?;
    let problem =
        Problem { distances: Distances::Between(points, measure), sizes: &sizes, linkage, single };
    dispatch::run(job, problem.cost(), |place| match (problem.solve(job, place), matrix_free) {
        (Err(Error::HostMemory(_) | Error::DeviceMemory(_)), Some(kind)) => {
            kind.cluster(job, place, points, measure)
        }
        (result, _) => result,
    })
}
