//! Statistics of every pair of columns.
//!
//! Each column becomes a few features, one large product gives all
//! their cross-products, and a [`Rule`] turns each pair's small block into its statistic.

mod features;
pub mod formula;
mod rule;
mod strips;

pub use features::{centre, features, normalise, safe_scale, update};
pub use rule::{Rule, entropy};

use super::operation::Operation;
use super::product::multiply;
#[cfg(test)]
use crate::backend::test_device::{TestDevice, exposed};
use crate::backend::{Backend, Cpu, Gpu};
use crate::data::{Matrix, Source, Target};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Choice, Grid, Library, Out, Precision, Prelude, kernels};
use strips::in_strips;

pub(super) static PAIRS: Profile = Profile {
    name: "Pairs",
    libraries: &[Library::Blas],
    gpu_call: 1.5e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 6, 1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 11],
        columns: |n| [n / 2, n / 16],
        make: |job, n, p| {
            let mut x = job.generated(1, n, 6 * p)?;
            x.values_mut().iter_mut().for_each(|value| *value = value.abs());
            Ok(Box::new(move |job| {
                all_pairs(job, Rule::Information, x.source(), x.source(), &mut job.result(p, p)?)
            }))
        },
    }],
    programs: || vec![Kernels::new().program],
};

kernels! {
    struct Kernels<T> in ["pairs.cu"];
    fn finish(rule: Choice<Rule>, products: Out, out: Out);
}

impl Kernels<f64> {
    fn new() -> Self {
        Self::with(Prelude::default().declare::<Rule>())
    }
}

struct AllPairs<'a> {
    rule: Rule,
    x: Source<'a>,
    y: Source<'a>,
    out: &'a mut Matrix,
}

impl Operation for AllPairs<'_> {
    type Output = ();

    fn profile(&self) -> &'static Profile {
        &PAIRS
    }

    fn cost(&self) -> Cost {
        let cells = self.x.cols() as f64 * self.y.cols() as f64;
        let blas = 2.0 * cells * self.x.rows() as f64;
        Cost::new(Work { blas, loops: 40.0 * cells, bytes: 16.0 * cells, steps: 0.0 })
            .reading([&self.x, &self.y])
            .writing(self.out.source().bytes(), false)
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<()> {
        /// The features on a side of a tile, whose products are all that is held.
        const SIDE: usize = 1024;
        let (job, (rows, cols)) = (cpu.job(), self.out.shape());
        let (down, across) = (self.x.cols() / rows.max(1), self.y.cols() / cols.max(1));
        let most =
            [(down, rows), (across, cols)].map(|(each, all)| (SIDE / each.max(1)).max(1).min(all));
        let mut buffer = cpu.matrix(most[0] * down, most[1] * across)?;
        for (row, col, tile) in self.out.view_mut().tiles(most.into()) {
            job.progress(col, cols);
            let x = self.x.col_range(row * down..(row + tile.rows()) * down);
            let y = self.y.col_range(col * across..(col + tile.cols()) * across);
            let mut products = buffer.view_mut().reshape(x.cols(), y.cols());
            multiply(cpu, (x, true), Some((y, false)), Target::Host(products.view_mut()))?;
            self.rule.finish_all(job, products, tile)?;
        }
        Ok(())
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<()> {
        in_strips(&gpu.double(), self.x, self.y, self.out, |products, out| {
            Kernels::new().finish(
                &gpu.context,
                Grid::cells(out.shape()),
                self.rule.into(),
                products,
                out,
            )
        })
    }

    #[cfg(test)]
    fn on_test_device<T: Precision>(&mut self, device: &TestDevice<T>) -> Result<()> {
        in_strips(&device.double(), self.x, self.y, self.out, |products, out| {
            self.rule.finish_all(device.job(), exposed(products), exposed(out))
        })
    }
}

/// Applies `rule` to the features of every column of `x` and of `y`.
pub fn all_pairs(job: &Job, rule: Rule, x: Source, y: Source, out: &mut Matrix) -> Result<()> {
    AllPairs { rule, x, y, out }.run(job)
}
