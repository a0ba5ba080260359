//! Metrics, and the places of pairs in the condensed order.

use crate::data::Source;
use crate::runtime::Job;
use crate::runtime::dispatch::Work;
use gpurs_array::{Named, Result, named};
use gpurs_cuda::Prelude;

named! {
    pub enum Metric {
        Euclidean = "euclidean",
        Maximum = "maximum",
        Manhattan = "manhattan",
        Canberra = "canberra",
        Binary = "binary",
        Minkowski = "minkowski",
    }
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
    pub(crate) const EUCLIDEAN: Self = Self { metric: Metric::Euclidean, power: 2.0, gaps: false };

    pub fn new(job: &Job, metric: Metric, power: f64, points: &Source) -> Result<Self> {
        Ok(Self { metric, power, gaps: !points.is_finite(job)? })
    }

    pub(crate) fn is_plain_euclidean(self) -> bool {
        self.metric == Metric::Euclidean && !self.gaps
    }

    /// Why the card cannot give R's bits, if it cannot.
    pub(crate) fn needs_cpu(self, single: bool) -> Option<&'static str> {
        let has_powers = self.metric == Metric::Minkowski && self.power != 1.0 && !single;
        has_powers.then_some("the GPU's powers differ from R's in the last digit")
    }

    /// Every measure for which kernels are compiled apart.
    pub(crate) fn variants() -> impl Iterator<Item = Self> {
        Metric::ALL
            .iter()
            .flat_map(|&metric| [false, true].map(|gaps| Self { metric, power: 2.0, gaps }))
    }

    /// What `metric.cuh` needs.
    pub(crate) fn prelude(self) -> Prelude {
        Prelude::default().choose("METRIC", self.metric).define("GAPS", self.gaps)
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
