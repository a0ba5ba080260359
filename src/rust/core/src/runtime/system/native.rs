//! The system that this is built for.

#[cfg(target_os = "linux")]
pub use super::linux::*;
#[cfg(target_os = "macos")]
pub use super::macos::*;
#[cfg(windows)]
pub use super::windows::*;
