//! Correlations as R's `cor` gives them, with their t statistics and numbers of rows.

mod columns;
#[cfg(test)]
mod tests;

use super::pairs::{Rule, features, on_shared_rows};
use super::product::product;
use super::ranks;
use crate::backend::{Cpu, Staging};
use crate::data::{Array, Matrix, Source};
use crate::runtime::{Job, Worker, simd};
use columns::{Column, directly, presence, standardise, standardised};
use gpurs_array::{NA, Owner, Result, ViewMut, named};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

named! {
    pub enum Method {
        Pearson = "pearson",
        Kendall = "kendall",
        Spearman = "spearman",
    }
}

pub struct Correlations {
    pub coefficients: Matrix,
    /// Absent for Kendall's method.
    pub ts: Option<Matrix>,
    pub pairs: Matrix,
    /// Some coefficient is NA because a column does not vary.
    pub met_constant: bool,
}

/// The products of each column of `left` with each of `right`, or of `left` itself.
fn cross_product(job: &Job, left: Matrix, right: Option<Matrix>, single: bool) -> Result<Matrix> {
    let right = right.as_ref().map(|right| (right.source(), false));
    match product(job, (left.source(), true), right, single, false)? {
        Array::Host(products) => Ok(products),
        Array::Resident(_) => unreachable!("a result on the host was asked for"),
    }
}

/// With `pairwise`, each pair uses the rows that both columns have. Otherwise a missing value makes
/// a column's coefficients NA.
pub fn cor(
    job: &Job,
    x: Source,
    y: Option<Source>,
    method: Method,
    pairwise: bool,
    single: bool,
) -> Result<Correlations> {
    let (n, rows, cols, cpu) = (x.rows(), x.cols(), y.unwrap_or(x).cols(), Cpu(job));
    job.require::<[f64; 3]>(rows, cols)?;
    let describe = |x: Source| {
        let ranked = method != Method::Pearson;
        features(job, x, (n, 0), |_, column, _| Ok(Column::new(column, ranked)))
            .map(|found| found.1)
    };
    let (of_x, of_y) = (describe(x)?, y.map(describe).transpose()?);
    let of_y = of_y.as_ref().unwrap_or(&of_x);
    let by_pair = pairwise && of_x.iter().chain(of_y).any(|column| column.has_gaps);
    let mut pairs = if by_pair {
        let right = y.map(|y| presence(job, y)).transpose()?;
        cross_product(job, presence(job, x)?, right, n < 1 << f32::MANTISSA_DIGITS)?
    } else {
        job.result(rows, cols)?
    };

    let mut values = None;
    let mut coefficients = if method == Method::Kendall || (by_pair && method == Method::Spearman) {
        let mut coefficients = job.result(rows, cols)?;
        ranks::correlate(job, x, y, method == Method::Kendall, &mut coefficients)?;
        coefficients
    } else if by_pair {
        values = Some((cpu.hold(x)?, cpu.hold(y.unwrap_or(x))?));
        on_shared_rows(job, Rule::Pearson, (x, y), standardise)?
    } else {
        let left = standardised(job, x, method == Method::Spearman)?;
        let right = y.map(|y| standardised(job, y, method == Method::Spearman)).transpose()?;
        cross_product(job, left, right, single)?
    };

    let met_constant = AtomicBool::new(false);
    let mut ts = (method != Method::Kendall).then(|| job.result(rows, cols)).transpose()?;
    let values = values.as_ref().map(|(x, y)| (x.view(), y.view()));
    let settle = |worker: &Worker, i: usize, j: usize, r: f64, count: usize| -> Result<f64> {
        let (a, b): (&Column, &Column) = (&of_x[i], &of_y[j]);
        let unusable = !pairwise && (a.has_gaps || b.has_gaps);
        let own = !pairwise && y.is_none() && i == j;
        let r = match values {
            _ if count < 2 || (unusable && !own) => return Ok(NA),
            _ if a.constant || b.constant => None,
            Some((x, y)) if r.is_nan() => directly(worker, x.column(i), y.column(j))?,
            _ => Some(r).filter(|r| !r.is_nan() || method == Method::Pearson),
        };
        if r.is_none() && !unusable {
            met_constant.store(true, Relaxed);
        }
        let is_one = own || (y.is_none() && i == j && r.is_some_and(f64::is_finite));
        Ok(if is_one { 1.0 } else { r.map_or(NA, |r| r.clamp(-1.0, 1.0)) })
    };
    let is_usable = |column: &Column| !column.constant && (pairwise || !column.has_gaps);
    let all_usable = of_x.iter().all(is_usable);
    let most = job.tile_for((rows, cols));
    let mut t_tiles = ts.as_mut().map(|ts| ts.view_mut().tiles(most));
    let tiles = coefficients.view_mut().tiles(most).zip(pairs.view_mut().tiles(most));
    let tiles = tiles.map(move |((row, col, rs), (.., counts))| {
        (row, col, rs, counts, t_tiles.as_mut().and_then(Iterator::next).map(|(.., ts)| ts))
    });
    let finish_run =
        |worker: &Worker, (top, j), rs: &mut [f64], counts: &mut [f64], ts: &mut [f64]| {
            simd::vectorised(
                #[inline(always)]
                || {
                    if !by_pair {
                        counts.fill(n as f64);
                    }
                    let is_final = |r: f64, count: f64| (count > 1.0) & (r.abs() <= 1.0);
                    // Nearly every coefficient is final already, which vector code can confirm.
                    let runs = rs.chunks_mut(64).zip(counts.chunks(64));
                    for ((rs, counts), first) in runs.zip((top..).step_by(64)) {
                        let rows = first..first + rs.len();
                        let plain = all_usable && is_usable(&of_y[j]) && !rows.contains(&j);
                        if rs.iter().zip(counts).fold(plain, |all, (&r, &n)| all & is_final(r, n)) {
                            continue;
                        }
                        for ((r, &count), i) in rs.iter_mut().zip(counts).zip(rows) {
                            let usable = is_usable(&of_x[i]) && is_usable(&of_y[j]);
                            if !(usable && i != j && is_final(*r, count)) {
                                *r = settle(worker, i, j, *r, count as usize)?;
                            }
                        }
                    }
                    for ((t, &r), &count) in ts.iter_mut().zip(&*rs).zip(&*counts) {
                        *t =
                            if r.is_nan() { r } else { r * ((count - 2.0) / (1.0 - r * r)).sqrt() };
                    }
                    Ok(())
                },
            )
        };
    job.each(tiles, |worker, (row, col, rs, counts, ts)| {
        let mut ts = ts.into_iter().flat_map(ViewMut::columns_mut);
        rs.columns_mut().zip(counts.columns_mut()).zip(col..).try_for_each(|((rs, counts), j)| {
            finish_run(worker, (row, j), rs, counts, ts.next().unwrap_or_default())
        })
    })?;
    Ok(Correlations { coefficients, ts, pairs, met_constant: met_constant.into_inner() })
}
