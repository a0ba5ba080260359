//! The product of a few rows with a large matrix, on the host.
//!
//! The BLAS would first copy the large one into panels, which takes longer than the arithmetic.

use crate::backend::{Backend, Cpu, faer};
use crate::runtime::Job;
use crate::runtime::system::has_room_for_faer;
use gpurs_array::{Result, View, ViewMut};

/// Sets `a * b`, where `a` has so many `rows`. Every value that is not finite reaches the result.
pub fn flat_product(
    job: &Job,
    (a, rows): (&[f64], usize),
    b: &[f64],
    out: &mut [f64],
) -> Result<()> {
    let (inner, cols) = (a.len() / rows, out.len() / rows);
    let (a, b) = ((View::new(a, rows, inner), false), (View::new(b, inner, cols), false));
    let out = ViewMut::new(out, rows, cols);
    match has_room_for_faer() {
        true => faer::gemm(job, 1.0, a, b, 0.0, out),
        false => Cpu(job).gemm(1.0, a, b, 0.0, out),
    }
}
