//! Which BLAS is loaded, and its threads.

use super::native::{address, free_addresses, has_spare_addresses};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type Threads = (extern "C" fn() -> c_int, extern "C" fn(c_int));

/// OpenBLAS's routines that get and set its number of threads.
fn threads() -> Option<Threads> {
    static FOUND: OnceLock<Option<Threads>> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let [get, set] = [c"openblas_get_num_threads", c"openblas_set_num_threads"].map(address);
        // SAFETY: the routines have these types.
        (!get.is_null() && !set.is_null()).then(|| unsafe {
            (
                std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(get),
                std::mem::transmute::<*mut c_void, extern "C" fn(c_int)>(set),
            )
        })
    })
}

/// One, unless the BLAS is known to have more.
pub fn blas_threads() -> usize {
    threads().map_or(1, |(get, _)| get().max(1) as usize)
}

/// Runs `work`, whose calls of the BLAS are not to be shared among threads.
pub(crate) fn with_serial_blas<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(c_int);
    impl Drop for Restore {
        fn drop(&mut self) {
            threads().inspect(|(_, set)| set(self.0));
        }
    }
    let _before = Restore(blas_threads() as c_int);
    threads().inspect(|(_, set)| set(1));
    work()
}

pub(crate) fn has_openblas() -> bool {
    threads().is_some()
}

// R links this. The tests have no R, and take the system's.
#[cfg_attr(test, link(name = "blas"))]
#[allow(clashing_extern_declarations, reason = "a stand-in takes pointers that may be null")]
#[rustfmt::skip]
unsafe extern "C" {
    pub fn dgemm_(ta: &u8, tb: &u8, m: &i32, n: &i32, k: &i32, alpha: &f64, a: *const f64, lda: &i32, b: *const f64, ldb: &i32, beta: &f64, c: *mut f64, ldc: &i32, _: usize, _: usize);
}

/// Whether the BLAS is the reference one, which is some fifty times slower than any other. Names
/// do not tell, since a process may hold several. But only that one adds a product's terms to the
/// result one by one, and a cross-product's to each other first.
pub fn has_reference_blas() -> bool {
    const SIDE: usize = 16;
    /// Adding one to this changes nothing.
    const LARGE: f64 = (1u64 << 53) as f64;
    static IS_REFERENCE: OnceLock<bool> = OnceLock::new();
    let loses_terms = |letter: u8| {
        let (ones, mut sums) = ([1.0; SIDE * SIDE], [LARGE; SIDE * SIDE]);
        let (n, a, c) = (&(SIDE as i32), ones.as_ptr(), sums.as_mut_ptr());
        // SAFETY: all three are square matrices of this side.
        unsafe { dgemm_(&letter, &b'N', n, n, n, &1.0, a, n, a, n, &1.0, c, n, 1, 1) };
        sums.iter().all(|&sum| sum == LARGE)
    };
    // OpenBLAS's first call hangs if it finds too few addresses.
    let may_try = || !has_openblas() || free_addresses().is_none();
    *IS_REFERENCE.get_or_init(|| may_try() && loses_terms(b'N') && !loses_terms(b'T'))
}

/// faer takes addresses for each thread, twice as many as the largest cache has bytes. It uses few
/// of them, but would end the process if they were refused.
pub fn has_room_for_faer() -> bool {
    has_spare_addresses()
}

/// Whether faer is to do the BLAS's work.
pub fn may_use_faer() -> bool {
    has_reference_blas() && has_room_for_faer()
}

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Runs `work`, in which calls of the BLAS alternate with our own loops. See [`quieten_blas`].
pub fn with_quiet_blas<R>(work: impl FnOnce() -> R) -> R {
    let before = quieten_blas(true);
    let result = work();
    quieten_blas(before);
    result
}

/// After a call, OpenBLAS's threads look for more work for some twenty milliseconds, in which ours
/// get half of each core. This has them sleep after a tenth of one, or as long as usual again. Only
/// the thread that calls the BLAS may ask. A time that the user has set is left alone. Says
/// whether they were quiet.
pub fn quieten_blas(is_quiet: bool) -> bool {
    if IS_QUIET.swap(is_quiet, Relaxed) == is_quiet {
        return is_quiet;
    }
    // OpenBLAS ends the process if it finds no addresses for a new thread's stack.
    if cfg!(unix) && free_addresses().is_none() {
        // The logarithm of a count of cycles.
        set_idle_time(if is_quiet { "19" } else { "26" });
    }
    !is_quiet
}

fn set_idle_time(time: &str) {
    const VARIABLE: &str = "OPENBLAS_THREAD_TIMEOUT";
    // SAFETY: the routines take nothing. The threads that the last ends are started again, with
    // the setting that has been read, by the next call that needs them.
    unsafe {
        let find = |name: &CStr| {
            std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> i32>>(address(name))
        };
        let names = [c"openblas_get_parallel", c"openblas_read_env", c"blas_thread_shutdown_"];
        if let [Some(threading), Some(read_settings), Some(end_threads)] = names.map(find)
            && threading() == 1
            && std::env::var_os(VARIABLE).is_none()
        {
            std::env::set_var(VARIABLE, time);
            read_settings();
            std::env::remove_var(VARIABLE);
            end_threads();
        }
    }
}
