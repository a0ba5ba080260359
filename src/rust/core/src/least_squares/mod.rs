//! Least squares by Householder QR, with everything that R's `lm.fit` returns. `qr()` is the case
//! of no responses.

mod normal;
mod tiled;

pub(crate) use normal::{gram, solve_if_well_conditioned};
pub(crate) use tiled::triangle;

use crate::dense::{Algebra, Backend, Cpu, Triangle, View};
use crate::dispatch::{self, Cost, Operation, Work, on_backend};
use crate::matrix::Target;
use crate::qr::{self, Factors};
use crate::{Error, Job, Matrix, NA, Result, Source};
use gpurs_cuda::Real;
use std::ops::Range;

/// A design and its responses, with any weights already in their scale.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub x: Source<'a>,
    pub y: Source<'a>,
}

impl System<'_> {
    fn width(&self) -> usize {
        self.x.cols() + self.y.cols()
    }

    /// Copies some rows of the design, and beside them those of the responses.
    fn load<B: Backend>(&self, backend: &B, rows: Range<usize>, to: View<B>) -> Result<()> {
        backend.load(self.x.row_range(rows.clone()), to.col_range(0..self.x.cols()))?;
        backend.load(self.y.row_range(rows), to.col_range(self.x.cols()..self.width()))
    }

    pub(crate) fn cost(&self) -> Cost {
        let (n, p, m) = (self.x.rows() as f64, self.x.cols() as f64, self.y.cols() as f64);
        let k = n.min(p);
        let blas = 2.0 * k * (n * p - k * k / 3.0) + 8.0 * n * k * m;
        let work = Work { blas, bytes: 12.0 * self.x.bytes(), steps: k, ..Work::default() };
        Cost::new(Operation::Qr, work).reading([&self.x, &self.y])
    }
}

pub struct Solution {
    pub factors: Factors,
    pub qraux: Vec<f64>,
    /// One column per response, in the design's own order, with NA for aliased columns.
    pub coefficients: Matrix,
}

/// The parts of a fit that have a row for each observation.
pub struct Details {
    /// In LINPACK's layout.
    pub qr: Matrix,
    pub effects: Matrix,
    pub residuals: Matrix,
}

impl Details {
    pub(crate) fn new(
        system: &System,
        matrix: impl Fn(usize, usize) -> Result<Matrix>,
    ) -> Result<Self> {
        let ((n, p), m) = (system.x.shape(), system.y.cols());
        Ok(Self { qr: matrix(n, p)?, effects: matrix(n, m)?, residuals: matrix(n, m)? })
    }
}

pub fn fit(job: &Job, system: System, tol: f64, single: bool) -> Result<(Solution, Details)> {
    let details = Details::new(&system, |rows, cols| job.result(rows, cols))?;
    let cost = system.cost().writing(system.x.bytes() + 2.0 * system.y.bytes(), false);
    let solution = dispatch::run(job, cost.single(single), |place| {
        on_backend!(place, |backend| solve(backend, system, tol, Some(&details)))
    })?;
    Ok((solution, details))
}

/// The fit without its details.
pub fn summarise(job: &Job, system: System, tol: f64, single: bool) -> Result<Solution> {
    dispatch::run(job, system.cost().single(single), |place| {
        on_backend!(place, |backend| solve(backend, system, tol, None))
    })
}

/// The triangular factor of `[X y]`, which stands for its rows in any later fit.
pub fn reduce(job: &Job, system: System) -> Result<Matrix> {
    dispatch::run(job, system.cost(), |place| {
        on_backend!(place, |backend| triangle(backend, system))
    })
}

pub(crate) fn solve<B: Backend>(
    backend: &B,
    system: System,
    tol: f64,
    details: Option<&Details>,
) -> Result<Solution> {
    // A float32 solution is refined against the float64 design, which is read several times.
    let refined = B::Real::SINGLE && system.y.cols() > 0;
    let copy = if refined { backend.keep(system.x)? } else { None };
    let system = System { x: system.x.preferring(copy.as_ref()), ..system };

    let (n, width) = (system.x.rows(), system.width());
    // The libraries' workspaces need a share, and their 32-bit indices limit a single call.
    let room = backend.room(n * width / 4 * 5 + 5)? / 5 * 4 + 4;
    let room = if backend.panel().is_some() { room.min(i32::MAX as usize) } else { room };
    if room < n * width {
        return tiled::solve(&backend.double(), system, tol, details);
    }
    let Some(mut solution) = in_core(backend, system, tol, details)? else {
        return solve(&backend.double(), system, tol, details);
    };
    if refined {
        let r = solution.factors.top.block().col_range(0..solution.factors.rank);
        let residuals = details.map(|details| &details.residuals);
        let settled = r.cols() == system.x.cols()
            && normal::refine(&backend.double(), system, r, &mut solution.coefficients, residuals)?;
        if !settled {
            backend.job().note.set(Some(qr::TOO_HARD_FOR_SINGLE));
            return solve(&backend.double(), system, tol, details);
        }
    }
    Ok(solution)
}

fn in_core<B: Backend>(
    backend: &B,
    system: System,
    tol: f64,
    details: Option<&Details>,
) -> Result<Option<Solution>> {
    let (job, (n, p), m) = (backend.job(), system.x.shape(), system.y.cols());
    let work = match details {
        Some(details) => backend.stage(details.qr.target())?,
        None => backend.matrix(n, p)?,
    };
    let a = work.view();
    let Some(factors) = qr::factor(backend, system.x, tol, a)? else { return Ok(None) };
    let (rank, tau) = (factors.rank, &factors.tau[..]);

    // As in R, the reflections of aliased columns are not applied to the responses.
    let responses = backend.copy(system.y)?;
    let y = responses.view();
    if m > 0 && !backend.one_norm(y)?.is_finite() {
        let error = Error::Input("the response has missing or infinite values".into());
        return if B::Real::SINGLE { Ok(None) } else { Err(error) };
    }
    backend.reflect((a, true), &tau[..rank], y)?;
    let estimates = backend.fetch(y.row_range(0..rank))?;
    let r = factors.top.block().part(0..rank, 0..rank);
    Cpu(job).substitute(Triangle::Upper, (r, false), estimates.block())?;
    let mut coefficients = job.zeros(p, m)?;
    for response in 0..m {
        for (place, &col) in factors.pivot.iter().enumerate() {
            let estimate = estimates.column(response).get(place);
            coefficients[(col as usize, response)] = estimate.copied().unwrap_or(NA);
        }
    }

    if let Some(details) = details {
        backend.store(y, details.effects.target())?;
        backend.fill(0.0, 0, y.row_range(0..rank))?;
        backend.reflect((a, false), &tau[..rank], y)?;
        backend.store(y, details.residuals.target())?;
        backend.scale_below(tau, a.col_range(0..tau.len()))?;
        backend.store(a, Target::Host(details.qr.block()))?;
    }
    Ok(Some(Solution { qraux: factors.qraux(job, n)?, factors, coefficients }))
}
