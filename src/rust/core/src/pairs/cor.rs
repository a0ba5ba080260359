//! Correlations as R's `cor` gives them, with their t statistics and numbers of rows.

use super::{Rule, all_pairs, centre, features, normalise, ranks};
use crate::dense::{Backend, Cpu};
use crate::product::product;
use crate::{Array, Job, Matrix, NA, Result, Source, simd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Pearson,
    Kendall,
    Spearman,
}

pub struct Correlations {
    pub coefficients: Matrix,
    /// Absent for Kendall's method.
    pub ts: Option<Matrix>,
    pub pairs: Matrix,
    /// Some coefficient is NA because a column does not vary.
    pub met_constant: bool,
}

/// What is known of one column.
#[derive(Default)]
struct Column {
    has_gaps: bool,
    constant: bool,
}

impl Column {
    /// An infinity has a rank like any other value, but no deviation.
    fn new(values: &[f64], ranked: bool) -> Self {
        let mut known = values.iter().filter(|value| !value.is_nan());
        Self {
            has_gaps: values.iter().any(|value| value.is_nan()),
            constant: known.next().is_some_and(|first| {
                (ranked || first.is_finite()) && known.all(|value| value == first)
            }),
        }
    }
}

/// The products of each column of `left` with each of `right`, or of `left` itself.
fn cross_product(job: &Job, left: Matrix, right: Option<Matrix>, single: bool) -> Result<Matrix> {
    let right = right.as_ref().map(|right| (right.source(), false));
    match product(job, (left.source(), true), right, single, false)? {
        Array::Host(products) => Ok(products),
        Array::Resident(_) => unreachable!("a result on the host was asked for"),
    }
}

/// One for each value that is not missing, so that products count the rows that columns share.
fn presence(job: &Job, x: Source) -> Result<Matrix> {
    let make = |column: &[f64], out: &mut [f64]| {
        out.iter_mut().zip(column).for_each(|(out, value)| *out = f64::from(!value.is_nan()));
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 1), make)?.0)
}

/// Centred columns of unit length, whose products are correlations. Others become zeros.
fn standardised(job: &Job, x: Source, ranked: bool) -> Result<Matrix> {
    let make = |column: &[f64], out: &mut [f64]| {
        out.copy_from_slice(column);
        if ranked {
            ranks::each_rank(job, column, |row, smaller, tied| {
                out[row as usize] = (2 * smaller + tied) as f64;
            })?;
        }
        centre(out);
        if normalise(out) == 0.0 || column.iter().any(|value| value.is_nan()) {
            out.fill(0.0);
        }
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 1), make)?.0)
}

/// The features of [`Rule::Pearson`].
fn moments(job: &Job, x: Source) -> Result<Matrix> {
    let make = |column: &[f64], out: &mut [f64]| {
        let rows = (0..column.len()).filter(|&row| !column[row].is_nan());
        let mut known = job.listed(rows.clone().map(|row| column[row]))?;
        centre(&mut known);
        normalise(&mut known);
        for (row, value) in job.paced(rows.zip(known)) {
            [out[row], out[row + column.len()], out[row + 2 * column.len()]] =
                [1.0, value, value * value];
        }
        Ok(())
    };
    Ok(features(job, x, (x.rows(), 3), make)?.0)
}

/// Pearson's correlation of the shared rows, or `None` if a column does not vary there.
fn directly(job: &Job, x: &[f64], y: &[f64]) -> Result<Option<f64>> {
    let shared = x.iter().zip(y).filter(|(a, b)| !a.is_nan() && !b.is_nan());
    let (mut x, mut y) =
        (job.listed(shared.clone().map(|(a, _)| *a))?, job.listed(shared.map(|(_, b)| *b))?);
    for values in [&mut x, &mut y] {
        job.check()?;
        if Column::new(values, false).constant {
            return Ok(None);
        }
        centre(values);
        normalise(values);
    }
    Ok(Some(simd::dot(&x, &y)))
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
        features(job, x, (n, 0), |column, _| Ok(Column::new(column, ranked))).map(|found| found.1)
    };
    let (of_x, of_y) = (describe(x)?, y.map(describe).transpose()?);
    let of_y = of_y.as_ref().unwrap_or(&of_x);
    let by_pair = pairwise && of_x.iter().chain(of_y).any(|column| column.has_gaps);
    let pairs = if by_pair {
        let right = y.map(|y| presence(job, y)).transpose()?;
        cross_product(job, presence(job, x)?, right, n < 1 << f32::MANTISSA_DIGITS)?
    } else {
        job.result(rows, cols)?
    };

    let mut values = None;
    let coefficients = if method == Method::Kendall || (by_pair && method == Method::Spearman) {
        let mut coefficients = job.result(rows, cols)?;
        ranks::correlate(job, x, y, method == Method::Kendall, &mut coefficients)?;
        coefficients
    } else if by_pair {
        let (coefficients, left) = (job.result(rows, cols)?, moments(job, x)?);
        let right = y.map(|y| moments(job, y)).transpose()?;
        all_pairs(
            job,
            Rule::Pearson,
            left.source(),
            right.as_ref().unwrap_or(&left).source(),
            &coefficients,
        )?;
        if y.is_none() {
            cpu.transpose(coefficients.block(), true, coefficients.block())?;
        }
        values = Some((cpu.hold(x)?, cpu.hold(y.unwrap_or(x))?));
        coefficients
    } else {
        let left = standardised(job, x, method == Method::Spearman)?;
        let right = y.map(|y| standardised(job, y, method == Method::Spearman)).transpose()?;
        cross_product(job, left, right, single)?
    };

    let met_constant = AtomicBool::new(false);
    let ts = (method != Method::Kendall).then(|| job.result(rows, cols)).transpose()?;
    let values = values.as_ref().map(|(x, y)| (x.view(), y.view()));
    let settle = |i: usize, j: usize, r: f64, count: usize| -> Result<f64> {
        let (a, b): (&Column, &Column) = (&of_x[i], &of_y[j]);
        let unusable = !pairwise && (a.has_gaps || b.has_gaps);
        let own = !pairwise && y.is_none() && i == j;
        let r = match values {
            _ if count < 2 || (unusable && !own) => return Ok(NA),
            _ if a.constant || b.constant => None,
            // SAFETY: the inputs are only read.
            Some((x, y)) if r.is_nan() => unsafe { directly(job, x.run(i, 0..n), y.run(j, 0..n))? },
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
    let blocks = (coefficients.block(), pairs.block(), ts.as_ref().map(Matrix::block));
    job.try_each_run((rows, cols), |j, run| {
        // SAFETY: runs do not overlap.
        let (rs, counts) =
            unsafe { (blocks.0.run_mut(j, run.clone()), blocks.1.run_mut(j, run.clone())) };
        simd::vectorised(
            #[inline(always)]
            || {
                if !by_pair {
                    counts.fill(n as f64);
                }
                let is_final = |r: f64, count: f64| (count > 1.0) & (r.abs() <= 1.0);
                // Nearly every coefficient is final already, which vector code can confirm.
                let runs = rs.chunks_mut(64).zip(counts.chunks(64));
                for ((rs, counts), first) in runs.zip(run.clone().step_by(64)) {
                    let rows = first..first + rs.len();
                    let plain = all_usable && is_usable(&of_y[j]) && !rows.contains(&j);
                    if rs.iter().zip(counts).fold(plain, |all, (&r, &n)| all & is_final(r, n)) {
                        continue;
                    }
                    for ((r, &count), i) in rs.iter_mut().zip(counts).zip(rows) {
                        let usable = is_usable(&of_x[i]) && is_usable(&of_y[j]);
                        if !(usable && i != j && is_final(*r, count)) {
                            *r = settle(i, j, *r, count as usize)?;
                        }
                    }
                }
                // SAFETY: runs do not overlap.
                let ts = blocks.2.map(|ts| unsafe { ts.run_mut(j, run) }).unwrap_or_default();
                for ((t, &r), &count) in ts.iter_mut().zip(&*rs).zip(&*counts) {
                    *t = if r.is_nan() { r } else { r * ((count - 2.0) / (1.0 - r * r)).sqrt() };
                }
                Ok(())
            },
        )
    })?;
    Ok(Correlations { coefficients, ts, pairs, met_constant: met_constant.into_inner() })
}
