//! Reads the `gpurs.*` options, and the environment variables behind them. It takes none of R's
//! memory, so it can be done within another library's call of the BLAS.

use extendr_ffi::{
    INTEGER, R_CHAR, R_NilValue, REAL, Rf_install, Rf_xlength, SEXP, SEXPTYPE, STRING_ELT, TYPEOF,
};
use gpurs_core::runtime::system::available_threads;
use gpurs_core::runtime::{Float64, Preference, Settings};
use gpurs_core::{Kind, Named, Result};
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_GetOption1(tag: SEXP) -> SEXP;
}

/// The card that `chooseGpu()` chose.
pub static ORDINAL: AtomicUsize = AtomicUsize::new(0);

/// One number or string. extendr would protect the value, for which R may collect garbage.
fn as_text(value: SEXP) -> Option<String> {
    // SAFETY: a vector of one value is read as its own type.
    unsafe {
        match (TYPEOF(value), Rf_xlength(value)) {
            (SEXPTYPE::REALSXP, 1) => Some(REAL(value).read().to_string()),
            (SEXPTYPE::INTSXP, 1) => Some(INTEGER(value).read().to_string()),
            (SEXPTYPE::STRSXP, 1) => {
                Some(CStr::from_ptr(R_CHAR(STRING_ELT(value, 0))).to_string_lossy().into())
            }
            _ => None,
        }
    }
}

/// A setting, parsed from the option or else from the variable. `expected` describes a valid one.
fn setting<T>(
    option: &CStr,
    variable: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    // SAFETY: the name ends in NUL, and R's options keep the value alive.
    let value = unsafe { Rf_GetOption1(Rf_install(option.as_ptr())) };
    // SAFETY: R's constants are set.
    let (name, text) = if value == unsafe { R_NilValue } {
        match std::env::var(variable) {
            Ok(text) if !text.is_empty() => {
                (format!("the environment variable {variable}"), Some(text))
            }
            _ => return Ok(None),
        }
    } else {
        (format!("the option {}", option.to_string_lossy()), as_text(value))
    };
    let parsed = text.and_then(|text| parse(text.trim()));
    parsed.map(Some).ok_or_else(|| Kind::Input.error(format!("{name} must be {expected}")))
}

pub fn device() -> Result<Preference> {
    let device =
        setting(c"gpurs.device", "GPURS_DEVICE", "\"auto\", \"cpu\" or \"gpu\"", |text| {
            Preference::from_name(&text.to_lowercase())
        })?;
    Ok(device.unwrap_or(Preference::Auto))
}

pub fn float64() -> Result<Float64> {
    let expected = "\"auto\", \"native\" or \"emulated\"";
    let parse = |text: &str| Float64::from_name(&text.to_lowercase());
    Ok(setting(c"gpurs.float64", "GPURS_FLOAT64", expected, parse)?.unwrap_or(Float64::Auto))
}

pub fn settings() -> Result<Settings> {
    let device = device()?;
    let float64 = float64()?;
    let threads =
        setting(c"gpurs.threads", "GPURS_THREADS", "a whole number from 1 to 1024", |text| {
            text.parse().ok().filter(|count| (1..=1024).contains(count))
        })?;
    let memory = setting(c"gpurs.memory", "GPURS_MEMORY", "a positive number of bytes", |text| {
        text.parse::<f64>().ok().filter(|&bytes| bytes >= 1.0).map(|bytes| bytes as usize)
    })?;
    let under_check =
        || std::env::var_os("_R_CHECK_PACKAGE_NAME_").is_some_and(|name| !name.is_empty());
    let default_threads = || {
        let limit =
            std::env::var("OMP_THREAD_LIMIT").ok().and_then(|text| text.trim().parse().ok());
        let limit = limit.filter(|&limit: &usize| limit > 0).unwrap_or(1024);
        available_threads().min(limit).min(if under_check() { 2 } else { 1024 })
    };
    Ok(Settings {
        device,
        float64,
        ordinal: ORDINAL.load(Relaxed),
        threads: threads.unwrap_or_else(default_threads),
        memory: memory.unwrap_or(usize::MAX),
    })
}
