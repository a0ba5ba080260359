//! Distances between the rows of a matrix, in the condensed order of R's `dist`.

pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod tile;

use crate::dispatch::{self, Cost, Operation, Place, Work};
use crate::{Job, Matrix, Result, Source};

/// In the order of `metric.cuh`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Euclidean,
    Maximum,
    Manhattan,
    Canberra,
    Binary,
    Minkowski,
}

impl Metric {
    pub const ALL: [Self; 6] = [
        Self::Euclidean,
        Self::Maximum,
        Self::Manhattan,
        Self::Canberra,
        Self::Binary,
        Self::Minkowski,
    ];
}

/// A metric, and what is known about the points it will meet.
#[derive(Clone, Copy)]
pub struct Measure {
    pub(crate) metric: Metric,
    /// Minkowski's power.
    pub(crate) power: f64,
    /// Some coordinates are missing or infinite.
    pub gaps: bool,
}

impl Measure {
    pub fn new(job: &Job, metric: Metric, power: f64, points: &Source) -> Result<Self> {
        Ok(Self { metric, power, gaps: !points.is_finite(job)? })
    }

    /// The `VARIANT` of `metric.cuh`.
    pub(crate) fn variant(self) -> u32 {
        2 * self.metric as u32 + u32::from(self.gaps)
    }

    /// The work of measuring `pairs` pairs of points, on the CPU and on the GPU.
    pub(crate) fn work(self, pairs: f64, coordinates: usize) -> (Work, Work) {
        let steps = match self.metric {
            Metric::Minkowski => (300.0, 100.0),
            Metric::Canberra => (20.0, 25.0),
            Metric::Binary => (8.0, 8.0),
            _ if self.gaps => (7.0, 6.0),
            _ => (3.0, 3.0),
        };
        let work = |steps: f64| Work {
            loops: pairs * (steps * coordinates as f64 + 40.0),
            ..Work::default()
        };
        (work(steps.0), work(steps.1))
    }
}

pub(crate) fn pair_count(n: usize) -> usize {
    n * n.saturating_sub(1) / 2
}

/// Where the distances from point `i` to the later ones begin.
pub(crate) fn row_start(i: usize, n: usize) -> usize {
    pair_count(n) - pair_count(n - i)
}

pub fn dist(job: &Job, points: Source, measure: Measure, single: bool) -> Result<Matrix> {
    let pairs = pair_count(points.rows());
    let result = job.result(pairs, 1)?;
    let (cpu, gpu) = measure.work(pairs as f64, points.cols());
    let cost = Cost::new(Operation::Dist, cpu).on_gpu(gpu).reading([&points]);
    dispatch::run(
        job,
        cost.writing(8.0 * pairs as f64, false).single(single),
        |place| match place {
            Place::Cpu(_) if single => {
                cpu::condensed::<f32, f64>(job, points, measure, result.block())
            }
            Place::Cpu(_) => cpu::condensed::<f64, f64>(job, points, measure, result.block()),
            Place::Double(gpu) => gpu::to_host(gpu, points, measure, result.block()),
            Place::Single(gpu) => gpu::to_host(gpu, points, measure, result.block()),
        },
    )?;
    Ok(result)
}
