//! Least squares on more rows than the card holds, with the same result.

use super::blocks;
use super::shortening::Shortening;
use super::system::{Details, Solution, System};
use crate::backend::{Algebra, Backend, Mut, Staging};
use crate::data::{Matrix, Source};
use gpurs_array::{Owner, Result, ranges};

/// The R of `[X y]`, unpivoted. Each tile of rows is factored under the R of those before it.
pub fn triangle<B: Backend>(backend: &B, system: System) -> Result<Matrix> {
    /// The values of a tile that stays in a CPU's cache.
    const CACHED: usize = 1 << 16;
    let (n, width) = (system.x.rows(), system.width());
    if backend.limits().panel.is_none() && blocks::suits(system) {
        let stack = blocks::stack(backend.job(), system)?;
        let y = Source::without_columns(stack.rows());
        return triangle(backend, System { x: stack.source(), y });
    }
    let good = (backend.limits().panel.unwrap_or(CACHED) / width).max(8 * width).min(n);
    let height =
        (backend.room(2 * (good + width) * width)? / 2 / width).saturating_sub(width).max(1);
    let mut work = backend.matrix(width + height, width)?;
    backend.fill(0.0, work.view_mut().row_range(0..width))?;
    // The first tile has no R above it.
    let first = n.min(width + height);
    let later = ranges(n - first, height).map(|rows| (width, first + rows.start..first + rows.end));
    for (top, rows) in [(0, 0..first)].into_iter().chain(later) {
        let end = top + rows.len();
        system.load(backend, rows, work.view_mut().row_range(top..end))?;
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
    let load = |rows, to: Mut<B>| system.load(backend, rows, to);
    let shortening = Shortening::new(backend, &load, (n, width), p, system.y.cols())?;
    let stack = shortening.short()?;
    let (x, y) = (stack.source().col_range(0..p), stack.source().col_range(p..width));
    let short_system = System { x, y };
    let Some(details) = details else { return solve_short(short_system, None) };
    let mut reduced = Details::new(&short_system, |rows, cols| job.zeros(rows, cols))?;
    let solution = solve_short(short_system, Some(&mut reduced))?;
    shortening.expand(&mut [
        (&reduced.qr, &mut details.qr),
        (&reduced.effects, &mut details.effects),
        (&reduced.residuals, &mut details.residuals),
    ])?;
    Ok(solution)
}
