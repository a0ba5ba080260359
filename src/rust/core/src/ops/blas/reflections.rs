//! `geqrf`, `gels`, `ormqr` and `orgqr`.

use super::answer::{Answer, Update};
use super::call::{Call, with_staged};
use super::operands::Stored;
use super::systems::is_nearly_singular;
use crate::backend::{Algebra, Backend, Staging, Triangle};
use crate::ops::qr::QR;
use crate::ops::spectral::is_in_range;
use crate::runtime::dispatch::{Cost, Profile, Work};
use gpurs_array::{Owner, Result};
use gpurs_cuda::lu_operations;

/// Replaces `a` by its decomposition.
pub struct Householder {
    pub a: Stored,
    pub also: Also,
}

pub enum Also {
    /// Keeps the reflections' scalars there.
    Scalars(Stored),
    /// Replaces these responses by their coefficients, and below those by their other effects.
    LeastSquares(Stored),
}

impl Call for Householder {
    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let (a, Also::Scalars(b) | Also::LeastSquares(b)) = (self.a.source(), &self.also);
        let flops = 2.0 * lu_operations(a.shape()) + b.bytes() / 2.0 * a.cols() as f64;
        [&self.a, b].into_iter().fold(Cost::of_factoring(&a, flops), with_staged)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let mut a = backend.copy(self.a.source())?;
        if !is_in_range(backend, a.view())? {
            return Ok(None);
        }
        let tau = backend.householder(a.view_mut())?;
        let other = match self.also {
            Also::Scalars(to) => Some(Update::of_column(tau, to)),
            Also::LeastSquares(_) if is_nearly_singular(backend, a.view())? => None,
            Also::LeastSquares(to) => {
                let (mut b, top) = (backend.copy(to.source())?, 0..self.a.cols);
                backend.reflect((a.view_mut(), true), &tau, b.view_mut())?;
                let r = (a.view().row_range(top.clone()), false);
                backend.substitute(Triangle::Upper, r, b.view_mut().row_range(top))?;
                Update::fetch(backend, (b.view(), false), to)?
            }
        };
        let Some(other) = other else { return Ok(None) };
        let packed = Update::fetch(backend, (a.view(), false), self.a)?;
        Ok(packed.map(|packed| Answer::of([packed, other].map(Update::arbitrary))))
    }
}

/// Multiplies `c` by the Q of a decomposition.
pub struct Reflection {
    pub a: Stored,
    pub tau: Stored,
    pub transposed: bool,
    pub is_left: bool,
    pub c: Stored,
    /// Whether `c` is only written, and stands for the identity.
    pub is_identity: bool,
}

impl Call for Reflection {
    fn profile(&self) -> &'static Profile {
        &QR
    }

    fn cost(&self) -> Cost {
        let (a, c) = (self.a.source(), self.c.source());
        let length = 1.0 - a.cols() as f64 / a.rows() as f64 / 2.0;
        let flops = c.bytes() / 2.0 * a.cols() as f64 * length;
        let cost = match self.is_identity {
            true => Cost::of_factoring(&a, flops / 2.0),
            false => Cost::new(Work { blas: flops, ..Work::default() }).reading([&a, &c]),
        };
        with_staged(cost, &self.c)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let mut a = backend.copy(self.a.source())?;
        let mut c = match self.is_identity {
            true => backend.matrix(self.c.rows, self.c.cols)?,
            false => self.c.copy(backend, !self.is_left)?,
        };
        if self.is_identity {
            backend.fill(1.0, c.view_mut())?;
        }
        let (tau, transposed) = (self.tau.view().column(0), self.transposed == self.is_left);
        backend.reflect((a.view_mut(), transposed), tau, c.view_mut())?;
        Ok(Update::fetch(backend, (c.view(), !self.is_left), self.c)?.map(|c| Answer::of([c])))
    }
}
