//! What running work needs from R. Nothing here lets an R error or interrupt jump over Rust.

use extendr_api::prelude::*;
use extendr_ffi::{R_NilValue, R_tryEvalSilent, REAL, Rf_allocVector, SEXP, SEXPTYPE};
use gpurs_core::dispatch::Operation;
use gpurs_core::{Matrix, Session};
use std::cell::Cell;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn R_CheckUserInterrupt();
    fn R_ToplevelExec(body: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> i32;
    fn R_tryCatchError(
        body: unsafe extern "C" fn(*mut c_void) -> SEXP,
        data: *mut c_void,
        handler: unsafe extern "C" fn(SEXP, *mut c_void) -> SEXP,
        handler_data: *mut c_void,
    ) -> SEXP;
    static mut R_interrupts_suspended: i32;
}

/// Runs `step` with interrupts held back until the next poll.
fn undisturbed<T>(step: impl FnOnce() -> T) -> T {
    // SAFETY: only R's own thread uses the flag.
    unsafe {
        let before = (&raw mut R_interrupts_suspended).replace(1);
        let result = step();
        R_interrupts_suspended = before;
        result
    }
}

/// Calls a function of the package's namespace. Gives `None` if it fails.
fn call_back(name: &str, arguments: &[Robj]) -> Option<Robj> {
    let function = Language::from_values([":::", "gpurs", name].map(Symbol::from_string));
    let call = Language::from_values([&[function.into()], arguments].concat());
    let mut failed = 0;
    // SAFETY: R catches any jump, and reports it in `failed`.
    let value =
        undisturbed(|| unsafe { R_tryEvalSilent(call.get(), extendr_ffi::R_BaseEnv, &mut failed) });
    // SAFETY: a successful evaluation returns an R object.
    (failed == 0).then(|| unsafe { Robj::from_sexp(value) })
}

#[derive(Default)]
pub struct Interpreter {
    has_shown_progress: Cell<bool>,
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        if self.has_shown_progress.get() {
            call_back("end_progress", &[]);
        }
    }
}

impl Session for Interpreter {
    fn poll(&self, elapsed: Duration, fraction: Option<f64>) -> bool {
        unsafe extern "C" fn check(_: *mut c_void) {
            // SAFETY: `R_ToplevelExec` catches the jump.
            unsafe { R_CheckUserInterrupt() }
        }
        if elapsed > Duration::from_secs(2) {
            self.has_shown_progress.set(true);
            call_back("show_progress", &[fraction.unwrap_or(0.0).into()]);
        }
        // SAFETY: this is R's own thread.
        unsafe { R_ToplevelExec(check, null_mut()) == 0 }
    }

    fn allocate(&self, rows: usize, cols: usize) -> Option<Matrix> {
        /// Catching an error costs more than a small call may, and R itself assumes that it can
        /// have this much.
        const UNGUARDED: usize = 1 << 14;
        type Request = (usize, Option<Robj>);
        unsafe extern "C" fn body(request: *mut c_void) -> SEXP {
            // SAFETY: the data is a `Request`, and nothing here needs dropping if R jumps.
            unsafe {
                let request = &mut *request.cast::<Request>();
                request.1 =
                    Some(Robj::from_sexp(Rf_allocVector(SEXPTYPE::REALSXP, request.0 as isize)));
                R_NilValue
            }
        }
        unsafe extern "C" fn ignore(condition: SEXP, _: *mut c_void) -> SEXP {
            condition
        }
        let mut request: Request = (rows * cols, None);
        let (guarded, data) = (request.0 > UNGUARDED, (&raw mut request).cast());
        // SAFETY: the request outlives both calls, and the new vector has `rows * cols` doubles.
        unsafe {
            undisturbed(|| {
                if guarded { R_tryCatchError(body, data, ignore, null_mut()) } else { body(data) }
            });
            let vector = request.1?;
            let start =
                if vector.len() == 0 { std::ptr::dangling_mut() } else { REAL(vector.get()) };
            Some(Matrix::adopt(Box::new(vector), start, rows, cols))
        }
    }

    fn collect(&self, everything: bool) {
        call_back("collect_garbage", &[everything.into()]);
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        call_back("kernel_cache_folder", &[])?.as_str().map(PathBuf::from)
    }

    fn calibration(&self, card: &str) -> Option<Vec<f64>> {
        let operations = Operation::ALL.map(|operation| format!("{operation:?}")).to_vec();
        call_back("stored_calibration", &[card.into(), operations.into()])?.as_real_vector()
    }
}
