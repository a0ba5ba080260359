//! QR and least squares, with everything that R's `lm.fit` returns. `qr()` is the case of no
//! responses.

mod blocks;
mod factor;
mod least_squares;
mod leverages;
mod narrow;
mod normal;
mod pseudo_inverse;
pub(super) mod shortening;
mod stored;
mod system;
#[cfg(test)]
mod tests;
mod tiled;
mod triangle;

pub(super) use least_squares::solve;
pub(super) use narrow::NARROW;
pub(super) use normal::{gram, solve_if_well_conditioned};
pub use stored::{Action, Stored};
pub use system::{Details, Solution, System};
pub(super) use tiled::triangle;
pub(super) use triangle::{column_norms, solve_normal};

use super::operation::{DenseOperation, Operation};
use crate::backend::{Backend, Staging, householder};
use crate::data::{Array, Matrix, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Trial, Work, Workload};
use gpurs_array::Result;
use gpurs_cuda::Library;

pub(super) static QR: Profile = Profile {
    name: "Qr",
    libraries: &[Library::Blas, Library::Solver],
    gpu_call: 2e-4,
    gpu_step: 4e-6,
    is_factorisation: true,
    workloads: &[
        Workload {
            sizes: &[1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13],
            columns: |n| [n / 4, n / 32],
            make: |job, n, p| trial(job, n, p, 0),
        },
        Workload {
            sizes: &[1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20],
            columns: |_| [50, 6],
            make: |job, n, p| trial(job, n, p, 1),
        },
    ],
    programs: Vec::new,
};

fn trial(job: &Job, n: usize, p: usize, responses: usize) -> Result<Trial> {
    let (x, y) = (job.generated(1, n, p)?, job.generated(2, n, responses)?);
    Ok(Box::new(move |job| {
        fit(job, System { x: x.source(), y: y.source() }, 1e-7, false).map(drop)
    }))
}

fn cost(System { x, y }: System) -> Cost {
    let (n, p, m) = (x.rows() as f64, x.cols() as f64, y.cols() as f64);
    let k = n.min(p);
    let blas = 2.0 * k * (n * p - k * k / 3.0) + 8.0 * n * k * m;
    let work = Work { blas, bytes: 12.0 * x.bytes(), steps: k, ..Work::default() };
    let in_cache = Work { loops: 2.0 * blas, steps: 2.0 * k, ..Work::default() };
    // The responses take about as long on a card as so many more columns.
    let with_responses = Work { steps: k + if m > 0.0 { 80.0 } else { 0.0 }, ..work };
    let cpu = if x.rows() * x.cols() <= householder::MOST_VALUES { in_cache } else { work };
    Cost::new(cpu).on_gpu(with_responses).reading([&x, &y])
}

struct Fit<'a> {
    system: System<'a>,
    tol: f64,
    single: bool,
    details: Option<&'a mut Details>,
}

impl DenseOperation for Fit<'_> {
    type Output = Solution;

    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let System { x, y } = self.system;
        let written = if self.details.is_some() { x.bytes() + 2.0 * y.bytes() } else { 0.0 };
        cost(self.system).writing(written, false).single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Solution> {
        solve(backend, self.system, self.tol, self.details.as_deref_mut())
    }
}

pub fn fit(job: &Job, system: System, tol: f64, single: bool) -> Result<(Solution, Details)> {
    let mut details = Details::new(&system, |rows, cols| job.result(rows, cols))?;
    let solution = Fit { system, tol, single, details: Some(&mut details) }.run(job)?;
    Ok((solution, details))
}

/// Starts the card in the background if a fit of a design like `x` may run there.
pub fn expect(job: &Job, x: Source) {
    let system = System { x, y: Source::without_columns(x.rows()) };
    Fit { system, tol: 0.0, single: false, details: None }.expect(job);
}

/// The fit without its details.
pub fn summarise(job: &Job, system: System, tol: f64, single: bool) -> Result<Solution> {
    Fit { system, tol, single, details: None }.run(job)
}

struct Reduce<'a>(System<'a>);

impl DenseOperation for Reduce<'_> {
    type Output = Matrix;

    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let cost = cost(self.0);
        if blocks::suits(self.0) { cost.on_cpu(blocks::work(self.0)) } else { cost }
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Matrix> {
        triangle(backend, self.0)
    }
}

/// The triangular factor of `[X y]`, which stands for its rows in any later fit.
pub fn reduce(job: &Job, system: System) -> Result<Matrix> {
    Reduce(system).run(job)
}

struct PseudoInverse<'a> {
    a: Source<'a>,
    tol: f64,
    single: bool,
    resident: bool,
}

impl DenseOperation for PseudoInverse<'_> {
    type Output = Array;

    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        Cost::of_factoring(&self.a, 0.75 * self.a.bytes() * self.a.cols() as f64)
            .writing(self.a.bytes(), self.resident)
            .single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Array> {
        let mut result = backend.output(self.a.cols(), self.a.rows(), self.resident)?;
        pseudo_inverse::write(backend, self.a, self.tol, result.target()).map(|()| result)
    }
}

/// The pseudo-inverse of a tall matrix of full rank.
pub fn pseudo_inverse(
    job: &Job,
    a: Source,
    tol: f64,
    single: bool,
    resident: bool,
) -> Result<Array> {
    PseudoInverse { a, tol, single, resident }.run(job)
}

struct Apply<'a> {
    q: Stored<'a>,
    action: Action,
    y: Option<Source<'a>>,
    result: &'a mut Matrix,
}

impl DenseOperation for Apply<'_> {
    type Output = bool;

    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let (qr, written) = (self.q.columns(), self.result.source().bytes());
        let blas = qr.bytes() * self.result.cols() as f64;
        Cost::new(Work { blas, bytes: 6.0 * qr.bytes() + 2.0 * written, ..Work::default() })
            .reading([Some(qr), self.y].iter().flatten())
            .writing(written, false)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<bool> {
        self.q.apply(backend, self.action, self.y, self.result)
    }
}

/// Acts on `y`, or without it on `cols` columns of the identity. `None` if a value is not finite.
pub fn apply(
    job: &Job,
    q: Stored,
    action: Action,
    y: Option<Source>,
    cols: usize,
) -> Result<Option<Matrix>> {
    let mut result = job.result(q.columns().rows(), cols)?;
    let is_finite = Apply { q, action, y, result: &mut result }.run(job)?;
    Ok(is_finite.then_some(result))
}

struct Leverages<'a> {
    q: Stored<'a>,
    most_compact: usize,
}

impl DenseOperation for Leverages<'_> {
    type Output = Matrix;

    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let qr = self.q.columns();
        let blas = 3.0 * qr.bytes() / 8.0 * qr.cols() as f64;
        Cost::new(Work { blas, bytes: 6.0 * qr.bytes(), ..Work::default() }).reading([&qr])
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Matrix> {
        let mut result = backend.job().result(self.q.columns().rows(), 1)?;
        leverages::write(backend, self.q, self.most_compact, &mut result).map(|()| result)
    }
}

/// The diagonal of the projection on the span of the columns.
pub fn leverages(job: &Job, q: Stored) -> Result<Matrix> {
    Leverages { q, most_compact: 1024 }.run(job)
}
