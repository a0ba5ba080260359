//! `gemm`, `syrk`, `symm` and `trmm`.

use super::answer::{Answer, Update};
use super::call::{Call, with_staged};
use super::operands::{Part, Stored};
use crate::backend::{Algebra, Backend, Staging};
use crate::data::Target;
use crate::ops::product::{self, PRODUCT, Side};
use crate::runtime::dispatch::{Cost, Profile, Work};
use gpurs_array::{Owner, Result};

/// A `part` of `c = alpha * a * b + beta * c`. Without `b`, its place is taken by `a'`.
pub struct General {
    a: (Stored, bool),
    b: Option<(Stored, bool)>,
    scalars: [f64; 2],
    c: (Stored, Part),
    /// Whether the product goes straight to `c`, none of which the original would read.
    is_direct: bool,
}

impl General {
    pub fn new(
        a: (Stored, bool),
        b: Option<(Stored, bool)>,
        scalars: [f64; 2],
        c: (Stored, Part),
    ) -> Self {
        let is_apart = [a, b.unwrap_or(a)].iter().all(|(factor, _)| !factor.overlaps(&c.0));
        let is_direct = scalars == [1.0, 0.0] && c.1 == Part::Whole && is_apart;
        Self { a, b, scalars, c, is_direct }
    }

    fn sides(&self) -> (Side<'_>, Option<Side<'_>>) {
        ((self.a.0.source(), self.a.1), self.b.as_ref().map(|(b, turned)| (b.source(), *turned)))
    }
}

impl Call for General {
    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        let ((a, b), c) = (self.sides(), &self.c.0);
        let cost = product::cost(a, b);
        if self.is_direct { cost.writing(c.bytes(), false) } else { with_staged(cost, c) }
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let ((a, b), (c, part), [alpha, beta]) = (self.sides(), self.c, self.scalars);
        if self.is_direct {
            // SAFETY: it is the output, and overlaps neither factor.
            let to = unsafe { c.view_mut() };
            if to.is_contiguous() {
                backend.job().expect_writes(to.view().flat().column(0));
            }
            return Ok(product::multiply(backend, a, b, Target::Host(to))?.then(Answer::default));
        }
        let mut values = backend.job().result(c.rows, c.cols)?;
        Ok(product::multiply(backend, a, b, values.target())?.then(|| Answer {
            factors: [self.a, self.b.unwrap_or(self.a)].map(|(x, _)| (x, Part::Whole)).into(),
            ..Answer::of([Update { part, alpha, beta, ..Update::new(values, c) }])
        }))
    }

    fn keep_apart(&mut self) {
        self.is_direct = false;
    }
}

/// `c = alpha * a * b + beta * c`, or with `b * a`, where only a triangle of `a` is stored.
pub struct OfTriangle {
    pub a: (Stored, Part),
    /// Whether a triangular `a` is transposed. `None` if it is symmetric.
    pub transposed: Option<bool>,
    pub is_left: bool,
    pub b: Stored,
    pub scalars: [f64; 2],
    pub c: Stored,
}

impl Call for OfTriangle {
    fn profile(&self) -> &'static Profile {
        &PRODUCT
    }

    fn cost(&self) -> Cost {
        let (a, b) = (self.a.0.source(), self.b.source());
        let whole = b.bytes() / 4.0 * a.rows() as f64;
        let work = |blas| Work { blas, bytes: a.bytes() + b.bytes(), ..Work::default() };
        let on_cpu = work(if self.transposed.is_some() { whole / 2.0 } else { whole });
        with_staged(Cost::new(on_cpu).on_gpu(work(whole)).reading([&a, &b]), &self.c)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let ((stored, part), [alpha, beta]) = (self.a, self.scalars);
        let (mut a, b) = (part.copy(backend, &stored)?, backend.hold(self.b.source())?);
        if self.transposed.is_none() {
            backend.mirror(a.view_mut())?;
        }
        let a = (a.view(), self.transposed.is_some_and(|turned| turned != part.is_lower()));
        let [left, right] =
            if self.is_left { [a, (b.view(), false)] } else { [(b.view(), false), a] };
        let mut c = backend.matrix(self.c.rows, self.c.cols)?;
        backend.multiply(1.0, left, right, 0.0, c.view_mut())?;
        Ok(Update::fetch(backend, (c.view(), false), self.c)?.map(|update| Answer {
            factors: vec![self.a, (self.b, Part::Whole)],
            ..Answer::of([Update { alpha, beta, ..update }])
        }))
    }
}
