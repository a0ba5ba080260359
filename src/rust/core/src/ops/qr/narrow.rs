//! The cross-products of a few columns on the host. A BLAS shares a product's result among its
//! threads, so one thread would do all of a small one. Here each takes some of the rows.

use super::system::System;
use crate::backend::faer;
use crate::data::Matrix;
use crate::runtime::lists::{map_tasks, tasks};
use crate::runtime::{Job, simd};
use gpurs_array::{Result, ViewMut, ranges};

/// Beyond so many columns the BLAS is faster.
pub const NARROW: usize = 96;

/// The rows of a block that stays in the cache.
const HEIGHT: usize = 256;

/// The upper triangle of `[X y]' [X y]`, whatever the number of threads.
pub fn gram(job: &Job, system: System) -> Result<Matrix> {
    let (x, y) = (system.x.on_host(job)?, system.y.on_host(job)?);
    let (n, width) = (x.rows(), system.width());
    let add_products = faer::cross_products();
    let parts = map_tasks(job, tasks(0..n, 2 * n), |worker, part| {
        let mut block = worker.filled(0.0, HEIGHT * width)?;
        let mut sums = worker.filled(0.0, width * width)?;
        for rows in ranges(part.len(), HEIGHT) {
            worker.check()?;
            let mut block = ViewMut::new(&mut block, HEIGHT, width).row_range(0..rows.len());
            for (col, column) in block.view_mut().columns_mut().enumerate() {
                let (source, col) = if col < x.cols() { (x, col) } else { (y, col - x.cols()) };
                source.fill(col, part.start + rows.start, column);
            }
            add_products(block.view(), ViewMut::new(&mut sums, width, width));
        }
        Ok(sums)
    })?;
    let mut total = job.zeros(width, width)?;
    parts.iter().for_each(|part| simd::add_multiple(total.values_mut(), 1.0, part));
    Ok(total)
}
