//! The row-wise steps of IRLS on the card. See `glm.cu`.

use super::{Family, Step};
use crate::Result;
use crate::dense::{Backend, Gpu};
use gpurs_cuda::{DeviceBlock, Grid, Kernels};

pub fn run(gpu: &Gpu, table: DeviceBlock, family: &Family, step: Step) -> Result<[f64; 2]> {
    let blocks = table.rows().div_ceil(Grid::THREADS).min(1024);
    let sums = gpu.allocate(2, blocks)?;
    let name = match step {
        Step::Evaluate => c"evaluate",
        Step::Weigh => c"weigh",
    };
    let (link, variance) = (family.link as i32, family.variance as i32);
    gpu.context.launch(
        Kernels::Glm.program::<f64>(0),
        name,
        Grid::blocks(blocks, 1),
        &[&table, &link, &family.lambda, &variance, &family.theta, &sums.block()],
    )?;
    Ok(super::total(gpu.fetch(sums.block())?.values().as_chunks().0))
}
