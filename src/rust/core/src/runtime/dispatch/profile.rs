//! What is fixed about an operation, whatever its input. No field has a default.

use crate::runtime::job::Job;
use gpurs_array::Result;
use gpurs_cuda::{Library, Program};

pub struct Profile {
    /// Calibration files keep their corrections under this name, so it must never change.
    pub name: &'static str,
    /// What its GPU part loads, which counts towards the cost of starting.
    pub libraries: &'static [Library],
    /// The GPU's seconds for the call itself, and for each of its sequential steps.
    pub gpu_call: f64,
    pub gpu_step: f64,
    /// Factorisations gain less from more threads than products do.
    pub is_factorisation: bool,
    /// What calibration times.
    pub workloads: &'static [Workload],
    /// Every program of its own that it may compile.
    pub programs: fn() -> Vec<Program>,
}

/// Runs an operation once, on inputs that it holds.
pub type Trial = Box<dyn Fn(&Job) -> Result<()>>;

pub struct Workload {
    /// The numbers of rows to time, in rising order.
    pub sizes: &'static [usize],
    /// Two numbers of columns for so many rows. They tell the cost of arithmetic from that of
    /// moving data.
    pub columns: fn(usize) -> [usize; 2],
    /// Generates inputs of so many rows and columns.
    pub make: fn(&Job, usize, usize) -> Result<Trial>,
}
