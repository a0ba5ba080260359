//! Statistics of every pair of columns.
//!
//! Most are computed the same way: each column becomes a few features, one large product gives all
//! their cross-products, and a [`Rule`] turns each pair's small block into its statistic.

mod cor;
mod granger;
mod information;
mod ranks;
mod rule;

pub use cor::{Correlations, Method, cor};
pub use granger::granger;
pub use information::mutual_information;

use crate::dense::{Algebra, Backend, Cpu, Gpu, View};
use crate::dispatch::{self, Cost, Operation, Work};
use crate::{Job, Matrix, Result, Source, ranges};
use gpurs_cuda::{Grid, Kernels};
use rule::Rule;

/// `width` features for each column of `x`, written by `make(column, features)`, and its results.
fn features<R: Send + Default>(
    job: &Job,
    x: Source,
    (rows, width): (usize, usize),
    make: impl Fn(&[f64], &mut [f64]) -> Result<R> + Sync,
) -> Result<(Matrix, Vec<R>)> {
    let (x, features) = (x.on_host(job)?, job.zeros::<f64>(rows, width * x.cols())?);
    let by_column = features.block().reshape(rows * width, x.cols());
    let results = job.try_map(x.cols(), 4 * rows * width.max(1), |col| {
        let mut column = job.filled(0.0, x.rows())?;
        x.fill(col, 0, &mut column);
        job.check()?;
        // SAFETY: each task has its own features.
        make(&column, unsafe { by_column.run_mut(col, 0..rows * width) })
    })?;
    Ok((features, results))
}

/// An exact factor that keeps the sums and differences of values of this size in range.
fn safe_scale(size: f64) -> f64 {
    match size {
        1e150.. => 0.5f64.powi(600),
        ..1e-150 => 2f64.powi(600),
        _ => 1.0,
    }
}

/// Subtracts the mean twice over, which leaves none even if it was huge beside the spread. Very
/// large or small values are scaled first, which no statistic here depends on.
fn centre(values: &mut [f64]) {
    let scale = safe_scale(crate::simd::sum_of(values, f64::abs));
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
    for _ in 0..2 {
        let mean = crate::simd::sum_of(values, |value| value) / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
    }
}

/// Scales to unit length, and returns the former length.
fn normalise(values: &mut [f64]) -> f64 {
    let length = crate::dense::lapack::norm(values);
    values.iter_mut().for_each(|value| *value /= length);
    length
}

/// Applies `rule` to the features of every column of `x` and of `y`.
fn all_pairs(job: &Job, rule: Rule, x: Source, y: Source, out: &Matrix) -> Result<()> {
    let cells = x.cols() as f64 * y.cols() as f64;
    let work = Work {
        blas: 2.0 * cells * x.rows() as f64,
        loops: 40.0 * cells,
        bytes: 16.0 * cells,
        steps: 0.0,
    };
    let cost =
        Cost::new(Operation::Pairs, work).reading([&x, &y]).writing(out.source().bytes(), false);
    dispatch::run(job, cost, |place| match place.gpu() {
        _ if out.values().is_empty() => Ok(()),
        Some(gpu) => {
            in_strips(&gpu, x, y, out, |products, out| finish_on_gpu(&gpu, rule, products, out))
        }
        None => {
            in_strips(&Cpu(job), x, y, out, |products, out| rule.finish_all(job, products, out))
        }
    })
}

fn finish_on_gpu(gpu: &Gpu, rule: Rule, products: View<Gpu>, out: View<Gpu>) -> Result<()> {
    let program = Kernels::Pairs.program::<f64>(0);
    Ok(gpu.context.launch(
        program,
        c"finish",
        Grid::cells(out),
        &[&(rule as i32), &products, &out],
    )?)
}

fn in_strips<B: Backend>(
    backend: &B,
    x: Source,
    y: Source,
    out: &Matrix,
    finish: impl Fn(View<B>, View<B>) -> Result<()>,
) -> Result<()> {
    let (left, each) = (backend.hold(x)?, y.cols() / out.cols());
    let per_column = (x.cols() + y.rows()) * each + out.rows();
    let good = (backend.panel().map_or(1 << 22, |panel| 8 * panel) / per_column).max(256 / each);
    let width = (backend.room(per_column * good.min(out.cols()))? / per_column).max(1);
    let buffer = backend.matrix(x.cols(), width * each)?;
    for strip in ranges(out.cols(), width) {
        backend.job().progress(strip.start, out.cols());
        let right = backend.hold(y.col_range(strip.start * each..strip.end * each))?;
        let (products, to) = (
            buffer.view().col_range(0..strip.len() * each),
            out.target().part(0..out.rows(), strip),
        );
        let values = backend.stage(to)?;
        backend.multiply(1.0, (left.view(), true), (right.view(), false), 0.0, products)?;
        finish(products, values.view())?;
        backend.store(values.view(), to)?;
    }
    Ok(())
}

/// Replaces each value of `matrix` by `update(row, column, value)`, in parallel.
fn update(
    job: &Job,
    matrix: &mut Matrix,
    update: impl Fn(usize, usize, f64) -> Result<f64> + Sync,
) -> Result<()> {
    let rows = matrix.rows();
    job.try_each_chunk(matrix.values_mut(), 1 << 13, |start, values| {
        for (value, cell) in values.iter_mut().zip(start..) {
            *value = update(cell % rows, cell / rows, *value)?;
        }
        Ok(())
    })
}
