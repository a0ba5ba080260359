//! Windows.

mod imports;

pub use super::lacking::*;
pub use imports::{address, calling_library, redirect};

use std::path::Path;
use std::sync::LazyLock;
use std::thread::JoinHandle;
use std::time::Duration;

pub const CAN_REDIRECT: bool = true;

/// `MEMORYSTATUSEX`.
#[repr(C)]
#[derive(Default)]
struct MemoryStatus {
    size: u32,
    load: u32,
    /// Each is a total, and what is free of it.
    physical: [u64; 2],
    committable: [u64; 2],
    addresses: [u64; 2],
    reserved: u64,
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GlobalMemoryStatusEx(status: &mut MemoryStatus) -> i32;
}

/// Bytes that can be taken before an allocation fails.
pub fn free_bytes() -> Option<usize> {
    let mut status = MemoryStatus { size: size_of::<MemoryStatus>() as u32, ..Default::default() };
    // SAFETY: the call fills a structure of the size that it is told.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.committable[1] as usize)
}

/// Addresses count against the memory that can be committed, written or not.
pub fn has_spare_addresses() -> bool {
    static THREADS: LazyLock<usize> = LazyLock::new(|| processor_models().len());
    free_bytes().is_some_and(|free| free > *THREADS * (128 << 20))
}

pub fn processor_models() -> Vec<String> {
    let name = std::env::var("PROCESSOR_IDENTIFIER").unwrap_or_default();
    vec![name; std::thread::available_parallelism().map_or(1, usize::from)]
}

/// R's own encoding is UTF-8 there. Other bytes name no file.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or_default())
}

pub fn before_forks(_: extern "C" fn()) {}

/// A new thread's x87 rounds to 53 bits. R has set its own to 64, and sums must agree with those.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    std::thread::Builder::new().spawn(|| {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the x87's stack is empty, and Rust's own arithmetic does not use it.
        unsafe {
            std::arch::asm!("fninit", options(nomem, nostack));
        }
        work()
    })
}

/// R's profiler samples by the clock on the wall there, and needs no help.
pub struct Ticker;

impl Ticker {
    pub fn start(_: Duration) -> std::io::Result<Self> {
        Ok(Self)
    }
}
