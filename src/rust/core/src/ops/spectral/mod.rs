//! What eigenvalues and singular values share: the spectrum of a band, and when to try again.
//!
//! R's vectors have whatever signs LAPACK's steps leave them with. On the CPU, LAPACK takes those
//! steps. A device, or faer, reduces the matrix to the same band by the same reflections, and then
//! the band's vectors are found here.

mod bidiagonal;
mod conquer;
mod secular;
mod tree;
mod tridiagonal;

pub use tree::{Panel, Side};

use crate::backend::{Backend, Band, Cpu, Mut, Ref, TOO_HARD_FOR_SINGLE};
use crate::runtime::Job;
use gpurs_array::{Kind, Real, Result};
use tree::Tree;

/// Up to this order R's LAPACK finishes the work on either device, which is about as fast.
pub const MOST_SMALL_ORDER: usize = 512;

pub const BY_LAPACK: &str = "with R's own LAPACK for the last step, as the order is small";
pub const REDONE: &str = "again on the CPU, as the values were extreme or did not converge";

/// The values of a band in falling order, and what gives their vectors.
pub struct BandSpectrum {
    pub values: Vec<f64>,
    places: Vec<usize>,
    tree: Tree,
}

impl BandSpectrum {
    pub fn of_tridiagonal(job: &Job, band: Band) -> Result<Option<Self>> {
        Self::new(band, |diagonal, beside| tridiagonal::divide(job, diagonal, beside))
    }

    pub fn of_bidiagonal(job: &Job, band: Band) -> Result<Option<Self>> {
        Self::new(band, |diagonal, beside| bidiagonal::divide(job, diagonal, beside))
    }

    /// The band is divided by a power of two, which changes no digit.
    fn new(
        Band { mut diagonal, mut beside }: Band,
        divide: impl FnOnce(&mut [f64], &[f64]) -> Result<Option<Tree>>,
    ) -> Result<Option<Self>> {
        let all = || diagonal.iter().chain(&beside);
        if !all().all(|value| value.is_finite()) {
            return Ok(None);
        }
        let size = all().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
        let unit = f64::from_bits(size.to_bits() >> 52 << 52);
        diagonal.iter_mut().chain(&mut beside).for_each(|value| *value /= unit);
        Ok(divide(&mut diagonal, &beside)?.map(|tree| {
            let places = tree.falling();
            Self { values: places.iter().map(|&at| tree.values[at] * unit).collect(), places, tree }
        }))
    }

    /// The same in rising order.
    pub fn rising(mut self) -> Self {
        self.values.reverse();
        self.places.reverse();
        self
    }

    /// Sets `out` to as many of the leading vectors as it has columns.
    pub fn write<B: Backend>(&self, backend: &B, side: Side, out: Mut<B>) -> Result<()> {
        let panel = &mut Panel::new(backend.job(), self.values.len())?;
        self.tree.write((backend, panel), side, &self.places[..out.cols()], out)
    }
}

/// Whether squares of the values stay within the backend's range. LAPACK scales for itself.
pub fn is_in_range<B: Backend>(backend: &B, a: Ref<B>) -> Result<bool> {
    let range = if B::Real::SINGLE { 1e-10..1e15 } else { 1e-100..1e100 };
    Ok(!backend.reduces_to_bands() || range.contains(&backend.one_norm(a)?))
}

pub trait Iterative {
    type Output;

    /// Gives `None` if the values are out of range or do not converge.
    fn attempt<B: Backend>(&self, backend: &B) -> Result<Option<Self::Output>>;

    /// What float32 cannot do is done in float64, and what bands cannot by LAPACK.
    fn persist<B: Backend>(&self, backend: &B) -> Result<Self::Output> {
        if let Some(found) = self.attempt(backend)? {
            return Ok(found);
        }
        if B::Real::SINGLE {
            backend.job().note.set(Some(TOO_HARD_FOR_SINGLE));
            return self.persist(&backend.double());
        }
        if !backend.reduces_to_bands() {
            return Err(Kind::Input.error("the decomposition overflowed or did not converge"));
        }
        let job = backend.job();
        let found = job.without_faer(|| self.persist(&Cpu(job)));
        job.note.set(backend.device().map(|_| REDONE));
        found
    }
}
