//! Least squares on more rows than the card holds, with the same result.
//!
//! Each tile of rows is factored, `[X y] = Q R`, and replaced by its R. That is an orthogonal
//! change of coordinates, so the short system has the same rank, pivots and coefficients. The first
//! `p` rows are left as they are. Householder vectors depend on the other rows only through such a
//! change, so multiplying by each tile's Q turns the short system's vectors, effects and residuals
//! into those of the whole.

use super::system::{Details, Solution, System};
use crate::backend::{Algebra, Backend, IN_TILES, Mut, Staging};
use crate::data::Matrix;
use gpurs_array::{Error, Owner, Result, ranges};
use std::ops::Range;

/// The R of `[X y]`, unpivoted. Each tile of rows is factored under the R of those before it.
pub fn triangle<B: Backend>(backend: &B, system: System) -> Result<Matrix> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 16;
    let (n, width) = (system.x.rows(), system.width());
    let good = (backend.limits().panel.unwrap_or(CACHED) / width).max(8 * width).min(n);
    let height =
        (backend.room(2 * (good + width) * width)? / 2 / width).saturating_sub(width).max(1);
    let mut work = backend.matrix(width + height, width)?;
    backend.fill(0.0, work.view_mut().row_range(0..width))?;
    for rows in ranges(n, height) {
        let end = width + rows.len();
        system.load(backend, rows, work.view_mut().row_range(width..end))?;
        backend.householder(work.view_mut().row_range(0..end))?;
        backend.keep_upper(work.view_mut().row_range(0..width))?;
        backend.pause()?;
    }
    backend.fetch_result(work.view().row_range(0..width))
}

/// Solves a system that is shorter than the one given.
type SolveShort<'a> = &'a dyn Fn(System, Option<&mut Details>) -> Result<Solution>;

pub fn solve<B: Backend>(
    backend: &B,
    system: System,
    details: Option<&mut Details>,
    solve_short: SolveShort,
) -> Result<Solution> {
    let (job, (n, p), width) = (backend.job(), system.x.shape(), system.width());
    let per_row = 3 * (width + system.y.cols());
    let height = (backend.room(n * per_row)?.min(i32::MAX as usize) / per_row).min(n);
    if height < 2 * width || n < 4 * width {
        let error = Error::device_shortage(&format!("a QR decomposition of {p} columns"));
        return Err(error.with("columns", p as f64));
    }
    job.note.set(Some(IN_TILES));
    // Each tile's rows in the whole system, and in the short one.
    let mut tiles: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    for rows in ranges(n - p, height) {
        let start = tiles.last().map_or(p, |(_, short)| short.end);
        tiles.push((rows.start + p..rows.end + p, start..start + rows.len().min(width)));
    }
    let factor = |rows: &Range<usize>, mut tile: Mut<B>| -> Result<Vec<f64>> {
        job.progress(rows.start, n);
        system.load(backend, rows.clone(), tile.view_mut())?;
        backend.householder(tile)
    };

    let mut stack = job.zeros(tiles.last().map_or(p, |(_, short)| short.end), width)?;
    backend.write(stack.target().part(0..p, 0..width), |head| system.load(backend, 0..p, head))?;
    for (rows, short) in &tiles {
        let mut tile = backend.matrix(rows.len(), width)?;
        factor(rows, tile.view_mut())?;
        let mut r = tile.view_mut().row_range(0..short.len());
        backend.keep_upper(r.view_mut())?;
        backend.store(r.view(), stack.target().part(short.clone(), 0..width))?;
    }
    let (x, y) = (stack.source().col_range(0..p), stack.source().col_range(p..width));
    let short_system = System { x, y };
    let Some(details) = details else { return solve_short(short_system, None) };
    let mut reduced = Details::new(&short_system, |rows, cols| job.zeros(rows, cols))?;
    let solution = solve_short(short_system, Some(&mut reduced))?;

    let mut parts = [
        (&reduced.qr, &mut details.qr),
        (&reduced.effects, &mut details.effects),
        (&reduced.residuals, &mut details.residuals),
    ];
    for (from, to) in &mut parts {
        from.source().row_range(0..p).write_to(job, to.view_mut().row_range(0..p))?;
    }
    // Factoring a tile again costs less than storing its reflectors and fetching them back.
    for (rows, short) in &tiles {
        let mut tile = backend.matrix(rows.len(), width)?;
        let tau = factor(rows, tile.view_mut())?;
        for (from, to) in &mut parts {
            backend.write(to.target().part(rows.clone(), 0..from.cols()), |mut expanded| {
                backend.fill(0.0, expanded.view_mut())?;
                let top = expanded.view_mut().row_range(0..short.len());
                backend.load(from.source().row_range(short.clone()), top)?;
                backend.reflect((tile.view_mut(), false), &tau, expanded)
            })?;
        }
    }
    Ok(solution)
}
