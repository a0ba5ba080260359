//! A call's job, its threads and memory, the choice of device, and the operating system.

mod background;
pub mod dispatch;
pub(crate) mod elementary;
mod extended;
mod job;
pub(crate) mod lists;
mod loops;
mod memory;
pub(crate) mod pages;
pub(crate) mod random;
mod session;
pub(crate) mod simd;
pub(crate) mod sort;
pub mod system;
mod threads;
mod worker;

pub use background::is_busy_in_background;
pub use extended::Extended;
pub use job::{Job, catch_panic};
pub use memory::{Allocator, hold_reserve, release_reserve};
pub(crate) use memory::{MARGIN, recycling};
pub use session::{Calibration, Float64, Foreign, Preference, Session, Settings};
pub(crate) use worker::GRAIN;
pub use worker::Worker;
