//! The product of a few rows with a large matrix, on the host.
//!
//! The BLAS would first copy the large one into panels, which takes longer than the arithmetic.

use crate::runtime::{Job, simd};
use gpurs_array::Result;

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut parts = [0.0; 32];
    for (a, b) in a.iter().zip(b) {
        (0..32).for_each(|lane| parts[lane] += a[lane] * b[lane]);
    }
    parts.iter().sum::<f64>() + simd::dot(a_rest, b_rest)
}

/// Sets `a * b`, where `a` has so many `rows`. Every value that is not finite reaches the result.
pub fn flat_product(
    job: &Job,
    (a, rows): (&[f64], usize),
    b: &[f64],
    out: &mut [f64],
) -> Result<()> {
    let inner = a.len() / rows;
    let turned = job.listed((0..a.len()).map(|at| a[at % inner * rows + at / inner]))?;
    let width = job.tile_for((inner, out.len() / rows)).1.max(1);
    job.each_chunk(out, width * rows, |first, out| {
        simd::vectorised(
            #[inline(always)]
            || {
                for (out, column) in
                    out.chunks_mut(rows).zip(b[first / rows * inner..].chunks(inner))
                {
                    for (out, row) in out.iter_mut().zip(turned.chunks(inner)) {
                        *out = dot(row, column);
                    }
                }
            },
        );
    })
}
