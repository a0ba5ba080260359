//! The values of the inverse that lie in the factor's pattern, and the derivative of the
//! log-determinant from them.
//!
//! By Takahashi's recurrence, a panel of the inverse follows from the same panel of the factor and
//! from the inverse among the panel's other rows. So the rounds are taken backwards, from the dense
//! block.

use super::factor::Factor;
use super::layout::Layout;
use super::terms::{Small, multiply};
use crate::backend::{Algebra, Backend, Staging};
use crate::data::Target;
use crate::ops::cholesky::invert;
use crate::runtime::Job;
use crate::runtime::lists::{each_list, map_tasks, places, tasks};
use crate::runtime::simd::{add_multiple, dot};
use gpurs_array::{Owner, Result};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sum of each value times what `column` has at its row, where the first is row `first`.
#[inline(always)]
fn gathered_dot(column: &[f64], first: usize, rows: &[u32], values: &[f64]) -> f64 {
    let product = |row: u32, value: f64| column[row as usize - first] * value;
    let ((rows, last_rows), (values, last)) = (rows.as_chunks::<4>(), values.as_chunks::<4>());
    let mut parts = [0.0; 4];
    for (rows, values) in rows.iter().zip(values) {
        (0..4).for_each(|lane| parts[lane] += product(rows[lane], values[lane]));
    }
    last_rows
        .iter()
        .zip(last)
        .fold(parts.iter().sum(), |sum, (&row, &value)| sum + product(row, value))
}

/// Turns the product of the later levels' inverse and the `factor`'s panel into the inverse's
/// panel.
fn finish_panel(panel: &mut [f64], factor: &[f64], size: usize) {
    let len = panel.len() / size;
    for col in (0..size).rev() {
        let (own, later) = panel[col * len..].split_at_mut(len);
        let (root, below) = (factor[col * len + col], &factor[col * len..][col + 1..len]);
        for (other, at) in later.chunks_exact_mut(len).zip(col + 1..) {
            add_multiple(&mut own[size..], below[at - col - 1], &other[size..]);
            own[at] = dot(&other[col + 1..], below);
            other[col] = -own[at] / root;
        }
        own[col + 1..].iter_mut().for_each(|value| *value /= -root);
        own[col] = (1.0 / root - dot(&own[col + 1..], below)) / root;
    }
}

impl<B: Backend> Factor<'_, B> {
    /// The inverse in the pattern of the cross-products. Unless it is `with_fixed`, it is that of
    /// the random effects alone, and zero elsewhere.
    pub fn inverse(&mut self, with_fixed: bool) -> Result<Vec<f64>> {
        let (layout, job, order) = (self.layout, self.backend.job(), self.room.rows());
        let kept = if with_fixed { order } else { order - layout.fixed };
        if kept > 0 {
            let target = Target::Host(self.room.view_mut().part(0..kept, 0..kept));
            let factor = self.dense.view().part(0..kept, 0..kept);
            invert(self.backend, factor, target)?;
        }
        (0..order).for_each(|col| {
            self.room.column_mut(col)[if col < kept { kept } else { 0 }..].fill(0.0)
        });
        let (sparse, room, first) =
            (self.sparse_inverse()?, &self.room, layout.dense_effects().start);
        let mut inverse = job.zeroed(layout.cross.cells(), 1)?;
        layout.cross.each(
            job,
            (&mut inverse, 2 * layout.cross.cells()),
            |level, rows, panel| {
                for (col, to) in panel.chunks_exact_mut(rows.len()).enumerate() {
                    if level < layout.fill.rows.count() {
                        let whole = &layout.fill.rows[level];
                        let from = &sparse[layout.fill.starts[level] + col * whole.len()..];
                        to.iter_mut().zip(places(rows, whole)).for_each(|(to, at)| *to = from[at]);
                    } else {
                        let from = room.column(layout.firsts[level] + col - first);
                        to.iter_mut()
                            .zip(rows)
                            .for_each(|(to, &row)| *to = from[row as usize - first]);
                    }
                }
            },
        )?;
        Ok(inverse)
    }

    /// The dense block's inverse times each sparse panel's rows of it. A column of the block serves
    /// all its children while it is in the cache.
    fn dense_products(&self) -> Result<Vec<f64>> {
        let (layout, job, fill) = (self.layout, self.backend.job(), &self.layout.fill);
        let (sparse, room, first) = (&self.sparse, &self.room, layout.dense_effects().start);
        let products = job.listed((0..fill.cells()).map(|_| AtomicU64::new(0)))?;
        job.each(tasks(layout.dense_levels(), layout.steps).into_iter(), |worker, levels| {
            for level in levels {
                for &(child, at) in &layout.children[level] {
                    let (rows, skipped) =
                        (&fill.rows[child as usize], layout.dense_from[child as usize]);
                    for start in fill.span(child as usize).step_by(rows.len()) {
                        let values = &sparse[start..][skipped..rows.len()];
                        for own in 0..layout.size(level) {
                            let column = room.column(layout.firsts[level] + own - first);
                            let product = gathered_dot(column, first, &rows[skipped..], values);
                            products[start + at as usize + own].store(product.to_bits(), Relaxed);
                        }
                    }
                }
                worker.check()?;
            }
            Ok(())
        })?;
        if !layout.full_columns.is_empty() {
            let (backend, inverse) = (self.backend, self.backend.hold(room.source())?);
            for batch in layout.full_batches() {
                let (columns, mut found) =
                    (self.filled_out(batch)?, job.zeros(room.rows(), batch.len())?);
                let columns = backend.hold(columns.source())?;
                backend.write(found.target(), |to| {
                    backend.multiply(1.0, (inverse.view(), false), (columns.view(), false), 0.0, to)
                })?;
                job.map(batch.len(), room.rows(), |col| {
                    let (found, cells) = (found.column(col), layout.dense_cells(batch[col]));
                    cells.for_each(|(row, at)| products[at].store(found[row].to_bits(), Relaxed));
                })?;
            }
        }
        job.listed(products.into_iter().map(|bits| f64::from_bits(bits.into_inner())))
    }

    fn sparse_inverse(&self) -> Result<Vec<f64>> {
        let (layout, fill, sparse) = (self.layout, &self.layout.fill, &self.sparse);
        let (mut inverse, first) = (self.dense_products()?, layout.dense_effects().start);
        for round in layout.rounds.windows(2).rev() {
            let (start, end) = (fill.starts[round[0]], fill.starts[round[1]]);
            let (own, done) = inverse[start..].split_at_mut(end - start);
            let (all, own) =
                ((round[0]..round[1], 8 * (end - start)), (own, |level| fill.starts[level]));
            each_list(self.backend.job(), all, own, |level, panel| {
                let (rows, factor, size) =
                    (&fill.rows[level], &sparse[fill.span(level)], layout.size(level));
                for at in (size..rows.len()).take_while(|&at| (rows[at] as usize) < first) {
                    let parent = layout.level_of[rows[at] as usize] as usize;
                    let (whole, col) =
                        (&fill.rows[parent], rows[at] as usize - layout.firsts[parent]);
                    let column = &done[fill.starts[parent] - end + col * whole.len()..];
                    for (to, from) in
                        panel.chunks_exact_mut(rows.len()).zip(factor.chunks_exact(rows.len()))
                    {
                        let mut sum = column[col] * from[at];
                        for (row, place) in (at + 1..).zip(places(&rows[at + 1..], whole)) {
                            to[row] += column[place] * from[at];
                            sum += column[place] * from[row];
                        }
                        to[at] += sum;
                    }
                }
                finish_panel(panel, factor, size);
            })?;
        }
        Ok(inverse)
    }
}

/// Half the derivative of the log-determinant by each term's `Λ`. It is the sum of the levels' own
/// blocks of `A Λ S`, where `S` is the `inverse`.
pub fn determinant_slopes(
    job: &Job,
    (layout, lambdas): (&Layout, &[Small]),
    products: &[f64],
    inverse: &[f64],
) -> Result<Vec<Small>> {
    let parts = tasks(0..layout.order.len(), 8 * products.len());
    let parts = map_tasks(job, parts, |worker, levels| {
        let (mut sums, mut scaled) = (layout.term_sums(), Vec::new());
        for level in levels {
            let (rows, span) = (&layout.cross.rows[level], layout.cross.span(level));
            let (a, s, len, size) =
                (&products[span.clone()], &inverse[span], rows.len(), layout.size(level));
            scaled.clear();
            worker.reserve(&mut scaled, s.len())?;
            scaled.extend_from_slice(s);
            layout.multiply_columns((lambdas, false), rows, &mut scaled);
            let own = scaled
                .chunks_exact(len)
                .flat_map(|right| a.chunks_exact(len).map(|left| dot(left, right)));
            sums[layout.term(level)]
                .as_mut_slice()
                .iter_mut()
                .zip(own)
                .for_each(|(to, sum)| *to += sum);

            scaled.copy_from_slice(a);
            let lambda = &lambdas[layout.term(level)];
            (size..len).for_each(|row| multiply(lambda, true, &mut scaled[row..], len));
            for (at, term) in layout.blocks(lambdas, &rows[..len - layout.fixed]).skip(1) {
                let other = lambdas[term].nrows();
                for (j, column) in sums[term].as_mut_slice().chunks_exact_mut(other).enumerate() {
                    for start in (0..size).map(|col| col * len + at) {
                        add_multiple(column, s[start + j], &scaled[start..]);
                    }
                }
            }
        }
        Ok(sums)
    })?;
    let mut sums = layout.term_sums();
    parts.iter().for_each(|part| sums.iter_mut().zip(part).for_each(|(to, sum)| *to += sum));
    Ok(sums)
}
