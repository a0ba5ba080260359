//! The only code that knows CUDA: finding its libraries, the context, memory, transfers, kernels,
//! cuBLAS, cuSOLVER and cuSPARSE. Nothing is loaded until it is first needed.

mod argument;
mod blas;
mod card;
mod compiler;
mod context;
mod heap;
mod kernel;
mod lane;
mod library;
mod loader;
mod lock;
mod memory;
mod pool;
mod precision;
mod program;
mod routine;
mod solver;
mod sparse;
mod startup;
mod status;
mod stream;
mod toolkit;
mod transfer;
mod version;

pub use argument::{Argument, Choice, In, Out};
pub use blas::Triangle;
pub use card::{Card, cards, driver_version, is_probed};
pub use compiler::compile;
pub use context::{Caller, Context, is_started};
pub use gpurs_array::Result;
pub use heap::{Heap, fail_allocation};
pub use kernel::Grid;
pub use library::Library;
pub use lock::lock;
pub use memory::DeviceMatrix;
pub use precision::Precision;
pub use program::{Prelude, Program};
pub use sparse::CompressedRows;
pub use startup::startup_seconds;
pub use stream::Mark;
pub use toolkit::Platform;
pub use transfer::bytes_moved;
