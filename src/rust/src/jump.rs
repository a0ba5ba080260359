//! R's own jumps: errors, interrupts and time limits.
//!
//! A jump over Rust's frames would skip their destructors. So it is caught where it starts, the
//! work returns in the ordinary way, and the jump is then resumed to where it was going.

use extendr_api::prelude::*;
use extendr_ffi::{R_MakeUnwindCont, R_NilValue, R_PreserveObject, SEXP};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    /// See `entrypoint.c`.
    fn gpurs_catch_jump(
        body: unsafe extern "C" fn(*mut c_void) -> SEXP,
        data: *mut c_void,
        token: SEXP,
    ) -> i32;
    fn R_ContinueUnwind(token: SEXP) -> !;
    static mut R_interrupts_suspended: i32;
}

thread_local! {
    /// Holds the destination of the jump that was caught.
    static TOKEN: Cell<SEXP> = const { Cell::new(null_mut()) };
    static CAUGHT: Cell<bool> = const { Cell::new(false) };
}

pub fn initialise() {
    // SAFETY: this is R's own thread, and the token is kept for good.
    unsafe {
        TOKEN.set(R_MakeUnwindCont());
        R_PreserveObject(TOKEN.get());
    }
}

pub fn are_interrupts_allowed() -> bool {
    // SAFETY: only R's own thread uses the flag.
    unsafe { R_interrupts_suspended == 0 }
}

/// Runs `step` with R's interrupts held back or let through. R also raises them as it allocates.
pub fn with_interrupts<T>(allowed: bool, step: impl FnOnce() -> T) -> T {
    // SAFETY: only R's own thread uses the flag.
    unsafe {
        let before = (&raw mut R_interrupts_suspended).replace((!allowed).into());
        let result = step();
        R_interrupts_suspended = before;
        result
    }
}

/// The value of `step`, or `None` if R jumps out of it or has jumped already. `step` must neither
/// panic nor hold anything that needs dropping.
pub fn catch<T: Copy, F: Fn() -> T>(step: F) -> Option<T> {
    unsafe extern "C" fn body<T, F: Fn() -> T>(data: *mut c_void) -> SEXP {
        // SAFETY: the data is the pair below, and R's constants are set.
        unsafe {
            let (step, value) = &mut *data.cast::<(F, Option<T>)>();
            *value = Some(step());
            R_NilValue
        }
    }
    let mut data = (step, None);
    if !CAUGHT.get() {
        // SAFETY: the data outlives the call.
        CAUGHT.set(
            unsafe { gpurs_catch_jump(body::<T, F>, (&raw mut data).cast(), TOKEN.get()) } != 0,
        );
    }
    data.1
}

/// Whether a jump was caught. If so, the caller must see that it is resumed.
pub fn take_caught() -> bool {
    CAUGHT.take()
}

/// # Safety
/// A jump must have been caught, and no frame up to R's may hold anything that needs dropping.
pub unsafe fn resume() -> ! {
    // SAFETY: the destination is a frame of R's that is further out, and so still there.
    unsafe { R_ContinueUnwind(TOKEN.get()) }
}

/// For `checked()`, when a call reports a jump.
#[extendr]
fn native_resume_jump() {
    // SAFETY: there are no arguments to drop.
    unsafe { resume() }
}

extendr_module! {
    mod jump;
    fn native_resume_jump;
}
