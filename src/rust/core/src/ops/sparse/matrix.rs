//! A sparse matrix on the host.

use crate::backend::greatest;
use crate::data::Factor;
use crate::runtime::{Job, simd};
use gpurs_array::{Kind, Result};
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

impl<'a> Sparse<'a> {
    pub(super) fn entries(&self, col: usize) -> Range<usize> {
        self.starts[col] as usize..self.starts[col + 1] as usize
    }

    /// Its columns as those of a design, from which a source gives any part of it in full.
    pub fn columns(&self, job: &Job) -> Result<Vec<Vec<Factor<'a>>>> {
        job.require::<Factor>(self.cols, 2)?;
        job.listed((0..self.cols).map(|col| self.entries(col)).map(|entries| {
            vec![Factor::Sparse {
                indices: &self.indices[entries.clone()],
                values: &self.values[entries],
            }]
        }))
    }

    /// For each column, the sum of `term(column, value)` over all its rows.
    pub fn column_sums(
        &self,
        job: &Job,
        term: impl Fn(usize, f64) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        job.map(self.cols, 1 + self.values.len() / self.cols.max(1), |col| {
            let values = &self.values[self.entries(col)];
            simd::sum_of(values, |value| term(col, value))
                + (self.rows - values.len()) as f64 * term(col, 0.0)
        })
    }

    /// The greatest sum of absolute values in a column, or NaN if there is one.
    pub(crate) fn one_norm(&self, job: &Job) -> Result<f64> {
        Ok(greatest(self.column_sums(job, |_, value| value.abs())?.into_iter()))
    }

    /// Refuses a matrix that would lead a kernel outside its memory.
    pub fn check(&self, job: &Job) -> Result<()> {
        let malformed = |cause: &str| {
            Err(Kind::Input.error(format!("the sparse matrix is malformed: {cause}")))
        };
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
}
