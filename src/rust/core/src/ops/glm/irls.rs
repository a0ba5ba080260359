//! The state of one fit between calls.

use super::family::Family;
use super::parent::Parent;
use super::step::{Column, Step};
use super::step_control::{Failure, Next, StepControl};
use super::{cpu, gpu};
use crate::backend::{Algebra, Backend, Cpu, IN_TILES, Staging};
use crate::data::{Array, Data, Matrix, Resident, Scale, Source, Target};
use crate::ops::operation::{Place, on_backend, resume};
use crate::ops::qr::{self, Details, Solution, System};
use crate::runtime::Job;
use crate::runtime::dispatch::Placement;
use gpurs_array::{Kind, Named, Owner, Real, Result};

/// Where a step gets the family's values from.
#[derive(Clone, Copy)]
pub enum Formulas<'a> {
    Native(Family),
    /// The caller has computed them. See [`Step::outputs`].
    Given(&'a [Source<'a>; 2]),
}

/// The per-row values.
struct Table {
    columns: Array,
    /// A copy of the design beside a table on the device, unless that was there already.
    design: Option<Resident>,
    /// The rows that had any weight when the least squares were last solved, unless all did.
    informative: Option<Vec<u32>>,
}

impl Table {
    fn on_host(job: &Job, rows: usize) -> Result<Self> {
        let columns = Array::Host(job.zeros(rows, Column::ALL.len())?);
        Ok(Self { columns, design: None, informative: None })
    }

    fn column(&self, column: Column) -> Source<'_> {
        match &self.columns {
            Array::Host(table) => Source::column(table.column(column as usize)),
            Array::Resident(table) => {
                Source::new(Data::Device(table.view().col(column as usize)), table.view().rows(), 1)
            }
        }
    }

    /// The weighted problem, on the informative rows.
    fn system<'a>(&'a self, x: Source<'a>) -> System<'a> {
        let rows = self.informative.as_deref();
        let scale = Some(match &self.columns {
            Array::Host(table) => Scale::Host(table.column(Column::RootWeight as usize)),
            Array::Resident(table) => Scale::Device(table.view().col(Column::RootWeight as usize)),
        });
        let weighted = |mut source: Source<'a>| {
            source.scale = scale;
            rows.map_or(source, |rows| source.with_rows(rows))
        };
        System {
            x: weighted(x.preferring(self.design.as_ref())),
            y: weighted(self.column(Column::Working)),
        }
    }

    fn set(&mut self, backend: &impl Backend, column: Column, values: Source) -> Result<()> {
        let (mut table, at) = (self.columns.target(), column as usize);
        match table.part(0..values.rows(), at..at + 1) {
            Target::Host(to) => values.write_to(backend.job(), to),
            to => backend.write(to, |to| backend.load(values, to)),
        }
    }

    fn get(&self, backend: &impl Backend, column: Column) -> Result<Matrix> {
        let (values, cpu) = (self.column(column), Cpu(backend.job()));
        match values.host_view() {
            Some(values) => cpu.fetch_result(values),
            None => backend.fetch_result(backend.hold(values)?.view()),
        }
    }

    fn predict(&mut self, backend: &impl Backend, x: Source, coefficients: &[f64]) -> Result<()> {
        let (n, offset) = (x.rows(), Column::Offset as usize);
        let (mut before, mut rest) = self.columns.target().split_cols(Column::Eta as usize);
        match (before.part(0..n, offset..offset + 1), rest.part(0..n, 0..1)) {
            (Target::Host(offset), Target::Host(mut eta)) => {
                Cpu(backend.job()).store(offset.view(), Target::Host(eta.view_mut()))?;
                x.add_product(backend.job(), coefficients, eta.column_mut(0))
            }
            (Target::Device(offset), eta) => backend.write(eta, |mut eta| {
                backend.load(Source::new(Data::Device(offset.view()), n, 1), eta.view_mut())?;
                let x = backend.hold(x.preferring(self.design.as_ref()))?;
                let beta = backend.copy(Source::column(coefficients))?;
                backend.multiply(1.0, (x.view(), false), (beta.view(), false), 1.0, eta)
            }),
            (Target::Host(_), Target::Device(_)) => unreachable!("a table is in one place"),
        }
    }

    fn step(
        &mut self,
        job: &Job,
        place: &Place,
        family: Option<&Family>,
        step: Step,
    ) -> Result<[f64; 2]> {
        match (self.columns.target(), place) {
            (Target::Host(table), _) => cpu::run(job, table, family, step),
            (Target::Device(table), Place::Double(card)) => gpu::run(card, table, family, step),
            (Target::Device(table), Place::Single(card)) => {
                gpu::run(&card.double(), table, family, step)
            }
            #[cfg(test)]
            (Target::Device(table), Place::TestDouble(_) | Place::TestSingle(_)) => {
                cpu::run(job, crate::backend::test_device::exposed(table), family, step)
            }
            (Target::Device(_), Place::Cpu(_)) => unreachable!("the table was made on a device"),
        }
    }
}

/// Every method must be given the design that the fit was opened with. After an error of the kind
/// `Restart`, the fit is empty and on the CPU.
pub struct Irls {
    placement: Placement,
    table: Table,
}

impl Irls {
    pub(super) fn new<B: Backend>(
        backend: &B,
        x: Source,
        parent: Option<&mut Parent>,
    ) -> Result<Self> {
        let (job, n, count) = (backend.job(), x.rows(), Column::ALL.len());
        let placement = match backend.device() {
            None => Placement::Cpu,
            Some(_) => Placement::Gpu { single: B::Real::SINGLE },
        };
        let needed = n * (count + 2 + if x.is_resident() { 0 } else { 2 * x.cols() });
        if !backend.has_room(needed)? {
            job.note.set(Some(IN_TILES));
        } else if let Some(columns) = backend.resident(n, count)? {
            let design = parent.map_or(Ok(None), |parent| parent.columns_on(backend, needed))?;
            let design = if design.is_some() { design } else { backend.keep(x)? };
            let table = Table { columns: Array::Resident(columns), design, informative: None };
            return Ok(Self { placement, table });
        }
        Ok(Self { placement, table: Table::on_host(job, n)? })
    }

    fn resume<R>(
        &mut self,
        job: &Job,
        work: impl FnOnce(&Place, &mut Table) -> Result<R>,
    ) -> Result<R> {
        let result = resume(job, &mut self.placement, |place| work(place, &mut self.table));
        if result.as_ref().is_err_and(|error| error.kind == Kind::Restart) {
            self.table = Table::on_host(job, self.table.column(Column::Y).rows())?;
        }
        result
    }

    pub fn set(&mut self, job: &Job, column: Column, values: Source) -> Result<()> {
        assert_eq!(values.shape(), self.table.column(column).shape(), "a value for each row");
        self.resume(job, |place, table| {
            on_backend!(place, |backend| table.set(&backend.double(), column, values))
        })
    }

    pub fn get(&mut self, job: &Job, column: Column) -> Result<Matrix> {
        self.resume(job, |place, table| {
            on_backend!(place, |backend| table.get(&backend.double(), column))
        })
    }

    /// Sets the linear predictor from coefficients.
    pub fn predict(&mut self, job: &Job, x: Source, coefficients: &[f64]) -> Result<()> {
        self.resume(job, |place, table| {
            on_backend!(place, |backend| table.predict(&backend.double(), x, coefficients))
        })
    }

    pub fn step(&mut self, job: &Job, step: Step, formulas: Formulas) -> Result<[f64; 2]> {
        let family = match formulas {
            Formulas::Native(family) => Some(family),
            Formulas::Given(values) => {
                for (column, values) in step.outputs().into_iter().zip(values) {
                    self.set(job, column, *values)?;
                }
                None
            }
        };
        self.resume(job, |place, table| table.step(job, place, family.as_ref(), step))
    }

    /// Takes `step_control` to its end. If that has no point to begin at, the linear predictor must be set.
    pub fn follow(
        &mut self,
        job: &Job,
        x: Source,
        family: Family,
        step_control: &mut StepControl,
    ) -> Result<()> {
        let formulas = Formulas::Native(family);
        loop {
            job.check()?;
            if let Some(point) = &step_control.point {
                self.predict(job, x, point)?;
            }
            let [deviance, invalid] = self.step(job, Step::Evaluate, formulas)?;
            match step_control.evaluated(deviance, invalid == 0.0)? {
                Next::Evaluate => {}
                Next::Solve => {
                    let counts = self.step(job, Step::Weigh, formulas)?;
                    step_control.solved(
                        self.solve(job, x, counts, step_control.control.tolerance())?.values(),
                    );
                }
                Next::Stop => return Ok(()),
            }
        }
    }

    /// The rows of the last least squares, unless that was all of them.
    pub fn informative(&self) -> Option<&[u32]> {
        self.table.informative.as_deref()
    }

    /// The coefficients of one iteration, with NA for aliased columns. `counts` are the sums of the
    /// last weighing.
    pub fn solve(&mut self, job: &Job, x: Source, counts: [f64; 2], tol: f64) -> Result<Matrix> {
        fn solve(backend: &impl Backend, system: System, tol: f64) -> Result<Matrix> {
            match qr::solve_if_well_conditioned(backend, system)? {
                Some(coefficients) => Ok(coefficients),
                None => Ok(qr::solve(backend, system, tol, None)?.coefficients),
            }
        }
        Failure::check_weighing(counts)?;
        self.table.informative = if counts[0] < x.rows() as f64 {
            let roots = self.resume(job, |place, table| {
                on_backend!(place, |backend| {
                    let roots = table.column(Column::RootWeight);
                    let mut copy = job.zeros(roots.rows(), 1)?;
                    backend.set(copy.target(), roots).map(|()| copy)
                })
            })?;
            let rows = 0..x.rows() as u32;
            Some(job.listed(rows.filter(|&row| roots.values()[row as usize] != 0.0))?)
        } else {
            None
        };
        self.resume(job, |place, table| {
            on_backend!(place, |backend| solve(backend, table.system(x), tol))
        })
    }

    /// The triangular factor of the weighted design and working response.
    pub fn reduce(&mut self, job: &Job, x: Source) -> Result<Matrix> {
        self.resume(job, |place, table| {
            on_backend!(place, |backend| qr::triangle(backend, table.system(x)))
        })
    }

    /// The QR decomposition and effects of the last iteration.
    pub fn decompose(&mut self, job: &Job, x: Source, tol: f64) -> Result<(Solution, Details)> {
        let mut details = Details::new(&self.table.system(x), |rows, cols| job.result(rows, cols))?;
        let solution = self.resume(job, |place, table| {
            on_backend!(place, |backend| qr::solve(
                backend,
                table.system(x),
                tol,
                Some(&mut details)
            ))
        })?;
        Ok((solution, details))
    }
}
