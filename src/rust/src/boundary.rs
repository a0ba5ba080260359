//! The one way in and out. Failures return as data, and `checked()` raises them in R.
//!
//! Raising them here would jump over destructors, and extendr would use the text as a format.

use crate::options;
use crate::session::Interpreter;
use extendr_api::prelude::*;
use gpurs_core::{Error, Job};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Outcome<T = Robj> = gpurs_core::Result<T>;

/// Runs `work` as a job with the user's settings. A panic becomes a fault. Also returns a warning.
pub fn attempt<T>(work: impl FnOnce(&Job) -> Outcome<T>) -> Outcome<(T, Option<String>)> {
    let run = || {
        let session = Interpreter::default();
        let job = Job::new(options::settings()?, &session);
        Ok((work(&job)?, job.take_warning()))
    };
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
        Err(Error::Fault(format!("an internal error occurred in gpurs: {text}")))
    })
}

pub fn call(work: impl FnOnce(&Job) -> Outcome) -> Robj {
    let (mut report, class): (Robj, _) = match attempt(work) {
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
                Error::Unavailable(_) | Error::Fault(_) => ("device", &[][..]),
                Error::Interrupted => ("interrupt", &[][..]),
            };
            let places: Vec<i32> = places.iter().map(|&place| place as i32 + 1).collect();
            (
                list!(kind = kind, message = error.to_string(), places = places).into(),
                "gpurs_failure",
            )
        }
    };
    report.set_class([class]).expect("a list takes a class");
    report
}
