//! `syevr`, `syevd`, `syev` and `gesdd`, with the signs that each of them gives.

use super::answer::{Answer, Update};
use super::call::{Call, with_staged};
use super::operands::{Part, Stored};
use crate::backend::{Algebra, Backend, Band, Cpu, Mut, Staging, spectra};
use crate::ops::eigen::{self, EIGEN};
use crate::ops::spectral::{BandSpectrum, is_in_range};
use crate::ops::svd::{self, SVD};
use crate::runtime::dispatch::{Cost, Profile};
use gpurs_array::{Owner, Result};

/// How a routine finds the vectors of the tridiagonal matrix, which decides their signs.
#[derive(Clone, Copy)]
pub enum Method {
    /// With the place of the rows in which each vector may be other than zero.
    Representations(*mut i32),
    Division,
}

pub struct Symmetric {
    pub a: (Stored, Part),
    pub values: Stored,
    pub vectors: Option<(Stored, Method)>,
}

fn reverse_rows<B: Backend>(backend: &B, x: Mut<B>) -> Result<()> {
    backend.swap_rows(&backend.job().listed((x.rows().div_ceil(2)..x.rows()).rev())?, x)
}

impl Symmetric {
    /// LAPACK reduces an upper triangle from its last column on. That is how it would reduce a
    /// lower one, with the rows and the columns reversed.
    fn is_reversed(&self) -> bool {
        !self.a.1.is_lower()
    }

    fn whole<B: Backend>(&self, backend: &B) -> Result<B::Matrix> {
        let mut a = self.a.1.copy(backend, &self.a.0)?;
        backend.mirror(a.view_mut())?;
        if self.is_reversed() {
            reverse_rows(backend, a.view_mut())?;
            a = backend.transposed(a.view())?;
            reverse_rows(backend, a.view_mut())?;
        }
        Ok(a)
    }

    /// The band's rising values, with their vectors in `out`. Which values LAPACK sets aside as it
    /// divides and conquers decides the signs, so its own routine takes this step.
    fn by_division<B: Backend>(
        &self,
        backend: &B,
        mut band: Band,
        mut out: Mut<B>,
    ) -> Result<Option<Vec<f64>>> {
        if self.is_reversed() {
            band.diagonal.reverse();
            band.beside.reverse();
        }
        let Some((values, vectors)) = spectra::divided(backend.job(), band)? else {
            return Ok(None);
        };
        backend.load(vectors.source(), out.view_mut())?;
        if self.is_reversed() {
            reverse_rows(backend, out)?;
        }
        Ok(Some(values))
    }
}

impl Call for Symmetric {
    fn profile(&self) -> &'static Profile {
        &EIGEN
    }

    fn cost(&self) -> Cost {
        let a = &self.a.0;
        let cost = Cost::new(eigen::work(a.rows, self.vectors.is_some())).reading([&a.source()]);
        self.vectors.iter().map(|(vectors, _)| vectors).fold(cost, with_staged)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let (n, mut a) = (self.a.0.rows, self.whole(backend)?);
        if !is_in_range(backend, a.view())? {
            return Ok(None);
        }
        let (band, tau) = backend.sytrd(a.view_mut())?;
        let mut x = backend.matrix(n, if self.vectors.is_some() { n } else { 1 })?;
        let values = if let Some((_, Method::Division)) = self.vectors {
            self.by_division(backend, band, x.view_mut())?
        } else {
            let found =
                BandSpectrum::of_tridiagonal(backend.job(), band)?.map(BandSpectrum::rising);
            if let (Some(found), Some(_)) = (&found, self.vectors) {
                eigen::write_band_vectors(backend, found, x.view_mut())?;
            }
            found.map(|found| found.values)
        };
        let Some(values) = values else { return Ok(None) };
        let mut answer = Answer::of([Update::of_column(values, self.values)]);
        let Some((to, method)) = self.vectors else { return Ok(Some(answer)) };
        backend.reflect(
            (a.view_mut().row_range(1..n), false),
            &tau,
            x.view_mut().row_range(1..n),
        )?;
        if self.is_reversed() {
            reverse_rows(backend, x.view_mut())?;
        }
        if let Method::Representations(support) = method {
            answer.integers.push((support, [1, n as i32].repeat(n)));
        }
        Ok(Update::fetch(backend, (x.view(), false), to)?.map(|vectors| {
            answer.updates.push(vectors.arbitrary());
            answer
        }))
    }
}

pub struct Singular {
    pub a: Stored,
    pub values: Stored,
    /// The left vectors as columns, and the right ones as rows.
    pub vectors: Option<[Stored; 2]>,
}

impl Singular {
    fn wanted(&self) -> [usize; 2] {
        self.vectors.map_or([0, 0], |[u, vt]| [u.cols, vt.rows])
    }
}

impl Call for Singular {
    fn profile(&self) -> &'static Profile {
        &SVD
    }

    fn cost(&self) -> Cost {
        let cost = svd::cost_of_large(self.a.source(), self.wanted());
        self.vectors.iter().flatten().fold(cost, with_staged)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let Some(found) = svd::attempt_large(backend, self.a.source(), self.wanted())? else {
            return Ok(None);
        };
        let mut answer = Answer::of([Update::of_column(found.values, self.values)]);
        if let Some([u, vt]) = self.vectors {
            let [left, right] = found.vectors.map(|vectors| vectors.into_host());
            let rows = Cpu(backend.job()).transposed(right.view())?;
            answer
                .updates
                .extend([Update::new(left, u), Update::new(rows, vt)].map(Update::arbitrary));
        }
        Ok(Some(answer))
    }
}
