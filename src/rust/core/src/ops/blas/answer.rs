//! What a call is to write to its operands, kept apart from them until all of it is there.

use super::operands::{Part, Stored};
use crate::backend::{Backend, Ref, Staging, greatest};
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::{Owner, Result};
use std::time::Instant;

/// Sets a part of `to` to `alpha * values + beta * to`. With a `beta` of zero, `to` is not read.
pub struct Update {
    pub values: Matrix,
    pub to: Stored,
    pub part: Part,
    pub alpha: f64,
    pub beta: f64,
    /// Whether every right method gives these values. Signs and pivots may differ.
    pub is_unique: bool,
}

impl Update {
    pub fn new(values: Matrix, to: Stored) -> Self {
        assert_eq!(values.shape(), (to.rows, to.cols), "an update of another shape");
        Self { values, to, part: Part::Whole, alpha: 1.0, beta: 0.0, is_unique: true }
    }

    pub fn of_column(values: Vec<f64>, to: Stored) -> Self {
        Self::new(Matrix::from_vec(values, to.rows, 1), to)
    }

    /// From a backend's values, or their transpose. `None` unless all are finite: how others spread
    /// is a matter of the library.
    pub fn fetch<B: Backend>(
        backend: &B,
        (from, transposed): (Ref<B>, bool),
        to: Stored,
    ) -> Result<Option<Self>> {
        if !backend.one_norm(from)?.is_finite() {
            return Ok(None);
        }
        let turned = transposed.then(|| backend.transposed(from)).transpose()?;
        let values = backend.fetch_result(turned.as_ref().map_or(from, Owner::view))?;
        Ok(Some(Self::new(values, to)))
    }

    pub fn arbitrary(self) -> Self {
        Self { is_unique: false, ..self }
    }

    fn combine(alpha: f64, value: f64, beta: f64, old: &f64) -> f64 {
        if beta == 0.0 { alpha * value } else { alpha * value + beta * old }
    }

    fn write(&self, job: &Job) -> Result<()> {
        let (values, part, alpha, beta) = (&self.values, self.part, self.alpha, self.beta);
        // SAFETY: it is an output, and the call has finished reading.
        job.each_run(unsafe { self.to.view_mut() }, |col, first, run| {
            let rows = part.within(col, first..first + run.len());
            let cells = run[rows.start - first..].iter_mut().zip(&values.column(col)[rows]);
            cells.for_each(|(to, &value)| *to = Self::combine(alpha, value, beta, to));
        })
    }

    /// Takes in the old values, which may then change.
    fn settle(&mut self) {
        for (col, column) in self.values.view_mut().columns_mut().enumerate() {
            for (value, old) in column.iter_mut().zip(self.to.view().column(col)) {
                *value = Self::combine(self.alpha, *value, self.beta, old);
            }
        }
        (self.alpha, self.beta) = (1.0, 0.0);
    }

    /// The largest difference from what is stored, relative to the largest value or to `size`.
    fn difference(&self, size: f64) -> f64 {
        let pairs = || {
            (0..self.to.cols).flat_map(|col| {
                let rows = self.part.within(col, 0..self.to.rows);
                self.values.column(col)[rows.clone()].iter().zip(&self.to.view().column(col)[rows])
            })
        };
        let known = || pairs().filter(|(ours, theirs)| ours.is_finite() || theirs.is_finite());
        let gap = greatest(known().map(|(ours, theirs)| (ours - theirs).abs()));
        let size = greatest(known().map(|(ours, _)| ours.abs())).max(size);
        match gap / size {
            _ if gap == 0.0 => 0.0,
            relative if relative.is_nan() => f64::INFINITY,
            relative => relative,
        }
    }
}

#[derive(Default)]
pub struct Answer {
    pub updates: Vec<Update>,
    /// Integers, and where they belong.
    pub integers: Vec<(*mut i32, Vec<i32>)>,
    /// The factors of a product. It may cancel to rounding noise, so it is judged beside these.
    pub factors: Vec<(Stored, Part)>,
}

impl Answer {
    pub fn of(updates: impl IntoIterator<Item = Update>) -> Self {
        Self { updates: updates.into_iter().collect(), ..Self::default() }
    }

    pub fn write(&self, job: &Job) -> Result<()> {
        for (to, values) in &self.integers {
            // SAFETY: the routine documents room for so many.
            unsafe { to.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        }
        self.updates.iter().try_for_each(|update| update.write(job))
    }

    /// Runs the `original` routine, and gives its seconds and the largest relative difference.
    pub fn compare(&mut self, original: impl FnOnce()) -> [f64; 2] {
        let largest = |(x, part): &(Stored, Part)| {
            let cells =
                (0..x.cols).flat_map(|col| &x.view().column(col)[part.within(col, 0..x.rows)]);
            greatest(cells.map(|value| value.abs()))
        };
        let size = self.factors.iter().map(largest).reduce(|a, b| a * b).unwrap_or(0.0);
        self.updates.iter_mut().for_each(Update::settle);
        let began = Instant::now();
        original();
        let seconds = began.elapsed().as_secs_f64();
        let unique = self.updates.iter().filter(|update| update.is_unique);
        [seconds, greatest(unique.map(|update| update.difference(size)))]
    }
}
