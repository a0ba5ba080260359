//! Dense linear algebra, as one interface over the CPU, the GPU and the test device.
//!
//! A [`Backend`] supplies memory, transfers and single library calls. [`Algebra`] builds on those
//! so that no call runs long enough to delay an interrupt.

mod algebra;
pub mod bidiagonal;
mod cpu;
mod emulation;
pub mod faer;
mod gpu;
pub mod householder;
mod interface;
mod kernels;
pub mod lapack;
pub mod spectra;
mod staging;
#[cfg(test)]
pub mod test_device;

pub use algebra::{Algebra, reflection_panels};
pub use cpu::Cpu;
pub use gpu::Gpu;
pub use gpurs_cuda::{Band, Triangle};
pub use interface::{Backend, Mut, Operand, Ref, greatest};
pub use kernels::program;
pub use staging::{Held, IN_TILES, Staged, Staging, TOO_HARD_FOR_SINGLE};
