//! A model's matrices `Z` and `X`, and all work that goes over their rows.

use super::layout::Layout;
use super::ordering::{neighbours, ordering};
use super::terms::{Small, Term, inverted, root};
use crate::backend::{Algebra, Cpu, Staging, Triangle};
use crate::data::{Matrix, Source};
use crate::runtime::Job;
use crate::runtime::lists::{Lists, each_list, map_tasks, tasks};
use crate::runtime::simd::{add_multiple, dot, prefetch};
use gpurs_array::{Owner, Result, View, ranges};

/// The transpose of `Z` in compressed columns. Its effects go term by term, and level by level.
#[derive(Clone, Copy)]
pub struct Random<'a> {
    pub terms: &'a [Term],
    pub starts: &'a [i32],
    pub effects: &'a [i32],
    pub values: &'a [f64],
}

pub struct Design {
    pub layout: Layout,
    /// Each row's effects in rising order, with their values.
    z: Lists<(u32, f64)>,
    /// The rows of each level, by the caller's number for it.
    rows_of: Lists<u32>,
    /// The transpose of a basis of `X` that is orthonormal under the prior weights, so that nearly
    /// collinear columns add no noise to a criterion. `X'` is `x_root` times it.
    x: Matrix,
    pub x_root: Small,
}

/// `X' W X` from the transpose of `X`.
fn fixed_products(job: &Job, x: View, weights: &[f64]) -> Result<Small> {
    let (cpu, count) = (Cpu(job), x.rows());
    let (mut sums, width) = (job.zeros(count, count)?, ((1 << 18) / count.max(1)).min(x.cols()));
    let mut weighted = job.zeros(count, width)?;
    for rows in ranges(x.cols(), width) {
        let mut part = weighted.view_mut().col_range(0..rows.len());
        job.each_run(part.view_mut(), |col, first, run| {
            let (row, scale) =
                (&x.column(rows.start + col)[first..], weights[rows.start + col].sqrt());
            run.iter_mut().zip(row).for_each(|(to, value)| *to = scale * value);
        })?;
        cpu.square(1.0, (part.view(), false), 1.0, sums.view_mut())?;
    }
    Ok(Small::from_fn(count, count, |row, col| sums[(row.min(col), row.max(col))]))
}

impl Design {
    /// The fixed effects are among the effects if it `solves_fixed`. `admit` may refuse a dense
    /// block of so many effects. The inner error says why the method does not suit the model.
    pub fn new(
        job: &Job,
        (random, x): (Random, Source),
        (weights, solves_fixed): (&[f64], bool),
        admit: impl Fn(usize) -> Result<()>,
    ) -> Result<std::result::Result<Self, &'static str>> {
        let (terms, count) = (random.terms, x.rows());
        let mut term_of_level = job.vector(terms.iter().map(|term| term.levels).sum())?;
        let mut level_of = job.vector(terms.iter().map(|term| term.levels * term.size).sum())?;
        for (term, index) in terms.iter().zip(0..) {
            let levels = term_of_level.len() as u32..(term_of_level.len() + term.levels) as u32;
            level_of.extend(levels.flat_map(|level| std::iter::repeat_n(level, term.size)));
            term_of_level.extend(std::iter::repeat_n(index, term.levels));
        }
        let span = |row: usize| random.starts[row] as usize..random.starts[row + 1] as usize;
        let levels_in = |row: usize| {
            let levels = random.effects[span(row)].iter().map(|&effect| level_of[effect as usize]);
            let mut last = u32::MAX;
            levels.filter(move |&level| std::mem::replace(&mut last, level) != level)
        };
        let rows_of = Lists::grouped(job, term_of_level.len(), || {
            (0..count).flat_map(|row| levels_in(row).map(move |level| (level as usize, row as u32)))
        })?;
        let graph = neighbours(job, &rows_of, levels_in)?;
        let Some(order) = ordering(job, &graph, &term_of_level)? else {
            return Ok(Err("its levels form many large groups"));
        };
        let fixed = if solves_fixed { x.cols() } else { 0 };
        let dense = &order.order[order.rounds[order.rounds.len() - 1]..];
        let sizes = dense.iter().map(|&level| terms[term_of_level[level as usize] as usize].size);
        admit(fixed + sizes.sum::<usize>())?;
        let layout = Layout::new(job, (terms, &term_of_level), fixed, &graph, order)?;

        let mut z = Lists::of_lengths(job, (0..count).map(|row| span(row).len()))?;
        let all = (0..count, 4 * z.items.len());
        each_list(job, all, (&mut z.items, |row| z.starts[row]), |row, own: &mut [(u32, f64)]| {
            for (to, at) in own.iter_mut().zip(span(row)) {
                *to = (layout.place_of[random.effects[at] as usize], random.values[at]);
            }
            own.sort_unstable_by_key(|entry| entry.0);
        })?;

        let cpu = Cpu(job);
        let mut x =
            if x.cols() == 0 { job.zeros(0, count)? } else { cpu.transposed(cpu.hold(x)?.view())? };
        let x_root = root(fixed_products(job, x.view(), weights)?);
        if !x_root.iter().all(|value| value.is_finite()) {
            return Ok(Err("its fixed effects are collinear"));
        }
        let upper = x_root.transpose();
        let upper = View::new(upper.as_slice(), x.rows(), x.rows());
        cpu.substitute(Triangle::Upper, (upper, true), x.view_mut())?;
        Ok(Ok(Self { layout, z, rows_of, x, x_root }))
    }

    pub fn rows(&self) -> usize {
        self.z.count()
    }

    /// The steps of a pass over the rows.
    pub fn steps(&self) -> usize {
        4 * self.z.items.len() + self.x.values().len()
    }

    /// The coefficients of `X`, from those of its basis.
    pub fn coefficients(&self, of_basis: &[f64]) -> Vec<f64> {
        let of_basis = Small::from_column_slice(of_basis.len(), 1, of_basis);
        inverted(&self.x_root).tr_mul(&of_basis).as_slice().into()
    }

    /// A value for each row.
    pub fn map_rows(&self, job: &Job, value: impl Fn(usize) -> f64 + Sync) -> Result<Vec<f64>> {
        let mut values = job.zeroed(self.rows(), 1)?;
        job.each_chunk(&mut values, 1 << 13, |first, run| {
            run.iter_mut().zip(first..).for_each(|(to, row)| *to = value(row));
        })?;
        Ok(values)
    }

    /// A row of the basis of `X` times its coefficients.
    #[inline(always)]
    pub fn fixed_part(&self, row: usize, coefficients: &[f64]) -> f64 {
        dot(&self.x.column(row)[..coefficients.len()], coefficients)
    }

    /// A row times all effects.
    #[inline(always)]
    pub fn predictor(&self, row: usize, effects: &[f64]) -> f64 {
        let random = self.z[row].iter().map(|&(effect, value)| value * effects[effect as usize]);
        random.sum::<f64>() + self.fixed_part(row, &effects[self.layout.random..])
    }

    /// The sums of `len` values over the rows, to which `add(row, sums)` adds a row's share.
    fn row_sums(
        &self,
        job: &Job,
        len: usize,
        add: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let steps = self.steps().min((self.steps() / (8 * len.max(1))) << 14);
        let parts = map_tasks(job, tasks(0..self.rows(), steps), |worker, rows| {
            let mut sums = worker.filled(0.0, len)?;
            worker.paced(rows).for_each(|row| add(row, &mut sums));
            Ok(sums)
        })?;
        let mut sums = job.filled(0.0, len)?;
        parts.iter().for_each(|part| add_multiple(&mut sums, 1.0, part));
        Ok(sums)
    }

    /// The products of a vector with the columns of the basis of `X`.
    pub fn fixed_sums(&self, job: &Job, value: impl Fn(usize) -> f64 + Sync) -> Result<Vec<f64>> {
        self.row_sums(job, self.x.rows(), |row, sums| {
            add_multiple(sums, value(row), self.x.column(row))
        })
    }

    /// The same for the columns of all effects.
    pub fn sums(&self, job: &Job, value: impl Fn(usize) -> f64 + Sync) -> Result<Vec<f64>> {
        self.row_sums(job, self.layout.effects(), |row, sums| {
            let (value, (random, fixed)) = (value(row), sums.split_at_mut(self.layout.random));
            self.z[row].iter().for_each(|&(effect, z)| random[effect as usize] += value * z);
            add_multiple(fixed, value, self.x.column(row));
        })
    }

    /// The weighted cross-products of those columns.
    pub fn cross_products(&self, job: &Job, weights: &[f64]) -> Result<Vec<f64>> {
        let layout = &self.layout;
        let mut products = job.zeroed(layout.cross.cells(), 1)?;
        let of_fixed = fixed_products(job, self.x.view().row_range(0..layout.fixed), weights)?;
        layout.cross.each(job, (&mut products, 4 * self.steps()), |level, rows, panel| {
            let (first, len) = (layout.firsts[level], rows.len());
            let Some(&given) = layout.order.get(level) else {
                let col = first - layout.random;
                return panel.copy_from_slice(&of_fixed.column(col).as_slice()[col..]);
            };
            let (own, end) = (&self.rows_of[given as usize], layout.firsts[level + 1] as u32);
            for (next, &row) in (8..).zip(own) {
                if let Some(&ahead) = own.get(next) {
                    prefetch(&self.z.starts[ahead as usize]);
                    prefetch(&weights[ahead as usize]);
                    prefetch(self.z[own[next - 4] as usize].as_ptr());
                }
                let (entries, weight) = (&self.z[row as usize], weights[row as usize]);
                let entries =
                    &entries[entries.iter().take_while(|entry| entry.0 < first as u32).count()..];
                let mine = &entries[..entries.iter().take_while(|entry| entry.0 < end).count()];
                for &(effect, value) in entries {
                    let at =
                        if effect < end { effect as usize - first } else { place(rows, effect) };
                    for &(col, z) in mine {
                        panel[(col as usize - first) * len + at] += weight * z * value;
                    }
                }
                for &(col, z) in mine {
                    let column =
                        &mut panel[(col as usize - first) * len..][len - layout.fixed..len];
                    add_multiple(column, weight * z, self.x.column(row as usize));
                }
            }
        })?;
        Ok(products)
    }

    /// `z' C z` for a row `z` of `Z`, where `C` has the pattern of the cross-products.
    #[inline(always)]
    pub fn quadratic_form(&self, row: usize, matrix: &[f64]) -> f64 {
        let (layout, entries, mut sum) = (&self.layout, &self.z[row], 0.0);
        for (at, &(col, z)) in entries.iter().enumerate() {
            let level = layout.level_of[col as usize] as usize;
            let (rows, own) = (&layout.cross.rows[level], col as usize - layout.firsts[level]);
            let column = &matrix[layout.cross.starts[level] + own * rows.len()..];
            let later = entries[at + 1..]
                .iter()
                .map(|&(effect, value)| value * column[place(rows, effect)]);
            sum += z * (z * column[own] + 2.0 * later.sum::<f64>());
        }
        sum
    }
}

/// That of one of a panel's rows. Where no level is missing, the last rows are consecutive.
#[inline(always)]
fn place(rows: &[u32], effect: u32) -> usize {
    let guess = (rows.len() - 1).wrapping_sub((rows[rows.len() - 1] - effect) as usize);
    if rows.get(guess) == Some(&effect) { guess } else { rows.partition_point(|&row| row < effect) }
}
