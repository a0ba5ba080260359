//! What each system may be asked to do.

use std::ffi::CStr;

/// Sends the calls of the function `name`, which reach the address `from`, to another.
#[cfg_attr(target_os = "macos", expect(dead_code, reason = "no call is redirected there"))]
pub struct Redirection {
    pub name: &'static CStr,
    pub from: usize,
    pub to: usize,
}

pub enum Advice {
    HugePages,
    Populate,
}
