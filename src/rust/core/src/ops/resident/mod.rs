//! Cheap operations, which pay only on matrices that stay on the card.
//!
//! Each operation returns `None` if the dispatcher chose the CPU. The values are then ordinary
//! ones, on which the interpreter's own arithmetic is the right tool.

mod assignment;
mod cellwise;
mod expression;
mod kernels;
#[cfg(test)]
mod tests;

pub use assignment::Change;
pub use expression::Stage;
pub use kernels::{Function, Layout, Operator};

use super::operation::{DenseOperation, Operation};
use super::scale::sums::{self as line_sums, Statistic, Sums};
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::{Resident, Source, Target};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Out, Precision};

/// There is nothing to calibrate, as the size alone decides and the CPU's part is the
/// interpreter's.
pub(super) static RESIDENT: Profile = Profile {
    name: "Resident",
    libraries: &[],
    gpu_call: 1.5e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[],
    programs: || vec![kernels::Kernels::new().program],
};

fn cost(operands: &[Source]) -> Cost {
    /// A smaller matrix is done with on the CPU in the time that a kernel takes to start.
    const LEAST_BYTES: f64 = 8.0 * 256.0 * 256.0;
    let bytes: f64 = operands.iter().map(Source::bytes).sum();
    Cost::new(Work { bytes, ..Work::default() }).reading(operands).resident(bytes >= LEAST_BYTES)
}

/// A new resident matrix, written by `write`, and what that returns.
fn make<R>(
    backend: &impl Backend,
    (rows, cols): (usize, usize),
    write: impl FnOnce(Out) -> Result<R>,
) -> Result<Option<(Resident, R)>> {
    backend.sweep();
    let Some(mut result) = backend.resident(rows, cols)? else { return Ok(None) };
    write(result.view_mut()).map(|found| Some((result, found)))
}

struct Rearrange<'a> {
    x: Source<'a>,
    transposed: bool,
    /// Values for which there must be room beside it, or else it is not made.
    spare: Option<usize>,
}

impl DenseOperation for Rearrange<'_> {
    type Output = Option<Resident>;

    fn profile(&self) -> &'static Profile {
        &RESIDENT
    }

    fn cost(&self) -> Cost {
        cost(&[self.x])
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Resident>> {
        let (x, (rows, cols), backend) = (self.x, self.x.shape(), &backend.double());
        if !self.spare.map_or(Ok(true), |spare| backend.has_room(rows * cols + spare))? {
            return Ok(None);
        }
        let made =
            make(backend, if self.transposed { (cols, rows) } else { (rows, cols) }, |out| {
                backend.write(Target::Device(out), |out| match self.transposed {
                    true => backend.transpose(backend.hold(x)?.view(), out),
                    false => backend.load(x, out),
                })
            })?;
        Ok(made.map(|(result, ())| result))
    }
}

/// The source, with its picks of rows and columns, as a resident matrix. With `spare`, only if that
/// leaves room for so many more values.
pub fn copy(job: &Job, x: Source, spare: Option<usize>) -> Result<Option<Resident>> {
    Rearrange { x, transposed: false, spare }.run(job)
}

pub fn transpose(job: &Job, x: Source) -> Result<Option<Resident>> {
    Rearrange { x, transposed: true, spare: None }.run(job)
}

struct Bind<'a> {
    parts: &'a [Source<'a>],
    by_rows: bool,
}

impl DenseOperation for Bind<'_> {
    type Output = Option<Resident>;

    fn profile(&self) -> &'static Profile {
        &RESIDENT
    }

    fn cost(&self) -> Cost {
        cost(self.parts)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Option<Resident>> {
        let (parts, (rows, cols)) = (self.parts.iter(), self.parts[0].shape());
        let shape = match self.by_rows {
            true => (parts.clone().map(Source::rows).sum(), cols),
            false => (rows, parts.clone().map(Source::cols).sum()),
        };
        let made = make(backend, shape, |mut rest| {
            for part in parts {
                let own;
                (own, rest) = match self.by_rows {
                    true => rest.split_rows(part.rows()),
                    false => rest.split_cols(part.cols()),
                };
                backend.set(Target::Device(own), *part)?;
            }
            Ok(())
        })?;
        Ok(made.map(|(result, ())| result))
    }
}

/// The parts side by side, or one under another.
pub fn bind(job: &Job, parts: &[Source], by_rows: bool) -> Result<Option<Resident>> {
    Bind { parts, by_rows }.run(job)
}

struct ByKernel<'a, R> {
    operands: &'a [Source<'a>],
    work: &'a dyn Fn(&Gpu) -> Result<Option<R>>,
}

impl<R> Operation for ByKernel<'_, R> {
    type Output = Option<R>;

    fn profile(&self) -> &'static Profile {
        &RESIDENT
    }

    fn cost(&self) -> Cost {
        cost(self.operands)
    }

    fn on_cpu(&mut self, _: &Cpu) -> Result<Option<R>> {
        Ok(None)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Option<R>> {
        (self.work)(&gpu.double())
    }
}

/// Also gives `None` for a remainder or quotient whose rules differ between versions of R.
pub fn arithmetic(
    job: &Job,
    operator: Operator,
    operands: [(Source, Layout); 2],
    shape: (usize, usize),
) -> Result<Option<Resident>> {
    let work =
        &|gpu: &Gpu| make(gpu, shape, |out| cellwise::arithmetic(gpu, operator, operands, out));
    let found = ByKernel { operands: &operands.map(|(x, _)| x), work }.run(job)?;
    Ok(found.and_then(|(result, is_sure)| is_sure.then_some(result)))
}

/// The values of an expression. Also gives `None` unless they are finite and R would not warn.
pub fn evaluate(job: &Job, stages: &[Stage], shape: (usize, usize)) -> Result<Option<Resident>> {
    let operands: Vec<Source> = (stages.iter())
        .filter_map(|&stage| if let Stage::Operand(x, _) = stage { Some(x) } else { None })
        .collect();
    let work = &|gpu: &Gpu| {
        make(gpu, shape, |mut out| {
            let is_sure = expression::write(gpu, &mut { stages }, out.view_mut())?;
            Ok(is_sure && gpu.one_norm(out.view())?.is_finite())
        })
    };
    let found = ByKernel { operands: &operands, work }.run(job)?;
    Ok(found.and_then(|(result, is_sure)| is_sure.then_some(result)))
}

pub fn assign(job: &Job, x: Source, change: Change) -> Result<Option<Resident>> {
    let work = &|gpu: &Gpu| make(gpu, x.shape(), |out| assignment::write(gpu, x, change, out));
    Ok(ByKernel { operands: &[x], work }.run(job)?.map(|(result, ())| result))
}

/// The function's values, and whether it made NaN of a number.
pub fn mathematics(job: &Job, function: Function, x: Source) -> Result<Option<(Resident, bool)>> {
    let work =
        &|gpu: &Gpu| make(gpu, x.shape(), |out| cellwise::mathematics(gpu, function, x, out));
    ByKernel { operands: &[x], work }.run(job)
}

/// The sums or means of the rows or columns. Also gives `None` for a few long ones.
pub fn sums(
    job: &Job,
    x: Source,
    statistic: Statistic,
    of_rows: bool,
    skip_nan: bool,
) -> Result<Option<Sums>> {
    let (lines, len) = if of_rows { x.shape() } else { (x.cols(), x.rows()) };
    if !line_sums::suits_card(lines, len) {
        return Ok(None);
    }
    let work = &|gpu: &Gpu| line_sums::on_gpu(gpu, x, statistic, of_rows, skip_nan).map(Some);
    ByKernel { operands: &[x], work }.run(job)
}
