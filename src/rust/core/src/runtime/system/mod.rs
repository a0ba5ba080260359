//! All that differs between operating systems: what this process may use, and what it has loaded.
//!
//! Where a system does not tell, memory counts as unlimited.

mod blas;
mod confinement;
mod crowding;
mod forks;
mod imports;
mod limits;
mod obstacle;
mod signals;

pub(crate) use blas::{blas_threads, has_tuned_blas, with_serial_blas};
pub use blas::{quieten_blas, with_quiet_blas};
pub use confinement::{CAN_CONFINE, confine, is_confined};
pub use crowding::crowded_seconds;
pub(crate) use crowding::watch_factorings;
pub use forks::{Tasks, end_forks, fork, pin_forks};
pub(crate) use imports::{Redirection, calling_library, function_of, redirect};
pub(crate) use limits::free_addresses;
pub use limits::free_bytes;
use limits::read;
pub use obstacle::{Obstacle, give_up};
pub use signals::Ticker;
pub(crate) use signals::spawn;

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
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

/// Has `handler` called before each fork, on the thread that forks.
pub(crate) fn before_forks(handler: extern "C" fn()) {
    // SAFETY: the C library forgets the handler if this library is unloaded.
    unsafe { libc::pthread_atfork(Some(handler), None, None) };
}

pub(crate) enum Advice {
    HugePages,
    Populate,
}

/// Advises the system about large ranges of addresses, and says whether it listened. Page faults
/// cost more than copying the values, and neither advice changes what the memory holds.
pub(crate) fn advise(addresses: Range<usize>, advice: Advice) -> bool {
    #[cfg(target_os = "linux")]
    {
        const PAGE: usize = 4096;
        let (start, end) = (addresses.start.next_multiple_of(PAGE), addresses.end / PAGE * PAGE);
        let (advice, least) = match advice {
            Advice::HugePages => (libc::MADV_HUGEPAGE, 4 << 20),
            Advice::Populate => (libc::MADV_POPULATE_WRITE, PAGE),
        };
        // SAFETY: these two leave the contents alone, and fail cleanly on unmapped addresses.
        end >= start + least && unsafe { libc::madvise(start as _, end - start, advice) } == 0
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (addresses, advice);
        false
    }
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
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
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
pub(crate) fn has_nearly_exact_mathematics() -> bool {
    static IS_RECENT: OnceLock<bool> = OnceLock::new();
    // SAFETY: the name ends in NUL, and the address is not used. That function came with 2.28.
    let is_recent = || unsafe { !libc::dlsym(libc::RTLD_DEFAULT, c"fcntl64".as_ptr()).is_null() };
    cfg!(all(target_os = "linux", target_env = "gnu")) && *IS_RECENT.get_or_init(is_recent)
}

/// The model of each logical processor, where the system tells.
pub fn processor_models() -> Vec<String> {
    let described = read("/proc/cpuinfo");
    let lines = described.lines().filter(|line| line.starts_with("model name"));
    lines.filter_map(|line| Some(line.rsplit_once(':')?.1.trim_start_matches(' ').into())).collect()
}

/// The path with these bytes, which need not be UTF-8.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_thread_takes_no_interrupt_and_its_parent_still_does() {
        // SAFETY: the calls write only `mask`.
        let is_blocked = || unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            libc::sigismember(&mask, libc::SIGINT) == 1
        };
        let before = is_blocked();
        spawn(move || assert!(is_blocked())).unwrap().join().unwrap();
        assert_eq!(is_blocked(), before);
    }
}
