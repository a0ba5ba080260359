//! The cross-products of a few columns on the host. A BLAS shares a product's result among its
//! threads, so one thread would do all of a small one. Here each takes some of the rows.

use super::system::System;
use crate::data::Matrix;
use crate::runtime::lists::{map_tasks, tasks};
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, ranges};
use std::array::from_fn;

/// Beyond so many columns the BLAS is faster.
pub const NARROW: usize = 96;

/// The rows of a block that stays in the cache, in vectors of four.
const VECTORS: usize = 64;
type Column = [[f64; 4]; VECTORS];

/// The products of three columns with four, in four interleaved parts. The sums fill the registers,
/// and reach memory whole, so that the compiler keeps each in one vector.
#[inline(always)]
fn products(left: [&Column; 3], right: [&Column; 4]) -> [[[f64; 4]; 4]; 3] {
    let mut sums = [[[0.0; 4]; 4]; 3];
    for at in 0..VECTORS {
        for (sums, left) in sums.iter_mut().zip(&left) {
            for (sum, right) in sums.iter_mut().zip(&right) {
                for lane in 0..4 {
                    sum[lane] = left[at][lane].mul_add(right[at][lane], sum[lane]);
                }
            }
        }
    }
    std::hint::black_box(sums)
}

/// Adds at least the upper triangle of a block's cross-products to `sums`.
#[inline(always)]
fn add_block(block: &[Column], sums: &mut [f64]) {
    let width = block.len();
    let column = |col: usize| &block[col.min(width - 1)];
    for cols in ranges(width, 4) {
        for rows in ranges(cols.end, 3) {
            let (left, right) =
                (from_fn(|k| column(rows.start + k)), from_fn(|k| column(cols.start + k)));
            for (row, found) in rows.zip(products(left, right)) {
                for (col, [a, b, c, d]) in cols.clone().zip(found) {
                    sums[col * width + row] += (a + c) + (b + d);
                }
            }
        }
    }
}

/// The upper triangle of `[X y]' [X y]`, whatever the number of threads.
pub fn gram(job: &Job, system: System) -> Result<Matrix> {
    let (x, y) = (system.x.on_host(job)?, system.y.on_host(job)?);
    let (n, width) = (x.rows(), system.width());
    let parts = map_tasks(job, tasks(0..n, 2 * n), |worker, part| {
        let mut block = worker.filled([[0.0; 4]; VECTORS], width)?;
        let mut sums = worker.filled(0.0, width * width)?;
        for rows in ranges(part.len(), 4 * VECTORS) {
            worker.check()?;
            for (col, column) in block.iter_mut().enumerate() {
                let (values, rest) = column.as_flattened_mut().split_at_mut(rows.len());
                let (source, col) = if col < x.cols() { (x, col) } else { (y, col - x.cols()) };
                source.fill(col, part.start + rows.start, values);
                rest.fill(0.0);
            }
            simd::vectorised(
                #[inline(always)]
                || add_block(&block, &mut sums),
            );
        }
        Ok(sums)
    })?;
    let mut total = job.zeros(width, width)?;
    parts.iter().for_each(|part| simd::add_multiple(total.values_mut(), 1.0, part));
    total.view_mut().matrix_mut().fill_lower_triangle(0.0, 1);
    Ok(total)
}
