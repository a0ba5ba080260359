//! Products with a centred and scaled matrix, which is never formed.

use super::one_pass::Standard;
use crate::backend::{Algebra, Backend, Mut, Ref, Staging, greatest};
use crate::data::Source;
use gpurs_array::{Owner, Result};

/// Sets a vector to the product of the matrix, or of its transpose, with another.
pub type Product<'a, B> = &'a dyn Fn(bool, Ref<B>, Mut<B>) -> Result<()>;

/// As [`super::one_pass::multiply`].
pub type Pass<'a, B> = &'a dyn Fn(Standard, Ref<B>, Mut<B>, Mut<B>) -> Result<()>;

pub struct Operator<'a, B: Backend> {
    pub backend: &'a B,
    pub shape: (usize, usize),
    /// What all has been divided by, so that no square overflows or vanishes.
    pub unit: f64,
    /// The products with a vector so far.
    pub count: usize,
    product: Product<'a, B>,
    pub pass: Option<Pass<'a, B>>,
    centre: &'a [f64],
    /// The factor of each column, or one for all.
    weights: Vec<f64>,
    /// The centre and a column of ones, if there is a centre.
    outer: Option<[B::Matrix; 2]>,
    weighted: B::Matrix,
    number: B::Matrix,
}

impl<'a, B: Backend> Operator<'a, B> {
    /// `size` bounds the matrix's values.
    pub fn new(
        backend: &'a B,
        (shape, size, product): ((usize, usize), f64, Product<'a, B>),
        centre: &'a [f64],
        scale: &[f64],
    ) -> Result<Self> {
        let (job, scale) = (backend.job(), if scale.is_empty() { &[1.0] } else { scale });
        let size = (size + greatest(centre.iter().map(|value| value.abs()))).max(1e-290);
        let least = scale.iter().fold(f64::INFINITY, |least, value| least.min(value.abs()));
        let column = |values: &[f64]| backend.copy(Source::column(values));
        let outer = || Result::Ok([column(centre)?, column(&job.filled(1.0, shape.0)?)?]);
        Ok(Self {
            backend,
            shape,
            unit: size / least,
            count: 0,
            product,
            pass: None,
            centre,
            weights: job.listed(scale.iter().map(|value| least / value / size))?,
            outer: (!centre.is_empty()).then(outer).transpose()?,
            weighted: backend.matrix(shape.1, 1)?,
            number: backend.matrix(1, 1)?,
        })
    }

    pub fn standard(&self) -> Standard<'_> {
        (self.centre, &self.weights)
    }

    pub fn multiply(&mut self, is_transposed: bool, x: Ref<B>, mut y: Mut<B>) -> Result<()> {
        let (backend, weights) = (self.backend, &self.weights);
        let weigh = |x: Mut<B>| {
            backend.scale_columns(weights, x.reshape(self.shape.1 / weights.len(), weights.len()))
        };
        if !is_transposed {
            backend.assign(x, self.weighted.view_mut())?;
            weigh(self.weighted.view_mut())?;
        }
        let x = if is_transposed { x } else { self.weighted.view() };
        self.count += 1;
        (self.product)(is_transposed, x, y.view_mut())?;
        if let Some(outer) = &self.outer {
            let [near, far] = [is_transposed, !is_transposed]
                .map(|side| (outer[usize::from(side)].view(), false));
            backend.multiply(1.0, (near.0, true), (x, false), 0.0, self.number.view_mut())?;
            backend.multiply(-1.0, far, (self.number.view(), false), 1.0, y.view_mut())?;
        }
        if is_transposed { weigh(y) } else { Ok(()) }
    }
}
