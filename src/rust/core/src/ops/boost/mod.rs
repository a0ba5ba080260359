//! Gradient-boosted trees, grown from histograms with second-order steps.
//!
//! A device holds the rows and sums their gradients in fixed point. The host chooses the splits
//! from those sums. So the trees are the same on either device and with any number of threads.
//!
//! A fit stores thresholds and no bins. A prediction bins new data at those that the trees use.

mod cpu;
mod cuts;
mod gpu;
mod grow;
mod objective;
mod rounds;
mod rows;
mod search;
mod split;
mod table;
#[cfg(test)]
mod tests;
mod tree;

pub use cuts::Binning;
pub use objective::{Family, Sample};
pub use rounds::{Fit, Problem, Settings};
pub use split::Penalties;
pub use table::{Layout, Predictor, Table, encode};
pub use tree::{Branch, Node, Rule};

use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu};
use crate::data::Matrix;
use crate::runtime::dispatch::{Cost, Profile, Trial, Work, Workload};
use crate::runtime::{Job, random};
use gpurs_array::Result;
use gpurs_cuda::Precision;
use rounds::{BATCH_SUMS, boost, predicted};

pub(super) static BOOST: Profile = Profile {
    name: "Boost",
    libraries: &[],
    gpu_call: 3e-4,
    gpu_step: 6e-5,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 8, 1 << 12, 1 << 16, 1 << 18, 1 << 20],
        columns: |_| [32, 4],
        make: trial,
    }],
    programs: || vec![gpu::Kernels::new().program],
};

/// Four rounds with the default parameters.
fn trial(job: &Job, n: usize, p: usize) -> Result<Trial> {
    let predictor = Predictor { bins: 256, has_missing: false, is_factor: false };
    let layout = Layout::new(vec![predictor; p]);
    let code = |cell| (256.0 * random::uniform(1, cell)) as u8;
    let bytes = job.listed((0..n * layout.width).map(code))?;
    let response = |row: &[u8]| f64::from(row[0]) * f64::from(row[p - 1]);
    let y = job.listed(bytes.chunks(layout.width).map(response))?;
    Ok(Box::new(move |job| {
        let table = Table { layout: &layout, bytes: &bytes };
        let training = Sample { table, y: &y, weights: &[], offset: &[] };
        let problem = Problem { training, validation: None, settings: TRIAL, keeps_rows: false };
        fit(job, &problem).map(drop)
    }))
}

const TRIAL: Settings = Settings {
    family: Family::Gaussian,
    has_intercept: true,
    rounds: 4,
    eta: 0.3,
    max_depth: 6,
    penalties: Penalties {
        min_child_weight: 1.0,
        lambda: 1.0,
        alpha: 0.0,
        gamma: 0.0,
        max_delta_step: 0.0,
    },
    subsample: 1.0,
    colsample_bytree: 1.0,
    seed: 0,
    patience: None,
};

/// The cost of sending a sample's rows down trees, so many steps in all.
fn walking(sample: &Sample, steps: f64) -> [Work; 2] {
    let loops = sample.table.rows() as f64 * steps;
    [60.0, 30.0].map(|each| Work { loops: each * loops, ..Work::default() })
}

fn bytes_of(sample: &Sample) -> f64 {
    (sample.table.bytes.len() + 8 * (sample.y.len() + sample.weights.len() + sample.offset.len()))
        as f64
}

impl Operation for &Problem<'_> {
    type Output = Fit;

    fn profile(&self) -> &'static Profile {
        &BOOST
    }

    fn cost(&self) -> Cost {
        let Problem { training, validation, settings, .. } = self;
        let (n, predictors) = (training.table.rows() as f64, &training.table.layout.predictors);
        let (rounds, depth) =
            (settings.rounds as f64, (settings.max_depth as f64).min(n.log2() + 4.0));
        // About a third of the rows are summed at each depth after the first.
        let sums = rounds * n * (0.7 + 0.3 * depth) * settings.sampled(predictors.len()) as f64;
        let codes = predictors.iter().map(|one| one.codes() as f64).sum::<f64>();
        let histograms =
            16.0 * rounds * (depth - 1.0).exp2().min(n / 8.0) * codes * settings.colsample_bytree;
        let [mut cpu, mut gpu] = walking(training, 2.0 * rounds * depth);
        if let Some([on_cpu, on_gpu]) = validation.map(|rows| walking(&rows, rounds * depth)) {
            (cpu, gpu) = (cpu + on_cpu, gpu + on_gpu);
        }
        // The host searches the histograms for both devices, but the card has to send them first.
        let (levels, none) = (rounds * depth, Work::default());
        cpu = cpu
            + Work { loops: 50.0 * sums, bytes: 5.0 * histograms, steps: 80.0 * levels, ..none };
        gpu = gpu + Work { loops: 70.0 * sums, steps: 3.0 * levels, ..none };
        let moved =
            bytes_of(training) + validation.as_ref().map_or(0.0, bytes_of) + 6.0 * histograms;
        Cost::new(cpu).on_gpu(gpu).reading_bytes(moved, false)
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Fit> {
        boost(cpu.0, &cpu::Host(cpu.0), self, BATCH_SUMS)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Fit> {
        boost(gpu.job(), &gpu.double(), self, BATCH_SUMS)
    }
}

/// There must be rows and predictors, and fewer than 2^31 of each. Weights must be positive.
pub fn fit(job: &Job, problem: &Problem) -> Result<Fit> {
    problem.run(job)
}

struct Prediction<'a> {
    sample: Sample<'a>,
    intercept: f64,
    trees: &'a [Vec<Node>],
}

impl Operation for Prediction<'_> {
    type Output = Matrix;

    fn profile(&self) -> &'static Profile {
        &BOOST
    }

    fn cost(&self) -> Cost {
        let steps = self.trees.iter().map(|tree| (tree.len() as f64).log2()).sum();
        let [cpu, gpu] = walking(&self.sample, steps);
        Cost::new(cpu)
            .on_gpu(Work { steps: self.trees.len() as f64 / 16.0, ..gpu })
            .reading_bytes(bytes_of(&self.sample), false)
            .writing(8.0 * self.sample.table.rows() as f64, false)
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Matrix> {
        predicted(cpu.0, &cpu::Host(cpu.0), (self.sample, self.intercept), self.trees)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Matrix> {
        predicted(gpu.job(), &gpu.double(), (self.sample, self.intercept), self.trees)
    }
}

/// The linear predictors of a sample's rows.
pub fn predict(job: &Job, sample: Sample, intercept: f64, trees: &[Vec<Node>]) -> Result<Matrix> {
    Prediction { sample, intercept, trees }.run(job)
}
