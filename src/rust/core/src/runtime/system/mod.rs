//! All that differs between operating systems: what this process may use, and what it has loaded.
//!
//! Where a system does not tell, memory counts as unlimited.

mod blas;
mod imports;
mod signals;

pub(crate) use blas::{blas_threads, has_tuned_blas, with_serial_blas};
pub use blas::{quieten_blas, with_quiet_blas};
pub(crate) use imports::{Redirection, calling_library, function_of, redirect};

pub use signals::Ticker;
pub(crate) use signals::spawn;

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

/// The number that follows `label` at the start of a line.
fn number(text: &str, label: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// Bytes that can be taken before an allocation fails or the process is ended, where known.
pub fn free_bytes() -> Option<usize> {
    let system = read("/proc/meminfo");
    let swap = number(&system, "SwapFree:").unwrap_or(0);
    let system = number(&system, "MemAvailable:").map(|available| 1024 * (available + swap));
    let group = free_in_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    [system, group, free_addresses()].into_iter().flatten().min()
}

/// The least room in the process's control groups and those above them, of either version. Slurm
/// limits the job's group, and runs the process some levels below it.
fn free_in_groups(membership: &str, mount: &Path) -> Option<usize> {
    let in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit, held) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max", ["anon ", "shmem "])
        } else if controllers.split(',').any(|name| name == "memory") {
            (mount.join("memory"), "memory.limit_in_bytes", ["total_rss ", "total_shmem "])
        } else {
            return None;
        };
        let in_group = |group: &Path| {
            // Version 1 spells "no limit" as a huge number.
            let limit = number(&read(root.join(group).join(limit)), "").filter(|&n| n < 1 << 60)?;
            let usage = read(root.join(group).join("memory.stat"));
            Some(limit.saturating_sub(held.iter().filter_map(|part| number(&usage, part)).sum()))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(in_group).min()
    };
    membership.lines().filter_map(in_hierarchy).min()
}

/// The room under `ulimit -v` and `ulimit -d`, or `None` if neither is set.
pub(crate) fn free_addresses() -> Option<usize> {
    let under = |(resource, label)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes only `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        let limit = Some(limit.rlim_cur).filter(|&bytes| bytes != libc::RLIM_INFINITY)? as usize;
        Some(limit.saturating_sub(1024 * number(&read("/proc/self/status"), label)?))
    };
    [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")]
        .into_iter()
        .filter_map(under)
        .min()
}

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

    #[test]
    fn the_tightest_group_counts_in_either_version() {
        let mount = std::env::temp_dir().join(format!("gpurs-groups-{}", std::process::id()));
        for (file, text) in [
            ("slurm/job/step/memory.max", "max"),
            ("slurm/job/memory.max", "1000"),
            ("slurm/job/memory.stat", "anon_thp 7\nanon 300\nfile 600\nshmem 100"),
            ("slurm/memory.max", "5000"),
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/job/memory.limit_in_bytes", "900"),
            ("memory/job/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 400"),
        ] {
            std::fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.join(file), text).unwrap();
        }
        assert_eq!(free_in_groups("0::/slurm/job/step", &mount), Some(600));
        assert_eq!(free_in_groups("5:cpu:/slurm\n4:memory:/job/task\n0::/", &mount), Some(500));
        assert_eq!(free_in_groups("4:memory:/\n0::/other", &mount), None);
        // A container sees its own group at the root, whatever path it is told.
        assert_eq!(free_in_groups("0::/docker/1f2e", &mount.join("slurm/job")), Some(600));
        std::fs::remove_dir_all(mount).unwrap();
    }
}
