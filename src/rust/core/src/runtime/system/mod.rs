//! All that differs between operating systems: what this process may use, and what it has loaded.
//!
//! `linux`, `macos` and `windows` each supply the same names. Where a system does not tell, memory
//! counts as unlimited.

mod blas;
#[cfg(not(target_os = "linux"))]
mod lacking;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod native;
mod obstacle;
mod requests;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use blas::{
    blas_threads, has_reference_blas, has_room_for_faer, may_use_faer, quieten_blas,
    with_quiet_blas,
};
pub(crate) use blas::{dgemm_, has_openblas, with_serial_blas};
pub use native::{
    CAN_CONFINE, CAN_REDIRECT, Tasks, Ticker, confine, crowded_seconds, end_forks, fork,
    free_bytes, is_confined, keep_freed, keep_signals_from_nvrtc, path_of, pin_forks,
    processor_models,
};
pub(crate) use native::{
    advise, before_forks, calling_library, free_addresses, function_of,
    has_nearly_exact_mathematics, redirect, spawn, watch_factorings,
};
pub use obstacle::{Obstacle, give_up};
pub(crate) use requests::{Advice, Redirection};

use std::sync::OnceLock;

pub fn available_threads() -> usize {
    static COUNT: OnceLock<usize> = OnceLock::new();
    *COUNT.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// How many of `wanted` threads, the caller's included, fit in a quarter of the free addresses.
/// The C library and OpenMP end the process if a new thread finds no memory.
pub fn startable_threads(wanted: usize) -> usize {
    /// A stack, and the heap that the C library sets aside for each thread.
    const EACH: usize = 72 << 20;
    free_addresses().map_or(wanted, |free| wanted.min(1 + free / 4 / EACH))
}
