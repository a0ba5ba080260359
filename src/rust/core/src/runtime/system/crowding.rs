//! Libraries whose threads cannot share a core, as they must in a confined fork.
//!
//! A fork keeps its parent's number of threads, since the BLAS's last digits depend on it.

use super::imports::{Redirection, redirect};
use super::obstacle::{Obstacle, give_up};
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

type Pointer = *mut c_void;
type Factor = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer, Pointer, isize) -> c_int;
type Parallel = unsafe extern "C" fn(Pointer, Pointer, c_uint, c_uint);

struct Originals {
    factor: Option<Factor>,
    parallel: Option<Parallel>,
    team_size: Option<extern "C" fn() -> c_int>,
    began: Instant,
}

static ORIGINALS: OnceLock<Originals> = OnceLock::new();

/// The threads of OpenBLAS's LU wait for each other without yielding, so on one core even a small
/// matrix may take milliseconds. That may have a quarter of the fork's time.
unsafe extern "C" fn factor(
    a: Pointer,
    b: Pointer,
    c: Pointer,
    d: Pointer,
    e: Pointer,
    f: isize,
) -> c_int {
    static MICROSECONDS: AtomicU64 = AtomicU64::new(0);
    let Some(&Originals { factor: Some(original), began, .. }) = ORIGINALS.get() else {
        give_up(Obstacle::Failure)
    };
    // The routine calls itself.
    let (before, entered) = (MICROSECONDS.load(Relaxed), Instant::now());
    // SAFETY: the call is OpenBLAS's own.
    let status = unsafe { original(a, b, c, d, e, f) };
    let spent = Duration::from_micros(before) + entered.elapsed();
    MICROSECONDS.store(spent.as_micros() as u64, Relaxed);
    if spent > Duration::from_millis(40) + began.elapsed() / 4 {
        give_up(Obstacle::Threads);
    }
    status
}

/// OpenMP would wait for its parent's threads for ever.
unsafe extern "C" fn parallel(work: Pointer, data: Pointer, threads: c_uint, flags: c_uint) {
    match ORIGINALS.get() {
        Some(&Originals { parallel: Some(original), team_size: Some(size), .. })
            if threads == 1 || (threads == 0 && size() == 1) =>
        {
            // SAFETY: the call is the library's own.
            unsafe { original(work, data, threads, flags) }
        }
        _ => give_up(Obstacle::Threads),
    }
}

/// Has this fork end where such threads would hold it up.
pub(super) fn refuse_crowding() {
    // SAFETY: the names end in NUL, and the routines have these types.
    unsafe {
        use std::mem::transmute;
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let names = [c"dgetrf_parallel", c"GOMP_parallel"];
        ORIGINALS.get_or_init(|| Originals {
            factor: transmute::<Pointer, Option<Factor>>(find(names[0])),
            parallel: transmute::<Pointer, Option<Parallel>>(find(names[1])),
            team_size: transmute::<Pointer, Option<extern "C" fn() -> c_int>>(find(
                c"omp_get_max_threads",
            )),
            began: Instant::now(),
        });
        let ours = [factor as *const (), parallel as *const ()];
        for ((name, to), part) in names.into_iter().zip(ours).zip(["openblas", ""]) {
            if !find(name).is_null() {
                redirect(&[Redirection { name, from: find(name).addr(), to: to.addr() }], part);
            }
        }
    }
}
