//! Points as the columns of a matrix, and which of them are equal.

use crate::backend::{Cpu, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::Job;
use crate::runtime::sort::sort;
use gpurs_array::Result;
use std::hash::{DefaultHasher, Hasher};

/// Up to this size of their coordinates, no sum of squared distances overflows.
pub const MOST_SIZE: f64 = 1e140;

/// A column for each row.
pub fn as_columns(job: &Job, rows: Source) -> Result<Matrix> {
    Cpu(job).transposed(Cpu(job).hold(rows)?.view())
}

/// For each point, the first that equals it.
pub fn first_copies(job: &Job, points: &Matrix) -> Result<Vec<u32>> {
    let bits =
        |point: u32| points.column(point as usize).iter().map(|value| (value + 0.0).to_bits());
    let mut order = job.map(points.cols(), 4 * points.rows(), |point| {
        let mut hasher = DefaultHasher::new();
        bits(point as u32).for_each(|word| hasher.write_u64(word));
        (hasher.finish(), point as u32)
    })?;
    sort(job, &mut order)?;
    let mut firsts = job.filled(0, order.len())?;
    for equal in job.paced(order.chunk_by(|a, b| a.0 == b.0 && bits(a.1).eq(bits(b.1)))) {
        equal.iter().for_each(|&(_, point)| firsts[point as usize] = equal[0].1);
    }
    job.check().map(|()| firsts)
}
