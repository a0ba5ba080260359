//! The only code that knows CUDA: finding its libraries, the context, memory, transfers, kernels,
//! cuBLAS, cuSOLVER and cuSPARSE. Nothing is loaded until it is first needed.

mod blas;
mod block;
mod card;
mod compiler;
mod context;
mod error;
mod kernel;
mod loader;
mod memory;
mod real;
mod routine;
mod solver;
mod sparse;
mod toolkit;
mod transfer;

pub use blas::Triangle;
pub use block::{Block, Device, DeviceBlock, Host, HostBlock};
pub use card::{Card, cards, driver_version, is_forked, is_probed};
pub use compiler::{Kernels, Program, compile};
pub use context::{Caller, Context, Mark, is_started};
pub use error::{Error, Result};
pub use kernel::{Argument, Grid};
pub use loader::{Library, startup_seconds};
pub use memory::{DeviceMatrix, fail_allocation};
pub use real::Real;
pub use sparse::CompressedRows;
pub use toolkit::Platform;
