//! The fast path for repeated fits: normal equations behind a conditioning check, corrected with
//! float64 residuals until they are as accurate as QR.

use super::System;
use crate::dense::{Algebra, Backend, Cpu, View};
use crate::qr::{inflation, solve_normal};
use crate::{Matrix, Result, ranges, simd};
use gpurs_cuda::{HostBlock, Real};
use std::ops::Range;

/// Calls `visit` on tiles of rows of `[X y]`.
fn each_tile<B: Backend>(
    backend: &B,
    system: System,
    mut visit: impl FnMut(Range<usize>, View<B>) -> Result<()>,
) -> Result<()> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 20;
    let (n, width) = (system.x.rows(), system.width());
    let wanted = backend.panel().map_or(CACHED, |panel| 8 * panel).max(256 * width).min(n * width);
    let height = (backend.room(2 * wanted)? / 2 / width.max(1)).max(1);
    let buffer = backend.matrix(height, width)?;
    ranges(n, height).try_for_each(|rows| {
        let tile = buffer.view().reshape(rows.len(), width);
        system.load(backend, rows.clone(), tile)?;
        visit(rows, tile)
    })
}

/// The upper triangle of `[X y]' [X y]`.
pub fn gram<B: Backend>(backend: &B, system: System) -> Result<Matrix> {
    let sum = backend.matrix(system.width(), system.width())?;
    backend.fill(0.0, 0, sum.view())?;
    each_tile(backend, system, |_, tile| backend.square(1.0, (tile, true), 1.0, sum.view()))?;
    backend.fetch(sum.view())
}

/// Improves `coefficients` with a factor `r` of nearly `X'X`, and says whether they settled.
pub fn refine<B: Backend<Real = f64>>(
    backend: &B,
    system: System,
    r: HostBlock,
    coefficients: &mut Matrix,
    residuals: Option<&Matrix>,
) -> Result<bool> {
    /// A step this small beside the coefficients leaves an error of about its square.
    const SETTLED: f64 = 1e-9;
    let ((p, m), width) = ((system.x.cols(), system.y.cols()), system.width());
    // SAFETY: nothing writes the factor.
    let norms: Vec<f64> = (0..p)
        .map(|col| unsafe { r.run(col, 0..col + 1) })
        .map(|c| simd::dot(c, c).sqrt())
        .collect();
    let size =
        |values: &[f64]| values.iter().zip(&norms).map(|(v, norm)| (v * norm).abs()).sum::<f64>();
    let gradient = backend.matrix(p, m)?;
    let mut settled = false;
    for _ in 0..12 {
        let current = backend.copy(coefficients.source())?;
        backend.fill(0.0, 0, gradient.view())?;
        each_tile(backend, system, |rows, tile| {
            let (x, y) = (tile.col_range(0..p), tile.col_range(p..width));
            backend.multiply(-1.0, (x, false), (current.view(), false), 1.0, y)?;
            match residuals {
                Some(residuals) if settled => backend.store(y, residuals.target().part(rows, 0..m)),
                _ => backend.multiply(1.0, (x, true), (y, false), 1.0, gradient.view()),
            }
        })?;
        if settled {
            return Ok(true);
        }
        let step = backend.fetch(gradient.view())?;
        solve_normal(backend.job(), r, step.block())?;
        coefficients
            .values_mut()
            .iter_mut()
            .zip(step.values())
            .for_each(|(value, step)| *value += step);
        settled =
            (0..m).all(|col| size(step.column(col)) <= SETTLED * size(coefficients.column(col)));
        if settled && residuals.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The coefficients, or `None` if the design needs a QR decomposition.
pub fn solve_if_well_conditioned<B: Backend>(
    backend: &B,
    system: System,
) -> Result<Option<Matrix>> {
    let (job, p, width) = (backend.job(), system.x.cols(), system.width());
    let gram = gram(backend, system)?;
    let norms: Vec<f64> = (0..p).map(|col| gram[(col, col)].sqrt()).collect();
    let least = B::Real::MIN_POSITIVE.wide().powf(0.4);
    let r = gram.block().part(0..p, 0..p);
    let in_range = norms.iter().all(|norm| (least..1.0 / least).contains(norm));
    if !in_range || Cpu(job).cholesky(r)?.is_some() {
        return Ok(None);
    }
    let error = inflation(job, r, &norms)?.powi(2) * B::Real::EPSILON;
    if error > if B::Real::SINGLE { 1e-3 } else { 1e-6 } {
        return Ok(None);
    }
    let mut coefficients = Cpu(job).fetch(gram.block().part(0..p, p..width))?;
    solve_normal(job, r, coefficients.block())?;
    let accurate = coefficients.values().iter().all(|value| value.is_finite())
        && (error < 1e-14 || refine(&backend.double(), system, r, &mut coefficients, None)?);
    Ok(accurate.then_some(coefficients))
}
