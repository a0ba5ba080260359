//! The one way in and out. Failures return as data, and `checked()` raises them in R.
//!
//! Raising them here would jump over destructors, and extendr would use the text as a format.

use crate::session::Interpreter;
use crate::{jump, options};
use extendr_api::prelude::*;
use gpurs_core::runtime::system::{Obstacle, give_up, is_confined};
use gpurs_core::runtime::{Job, catch_panic};
use gpurs_core::{Error, Kind, Result};
use std::ffi::c_char;

unsafe extern "C" {
    fn Rf_error(format: *const c_char, ...) -> !;
}

/// Runs `work` as a job with the user's settings. Also returns a warning. The caller must then
/// look for a jump, which overrides the outcome.
fn attempt<T>(work: impl FnOnce(&Job) -> Result<T>) -> Result<(T, Option<String>)> {
    let session = Interpreter::new();
    let run = move || {
        let job = Job::new(options::settings()?, &session)?;
        Ok((work(&job)?, job.take_warning()))
    };
    let outcome = jump::with_interrupts(false, || catch_panic(run));
    // The parent might not have met these.
    match outcome.as_ref().map_err(|error| kind_name(error.kind)) {
        Err("memory") if is_confined() => give_up(Obstacle::Memory),
        Err("device") if is_confined() => give_up(Obstacle::Card),
        _ => outcome,
    }
}

fn classed(list: List, class: &str) -> Robj {
    let mut list = Robj::from(list);
    list.set_class([class]).expect("a list takes a class");
    list
}

/// `kind` ends the class of R's condition.
fn failure(kind: &str, Error { message, places, facts, .. }: Error) -> Robj {
    let places: Vec<i32> = places.iter().map(|&place| place as i32 + 1).collect();
    let facts = List::from_pairs(
        facts.into_iter().map(|(name, value)| (name, value.into())).collect::<Vec<_>>(),
    );
    classed(list!(kind = kind, message = message, places = places, facts = facts), "gpurs_failure")
}

/// An error as `checked()` takes it.
pub fn reported(error: Error) -> Robj {
    failure(kind_name(error.kind), error)
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Input => "input",
        Kind::Singular => "singular",
        Kind::HostMemory | Kind::DeviceMemory => "memory",
        Kind::Unavailable | Kind::Unsuited | Kind::Fault => "device",
        Kind::Restart => "restart",
        // Only a jump interrupts.
        Kind::Internal | Kind::Interrupted => "internal",
    }
}

pub fn call(work: impl FnOnce(&Job) -> Result<Robj>) -> Robj {
    let outcome = attempt(work);
    jump::with_interrupts(false, || match outcome {
        _ if jump::take_caught() => failure("jump", Error::interrupted()),
        Ok((value, None)) => value,
        Ok((value, Some(warning))) => {
            classed(list!(value = value, message = warning), "gpurs_notice")
        }
        Err(error) => reported(error),
    })
}

/// For a method that R calls itself, and that cannot return a failure.
///
/// # Safety
/// No frame up to R's may hold anything that needs dropping.
pub unsafe fn or_raise<T: Copy>(work: impl FnOnce(&Job) -> Result<T>) -> T {
    let mut message = [0u8; 256];
    let value = attempt(work).map(|(value, _)| value).map_err(|error| {
        message.iter_mut().zip(error.message.bytes().take(255)).for_each(|(to, byte)| *to = byte);
    });
    // SAFETY: the error has been dropped, and the message ends in NUL.
    unsafe {
        if jump::take_caught() {
            jump::resume();
        }
        value.unwrap_or_else(|()| Rf_error(c"%s".as_ptr(), message.as_ptr()))
    }
}
