//! Products of a sparse matrix with a dense one.

mod choice;
mod cpu;
mod gpu;
mod trees;

pub use choice::{Features, Kernel};
pub use gpu::{OnCard, Trial};

use crate::dense::{Backend, Gpu};
use crate::dispatch::{self, Cost, Operation, Work};
use crate::threads::GRAIN;
use crate::{Array, Data, Error, Job, Result, Source, Values};
use std::ops::Range;

/// A matrix in compressed columns: column `j` has the entries `starts[j]..starts[j + 1]`.
#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    pub rows: usize,
    pub cols: usize,
    pub starts: &'a [i32],
    pub indices: &'a [i32],
    pub values: &'a [f64],
}

impl Sparse<'_> {
    fn entries(&self, col: usize) -> Range<usize> {
        self.starts[col] as usize..self.starts[col + 1] as usize
    }

    /// Refuses a matrix that would lead a kernel outside its memory.
    pub fn check(&self, job: &Job) -> Result<()> {
        let malformed =
            |cause: &str| Err(Error::Input(format!("the sparse matrix is malformed: {cause}")));
        if self.starts.len() != self.cols + 1
            || self.starts[0] != 0
            || !self.starts.is_sorted()
            || self.starts[self.cols] as usize != self.indices.len()
            || self.values.len() != self.indices.len()
        {
            return malformed("its slots p, i and x do not agree");
        }
        let is_sound = |col: usize| {
            let indices = &self.indices[self.entries(col)];
            let in_range = |index: &i32| (*index as usize) < self.rows;
            indices.is_sorted_by(|a, b| a < b)
                && indices.first().is_none_or(in_range)
                && indices.last().is_none_or(in_range)
        };
        let sound = job.map(self.cols, 1 + self.values.len() / self.cols.max(1), is_sound)?;
        match sound.iter().position(|&sound| !sound) {
            Some(col) => malformed(&format!(
                "the row indices of column {} are out of range or order",
                col + 1
            )),
            None => Ok(()),
        }
    }

    /// The cost of a product with `count` columns, apart from moving those.
    fn cost(&self, count: usize, is_on_card: bool) -> Cost {
        let entries = self.values.len();
        let bytes = count as f64 * (20.0 * entries as f64 + 8.0 * (self.rows + self.cols) as f64);
        let parts = [Values::Real(self.values), Values::Integer(self.indices)]
            .map(|values| Source::new(Data::Dense(values), entries, 1));
        Cost::new(Operation::Sparse, Work { bytes, ..Work::default() })
            .reading(parts.iter().filter(|_| !is_on_card))
            .resident(is_on_card)
    }
}

/// A copy to keep on the card, unless the dispatcher chooses the CPU.
pub fn upload(job: &Job, a: Sparse) -> Result<Option<OnCard>> {
    a.check(job)?;
    dispatch::run(job, a.cost(1, false).resident(a.values.len() >= GRAIN), |place| {
        place.gpu().map(|gpu| OnCard::new(&gpu, a)).transpose()
    })
}

/// `a * b`, or with `transposed` `a' * b`. `a` must have passed its check, unless `kept` is its copy.
pub fn product(
    job: &Job,
    (a, transposed): (Sparse, bool),
    kept: Option<&OnCard>,
    b: Source,
    resident: bool,
) -> Result<Array> {
    let (rows, inner) = if transposed { (a.cols, a.rows) } else { (a.rows, a.cols) };
    assert_eq!(inner, b.rows(), "the inner dimensions differ");
    let on_gpu = |gpu: &Gpu| {
        let uploaded;
        let copy = match kept.filter(|copy| copy.is_on(gpu)) {
            Some(copy) => copy,
            None => {
                uploaded = OnCard::new(gpu, a)?;
                &uploaded
            }
        };
        let result = gpu.output(rows, b.cols(), resident)?;
        let staged = gpu.stage(result.target())?;
        copy.multiply(gpu, (a, transposed), gpu.hold(b)?.view(), staged.view())?;
        gpu.store(staged.view(), result.target())?;
        drop(staged);
        Ok(result)
    };
    let cost = a.cost(b.cols(), kept.is_some()).reading([&b]);
    dispatch::run(job, cost.writing(8.0 * rows as f64 * b.cols() as f64, resident), |place| {
        match place.gpu() {
            Some(gpu) => on_gpu(&gpu),
            None => cpu::product(job, a, transposed, b).map(Array::Host),
        }
    })
}

/// For tests and training: `a' * b` as `trial` says, and the seconds that its products took.
pub fn try_out(
    job: &Job,
    a: Sparse,
    kept: &OnCard,
    b: Source,
    trial: Trial,
) -> Result<(crate::Matrix, f64)> {
    dispatch::run(job, Cost::new(Operation::Sparse, Work::default()).resident(true), |place| {
        let gpu = place.gpu().filter(|gpu| kept.is_on(gpu));
        let gpu = gpu.ok_or_else(|| Error::Unavailable("a trial needs the matrix's GPU".into()))?;
        kept.try_out(&gpu, a, b, trial)
    })
}
