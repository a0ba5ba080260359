//! Shortens a long, narrow system on the host. It has too few columns for threads to share, so
//! each takes blocks of rows, which do not depend on the number of threads.

use super::system::System;
use crate::backend::{householder, lapack};
use crate::data::Matrix;
use crate::runtime::Job;
use crate::runtime::dispatch::Work;
use gpurs_array::{Owner, Result, ViewMut, ranges};

const MOST_COLUMNS: usize = 64;
const BLOCK: usize = 1 << 13;
/// The rows that are factored at a time, under the R of those before them.
const TILE: usize = 1 << 10;

pub fn suits(system: System) -> bool {
    (1..=MOST_COLUMNS).contains(&system.width()) && system.x.rows() >= 2 * BLOCK
}

/// A tile stays in the cache, so the arithmetic takes all the time.
pub fn work(system: System) -> Work {
    let width = system.width() as f64;
    Work { loops: system.x.rows() as f64 * width * (3.0 * width + 20.0), ..Work::default() }
}

/// The R of each block of `[X y]`, one under another.
pub fn stack(job: &Job, system: System) -> Result<Matrix> {
    lapack::prepare(0)?;
    let (x, y, width) = (system.x.on_host(job)?, system.y.on_host(job)?, system.width());
    let mut stack = job.zeros(x.rows().div_ceil(BLOCK) * width, width)?;
    let blocks = ranges(x.rows(), BLOCK).zip(stack.view_mut().tiles((width, width)));
    job.each(blocks, |worker, (block, (_, _, r))| {
        let mut values = worker.filled(0.0, (width + TILE) * width)?;
        let mut work = ViewMut::new(&mut values, width + TILE, width);
        for tile in ranges(block.len(), TILE) {
            let mut work = work.view_mut().row_range(0..width + tile.len());
            for (col, column) in work.view_mut().columns_mut().enumerate() {
                let (source, col) = if col < x.cols() { (&x, col) } else { (&y, col - x.cols()) };
                source.fill(col, block.start + tile.start, &mut column[width..]);
            }
            // A reflection is zero where R is, so R stays triangular.
            householder::factor_alone(work);
        }
        for (col, to) in r.columns_mut().enumerate() {
            to[..=col].copy_from_slice(&work.view().column(col)[..=col]);
        }
        Ok(())
    })?;
    Ok(stack)
}
