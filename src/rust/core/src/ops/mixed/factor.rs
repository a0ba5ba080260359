//! The Cholesky factor of `Λ' A Λ + I`, where `A` is the cross-products.
//!
//! A level's panel takes what its children subtract from it, so that each value has one writer and
//! one order of summation. The host's threads make the sparse panels and assemble the dense block,
//! which the backend factors and keeps.

use super::layout::Layout;
use super::terms::{Small, factor_columns};
use crate::backend::{Algebra, Backend, Staging, Triangle};
use crate::data::{Matrix, Source};
use crate::runtime::lists::{each_list, places};
use gpurs_array::{Owner, Result};

pub struct Factor<'a, B: Backend> {
    pub(super) backend: &'a B,
    pub(super) layout: &'a Layout,
    /// The lower factor's sparse panels.
    pub(super) sparse: Vec<f64>,
    /// The dense block's upper factor.
    pub(super) dense: B::Matrix,
    /// Room on the host for the dense block, and later for its inverse.
    pub(super) room: Matrix,
}

/// The logarithms of the determinants of the random effects' part, and of what remains of the
/// fixed.
pub struct Determinants {
    pub random: f64,
    pub fixed: f64,
}

/// Runs `task(rows, column, values, factor)` for each multiple of some rows of a child's column
/// that is to be subtracted from a column of `level`.
#[inline(always)]
fn each_update(
    (layout, sparse): (&Layout, &[f64]),
    level: usize,
    mut task: impl FnMut(&[u32], usize, &[f64], f64),
) {
    for &(child, at) in &layout.children[level] {
        let (rows, at) = (&layout.fill.rows[child as usize], at as usize);
        for values in sparse[layout.fill.span(child as usize)].chunks_exact(rows.len()) {
            for col in 0..layout.size(level) {
                task(&rows[at..], col, &values[at..], values[at + col]);
            }
        }
    }
}

impl<'a, B: Backend> Factor<'a, B> {
    pub fn new(backend: &'a B, layout: &'a Layout) -> Result<Self> {
        let (job, order) = (backend.job(), layout.dense_effects().len());
        let (sparse, room) = (job.zeroed(layout.fill.cells(), 1)?, job.zeros(order, order)?);
        Ok(Self { backend, layout, sparse, dense: backend.matrix(order, order)?, room })
    }

    /// `None` if rounding has left the matrix without a factor.
    pub fn update(&mut self, lambdas: &[Small], products: &[f64]) -> Result<Option<Determinants>> {
        let (layout, backend, job) = (self.layout, self.backend, self.backend.job());
        let mut matrix = layout.sandwich(job, (lambdas, true), products)?;
        for level in 0..layout.order.len() {
            let diagonal = matrix[layout.cross.span(level)].iter_mut();
            diagonal.step_by(layout.cross.rows[level].len() + 1).for_each(|value| *value += 1.0);
        }
        self.factor_sparse(&matrix)?;
        let mut random = 0.0;
        for level in 0..layout.fill.rows.count() {
            let diagonal = self.sparse[layout.fill.span(level)].iter();
            random += diagonal
                .step_by(layout.fill.rows[level].len() + 1)
                .map(|root| root.ln())
                .sum::<f64>();
        }
        let (mut fixed, order) = (0.0, self.room.rows());
        if order > 0 && random.is_finite() {
            self.assemble_dense(&matrix)?;
            backend.transpose(backend.hold(self.room.source())?.view(), self.dense.view_mut())?;
            for batch in layout.full_batches() {
                let columns = self.filled_out(batch)?;
                backend.square(
                    -1.0,
                    (backend.hold(columns.source())?.view(), false),
                    1.0,
                    self.dense.view_mut(),
                )?;
            }
            if backend.cholesky(self.dense.view_mut())?.is_some() {
                return Ok(None);
            }
            let roots = backend.fetch(self.dense.view().diagonal())?;
            let (own, last) = roots.values().split_at(order - layout.fixed);
            random += own.iter().map(|root| root.ln()).sum::<f64>();
            fixed = last.iter().map(|root| root.ln()).sum();
        }
        Ok((random + fixed)
            .is_finite()
            .then_some(Determinants { random: 2.0 * random, fixed: 2.0 * fixed }))
    }

    fn factor_sparse(&mut self, matrix: &[f64]) -> Result<()> {
        let (layout, fill) = (self.layout, &self.layout.fill);
        for round in layout.rounds.windows(2) {
            let (done, own) = self.sparse.split_at_mut(fill.starts[round[0]]);
            let children = layout.children.starts[round[1]] - layout.children.starts[round[0]];
            let steps = 4 * (fill.starts[round[1]] - fill.starts[round[0]]) + 32 * children;
            let (all, own) = ((round[0]..round[1], steps), (own, |level| fill.starts[level]));
            each_list(self.backend.job(), all, own, |level, panel| {
                let (rows, given) = (&fill.rows[level], &layout.cross.rows[level]);
                panel.fill(0.0);
                let columns = matrix[layout.cross.span(level)].chunks_exact(given.len());
                for (to, from) in panel.chunks_exact_mut(rows.len()).zip(columns) {
                    places(given, rows).zip(from).for_each(|(at, &value)| to[at] = value);
                }
                each_update((layout, done), level, |part, col, values, factor| {
                    let to = &mut panel[col * rows.len()..];
                    places(part, rows).zip(values).for_each(|(at, value)| to[at] -= factor * value);
                });
                factor_columns(panel, rows.len());
            })?;
        }
        Ok(())
    }

    /// Some full columns, in all rows of the dense block.
    pub(super) fn filled_out(&self, batch: &[(usize, usize)]) -> Result<Matrix> {
        let (job, layout, sparse, order) =
            (self.backend.job(), self.layout, &self.sparse, self.room.rows());
        let mut columns = job.zeros(order, batch.len())?;
        let all = (0..batch.len(), order * batch.len());
        each_list(job, all, (columns.values_mut(), |col| col * order), |col, to| {
            layout.dense_cells(batch[col]).for_each(|(row, at)| to[row] = sparse[at]);
        })?;
        Ok(columns)
    }

    /// Sets the lower triangle of `room` to what its children leave of the dense block.
    fn assemble_dense(&mut self, matrix: &[f64]) -> Result<()> {
        let (layout, sparse, order) = (self.layout, &self.sparse[..], self.room.rows());
        let first = layout.dense_effects().start;
        let all = (layout.dense_levels(), layout.steps / 2 + order * order / 8);
        let room = (self.room.values_mut(), |level: usize| layout.firsts[level] * order);
        each_list(self.backend.job(), all, room, |level, panel| {
            let given = &layout.cross.rows[level];
            let columns = matrix[layout.cross.span(level)].chunks_exact(given.len());
            for (to, from) in panel.chunks_exact_mut(order).zip(columns) {
                to[layout.firsts[level] - first..].fill(0.0);
                given.iter().zip(from).for_each(|(&row, &value)| to[row as usize - first] = value);
            }
            each_update((layout, sparse), level, |rows, col, values, factor| {
                let to = &mut panel[col * order..][..order];
                for (&row, value) in rows.iter().zip(values) {
                    to[row as usize - first] -= factor * value;
                }
            });
        })
    }

    /// Replaces a vector of all effects by the solution of the system.
    pub fn solve(&self, values: &mut [f64]) -> Result<()> {
        let (layout, backend) = (self.layout, self.backend);
        let columns = |level: usize| {
            let rows = &layout.fill.rows[level];
            let columns = self.sparse[layout.fill.span(level)].chunks_exact(rows.len()).enumerate();
            columns.map(move |(col, column)| {
                (rows[col] as usize, column[col], rows[col + 1..].iter().zip(&column[col + 1..]))
            })
        };
        for (effect, root, below) in (0..layout.fill.rows.count()).flat_map(columns) {
            let solved = values[effect] / root;
            values[effect] = solved;
            below.for_each(|(&row, value)| values[row as usize] -= solved * value);
        }
        if let last @ [_, ..] = &mut values[layout.dense_effects()] {
            let mut solved = backend.copy(Source::column(last))?;
            for transposed in [true, false] {
                backend.substitute(
                    Triangle::Upper,
                    (self.dense.view(), transposed),
                    solved.view_mut(),
                )?;
            }
            last.copy_from_slice(backend.fetch(solved.view())?.values());
        }
        for (effect, root, below) in (0..layout.fill.rows.count()).flat_map(columns).rev() {
            let known: f64 = below.map(|(&row, value)| values[row as usize] * value).sum();
            values[effect] = (values[effect] - known) / root;
        }
        Ok(())
    }

    /// The upper factor of what remains of the fixed effects.
    pub fn of_fixed(&self) -> Result<Small> {
        let (order, fixed) = (self.room.rows(), self.layout.fixed);
        if fixed == 0 {
            return Ok(Small::zeros(0, 0));
        }
        let corner = self
            .backend
            .fetch(self.dense.view().part(order - fixed..order, order - fixed..order))?;
        Ok(Small::from_fn(
            fixed,
            fixed,
            |row, col| if row <= col { corner[(row, col)] } else { 0.0 },
        ))
    }
}
