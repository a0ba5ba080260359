//! The fast path for repeated fits: normal equations behind a conditioning check, corrected with
//! float64 residuals until they are as accurate as QR.

use super::narrow::{self, NARROW};
use super::system::System;
use super::triangle::{column_norms, inflation, solve_normal};
use crate::backend::{Algebra, Backend, Cpu, Mut, Staging};
use crate::data::Matrix;
use gpurs_array::{Owner, Real, Result, View, ranges};
use std::ops::Range;

/// Calls `visit` on tiles of rows of `[X y]`.
fn each_tile<B: Backend>(
    backend: &B,
    system: System,
    mut visit: impl FnMut(Range<usize>, Mut<B>) -> Result<()>,
) -> Result<()> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 20;
    let (n, width) = (system.x.rows(), system.width());
    let wanted =
        backend.limits().panel.map_or(CACHED, |panel| 8 * panel).max(256 * width).min(n * width);
    let height = (backend.room(2 * wanted)? / 2 / width.max(1)).max(1);
    let mut buffer = backend.matrix(height, width)?;
    ranges(n, height).try_for_each(|rows| {
        let mut tile = buffer.view_mut().reshape(rows.len(), width);
        system.load(backend, rows.clone(), tile.view_mut())?;
        visit(rows, tile)
    })
}

/// The upper triangle of `[X y]' [X y]`.
pub fn gram<B: Backend>(backend: &B, system: System) -> Result<Matrix> {
    if backend.device().is_none() && system.width() <= NARROW {
        return narrow::gram(backend.job(), system);
    }
    let mut sum = backend.matrix(system.width(), system.width())?;
    backend.fill(0.0, sum.view_mut())?;
    each_tile(backend, system, |_, tile| {
        backend.job().normwise(|| backend.square(1.0, (tile.view(), true), 1.0, sum.view_mut()))
    })?;
    backend.fetch(sum.view())
}

/// Improves `coefficients` with a factor `r` of nearly `X'X`, and says whether they settled.
pub fn refine<B: Backend<Real = f64>>(
    backend: &B,
    system: System,
    r: View,
    coefficients: &mut Matrix,
    mut residuals: Option<&mut Matrix>,
) -> Result<bool> {
    /// A step this small beside the coefficients leaves an error of about its square.
    const SETTLED: f64 = 1e-9;
    let (p, m) = (system.x.cols(), system.y.cols());
    let norms = column_norms(backend.job(), r)?;
    let size =
        |values: &[f64]| values.iter().zip(&norms).map(|(v, norm)| (v * norm).abs()).sum::<f64>();
    let mut gradient = backend.matrix(p, m)?;
    let mut settled = false;
    for _ in 0..12 {
        let current = backend.copy(coefficients.source())?;
        backend.fill(0.0, gradient.view_mut())?;
        each_tile(backend, system, |rows, tile| {
            let (x, mut y) = tile.split_cols(p);
            backend.multiply(
                -1.0,
                (x.view(), false),
                (current.view(), false),
                1.0,
                y.view_mut(),
            )?;
            match &mut residuals {
                Some(residuals) if settled => {
                    backend.store(y.view(), residuals.target().part(rows, 0..m))
                }
                _ => backend.multiply(
                    1.0,
                    (x.view(), true),
                    (y.view(), false),
                    1.0,
                    gradient.view_mut(),
                ),
            }
        })?;
        if settled {
            return Ok(true);
        }
        let mut step = backend.fetch(gradient.view())?;
        solve_normal(backend.job(), r, step.view_mut())?;
        let mut sum = coefficients.view_mut().matrix_mut();
        sum += step.view().matrix();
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
    let mut gram = gram(backend, system)?;
    let norms: Vec<f64> = (0..p).map(|col| gram[(col, col)].sqrt()).collect();
    let least = B::Real::MIN_POSITIVE.wide().powf(0.4);
    let in_range = norms.iter().all(|norm| (least..1.0 / least).contains(norm));
    if !in_range || Cpu(job).cholesky(gram.view_mut().part(0..p, 0..p))?.is_some() {
        return Ok(None);
    }
    let r = gram.view().part(0..p, 0..p);
    let error = inflation(job, r, &norms)?.powi(2) * B::Real::EPSILON;
    if error > if B::Real::SINGLE { 1e-3 } else { 1e-6 } {
        return Ok(None);
    }
    let mut coefficients = Cpu(job).fetch(gram.view().part(0..p, p..width))?;
    solve_normal(job, r, coefficients.view_mut())?;
    let accurate = coefficients.values().iter().all(|value| value.is_finite())
        && (error < 1e-14 || refine(&backend.double(), system, r, &mut coefficients, None)?);
    Ok(accurate.then_some(coefficients))
}
