//! One generalised linear model, by iteratively reweighted least squares.
//!
//! A [`StepControl`] decides when to halve a step and when to stop. Between the steps the design and all
//! per-row values stay where they are, so only coefficients and sums travel. If they do not fit on
//! the card they stay on the host, and the least squares alone run on the card, in tiles.

mod cpu;
mod family;
mod gpu;
mod irls;
mod parent;
pub(super) mod step;
mod step_control;
#[cfg(test)]
mod tests;
mod whole;

pub use family::{Family, Link, Variance};
pub(super) use gpu::family_prelude;
pub use irls::{Formulas, Irls};
pub use parent::Parent;
pub use step::{Column, Step};
pub use step_control::{Control, Event, Failure, Next, StepControl};
pub use whole::{Ending, Fitted, Whole};

use super::operation::{DenseOperation, Operation};
use crate::backend::{Backend, program};
use crate::data::Source;
use crate::runtime::dispatch::{self, Cost, Profile, Trial, Work, Workload};
use crate::runtime::{Job, random};
use gpurs_array::Result;
use gpurs_cuda::Library;

pub(super) static GLM: Profile = Profile {
    name: "Glm",
    libraries: &[Library::Blas, Library::Solver],
    gpu_call: 1.5e-3,
    gpu_step: 6e-6,
    is_factorisation: true,
    workloads: &[Workload {
        sizes: &[1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20],
        columns: |_| [50, 6],
        make: trial,
    }],
    programs: || vec![gpu::Kernels::new().program],
};

/// The calls of a logistic fit that takes four iterations.
fn trial(job: &Job, n: usize, p: usize) -> Result<Trial> {
    let x = job.generated(1, n, p)?;
    let y = job.map(n, 8, |row| f64::from(x[(row, 0)] > 2.0 * random::centred(2, row)))?;
    let (ones, zeros) = (job.filled(1.0, n)?, job.filled(0.0, n)?);
    let family =
        Family { link: Link::Logit, lambda: 0.0, variance: Variance::Binomial, theta: 0.0 };
    Ok(Box::new(move |job| {
        let x = x.source();
        let columns = [
            (Column::Y, &y),
            (Column::Prior, &ones),
            (Column::Offset, &zeros),
            (Column::Eta, &zeros),
        ];
        let columns = &columns.map(|(column, values)| (column, Source::column(values)));
        let control = Control { epsilon: 1e-8, most_iterations: 4, trace: false };
        let whole =
            Whole { x, columns, start: None, family, control, ending: Ending::Decomposition };
        whole.fit(job, &mut open(job, x, None, false)?).1.map(drop)
    }))
}

struct Open<'a> {
    x: Source<'a>,
    parent: Option<Parent<'a>>,
    single: bool,
}

impl DenseOperation for Open<'_> {
    type Output = Irls;

    fn profile(&self) -> &'static Profile {
        &GLM
    }

    fn cost(&self) -> Cost {
        /// The iterations of a typical fit, and the final QR counted as four more.
        const PASSES: f64 = 10.0;
        let (n, p, bytes) = (self.x.rows() as f64, self.x.cols() as f64, self.x.bytes());
        let work = Work {
            blas: PASSES * n * p * p,
            loops: PASSES * 500.0 * n,
            bytes: PASSES * 3.0 * bytes,
            steps: p,
        };
        let is_uploaded = self.parent.as_ref().is_some_and(|parent| parent.copy.is_some());
        Cost::new(work)
            .reading((!is_uploaded).then_some(&self.x))
            .writing(bytes + 64.0 * n, false)
            .single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Irls> {
        Irls::new(backend, self.x, self.parent.as_mut())
    }
}

/// Chooses the device for a whole fit of the design `x`.
pub fn open<'a>(
    job: &Job,
    x: Source<'a>,
    parent: Option<Parent<'a>>,
    single: bool,
) -> Result<Irls> {
    Open { x, parent, single }.run(job)
}

/// Starts the card in the background if a fit of a design like `x` may run there.
pub fn expect(job: &Job, x: Source) {
    Open { x, parent: None, single: false }.expect(job);
}

/// Starts the card in the background for a script. A fit needs all that most other work does.
pub fn expect_any(job: &Job) {
    dispatch::expect(job, &GLM, None, || vec![program::<f64>(), gpu::Kernels::new().program]);
}
