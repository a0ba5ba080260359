//! Least squares on more rows than the card holds, with the same result.
//!
//! Each tile of rows is factored, `[X y] = Q R`, and replaced by its R. That is an orthogonal
//! change of coordinates, so the short system has the same rank, pivots and coefficients. The first
//! `p` rows are left as they are. Householder vectors depend on the other rows only through such a
//! change, so multiplying by each tile's Q turns the short system's vectors, effects and residuals
//! into those of the whole.

use super::{Details, Solution, System};
use crate::dense::{Algebra, Backend, Cpu, View};
use crate::{Error, Matrix, Result, ranges};
use std::ops::Range;

/// The R of `[X y]`, unpivoted. Each tile of rows is factored under the R of those before it.
pub fn triangle<B: Backend>(backend: &B, system: System) -> Result<Matrix> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 16;
    let (n, width) = (system.x.rows(), system.width());
    let good = (backend.panel().unwrap_or(CACHED) / width).max(8 * width).min(n);
    let height =
        (backend.room(2 * (good + width) * width)? / 2 / width).saturating_sub(width).max(1);
    let work = backend.matrix(width + height, width)?;
    let r = work.view().row_range(0..width);
    backend.fill(0.0, 0, r)?;
    for rows in ranges(n, height) {
        let tile = work.view().row_range(0..width + rows.len());
        system.load(backend, rows, tile.row_range(width..tile.rows()))?;
        backend.householder(tile)?;
        backend.scale_below(&vec![0.0; width], r)?;
        backend.pause()?;
    }
    let result = backend.job().result(width, width)?;
    backend.store(r, result.target()).map(|()| result)
}

pub fn solve<B: Backend>(
    backend: &B,
    system: System,
    tol: f64,
    details: Option<&Details>,
) -> Result<Solution> {
    let (job, (n, p), width) = (backend.job(), system.x.shape(), system.width());
    let per_row = 3 * (width + system.y.cols());
    let height = (backend.room(n * per_row)?.min(i32::MAX as usize) / per_row).min(n);
    if height < 2 * width || n < 4 * width {
        return Err(Error::DeviceMemory(format!(
            "the GPU has too little free memory for a QR decomposition of {p} columns"
        )));
    }
    job.note.set(Some("in tiles, to fit its memory"));
    // Each tile's rows in the whole system, and in the short one.
    let mut tiles: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    for rows in ranges(n - p, height) {
        let start = tiles.last().map_or(p, |(_, short)| short.end);
        tiles.push((rows.start + p..rows.end + p, start..start + rows.len().min(width)));
    }
    let factor = |rows: &Range<usize>, tile: View<B>| -> Result<Vec<f64>> {
        job.progress(rows.start, n);
        system.load(backend, rows.clone(), tile)?;
        backend.householder(tile)
    };

    let stack = job.zeros(tiles.last().map_or(p, |(_, short)| short.end), width)?;
    {
        let head = backend.matrix(p, width)?;
        system.load(backend, 0..p, head.view())?;
        backend.store(head.view(), stack.target().part(0..p, 0..width))?;
    }
    for (rows, short) in &tiles {
        let tile = backend.matrix(rows.len(), width)?;
        factor(rows, tile.view())?;
        let r = tile.view().row_range(0..short.len());
        backend.scale_below(&vec![0.0; width], r)?;
        backend.store(r, stack.target().part(short.clone(), 0..width))?;
    }
    let (x, y) = (stack.source().col_range(0..p), stack.source().col_range(p..width));
    let short_system = System { x, y };
    let Some(details) = details else { return super::solve(backend, short_system, tol, None) };
    let reduced = Details::new(&short_system, |rows, cols| job.zeros(rows, cols))?;
    let solution = super::solve(backend, short_system, tol, Some(&reduced))?;

    let parts = [
        (&reduced.qr, &details.qr),
        (&reduced.effects, &details.effects),
        (&reduced.residuals, &details.residuals),
    ];
    for (from, to) in parts {
        Cpu(job).load(from.source().row_range(0..p), to.block().row_range(0..p))?;
    }
    // Factoring a tile again costs less than storing its reflectors and fetching them back.
    for (rows, short) in &tiles {
        let tile = backend.matrix(rows.len(), width)?;
        let tau = factor(rows, tile.view())?;
        for (from, to) in parts {
            let expanded = backend.matrix(rows.len(), to.cols())?;
            backend.fill(0.0, 0, expanded.view())?;
            backend.load(
                from.source().row_range(short.clone()),
                expanded.view().row_range(0..short.len()),
            )?;
            backend.reflect((tile.view(), false), &tau, expanded.view())?;
            backend.store(expanded.view(), to.target().part(rows.clone(), 0..to.cols()))?;
        }
    }
    Ok(solution)
}
