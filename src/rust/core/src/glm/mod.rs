//! The numerical steps of iteratively reweighted least squares.
//!
//! The caller decides when to halve a step and when to stop. Between its calls the design and all
//! per-row values stay where they are, so only coefficients and sums travel. If they do not fit on
//! the card they stay on the host, and the least squares alone run on the card, in tiles.

mod cpu;
mod family;
mod gpu;

pub use family::{Family, Link, Variance};

use crate::dense::{Algebra, Backend, Cpu};
use crate::dispatch::{self, Cost, Operation, Place, Placement, Work, on_backend};
use crate::least_squares::{self, Details, Solution, System};
use crate::source::Scale;
use crate::{Data, Job, Matrix, Resident, Result, Source};
use gpurs_cuda::DeviceMatrix;

/// The per-row values, in the order of `glm.cu`.
#[derive(Clone, Copy)]
pub enum Column {
    Y,
    Prior,
    Offset,
    Eta,
    Mu,
    Residual,
    Working,
    RootWeight,
}

impl Column {
    pub const ALL: [Self; 8] = [
        Self::Y,
        Self::Prior,
        Self::Offset,
        Self::Eta,
        Self::Mu,
        Self::Residual,
        Self::Working,
        Self::RootWeight,
    ];
}

#[derive(Clone, Copy)]
pub enum Step {
    /// Sets the means and residuals. Gives the deviance and the number of invalid rows.
    Evaluate,
    /// Sets the working response and weights. Gives the numbers of informative rows and of rows
    /// whose variance, working response or weight is unusable.
    Weigh,
}

fn total(parts: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|k| parts.iter().map(|part| part[k]).sum())
}

enum Table {
    Host(Matrix),
    /// With a copy of the design, unless that was on the card already.
    Device(DeviceMatrix, Option<Resident>),
}

/// The state of one fit. Every method must be given the design that `new` was.
pub struct Irls {
    placement: Placement,
    table: Table,
}

impl Irls {
    pub fn new(job: &Job, x: Source, single: bool) -> Result<Self> {
        /// The iterations of a typical fit, and the final QR counted as four more.
        const PASSES: f64 = 10.0;
        let (n, p, count) = (x.rows(), x.cols() as f64, Column::ALL.len());
        let work = Work {
            blas: PASSES * n as f64 * p * p,
            loops: PASSES * 500.0 * n as f64,
            bytes: PASSES * 3.0 * x.bytes(),
            steps: p,
        };
        let cost = Cost::new(Operation::Glm, work)
            .reading([&x])
            .writing(x.bytes() + 64.0 * n as f64, false);
        dispatch::run(job, cost.single(single), |place| {
            let mut table = None;
            if let Some(gpu) = place.gpu() {
                let wanted = n * (count + 2 + if x.is_resident() { 0 } else { 2 * x.cols() });
                if gpu.room(wanted)? == wanted {
                    table = Some(Table::Device(gpu.allocate(n, count)?, gpu.keep(x)?));
                } else {
                    job.note.set(Some("in tiles, to fit its memory"));
                }
            }
            let table = table.map_or_else(|| job.zeros(n, count).map(Table::Host), Ok)?;
            Ok(Self { placement: place.placement(), table })
        })
    }

    /// Runs whichever of the two suits where the table is.
    fn on_table<R>(
        &self,
        job: &Job,
        host: impl Fn(&Matrix) -> Result<R>,
        device: impl Fn(&crate::dense::Gpu, gpurs_cuda::DeviceBlock) -> Result<R>,
    ) -> Result<R> {
        dispatch::resume(job, self.placement, |place: &Place| match (&self.table, place.gpu()) {
            (Table::Device(table, _), Some(gpu)) => device(&gpu, table.block()),
            (Table::Host(table), _) => host(table),
            (Table::Device(..), None) => unreachable!("the table was made on a card"),
        })
    }

    pub fn set(&self, job: &Job, column: Column, values: Source) -> Result<()> {
        self.on_table(
            job,
            |table| Cpu(job).load(values, table.block().col(column as usize)),
            |gpu, table| gpu.load(values, table.col(column as usize)),
        )
    }

    pub fn get(&self, job: &Job, column: Column) -> Result<Matrix> {
        let out = job.result(self.column(column).rows(), 1)?;
        self.on_table(
            job,
            |table| Cpu(job).store(table.block().col(column as usize), out.target()),
            |gpu, table| gpu.store(table.col(column as usize), out.target()),
        )?;
        Ok(out)
    }

    fn column(&self, column: Column) -> Source<'_> {
        match &self.table {
            Table::Host(table) => Source::column(table.column(column as usize)),
            Table::Device(table, _) => Source::new(
                Data::Device(table.block().col(column as usize)),
                table.block().rows(),
                1,
            ),
        }
    }

    fn design<'a>(&'a self, x: Source<'a>) -> Source<'a> {
        match &self.table {
            Table::Host(_) => x,
            Table::Device(_, copy) => x.preferring(copy.as_ref()),
        }
    }

    /// Sets the linear predictor from coefficients.
    pub fn predict(&self, job: &Job, x: Source, coefficients: &[f64]) -> Result<()> {
        self.set(job, Column::Eta, self.column(Column::Offset))?;
        self.on_table(
            job,
            |table| {
                // SAFETY: no other slice of this column is held.
                let eta = unsafe { table.block().run_mut(Column::Eta as usize, 0..x.rows()) };
                x.add_product(job, coefficients, eta)
            },
            |gpu, table| {
                let (x, beta) =
                    (gpu.hold(self.design(x))?, gpu.copy(Source::column(coefficients))?);
                gpu.multiply(
                    1.0,
                    (x.view(), false),
                    (beta.view(), false),
                    1.0,
                    table.col(Column::Eta as usize),
                )
            },
        )
    }

    pub fn step(&self, job: &Job, family: &Family, step: Step) -> Result<[f64; 2]> {
        self.on_table(
            job,
            |table| cpu::run(job, table, family, step),
            |gpu, table| gpu::run(gpu, table, family, step),
        )
    }

    /// The weighted problem, on the listed rows or on all.
    fn system<'a>(&'a self, x: Source<'a>, rows: Option<&'a [u32]>) -> System<'a> {
        let scale = Some(match &self.table {
            Table::Host(table) => Scale::Host(table.column(Column::RootWeight as usize)),
            Table::Device(table, _) => {
                Scale::Device(table.block().col(Column::RootWeight as usize))
            }
        });
        let weighted = |mut source: Source<'a>| {
            source.scale = scale;
            rows.map_or(source, |rows| source.with_rows(rows))
        };
        System { x: weighted(self.design(x)), y: weighted(self.column(Column::Working)) }
    }

    /// The coefficients of one iteration, with NA for aliased columns.
    pub fn solve(&self, job: &Job, x: Source, rows: Option<&[u32]>, tol: f64) -> Result<Matrix> {
        let system = self.system(x, rows);
        dispatch::resume(job, self.placement, |place| {
            on_backend!(place, |backend| match least_squares::solve_if_well_conditioned(
                backend, system
            )? {
                Some(coefficients) => Ok(coefficients),
                None => Ok(least_squares::solve(backend, system, tol, None)?.coefficients),
            })
        })
    }

    /// The triangular factor of the weighted design and working response.
    pub fn reduce(&self, job: &Job, x: Source) -> Result<Matrix> {
        dispatch::resume(job, self.placement, |place| {
            on_backend!(place, |backend| least_squares::triangle(backend, self.system(x, None)))
        })
    }

    /// The QR decomposition and effects of the last iteration.
    pub fn decompose(
        &self,
        job: &Job,
        x: Source,
        rows: Option<&[u32]>,
        tol: f64,
    ) -> Result<(Solution, Details)> {
        let system = self.system(x, rows);
        let details = Details::new(&system, |rows, cols| job.result(rows, cols))?;
        let solution = dispatch::resume(job, self.placement, |place| {
            on_backend!(place, |backend| least_squares::solve(backend, system, tol, Some(&details)))
        })?;
        Ok((solution, details))
    }
}
