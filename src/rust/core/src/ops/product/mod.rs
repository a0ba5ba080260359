//! Matrix products.

mod flat;
mod missing;
mod squares;
#[cfg(test)]
mod tests;
mod tiled;

pub(super) use squares::write as write_row_squares;
pub use tiled::Side;
pub(super) use tiled::multiply;

pub use flat::flat_product;

use super::operation::{DenseOperation, Operation};
use crate::backend::{Backend, Staging};
use crate::data::{Array, Matrix, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::{Owner, Result};
use gpurs_cuda::Library;
use tiled::{right_side, shape};

pub(super) static PRODUCT: Profile = Profile {
    name: "Product",
    libraries: &[Library::Blas],
    gpu_call: 1.2e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[
        Workload {
            sizes: &[1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12],
            columns: |n| [n, n / 8],
            make: |job, n, p| {
                let (a, b) = (job.generated(1, n, p)?, job.generated(2, p, n)?);
                Ok(Box::new(move |job| {
                    product(job, (a.source(), false), Some((b.source(), false)), false, false)
                        .map(drop)
                }))
            },
        },
        Workload {
            sizes: &[1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 11, 1 << 12],
            columns: |n| [n, n / 8],
            make: |job, n, p| {
                let a = job.generated(1, n, p)?;
                Ok(Box::new(move |job| {
                    product(job, (a.source(), true), None, false, false).map(drop)
                }))
            },
        },
    ],
    programs: Vec::new,
};

struct Product<'a> {
    a: Side<'a>,
    b: Option<Side<'a>>,
    single: bool,
    resident: bool,
}

/// All of a product's cost but that of its result.
pub(super) fn cost(a: Side, b: Option<Side>) -> Cost {
    let ((m, k), n) = (shape(a), shape(right_side(a, b)).1);
    let flops = m as f64 * n as f64 * k as f64 * if b.is_some() { 2.0 } else { 1.0 };
    let bytes = a.0.bytes() + b.map_or(0.0, |b| b.0.bytes());
    let work = Work { blas: flops, bytes, ..Work::default() };
    // The BLAS shares out the result and not the sums, so a narrow result occupies few threads.
    let steps = m.min(n) as f64 * k as f64 * if b.is_some() { 1e-3 } else { 2e-3 };
    Cost::new(Work { steps, ..work })
        .on_gpu(work)
        .reading([Some(a.0), b.map(|b| b.0)].iter().flatten())
}

impl DenseOperation for Product<'_> {
    type Output = Array;

    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        let (m, n) = (shape(self.a).0, shape(right_side(self.a, self.b)).1);
        cost(self.a, self.b).writing(8.0 * m as f64 * n as f64, self.resident).single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Array> {
        let right = right_side(self.a, self.b);
        let mut result = backend.output(shape(self.a).0, shape(right).1, self.resident)?;
        if !multiply(backend, self.a, self.b, result.target())?
            && let Array::Host(matrix) = &mut result
        {
            missing::restore(backend.job(), self.a, right, matrix.view_mut())?;
        }
        Ok(result)
    }
}

/// `a * b`, or `a * a'` without `b`.
pub fn product(job: &Job, a: Side, b: Option<Side>, single: bool, resident: bool) -> Result<Array> {
    assert_eq!(shape(a).1, shape(right_side(a, b)).0, "the inner dimensions differ");
    Product { a, b, single, resident }.run(job)
}

struct RowSquares<'a> {
    a: Source<'a>,
    b: Source<'a>,
    weights: &'a [f64],
}

impl DenseOperation for RowSquares<'_> {
    type Output = Matrix;

    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        let (a, b) = (&self.a, &self.b);
        let blas = a.bytes() / 4.0 * b.cols() as f64;
        Cost::new(Work { blas, bytes: 4.0 * a.bytes(), ..Work::default() }).reading([a, b])
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Matrix> {
        let mut result = backend.job().result(self.a.rows(), 1)?;
        squares::write(backend, [self.a, self.b], self.weights, result.target()).map(|()| result)
    }
}

/// For each row of `a * b`, the weighted sum of its squares. Neither matrix may lack columns.
pub fn row_squares(job: &Job, a: Source, b: Source, weights: &[f64]) -> Result<Matrix> {
    assert_eq!(b.shape(), (a.cols(), weights.len()), "the shapes differ");
    RowSquares { a, b, weights }.run(job)
}
