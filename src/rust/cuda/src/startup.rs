//! Counts the time that start-up takes, which is no part of any operation.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

static STARTUP_NANOS: AtomicU64 = AtomicU64::new(0);

/// Seconds this process has spent starting CUDA, loading libraries and compiling kernels.
pub fn startup_seconds() -> f64 {
    STARTUP_NANOS.load(Ordering::Relaxed) as f64 * 1e-9
}

/// Runs `step` and counts its time, once, as start-up.
pub(crate) fn starting<R>(step: impl FnOnce() -> R) -> R {
    let (began, before) = (Instant::now(), STARTUP_NANOS.load(Ordering::Relaxed));
    let result = step();
    STARTUP_NANOS.store(before + began.elapsed().as_nanos() as u64, Ordering::Relaxed);
    result
}
