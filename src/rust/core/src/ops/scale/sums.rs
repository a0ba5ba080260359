//! Sums of rows and of columns, with the bits that R's own loops give. `sums.cu` has the same.

use crate::backend::{Backend, Gpu, Staging};
use crate::data::Source;
use crate::runtime::{Extended, Job};
use gpurs_array::{Owner, Result, named, ranges};
use gpurs_cuda::{Choice, Grid, In, Out, Prelude, kernels};

named! {
    pub enum Statistic {
        Sum = "sum",
        /// As `colMeans` has it.
        Mean = "mean",
        /// As `cov` has it: with the mean of the deviations from that added.
        CorrectedMean = "corrected mean",
        /// The sum of the squares, each rounded to a double.
        Squares = "squares",
    }
}

/// For each line, its statistic and the number of values that went into that.
pub type Sums = Vec<[f64; 2]>;

/// Of the values of each column that are not missing.
pub fn on_cpu(job: &Job, x: Source, statistic: Statistic) -> Result<Sums> {
    job.map_items(0..x.cols() as u32, 8 * x.rows(), |worker, col, _| {
        let sum_about = |centre: Extended| {
            let (mut sum, mut count, mut buffer) = (Extended::default(), 0, [0f64; 256]);
            for rows in worker.paced(ranges(x.rows(), buffer.len())) {
                let mut run = &mut buffer[..rows.len()];
                x.fill(col, rows.start, run);
                if run.iter().fold(false, |any, value| any | value.is_nan()) {
                    let known = without_gaps([run]);
                    run = &mut buffer[..known];
                }
                if statistic == Statistic::Squares {
                    run.iter_mut().for_each(|value| *value *= *value);
                }
                sum.add_about(run, centre);
                count += run.len();
            }
            (sum, Extended::of(count as f64))
        };
        let (mut found, count) = sum_about(Extended::default());
        if matches!(statistic, Statistic::Mean | Statistic::CorrectedMean) {
            found = found / count;
        }
        if statistic == Statistic::CorrectedMean && found.narrowed().is_finite() {
            found = found + sum_about(found).0 / count;
        }
        Ok([found.narrowed(), count.narrowed()])
    })
}

/// Moves the rows in which no column has a missing value to the front, and counts them.
#[inline(always)]
pub fn without_gaps<const N: usize>(mut columns: [&mut [f64]; N]) -> usize {
    (0..columns[0].len()).fold(0, |kept, row| {
        let has_gap = columns.iter_mut().fold(false, |any, column| {
            column[kept] = column[row];
            any | column[row].is_nan()
        });
        kept + usize::from(!has_gap)
    })
}

/// A line is added up by one thread, so for a few long ones a download is sooner.
pub fn suits_card(lines: usize, len: usize) -> bool {
    lines >= 256 || len <= 4096
}

kernels! {
    pub struct Kernels<T> in ["extended.cuh", "sums.cu"];
    fn line_sums(statistic: Choice<Statistic>, a: In, of_rows: bool, skip_nan: bool, out: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(Prelude::default().declare::<Statistic>())
    }
}

pub fn on_gpu(
    gpu: &Gpu,
    x: Source,
    statistic: Statistic,
    of_rows: bool,
    skip_nan: bool,
) -> Result<Sums> {
    let (a, lines) = (gpu.hold(x)?, if of_rows { x.rows() } else { x.cols() });
    let (mut sums, grid) = (gpu.matrix(2, lines)?, Grid::blocks(lines.div_ceil(32), 1).of(32));
    let (kernels, out) = (Kernels::new(), sums.view_mut());
    kernels.line_sums(&gpu.context, grid, statistic.into(), a.view(), of_rows, skip_nan, out)?;
    gpu.job().listed(gpu.fetch(sums.view())?.values().as_chunks().0.iter().copied())
}
