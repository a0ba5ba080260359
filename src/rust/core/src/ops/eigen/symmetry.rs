//! How far a square matrix on the host is from its transpose.

use crate::backend::{Cpu, Staging};
use crate::data::Source;
use crate::runtime::Job;
use gpurs_array::{Result, ranges};

/// The side of a tile whose transpose stays in cache.
const SIDE: usize = 32;

/// Over the cells that differ from their mirror images: their number, the sum of the differences,
/// and the sum of the values, both without signs.
pub fn asymmetry(job: &Job, a: Source) -> Result<[f64; 3]> {
    let (cpu, n) = (Cpu(job), a.rows());
    let held = cpu.hold(a)?;
    let a = held.view();
    let of_strips = job.map_items(ranges(n, SIDE), SIDE * n, |_, _, cols| {
        let mut sums = [0.0; 3];
        for row in 0..cols.end {
            let across = &a.column(row)[cols.clone()];
            for (col, &lower) in cols.clone().zip(across).filter(|&(col, _)| row < col) {
                let upper = a.column(col)[row];
                if upper != lower {
                    sums[0] += 2.0;
                    sums[1] += 2.0 * (upper - lower).abs();
                    sums[2] += upper.abs() + lower.abs();
                }
            }
        }
        Ok(sums)
    })?;
    Ok([0, 1, 2].map(|which| of_strips.iter().map(|sums| sums[which]).sum()))
}
