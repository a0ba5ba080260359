//! Eigenvalues and eigenvectors of symmetric matrices.

mod symmetry;
#[cfg(test)]
mod tests;

pub use symmetry::asymmetry;

use super::operation::{DenseOperation, Operation};
use super::spectral::{BY_LAPACK, BandSpectrum, Iterative, MOST_SMALL_ORDER, Side, is_in_range};
use crate::backend::{Algebra, Backend, Cpu, Mut, Staging, spectra};
use crate::data::{Array, Source};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::{Owner, Result};
use gpurs_cuda::Library;

pub(super) static EIGEN: Profile = Profile {
    name: "Eigen",
    libraries: &[Library::Blas, Library::Solver],
    gpu_call: 6e-4,
    gpu_step: 1.5e-5,
    is_factorisation: true,
    workloads: &[Workload {
        sizes: &[520, 1 << 10, 1 << 11],
        columns: |n| [n, 0],
        make: |job, n, vectors| {
            let a = job.generated(1, n, n)?;
            Ok(Box::new(move |job| eigen(job, a.source(), vectors > 0, false, false).map(drop)))
        },
    }],
    programs: Vec::new,
};

/// The work of a symmetric matrix's decomposition. Half the reduction to three diagonals is in
/// products with a vector, which wait for memory.
pub(super) fn work(order: usize, vectors: bool) -> Work {
    let (steps, cube) = (order as f64, (order as f64).powi(3));
    Work { blas: cube * if vectors { 4.0 } else { 1.3 }, loops: 0.0, bytes: 0.6 * cube, steps }
}

/// With the signs of `dsyevr`, which grows each from a one in the place of its greatest value.
pub(super) fn write_band_vectors<B: Backend>(
    backend: &B,
    band: &BandSpectrum,
    mut vectors: Mut<B>,
) -> Result<()> {
    band.write(backend, Side::Right, vectors.view_mut())?;
    backend.scale_columns(&backend.leading_signs(vectors.view())?, vectors)
}

pub struct Spectrum {
    /// In falling order.
    pub values: Vec<f64>,
    /// Without columns, if none were asked for.
    pub vectors: Array,
}

struct Eigen<'a> {
    a: Source<'a>,
    vectors: bool,
    single: bool,
    resident: bool,
    is_small: bool,
}

impl Eigen<'_> {
    /// The number of vectors.
    fn count(&self) -> usize {
        if self.vectors { self.a.rows() } else { 0 }
    }

    fn as_in_r<B: Backend>(&self, backend: &B) -> Result<Option<Spectrum>> {
        let (job, cpu) = (backend.job(), Cpu(backend.job()));
        job.note.set(backend.device().map(|_| BY_LAPACK));
        let found = spectra::eigen(job, cpu.copy(self.a)?, self.vectors)?;
        let Some((mut values, rising)) = found else { return Ok(None) };
        values.reverse();
        let falling = job.listed((0..self.count() as u32).rev())?;
        let vectors = backend.deliver(rising.source().with_cols(&falling), self.resident)?;
        Ok(Some(Spectrum { values, vectors }))
    }
}

impl Iterative for Eigen<'_> {
    type Output = Spectrum;

    fn attempt<B: Backend>(&self, backend: &B) -> Result<Option<Spectrum>> {
        if self.is_small || !backend.reduces_to_bands() {
            return self.as_in_r(backend);
        }
        let n = self.a.rows();
        let mut vectors = backend.output(n, self.count(), self.resident && self.vectors)?;
        let mut a = backend.copy(self.a)?;
        if !is_in_range(backend, a.view())? {
            return Ok(None);
        }
        let (band, tau) = backend.sytrd(a.view_mut())?;
        let Some(found) = BandSpectrum::of_tridiagonal(backend.job(), band)? else {
            return Ok(None);
        };
        if self.vectors {
            backend.write(vectors.target(), |mut vectors| {
                write_band_vectors(backend, &found, vectors.view_mut())?;
                backend.reflect(
                    (a.view_mut().row_range(1..n), false),
                    &tau,
                    vectors.row_range(1..n),
                )
            })?;
        }
        Ok(Some(Spectrum { values: found.values, vectors }))
    }
}

impl DenseOperation for Eigen<'_> {
    type Output = Spectrum;

    fn profile(&self) -> &'static Profile {
        &EIGEN
    }

    fn cost(&self) -> Cost {
        // A small matrix takes the same time on the host, whichever device is chosen.
        Cost::new(work(if self.is_small { 0 } else { self.a.rows() }, self.vectors))
            .reading([&self.a])
            .writing(if self.vectors { self.a.bytes() } else { 0.0 }, self.resident)
            .single(self.single)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Spectrum> {
        self.persist(backend)
    }
}

/// Reads the lower triangle of `a`, which must be finite and not empty.
pub fn eigen(
    job: &Job,
    a: Source,
    vectors: bool,
    single: bool,
    resident: bool,
) -> Result<Spectrum> {
    Eigen { a, vectors, single, resident, is_small: a.rows() <= MOST_SMALL_ORDER }.run(job)
}
