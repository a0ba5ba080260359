//! Square systems by LU, the pseudo-inverse by QR, and the Cholesky factor.

use crate::dense::{Algebra, Backend, Triangle, View};
use crate::dispatch::{self, Cost, Operation, Work, on_backend};
use crate::{Array, Error, Job, Result, Source, qr, ranges};
use gpurs_cuda::Real;

/// float32 keeps about two digits at this reciprocal condition number, and gives way under it.
const LEAST_SINGLE_RCOND: f64 = 1e-5;

fn cost(operation: Operation, flops: f64, a: &Source, b: Option<&Source>, resident: bool) -> Cost {
    let work =
        Work { blas: flops, bytes: 8.0 * a.bytes(), steps: a.cols() as f64, ..Work::default() };
    Cost::new(operation, work)
        .reading([a].into_iter().chain(b))
        .writing(b.unwrap_or(a).bytes(), resident)
}

/// Solves `a * x = b` for a square `a`, or inverts `a`. Fails if the reciprocal condition number
/// in the one-norm is under `tol`.
pub fn solve(
    job: &Job,
    a: Source,
    b: Option<Source>,
    tol: f64,
    single: bool,
    resident: bool,
) -> Result<Array> {
    let (n, count) = (a.rows() as f64, b.unwrap_or(a).cols() as f64);
    let flops = n * n * (n * 2.0 / 3.0 + 2.0 * count);
    let cost = cost(Operation::Solve, flops, &a, b.as_ref(), resident).single(single);
    dispatch::run(job, cost, |place| {
        on_backend!(place, |backend| {
            let result = backend.output(a.rows(), b.unwrap_or(a).cols(), resident)?;
            solve_into(backend, a, b, tol, &result).map(|()| result)
        })
    })
}

fn solve_into<B: Backend>(
    backend: &B,
    a: Source,
    b: Option<Source>,
    tol: f64,
    result: &Array,
) -> Result<()> {
    let factors = backend.copy(a)?;
    let lu = factors.view();
    let norm = backend.one_norm(lu)?;
    if !norm.is_finite() && !B::Real::SINGLE && !a.is_finite(backend.job())? {
        return Err(Error::Input("`x` has missing or infinite values".into()));
    }
    let (swaps, zero) = backend.lu(lu)?;
    let rcond = if zero.is_some() { 0.0 } else { 1.0 / (norm * inverse_norm(backend, lu)?) };
    if B::Real::SINGLE && (rcond < LEAST_SINGLE_RCOND || rcond.is_nan()) {
        drop(factors);
        backend.job().note.set(Some(qr::TOO_HARD_FOR_SINGLE));
        return solve_into(&backend.double(), a, b, tol, result);
    }
    if let Some(pivot) = zero {
        return Err(Error::Singular(format!(
            "`x` is exactly singular: pivot {} is zero",
            pivot + 1
        )));
    }
    if rcond < tol || (rcond.is_nan() && tol > 0.0) {
        return Err(Error::Singular(format!(
            "`x` is computationally singular: its reciprocal condition number is {rcond:.3e}, under `tol`"
        )));
    }

    let (n, count) = result.target().shape();
    let solution = backend.stage(result.target())?;
    match b {
        Some(b) => backend.load(b, solution.view())?,
        None => backend.fill(1.0, 0, solution.view())?,
    }
    backend.swap_rows(&swaps, solution.view())?;
    backend.substitute(Triangle::UnitLower, (lu, false), solution.view())?;
    // Finished strips download while later ones are solved.
    let width = backend.panel().map_or(count, |panel| (panel / n).next_multiple_of(128).max(128));
    let mut finished = Vec::new();
    for strip in ranges(count, width) {
        backend.substitute(
            Triangle::Upper,
            (lu, false),
            solution.view().col_range(strip.clone()),
        )?;
        finished.push((strip, backend.mark()?));
    }
    finished.into_iter().try_for_each(|(strip, mark)| {
        let to = result.target().part(0..n, strip.clone());
        backend.store_after(&mark, solution.view().col_range(strip), to)
    })
}

/// Hager's estimate of the one-norm of the inverse, with Higham's safeguard: the method behind
/// `rcond()`. Row swaps permute the inverse's columns, which leaves that norm alone.
fn inverse_norm<B: Backend>(backend: &B, lu: View<B>) -> Result<f64> {
    let n = lu.rows();
    let vector = backend.matrix(n, 1)?;
    let apply = |values: &[f64], transposed: bool| -> Result<Vec<f64>> {
        backend.load(Source::column(values), vector.view())?;
        let (lower, upper) = (Triangle::UnitLower, Triangle::Upper);
        for triangle in if transposed { [upper, lower] } else { [lower, upper] } {
            backend.substitute(triangle, (lu, transposed), vector.view())?;
        }
        Ok(backend.fetch(vector.view())?.values().to_vec())
    };
    let length = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();

    let mut image = apply(&vec![1.0 / n as f64; n], false)?;
    let (mut estimate, mut last) = (length(&image), None);
    if n == 1 || !estimate.is_finite() {
        return Ok(estimate);
    }
    for _ in 0..4 {
        let slope = apply(&image.iter().map(|value| value.signum()).collect::<Vec<_>>(), true)?;
        let steepest =
            (0..n).max_by(|&i, &j| slope[i].abs().total_cmp(&slope[j].abs())).unwrap_or(0);
        if last.replace(steepest).is_some_and(|last| slope[last].abs() >= slope[steepest].abs()) {
            break;
        }
        image = apply(&(0..n).map(|i| f64::from(i == steepest)).collect::<Vec<_>>(), false)?;
        if length(&image) <= estimate {
            break;
        }
        estimate = length(&image);
    }
    let zigzag = |i: usize| [1.0, -1.0][i % 2] * (1.0 + i as f64 / (n - 1) as f64);
    let safeguard = length(&apply(&(0..n).map(zigzag).collect::<Vec<_>>(), false)?);
    Ok(estimate.max(2.0 * safeguard / (3.0 * n as f64)))
}

/// The pseudo-inverse of a tall matrix of full rank.
pub fn pseudo_inverse(
    job: &Job,
    a: Source,
    tol: f64,
    single: bool,
    resident: bool,
) -> Result<Array> {
    fn compute<B: Backend>(backend: &B, a: Source, tol: f64, result: &Array) -> Result<()> {
        let (n, p) = a.shape();
        let work = backend.matrix(n, p)?;
        let Some(factors) = qr::factor(backend, a, tol, work.view())? else {
            drop(work);
            return compute(&backend.double(), a, tol, result);
        };
        factors.require_full_rank()?;
        // The transpose of the result is Q times R's inverse transpose.
        let transposed = backend.matrix(n, p)?;
        backend.fill(1.0, 0, transposed.view())?;
        let r = work.view().row_range(0..p);
        backend.substitute(Triangle::Upper, (r, true), transposed.view().row_range(0..p))?;
        backend.reflect((work.view(), false), &factors.tau, transposed.view())?;
        let inverse = work.view().reshape(p, n);
        backend.transpose(transposed.view(), false, inverse)?;
        backend.store(inverse, result.target())
    }
    let flops = 0.75 * a.bytes() * a.cols() as f64;
    dispatch::run(job, cost(Operation::Qr, flops, &a, None, resident).single(single), |place| {
        on_backend!(place, |backend| {
            let result = backend.output(a.cols(), a.rows(), resident)?;
            compute(backend, a, tol, &result).map(|()| result)
        })
    })
}

/// The upper Cholesky factor, from the upper triangle of `a`.
pub fn cholesky(job: &Job, a: Source, resident: bool) -> Result<Array> {
    let n = a.rows();
    let cost = cost(Operation::Solve, (n as f64).powi(3) / 3.0, &a, None, resident);
    dispatch::run(job, cost, |place| {
        on_backend!(place, |backend| {
            let result = backend.output(n, n, resident)?;
            let factor = backend.stage(result.target())?;
            backend.load(a, factor.view())?;
            let failed = backend.cholesky(factor.view())?;
            let diagonal = backend.fetch(factor.view().diagonal())?;
            if let Some(pivot) =
                failed.or(diagonal.values().iter().position(|value| value.is_nan()))
            {
                return Err(Error::Singular(format!(
                    "`x` is not positive definite: its leading minor of order {} is not positive",
                    pivot + 1
                )));
            }
            backend.scale_below(&vec![0.0; n], factor.view())?;
            backend.store(factor.view(), result.target())?;
            drop(factor);
            Ok(result)
        })
    })
}
