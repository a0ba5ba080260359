//! Transfers as a job sees them: timed, and converted on the way.

use crate::runtime::{Job, simd};
use gpurs_array::{Real, Result, ViewMut};
use gpurs_cuda::{Context, In, Mark, startup_seconds};
use std::cell::Cell;
use std::time::Instant;

/// Adds the time of a transfer, less any start-up within it, to `seconds`.
pub fn timed<R>(seconds: &Cell<f64>, transfer: impl FnOnce() -> R) -> R {
    let (began, startup) = (Instant::now(), startup_seconds());
    let result = transfer();
    seconds.set(seconds.get() + began.elapsed().as_secs_f64() - (startup_seconds() - startup));
    result
}

/// Downloads once the work before `mark` is done, passing each value through `convert`.
pub fn download<T: Real>(
    job: &Job,
    (context, mark): (&Context, &Mark),
    from: In<T>,
    to: ViewMut,
    convert: impl Fn(T) -> f64 + Sync,
) -> Result<()> {
    context.wait(mark)?;
    let drain = |values: &[T], run: &mut [f64]| simd::stream(values, run, &convert);
    timed(&job.download_seconds, || context.download(from, to, &drain))
}
