//! The row-wise steps of IRLS on the card.

use super::family::{Family, Link, Variance};
use super::step::{self, Column, Step};
use crate::backend::{Backend, Gpu, Staging};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Choice, Grid, Out, Prelude, kernels};

kernels! {
    pub struct Kernels<T> in ["family.cuh", "glm.cu"];
    fn evaluate(
        table: Out, is_given: bool, link: Choice<Link>, lambda: f64, variance: Choice<Variance>,
        theta: f64, sums: Out,
    );
    fn weigh(
        table: Out, is_given: bool, link: Choice<Link>, lambda: f64, variance: Choice<Variance>,
        theta: f64, sums: Out,
    );
}

/// What `family.cuh` needs, with the columns of a table and the formulas of the steps.
pub fn family_prelude() -> Prelude {
    let enums = Prelude::default().declare::<Column>().declare::<Link>().declare::<Variance>();
    enums.code(step::IN_CUDA)
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(family_prelude())
    }
}

/// Without a family, its values are in the step's [`Step::outputs`].
pub fn run(gpu: &Gpu, table: Out, family: Option<&Family>, which: Step) -> Result<[f64; 2]> {
    const UNUSED: Family =
        Family { link: Link::Identity, lambda: 0.0, variance: Variance::Constant, theta: 0.0 };
    let blocks = table.rows().div_ceil(Grid::THREADS).min(1024);
    let (mut sums, grid) = (gpu.matrix(2, blocks)?, Grid::blocks(blocks, 1));
    let kernel = match which {
        Step::Evaluate => Kernels::evaluate,
        Step::Weigh => Kernels::weigh,
    };
    let &Family { link, lambda, variance, theta } = family.unwrap_or(&UNUSED);
    let (is_given, link, variance) = (family.is_none(), link.into(), variance.into());
    kernel(
        &Kernels::new(),
        &gpu.context,
        grid,
        table,
        is_given,
        link,
        lambda,
        variance,
        theta,
        sums.view_mut(),
    )?;
    Ok(step::total(gpu.fetch(sums.view())?.values().as_chunks().0))
}
