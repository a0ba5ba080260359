//! What running work needs from R. Nothing here lets an R error or interrupt jump over Rust.

use crate::jump;
use crate::old_generation::keep_sorted;
use extendr_api::prelude::*;
use extendr_ffi::{R_tryEvalSilent, REAL, Rf_allocVector, SEXPTYPE};
use gpurs_core::runtime::{Calibration, Foreign, Session};
use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

unsafe extern "C" {
    fn R_CheckUserInterrupt();
}

/// Calls a function of the package's namespace. Gives `None` if it fails.
pub fn call_back(name: &str, arguments: &[Robj]) -> Option<Robj> {
    let function = Language::from_values([":::", "gpurs", name].map(Symbol::from_string));
    let call = Language::from_values([&[function.into()], arguments].concat());
    let mut failed = 0;
    // SAFETY: R catches any jump, and reports it in `failed`.
    let value = unsafe { R_tryEvalSilent(call.get(), extendr_ffi::R_BaseEnv, &mut failed) };
    // SAFETY: a successful evaluation returns an R object.
    (failed == 0).then(|| unsafe { Robj::from_sexp(value) })
}

/// A vector whose values are not set, or `None` if R raises an error for want of memory.
pub fn new_vector(kind: SEXPTYPE, len: usize) -> Option<Robj> {
    // SAFETY: nothing else is allocated before the vector is protected.
    unsafe {
        jump::catch(|| Rf_allocVector(kind, len as isize)).map(|vector| Robj::from_sexp(vector))
    }
}

pub struct Interpreter {
    /// False within `suspendInterrupts()`.
    is_interruptible: bool,
    has_shown_progress: Cell<bool>,
}

impl Interpreter {
    pub fn new() -> Self {
        Self {
            is_interruptible: jump::are_interrupts_allowed(),
            has_shown_progress: Cell::default(),
        }
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        if self.has_shown_progress.get() {
            call_back("end_progress", &[]);
        }
    }
}

impl Session for Interpreter {
    fn poll(&self, elapsed: Duration, fraction: Option<f64>, status: &str) -> bool {
        if elapsed > Duration::from_secs(2) {
            self.has_shown_progress.set(true);
            call_back("show_progress", &[fraction.unwrap_or(0.0).into(), status.into()]);
        }
        // SAFETY: this is R's own thread.
        jump::with_interrupts(self.is_interruptible, || {
            jump::catch(|| unsafe { R_CheckUserInterrupt() })
        })
        .is_none()
    }

    fn allocate(&self, len: usize) -> Option<Foreign> {
        if len >= 1 << 17 {
            keep_sorted();
        }
        let vector = new_vector(SEXPTYPE::REALSXP, len)?;
        // SAFETY: the new vector has `len` doubles. An empty one's pointer is not aligned.
        unsafe {
            let start = if len == 0 { std::ptr::dangling_mut() } else { REAL(vector.get()) };
            Some(Foreign::new(Box::new(vector), start, len))
        }
    }

    fn collect(&self, everything: bool) {
        call_back("collect_garbage", &[everything.into()]);
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        call_back("kernel_cache_folder", &[])?.as_str().map(PathBuf::from)
    }

    fn calibration(&self, card: &str) -> Option<Calibration> {
        corrections(&call_back("stored_calibration", &[card.into()])?)
    }
}

/// The corrections of a stored calibration, or `None` for anything else.
pub fn corrections(stored: &Robj) -> Option<Calibration> {
    let stored = stored.as_list().filter(|_| !stored.is_null())?;
    stored.iter().map(|(name, factors)| Some((name.into(), factors.as_real_vector()?))).collect()
}
