//! The one way in and out. Failures return as data, and `checked()` raises them in R.
//!
//! Raising them here would jump over destructors, and extendr would use the text as a format.

use crate::session::Interpreter;
use crate::{jump, options};
use extendr_api::prelude::*;
use gpurs_core::{Error, Job};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub type Outcome<T = Robj> = gpurs_core::Result<T>;

/// Ends the call with `error`, from code that cannot return one.
pub fn abandon(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// Runs `work` as a job with the user's settings. Also returns a warning. The caller must then
/// look for a jump, which overrides the outcome.
pub fn attempt<T>(work: impl FnOnce(&Job) -> Outcome<T>) -> Outcome<(T, Option<String>)> {
    let session = Interpreter::new();
    let run = move || {
        let job = Job::new(options::settings()?, &session);
        job.begin()?;
        Ok((work(&job)?, job.take_warning()))
    };
    jump::with_interrupts(false, || catch_unwind(AssertUnwindSafe(run))).unwrap_or_else(|panic| {
        Err(*panic.downcast::<Error>().unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
            Box::new(Error::Internal(text.into()))
        }))
    })
}

fn failure(kind: &str, message: String, places: &[usize]) -> (Robj, &'static str) {
    let places: Vec<i32> = places.iter().map(|&place| place as i32 + 1).collect();
    (list!(kind = kind, message = message, places = places).into(), "gpurs_failure")
}

pub fn call(work: impl FnOnce(&Job) -> Outcome) -> Robj {
    let outcome = attempt(work);
    jump::with_interrupts(false, || {
        let (mut report, class) = match outcome {
            _ if jump::take_caught() => failure("jump", String::new(), &[]),
            Ok((value, None)) => return value,
            Ok((value, Some(warning))) => {
                (list!(value = value, message = warning).into(), "gpurs_notice")
            }
            Err(error) => {
                let (kind, places) = match &error {
                    Error::Input(_) => ("input", &[][..]),
                    Error::InputAt(_, places) => ("input", &places[..]),
                    Error::Singular(_) => ("singular", &[][..]),
                    Error::HostMemory(_) | Error::DeviceMemory(_) => ("memory", &[][..]),
                    Error::Unavailable(_) | Error::Unsuited(_) | Error::Fault(_) => {
                        ("device", &[][..])
                    }
                    // Only a jump interrupts.
                    Error::Internal(_) | Error::Interrupted => ("internal", &[][..]),
                };
                failure(kind, error.to_string(), places)
            }
        };
        report.set_class([class]).expect("a list takes a class");
        report
    })
}
