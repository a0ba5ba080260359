//! Linux.

mod confinement;
mod crowding;
mod forks;
mod imports;
mod limits;

pub use super::unix::{Ticker, address, before_forks, path_of, spawn};
pub use confinement::{CAN_CONFINE, confine, is_confined};
pub use crowding::{crowded_seconds, watch_factorings};
pub use forks::{Tasks, end_forks, fork, pin_forks};
pub use imports::{CAN_REDIRECT, calling_library, function_of, redirect};
pub use limits::{free_addresses, free_bytes, has_spare_addresses};

use super::requests::{Advice, Redirection};
use limits::read;
use std::ops::Range;
use std::sync::OnceLock;

/// Advises the system about large ranges of addresses, and says whether it listened. Page faults
/// cost more than copying the values, and neither advice changes what the memory holds.
pub fn advise(addresses: Range<usize>, advice: Advice) -> bool {
    const PAGE: usize = 4096;
    let (start, end) = (addresses.start.next_multiple_of(PAGE), addresses.end / PAGE * PAGE);
    let (advice, least) = match advice {
        Advice::HugePages => (libc::MADV_HUGEPAGE, 4 << 20),
        Advice::Populate => (libc::MADV_POPULATE_WRITE, PAGE),
    };
    // SAFETY: these two leave the contents alone, and fail cleanly on unmapped addresses.
    end >= start + least && unsafe { libc::madvise(start as _, end - start, advice) } == 0
}

/// Stops NVRTC from taking over Ctrl-C and SIGTERM. It would end the process on either while it
/// compiles, and for good after two threads have compiled at once.
pub fn keep_signals_from_nvrtc() {
    use libc::{SIG_DFL, SIGINT, SIGTERM, c_int, sighandler_t};
    unsafe extern "C" fn stand_in(signal: c_int, handler: sighandler_t) -> sighandler_t {
        // SAFETY: the call is NVRTC's own.
        if [SIGINT, SIGTERM].contains(&signal) {
            SIG_DFL
        } else {
            unsafe { libc::signal(signal, handler) }
        }
    }
    gpurs_cuda::BEFORE_COMPILING.get_or_init(|| {
        || {
            let [from, to] = [libc::signal as *const (), stand_in as *const ()].map(|f| f.addr());
            // SAFETY: both functions take the same arguments.
            unsafe { redirect(&[Redirection { name: c"signal", from, to }], "libnvrtc.") };
        }
    });
}

/// Has the C library keep so many bytes of freed memory for reuse, instead of returning them to the
/// system. Zero sets the limits that glibc reaches by itself once large blocks have been freed.
pub fn keep_freed(bytes: usize) {
    #[cfg(target_env = "gnu")]
    // SAFETY: these settings change no allocation that exists.
    unsafe {
        const LARGEST: i32 = 32 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST);
        // Since 2.35 glibc allows more. An older one keeps the limit above.
        libc::mallopt(
            libc::M_MMAP_THRESHOLD,
            (bytes / 4).clamp(LARGEST as usize, 128 << 20) as i32,
        );
        libc::mallopt(
            libc::M_TRIM_THRESHOLD,
            bytes.try_into().unwrap_or(i32::MAX).max(2 * LARGEST),
        );
    }
    let _ = bytes;
}

/// Whether the C library's `exp` and `pow` are those of glibc since 2.28, which err by 0.52 of a
/// place.
pub fn has_nearly_exact_mathematics() -> bool {
    static IS_RECENT: OnceLock<bool> = OnceLock::new();
    // That function came with 2.28.
    cfg!(target_env = "gnu") && *IS_RECENT.get_or_init(|| !address(c"fcntl64").is_null())
}

/// The model of each logical processor, where the system tells.
pub fn processor_models() -> Vec<String> {
    let described = read("/proc/cpuinfo");
    let lines = described.lines().filter(|line| line.starts_with("model name"));
    lines.filter_map(|line| Some(line.rsplit_once(':')?.1.trim_start_matches(' ').into())).collect()
}
