//! Products of one matrix with many vectors, which have the bits of the routine that they replace.
//!
//! An iteration whose signs or steps turn on rounding stays the same only so. The order of the
//! routine's sums is found from its first products. If it is none of ours, the routine goes on.

mod gpu;
mod order;
mod plan;
#[cfg(test)]
mod tests;

use super::operation::{Operation, Place, resume};
use super::sparse::{self, OnCard, Stored};
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::{Source, Target};
use crate::runtime::dispatch::{Cost, Placement, Profile, Work, Workload};
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Owner, Result, View, ViewMut};
use gpurs_cuda::{DeviceMatrix, Precision};
use order::Order;
use plan::{Knowledge, Product};

pub(super) static MATVEC: Profile = Profile {
    name: "Matvec",
    libraries: &[],
    gpu_call: 1e-3,
    gpu_step: 1e-4,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 10, 1 << 12, 1 << 14],
        columns: |_| [1000, 200],
        make: |job, n, p| {
            let (a, x) = (job.generated(1, n, p)?, job.generated(2, n.max(p), 1)?);
            Ok(Box::new(move |job| {
                let (stored, mut y) = (Stored::Dense(a.source()), job.filled(0.0, n.max(p))?);
                let mut held = hold(job, stored, 100, false)?;
                (0..100).map(|step| step % 2 == 1).try_for_each(|is_transposed| {
                    let (rows, cols) = a.view().shape_if(is_transposed);
                    let (x, y) = (x.view().row_range(0..cols), &mut y[..rows]);
                    let original = |y: &mut [f64]| {
                        let y = ViewMut::new(y, rows, 1);
                        Cpu(job).gemm(1.0, (a.view(), is_transposed), (x, false), 0.0, y).ok();
                    };
                    held.multiply(job, (stored, is_transposed), x.column(0), &original, y).map(drop)
                })
            }))
        },
    }],
    programs: || vec![gpu::Kernels::new().program],
};

/// Where the sums are taken.
enum Summer {
    Original,
    Host,
    Dense(DeviceMatrix<f64>),
    Sparse(Box<OnCard>),
}

pub struct Held {
    summer: Summer,
    /// For the matrix, and for its transpose.
    sides: [Knowledge; 2],
}

struct Holding<'a> {
    a: Stored<'a>,
    products: usize,
    uses_cpu: bool,
}

impl Operation for Holding<'_> {
    type Output = Summer;

    fn profile(&self) -> &'static Profile {
        &MATVEC
    }

    fn cost(&self) -> Cost {
        let (steps, bytes) = (self.products as f64, self.a.bytes());
        let (rows, cols) = self.a.shape();
        Cost::new(Work { bytes: steps * bytes, steps, ..Work::default() })
            .reading_bytes(bytes + steps * 8.0 * (rows + cols) as f64, false)
    }

    fn on_cpu(&mut self, &Cpu(job): &Cpu) -> Result<Summer> {
        // A smaller product does not repay waking our threads and the BLAS's in turn.
        let is_large = matches!(self.a, Stored::Sparse(a, _) if a.values.len() >= 2_000_000);
        Ok(if self.uses_cpu || (is_large && job.settings.threads > 1) {
            Summer::Host
        } else {
            Summer::Original
        })
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Summer> {
        match self.a {
            Stored::Dense(a) => gpu.double().copy(a).map(Summer::Dense),
            Stored::Sparse(a, _) => {
                OnCard::both_ways(&gpu.double(), a).map(Box::new).map(Summer::Sparse)
            }
        }
    }
}

/// Prepares for about so many `products`. With `uses_cpu`, the CPU takes the same steps as a card
/// would, though the BLAS is faster.
pub fn hold(job: &Job, a: Stored, products: usize, uses_cpu: bool) -> Result<Held> {
    Ok(Held { summer: Holding { a, products, uses_cpu }.run(job)?, sides: Default::default() })
}

fn sums_on_host(job: &Job, a: (View, bool), order: Order, x: &[f64], y: &mut [f64]) -> Result<()> {
    let (a, is_transposed) = (a.0.matrix(), a.1);
    let value = |row, at| a[if is_transposed { (at, row) } else { (row, at) }];
    job.each_chunk(y, GRAIN / (1 + x.len()), |first, y| {
        (first..).zip(y).for_each(|(row, y)| *y = order.sum(|at| value(row, at), x));
    })
}

impl Held {
    /// Whether the original would make every product.
    pub fn is_idle(&self) -> bool {
        matches!(self.summer, Summer::Original)
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.summer, Summer::Host)
    }

    /// Sets `y` as the `original` does, and says whether that was spared. `a` must be the matrix that
    /// is held, on the host.
    pub fn multiply(
        &mut self,
        job: &Job,
        (a, is_transposed): (Stored, bool),
        x: &[f64],
        original: &dyn Fn(&mut [f64]),
        y: &mut [f64],
    ) -> Result<bool> {
        let mut placement = match self.summer {
            Summer::Original => {
                original(y);
                return Ok(false);
            }
            Summer::Host => Placement::Cpu,
            _ => Placement::Gpu { single: false },
        };
        let dense = if let Stored::Dense(a) = a { Cpu(job).borrow(a) } else { None };
        resume(job, &mut placement, |place| {
            let sums = |order: Order, x: &[f64], y: &mut [f64]| match (place, a) {
                (Place::Double(gpu), _) => {
                    let (x, rows) = (gpu.copy(Source::column(x))?, y.len());
                    gpu.write(Target::Host(ViewMut::new(y, rows, 1)), |y| match &self.summer {
                        Summer::Dense(a) => {
                            gpu::sums(gpu, (a.view(), is_transposed), order, x.view(), y)
                        }
                        Summer::Sparse(a) => a.multiply_in_turn(gpu, is_transposed, x.view(), y),
                        _ => unreachable!("the matrix is on the card"),
                    })
                }
                (_, Stored::Sparse(a, _)) => {
                    sparse::multiply_in_turn(job, (a, is_transposed), x, y)
                }
                _ => sums_on_host(job, (dense.expect("plain values"), is_transposed), order, x, y),
            };
            let product = Product { job, dense, is_transposed, sums: &sums, x };
            self.sides[usize::from(is_transposed)].multiply(&product, original, y)
        })
    }
}
