//! Where the values of a model's symmetric matrices lie.
//!
//! Effects are numbered in the order of elimination, and the fixed effects come last, each as a
//! level of its own. A level has a panel: a column for each of its effects, whose rows are its own
//! effects and then those of its later neighbours.

use super::ordering::{Graph, Ordering};
use super::terms::{Small, Term, multiply};
use crate::runtime::Job;
use crate::runtime::lists::{Lists, each_list, running_totals};
use gpurs_array::Result;
use std::ops::Range;

/// A column of the factor is full if it has one in so many of the dense block's rows, and this
/// many.
const FULL_SHARE: usize = 6;
const LEAST_FULL: usize = 16;

/// The panels of the first levels, or of all.
pub struct Pattern {
    pub rows: Lists<u32>,
    /// Where each panel's values begin, and where the last end.
    pub starts: Vec<usize>,
}

impl Pattern {
    pub fn cells(&self) -> usize {
        self.starts[self.rows.count()]
    }

    #[inline(always)]
    pub fn span(&self, level: usize) -> Range<usize> {
        self.starts[level]..self.starts[level + 1]
    }

    /// Runs `task(level, rows, values)` on every panel, which takes so many `steps` in all.
    pub fn each(
        &self,
        job: &Job,
        (values, steps): (&mut [f64], usize),
        task: impl Fn(usize, &[u32], &mut [f64]) + Sync,
    ) -> Result<()> {
        let all = (0..self.rows.count(), steps);
        each_list(job, all, (values, |level| self.starts[level]), |level, values| {
            task(level, &self.rows[level], values);
        })
    }
}

pub struct Layout {
    pub terms: Vec<Term>,
    /// The numbers of random effects, and of fixed ones.
    pub random: usize,
    pub fixed: usize,
    /// The caller's number for each level of the terms.
    pub order: Vec<u32>,
    /// Each level's first effect, and the number of effects.
    pub firsts: Vec<usize>,
    /// Each effect's level and term. That of the fixed effects is the one after the last.
    pub level_of: Vec<u32>,
    pub term_of: Vec<u32>,
    /// Our number for each of the caller's effects.
    pub place_of: Vec<u32>,
    /// Where each round's levels begin, and where the dense block's do.
    pub rounds: Vec<usize>,
    /// That of the cross-products, and that of their factor outside the dense block.
    pub cross: Pattern,
    pub fill: Pattern,
    /// The place in each panel of the factor at which its rows of the dense block begin.
    pub dense_from: Vec<usize>,
    /// The level and first value of each of its columns that has so many of those rows that the
    /// backend takes it, with zeros for the others.
    pub full_columns: Vec<(usize, usize)>,
    /// For each level, the panels that have its rows, and the first of those rows. A level of the
    /// dense block has none with full columns.
    pub children: Lists<(u32, u32)>,
    /// The steps that the factor takes outside the dense block.
    pub steps: usize,
}

impl Layout {
    /// `term_of_level` and both graphs go by the caller's numbers.
    pub fn new(
        job: &Job,
        (terms, term_of_level): (&[Term], &[u32]),
        fixed: usize,
        graph: &Graph,
        Ordering { order, rounds, fill }: Ordering,
    ) -> Result<Self> {
        let (count, fixed_term) = (order.len(), terms.len() as u32);
        let term =
            |level: usize| order.get(level).map_or(fixed_term, |&at| term_of_level[at as usize]);
        let size = |level: usize| terms.get(term(level) as usize).map_or(1, |term| term.size);
        let firsts = running_totals(job, (0..count + fixed).map(size))?;
        let (random, effects) = (firsts[count], firsts[count + fixed]);
        let mut level_of = job.vector(effects)?;
        (0..count + fixed).for_each(|level| level_of.resize(firsts[level + 1], level as u32));
        let term_of = job.listed(level_of.iter().map(|&level| term(level as usize)))?;
        let mut rank = job.filled(0, count)?;
        order.iter().enumerate().for_each(|(level, &at)| rank[at as usize] = level);
        let effects_of = |level: usize| firsts[level] as u32..firsts[level + 1] as u32;
        let mut place_of = job.vector(random)?;
        place_of.extend(rank.iter().flat_map(|&level| effects_of(level)));

        let pattern = |graph: &Graph, levels: usize| -> Result<Pattern> {
            let rows_of = |level: usize| {
                let neighbours = order.get(level).map_or(&[][..], |&at| &graph[at as usize]);
                let later = neighbours.iter().map(|&at| rank[at as usize]);
                let later = later.filter(move |&other| other > level).chain([level]);
                later
                    .flat_map(effects_of)
                    .chain(firsts[level + 1].max(random) as u32..effects as u32)
            };
            let lengths = job.map(levels, 64, |level| rows_of(level).count())?;
            let mut rows = Lists::of_lengths(job, lengths.iter().copied())?;
            let all = (0..levels, 16 * rows.items.len());
            each_list(job, all, (&mut rows.items, |level| rows.starts[level]), |level, own| {
                own.iter_mut().zip(rows_of(level)).for_each(|(to, row)| *to = row);
                own.sort_unstable();
            })?;
            let cells = (0..levels).map(|level| lengths[level] * size(level));
            Ok(Pattern { rows, starts: running_totals(job, cells)? })
        };
        let sparse = rounds[rounds.len() - 1];
        let (cross, fill) = (pattern(graph, count + fixed)?, pattern(&fill, sparse)?);
        let dense_from = job.map(sparse, 16, |level| {
            fill.rows[level].partition_point(|&row| (row as usize) < firsts[sparse])
        })?;
        let least_full = LEAST_FULL.max((effects - firsts[sparse]) / FULL_SHARE);
        let is_full = |level: usize| fill.rows[level].len() - dense_from[level] >= least_full;
        let listed_rows =
            |level: usize| if is_full(level) { dense_from[level] } else { fill.rows[level].len() };
        let mut full_columns =
            job.vector((0..sparse).filter(|&level| is_full(level)).map(size).sum())?;
        for level in (0..sparse).filter(|&level| is_full(level)) {
            full_columns.extend(
                fill.span(level).step_by(fill.rows[level].len()).map(|start| (level, start)),
            );
        }
        let children = Lists::grouped(job, count + fixed, || {
            let (fill, firsts, level_of) = (&fill, &firsts, &level_of);
            (0..sparse).flat_map(move |child| {
                let rows = fill.rows[child][..listed_rows(child)].iter().zip(0..).skip(size(child));
                rows.filter_map(move |(&row, at)| {
                    let level = level_of[row as usize] as usize;
                    (firsts[level] == row as usize).then_some((level, (child as u32, at)))
                })
            })
        })?;
        let steps = (0..sparse).map(|level| fill.span(level).len() * (8 + listed_rows(level)));
        let (steps, terms) = (steps.sum(), terms.to_vec());
        Ok(Self {
            terms,
            random,
            fixed,
            order,
            firsts,
            level_of,
            term_of,
            place_of,
            rounds,
            cross,
            fill,
            dense_from,
            full_columns,
            children,
            steps,
        })
    }

    pub fn effects(&self) -> usize {
        self.random + self.fixed
    }

    #[inline(always)]
    pub fn size(&self, level: usize) -> usize {
        self.firsts[level + 1] - self.firsts[level]
    }

    #[inline(always)]
    pub fn term(&self, level: usize) -> usize {
        self.term_of[self.firsts[level]] as usize
    }

    pub fn dense_levels(&self) -> Range<usize> {
        self.fill.rows.count()..self.firsts.len() - 1
    }

    pub fn dense_effects(&self) -> Range<usize> {
        self.firsts[self.fill.rows.count()]..self.effects()
    }

    /// The full columns, in batches that fit the cache.
    pub fn full_batches(&self) -> impl Iterator<Item = &[(usize, usize)]> {
        self.full_columns.chunks(((1 << 20) / self.dense_effects().len().max(1)).max(512))
    }

    /// The row of the dense block and the place among the factor's values, for each value of a
    /// column that lies in that block.
    #[inline(always)]
    pub fn dense_cells(
        &self,
        (level, start): (usize, usize),
    ) -> impl Iterator<Item = (usize, usize)> {
        let (from, first) = (self.dense_from[level], self.dense_effects().start);
        self.fill.rows[level][from..]
            .iter()
            .map(move |&row| row as usize - first)
            .zip(start + from..)
    }

    /// The place among these rows at which each level begins, with its term.
    #[inline(always)]
    pub fn blocks<'a>(
        &'a self,
        lambdas: &'a [Small],
        rows: &'a [u32],
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (at, term) = (next, self.term_of[*rows.get(next)? as usize] as usize);
            next += lambdas[term].nrows();
            Some((at, term))
        })
    }

    /// Multiplies a vector of all effects by `Λ`, or by its transpose.
    pub fn multiply(&self, lambdas: &[Small], transposed: bool, values: &mut [f64]) {
        for level in 0..self.order.len() {
            multiply(&lambdas[self.term(level)], transposed, &mut values[self.firsts[level]..], 1);
        }
    }

    /// The same for each column of a panel.
    #[inline(always)]
    pub fn multiply_columns(
        &self,
        (lambdas, transposed): (&[Small], bool),
        rows: &[u32],
        panel: &mut [f64],
    ) {
        for (at, term) in self.blocks(lambdas, rows) {
            for start in (at..panel.len()).step_by(rows.len()) {
                multiply(&lambdas[term], transposed, &mut panel[start..], 1);
            }
        }
    }

    /// `Λ A Λ'` or `Λ' A Λ`, for a matrix in the pattern of the cross-products.
    pub fn sandwich(&self, job: &Job, by: (&[Small], bool), matrix: &[f64]) -> Result<Vec<f64>> {
        let mut result = job.zeroed(matrix.len(), 1)?;
        self.cross.each(job, (&mut result, 4 * matrix.len()), |level, rows, panel| {
            panel.copy_from_slice(&matrix[self.cross.span(level)]);
            self.multiply_columns(by, rows, panel);
            let lambda = &by.0[self.term(level)];
            (0..rows.len()).for_each(|row| multiply(lambda, by.1, &mut panel[row..], rows.len()));
        })?;
        Ok(result)
    }

    /// A level's own block of such a matrix, column by column.
    pub fn own_block<'a>(
        &self,
        level: usize,
        matrix: &'a [f64],
    ) -> impl Iterator<Item = &'a f64> + use<'a> {
        let (len, size) = (self.cross.rows[level].len(), self.size(level));
        matrix[self.cross.span(level)].chunks(len).flat_map(move |column| &column[..size])
    }

    /// A matrix of zeros for each term.
    pub fn term_sums(&self) -> Vec<Small> {
        self.terms.iter().map(|term| Small::zeros(term.size, term.size)).collect()
    }

    /// Adds `factor` times the outer product of each level's part of two vectors to its term's sum.
    pub fn add_outer(&self, sums: &mut [Small], factor: f64, left: &[f64], right: &[f64]) {
        for level in 0..self.order.len() {
            let (own, sum) =
                (self.firsts[level]..self.firsts[level + 1], &mut sums[self.term(level)]);
            let products = right[own.clone()]
                .iter()
                .flat_map(|r| left[own.clone()].iter().map(move |l| l * r));
            sum.as_mut_slice()
                .iter_mut()
                .zip(products)
                .for_each(|(to, product)| *to += factor * product);
        }
    }
}
