//! Clustering on the whole matrix of distances.

use super::linkage::{Linkage, Method};
use super::tree::{Merge, Tree};
use super::{cpu, gpu};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Source;
use crate::ops::dist::{self, Measure, pair_count};
use crate::runtime::Job;
use gpurs_array::{Kind, Owner, Real, Result};
use gpurs_cuda::Precision;

/// Where the condensed matrix comes from.
#[derive(Clone, Copy)]
pub enum Distances<'a> {
    Given(Source<'a>),
    Between(Source<'a>, Measure),
}

pub struct Condensed<'a> {
    pub distances: Distances<'a>,
    /// The number of observations behind each row.
    pub sizes: &'a [f64],
    pub linkage: Linkage,
    pub single: bool,
}

impl Condensed<'_> {
    pub fn on_cpu(&self, job: &Job) -> Result<Tree> {
        self.tree(
            job,
            if self.single { self.cpu_merges::<f32>(job) } else { self.cpu_merges::<f64>(job) },
        )
    }

    pub fn fits_host(&self, job: &Job) -> bool {
        job.require::<u8>(pair_count(self.sizes.len()), if self.single { 4 } else { 8 }).is_ok()
    }

    pub fn on_gpu<T: Precision>(&self, gpu: &Gpu<T>) -> Result<Tree> {
        self.tree(gpu.job(), self.gpu_merges(gpu))
    }

    fn cpu_merges<T: Real>(&self, job: &Job) -> Result<Vec<Merge>> {
        let mut d = job.zeros::<T>(pair_count(self.sizes.len()), 1)?;
        match self.distances {
            Distances::Given(given) => given.write_to(job, d.view_mut())?,
            Distances::Between(points, measure) => {
                dist::cpu::condensed::<T, T>(job, points, measure, d.values_mut())?
            }
        }
        cpu::merges(job, d.values_mut(), self.sizes, self.linkage, None)
    }

    fn gpu_merges<T: Precision>(&self, gpu: &Gpu<T>) -> Result<Vec<Merge>> {
        let mut d = gpu.matrix(pair_count(self.sizes.len()), 1)?;
        match self.distances {
            Distances::Given(given) => gpu.load(given, d.view_mut())?,
            Distances::Between(points, measure) => {
                dist::gpu::on_device(gpu, points, measure, d.view_mut())?
            }
        }
        Ok(gpu::merges(gpu, d.view_mut(), self.sizes, self.linkage, None)?.0)
    }

    /// If the matrix did not fit, the error says what would.
    fn tree(&self, job: &Job, merges: Result<Vec<Merge>>) -> Result<Tree> {
        let mut merges = merges.map_err(|error| {
            let memory = match error.kind {
                Kind::HostMemory => "memory",
                Kind::DeviceMemory => "GPU memory",
                _ => return error,
            };
            let n = self.sizes.len();
            let bytes = pair_count(n) as f64 * if self.single { 4.0 } else { 8.0 };
            let advice = format!(
                "the distances of {n} rows need {:.3} GB of {memory}, more than is free. \
                 gpuDistClust() needs no such matrix for \"single\", \"complete\", \"average\", \
                 \"mcquitty\", \"ward.D\" or \"ward.D2\"; useSingle = TRUE halves it",
                bytes * 1e-9
            );
            error.kind.error(advice).with("rows", n as f64).with("bytes", bytes)
        })?;
        if self.linkage.method == Method::Ward2 {
            merges.iter_mut().for_each(|merge| merge.height = merge.height.sqrt());
        }
        Tree::new(job, &merges, self.linkage.method.is_monotone())
    }
}
