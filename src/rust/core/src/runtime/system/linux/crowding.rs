//! Libraries whose threads cannot share a core, as they must in a confined fork.
//!
//! A fork keeps its parent's number of threads, since the BLAS's last digits depend on it.

use super::imports::redirect;
use crate::runtime::system::obstacle::{Obstacle, give_up};
use crate::runtime::system::requests::Redirection;
use crate::runtime::system::unix::address;
use libc::{c_int, c_uint, c_void};
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

type Pointer = *mut c_void;
type Factor =
    unsafe extern "C" fn(*const isize, Pointer, Pointer, Pointer, Pointer, isize) -> c_int;
type Parallel = unsafe extern "C" fn(Pointer, Pointer, c_uint, c_uint);

const FACTOR: &CStr = c"dgetrf_parallel";
const PARALLEL: &CStr = c"GOMP_parallel";

/// The addresses of those two and of `omp_get_max_threads`, once they are redirected.
static ORIGINALS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
static FACTORINGS: AtomicU64 = AtomicU64::new(0);
static FORKED_AT: OnceLock<Instant> = OnceLock::new();

/// The threads of OpenBLAS's LU wait for each other without yielding, so on one core even a small
/// matrix takes milliseconds. That may have a quarter of a fork's time.
unsafe extern "C" fn factor(
    matrix: *const isize,
    rows: Pointer,
    cols: Pointer,
    a: Pointer,
    b: Pointer,
    thread: isize,
) -> c_int {
    static MICROSECONDS: AtomicU64 = AtomicU64::new(0);
    // The routine calls itself, for some columns.
    let (before, entered) = (MICROSECONDS.load(Relaxed), Instant::now());
    // SAFETY: the call is OpenBLAS's own, and its description has the order after six pointers.
    let status = unsafe {
        FACTORINGS.fetch_add((cols.is_null() && *matrix.add(6) > 5).into(), Relaxed);
        transmute::<usize, Factor>(ORIGINALS[0].load(Relaxed))(matrix, rows, cols, a, b, thread)
    };
    if let Some(forked_at) = FORKED_AT.get() {
        let spent = Duration::from_micros(before) + entered.elapsed();
        MICROSECONDS.store(spent.as_micros() as u64, Relaxed);
        if spent > Duration::from_millis(40) + forked_at.elapsed() / 4 {
            give_up(Obstacle::Threads);
        }
    }
    status
}

/// Has such factorings counted, or no longer.
pub fn watch_factorings(is_on: bool) {
    let ends = [address(FACTOR).addr(), (factor as *const ()).addr()];
    if ends[0] != 0 {
        ORIGINALS[0].store(ends[0], Relaxed);
        let [from, to] = if is_on { ends } else { [ends[1], ends[0]] };
        // SAFETY: both take the same arguments.
        unsafe { redirect(&[Redirection { name: FACTOR, from, to }], "openblas") };
    }
}

/// About how long those so far would have taken a fork.
pub fn crowded_seconds(blas_threads: usize) -> f64 {
    1e-3 * FACTORINGS.load(Relaxed) as f64 * (blas_threads - 1) as f64
}

/// OpenMP would wait for its parent's threads for ever.
unsafe extern "C" fn parallel(work: Pointer, data: Pointer, threads: c_uint, flags: c_uint) {
    // SAFETY: the routines have these types, and the call is the library's own.
    unsafe {
        let usual = transmute::<usize, extern "C" fn() -> c_int>(ORIGINALS[2].load(Relaxed));
        if threads > 1 || (threads == 0 && usual() > 1) {
            give_up(Obstacle::Threads);
        }
        transmute::<usize, Parallel>(ORIGINALS[1].load(Relaxed))(work, data, threads, flags)
    }
}

/// Has this fork end where such threads would hold it up.
pub(super) fn refuse_crowding() {
    FORKED_AT.get_or_init(Instant::now);
    let [from, usual] = [PARALLEL, c"omp_get_max_threads"].map(|name| address(name).addr());
    if from != 0 && usual != 0 {
        ORIGINALS[1].store(from, Relaxed);
        ORIGINALS[2].store(usual, Relaxed);
        let to = (parallel as *const ()).addr();
        // SAFETY: both take the same arguments.
        unsafe { redirect(&[Redirection { name: PARALLEL, from, to }], "") };
    }
}
