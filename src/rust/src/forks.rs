//! Starts and ends forked copies of R.

use extendr_api::prelude::*;
use gpurs_core::runtime::{is_busy_in_background, system};

/// The new process, zero in that process, or -1 if the system refuses.
#[extendr]
fn native_fork() -> i32 {
    system::fork().map_or(-1, |process| process.unwrap_or(0))
}

/// The code with which each had ended, or zero for one that was still running.
#[extendr]
fn native_end_forks(processes: &[i32]) -> Vec<i32> {
    system::end_forks(processes).into_iter().map(|code| code.unwrap_or(0)).collect()
}

#[extendr]
fn native_pin_forks(processes: &[i32], is_pinned: bool) {
    system::pin_forks(processes, is_pinned);
}

#[extendr]
fn native_would_fork_wait() -> bool {
    is_busy_in_background()
}

#[extendr]
fn native_crowded_seconds() -> f64 {
    system::crowded_seconds(system::blas_threads())
}

extendr_module! {
    mod forks;
    fn native_fork;
    fn native_end_forks;
    fn native_pin_forks;
    fn native_crowded_seconds;
    fn native_would_fork_wait;
}
