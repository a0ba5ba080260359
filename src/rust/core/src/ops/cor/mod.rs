//! Correlations as R's `cor` gives them, and their t statistics and numbers of rows.

mod deviations;
#[cfg(test)]
mod tests;

use super::cov::{Columns, Method, Request, each_shared, length};
use super::pairs::formula::CONSTANT;
use super::pairs::update;
use super::product::product;
use super::ranks::{self, Statistic};
use crate::data::{Factor, Matrix, Source};
use crate::runtime::{Job, simd};
use deviations::deviations;
use gpurs_array::{NA, Owner, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Correlations {
    pub coefficients: Matrix,
    /// Some coefficient is NA because a column does not vary.
    pub met_constant: bool,
}

pub fn cor(job: &Job, request: Request) -> Result<Correlations> {
    let (Request { method, pairwise, single, .. }, (rows, cols)) = (request, request.shape());
    if request.x.rows() < 2 || rows * cols == 0 {
        return Ok(Correlations {
            coefficients: job.repeated(NA, rows, cols)?,
            met_constant: false,
        });
    }
    request.with_columns(job, |columns| {
        let (by_pair, [x, y]) = (pairwise && columns.has_gaps(), columns.sides());
        let has_loops = method == Method::Pearson && columns.needs_loops(single);
        if by_pair || (pairwise && has_loops) {
            let other = request.y.and(Some(y.source));
            let found = match method {
                Method::Kendall => ranks::of_pairs(job, x.source, other, Statistic::Kendall)?,
                Method::Spearman => ranks::of_pairs(job, x.source, other, Statistic::Spearman)?,
                Method::Pearson if has_loops => columns.pairwise_correlations(job)?,
                Method::Pearson => columns.pairwise_by_products(job, true)?,
            };
            return from_pairs(job, columns, found);
        }
        // R has other formulas for one set of columns and for two, or for pairs taken one by one.
        let is_one_set = columns.is_symmetric() && !pairwise;
        let is_rounded = method == Method::Pearson && !has_loops;
        let found = match method {
            _ if is_rounded => {
                columns.products(job, |of| [of.centre, length(of)], single, false)?.into_host()
            }
            Method::Pearson => columns.by_loops(job, false, false)?.into_host(),
            _ => request.of_ranks(job, columns)?,
        };
        let (of_x, of_y) = columns.map(|side| match () {
            () if is_rounded => {
                job.listed(side.moments.iter().map(|of| f64::from(of.squares > 0.0)))
            }
            () if is_one_set => job.listed((0..rows).map(|col| found[(col, col)].sqrt())),
            () => deviations(job, side, method),
        })?;
        let mut found =
            scaled(job, columns, found, [&of_x, of_y.as_ref().unwrap_or(&of_x)], is_one_set)?;
        if is_one_set || (is_rounded && columns.is_symmetric()) {
            for col in (0..rows).filter(|&col| is_one_set || of_x[col] > 0.0) {
                found.coefficients[(col, col)] = 1.0;
            }
        }
        Ok(found)
    })
}

/// Covariances of all the rows, divided by their columns' `deviations`.
fn scaled(
    job: &Job,
    columns: &Columns,
    mut coefficients: Matrix,
    deviations: [&[f64]; 2],
    is_one_set: bool,
) -> Result<Correlations> {
    // For each side: the columns without missing values that vary, and those that do not.
    let [x, y] = [0, 1].map(|k| {
        let (side, deviations) = (columns.sides()[k], deviations[k].iter().enumerate());
        job.listed(deviations.map(|(col, &by)| (!side.has_gaps(col)).then_some(by != 0.0)))
    });
    let (x, y) = (x?, y?);
    let unusable = job.listed((0..x.len()).filter(|&row| x[row] != Some(true)))?;
    job.each_run(coefficients.view_mut(), |col, first, run| {
        if y[col] != Some(true) {
            return run.fill(NA);
        }
        simd::vectorised(
            #[inline(always)]
            || {
                for (r, by) in run.iter_mut().zip(&deviations[0][first..]) {
                    *r = (*r / (by * deviations[1][col])).clamp(-1.0, 1.0);
                }
            },
        );
        let from = |row: usize| unusable.partition_point(|&other| other < row);
        unusable[from(first)..from(first + run.len())].iter().for_each(|row| run[row - first] = NA);
    })?;
    let met_constant = match is_one_set {
        // R looks at each column without missing values, beside every earlier one.
        true => {
            (1..x.len()).any(|i| x[i] == Some(false) || (x[i].is_some() && x[0] == Some(false)))
        }
        false => [(&x, &y), (&y, &x)]
            .iter()
            .any(|(own, other)| own.contains(&Some(false)) && other.iter().any(Option::is_some)),
    };
    Ok(Correlations { coefficients, met_constant })
}

/// Correlations on the rows that each pair shares, among which some are [`CONSTANT`].
fn from_pairs(job: &Job, columns: &Columns, mut coefficients: Matrix) -> Result<Correlations> {
    let [x, y] = columns.sides().map(|side| side.source.on_host(job));
    let (x, y, met_constant) = (x?, y?, AtomicBool::new(false));
    update(job, &mut coefficients, |worker, i, j, r| {
        if r != CONSTANT {
            return Ok(r.clamp(-1.0, 1.0));
        }
        if !met_constant.load(Relaxed) && each_shared(worker, [(x, i), (y, j)], |_| ()) > 1 {
            met_constant.store(true, Relaxed);
        }
        Ok(NA)
    })?;
    Ok(Correlations { coefficients, met_constant: met_constant.into_inner() })
}

/// The number of rows behind each correlation.
pub fn pair_counts(job: &Job, request: Request) -> Result<Matrix> {
    let (n, (rows, cols)) = (request.x.rows(), request.shape());
    let columns = request.pairwise.then(|| Columns::new(job, request.x, request.y)).transpose()?;
    let Some(columns) = columns.filter(Columns::has_gaps) else {
        return job.repeated(n as f64, rows, cols);
    };
    let (left, right) =
        columns.map(|side| side.features(job, |values, _| [vec![Factor::Known(values)]]))?;
    let right = right.as_ref().map(|right| (Source::of_products(right, n), false));
    let left = (Source::of_products(&left, n), true);
    Ok(product(job, left, right, n < 1 << f32::MANTISSA_DIGITS, false)?.into_host())
}

pub fn t_statistics(job: &Job, coefficients: &Matrix, counts: &Matrix) -> Result<Matrix> {
    let mut ts = job.result(counts.rows(), counts.cols())?;
    job.each_run(ts.view_mut(), |col, first, run| {
        let [rs, counts] = [coefficients, counts].map(|all| &all.column(col)[first..]);
        simd::vectorised(
            #[inline(always)]
            || {
                for ((t, &r), &count) in run.iter_mut().zip(rs).zip(counts) {
                    *t = if r.is_nan() { r } else { r * ((count - 2.0) / (1.0 - r * r)).sqrt() };
                }
            },
        );
    })?;
    Ok(ts)
}
