//! Which BLAS is loaded, and its threads.

use super::limits::free_addresses;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) fn address(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in NUL.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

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
pub(crate) fn blas_threads() -> usize {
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

/// Whether the BLAS is a tuned one. R's reference BLAS is some fifty times slower.
pub(crate) fn has_tuned_blas() -> bool {
    static TUNED: OnceLock<bool> = OnceLock::new();
    let marks = [
        c"openblas_get_config",
        c"MKL_Get_Max_Threads",
        c"bli_thread_get_num_threads",
        c"flexiblas_get_version",
        c"appleblas_dgeadd",
    ];
    *TUNED.get_or_init(|| marks.iter().any(|name| !address(name).is_null()))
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
    let variable = c"OPENBLAS_THREAD_TIMEOUT".as_ptr();
    if IS_QUIET.swap(is_quiet, Relaxed) == is_quiet {
        return is_quiet;
    }
    // OpenBLAS ends the process if it finds no addresses for a new thread's stack.
    let may_restart = free_addresses().is_none();
    // SAFETY: the routines take nothing. The threads that the last ends
    // are started again, with the setting that has been read, by the next call that needs them.
    unsafe {
        let find = |name: &CStr| {
            std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> i32>>(address(name))
        };
        let names = [c"openblas_get_parallel", c"openblas_read_env", c"blas_thread_shutdown_"];
        if let [Some(threading), Some(read_settings), Some(end_threads)] = names.map(find)
            && threading() == 1
            && libc::getenv(variable).is_null()
            && may_restart
        {
            // The logarithm of a count of cycles.
            libc::setenv(variable, if is_quiet { c"19" } else { c"26" }.as_ptr(), 1);
            read_settings();
            libc::unsetenv(variable);
            end_threads();
        }
    }
    !is_quiet
}
