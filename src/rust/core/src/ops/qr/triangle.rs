//! What is decided from the triangular factor alone, on the host.

use crate::backend::lapack::norm;
use crate::backend::{Algebra, Cpu, Staging, Triangle};
use crate::data::Matrix;
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Owner, Result, View, ViewMut};
use nalgebra::DVector;

/// The norms of the columns of R, which are those of the matrix that was factored.
pub fn column_norms(job: &Job, top: View) -> Result<Vec<f64>> {
    job.map(top.cols(), top.rows(), |col| {
        let column = &top.column(col)[..top.rows().min(col + 1)];
        let squares = simd::sum_of(column, |value| value * value);
        if (1e-280..1e280).contains(&squares) || squares.is_nan() {
            squares.sqrt()
        } else {
            norm(column)
        }
    })
}

/// R's rule: going from left to right, a column moves to the end if the part of it that the kept
/// columns do not span is under `tol` times its norm. Returns the new order and the rank.
pub fn apply_rank_rule(
    job: &Job,
    top: &Matrix,
    norms: &[f64],
    tol: f64,
) -> Result<(Vec<u32>, usize)> {
    let (rows, cols) = (top.rows(), top.cols());
    let is_spanned =
        |rest: f64, col: usize| rest < tol * if norms[col] == 0.0 { 1.0 } else { norms[col] };
    let Some(first) = (0..rows).find(|&col| is_spanned(top[(col, col)].abs(), col)) else {
        return Ok((job.listed(0..cols as u32)?, rows));
    };

    // Without the moved columns R is a staircase, which short reflections make triangular again.
    let (mut r, mut rank, mut moved) = (Cpu(job).fetch(top.view())?, first, job.vector(cols)?);
    for col in job.paced(first..cols) {
        if rank == rows {
            break;
        }
        let step = rank..rows.min(col + 1);
        let mut normal = DVector::from_column_slice(&r.column(col)[step.clone()]);
        let rest = norm(normal.as_slice());
        if is_spanned(rest, col) {
            moved.push(col as u32);
            continue;
        }
        rank += 1;
        normal /= rest.copysign(normal[0]);
        normal[0] += 1.0;
        let later = &mut r.values_mut()[(col + 1) * rows..];
        job.each_chunk(later, rows * (GRAIN / step.len()).max(1), |_, columns| {
            for column in columns.chunks_mut(rows) {
                let mut part = simd::vector_mut(&mut column[step.clone()]);
                part.axpy(-normal.dot(&part) / normal[0], &normal, 1.0);
            }
        })?;
    }
    job.check()?;
    let mut order = job.listed((0..cols as u32).filter(|col| moved.binary_search(col).is_err()))?;
    order.extend(moved);
    Ok((order, rank))
}

/// Replaces `b` by the solution of `R'R x = b`.
pub fn solve_normal(job: &Job, r: View, mut b: ViewMut) -> Result<()> {
    Cpu(job).substitute(Triangle::Upper, (r, true), b.view_mut())?;
    Cpu(job).substitute(Triangle::Upper, (r, false), b)
}

/// How much least squares magnifies rounding errors: the reciprocal of the smallest singular value
/// once the columns have unit norm, by inverse iteration. It is infinite for a singular factor.
pub fn inflation(job: &Job, r: View, norms: &[f64]) -> Result<f64> {
    let (n, norms) = (r.rows(), simd::vector(&norms[..r.rows()]));
    let mut vector = DVector::from_fn(n, |i, _| ((i + 1) as f64 * 0.618_033_988_75).fract() - 0.45);
    for _ in 0..4 {
        vector.component_mul_assign(&(norms / norm(vector.as_slice())));
        solve_normal(job, r, ViewMut::new(vector.as_mut_slice(), n, 1))?;
        vector.component_mul_assign(&norms);
    }
    let finite = vector.iter().all(|value| value.is_finite());
    Ok(if finite { norm(vector.as_slice()).sqrt() } else { f64::INFINITY })
}
