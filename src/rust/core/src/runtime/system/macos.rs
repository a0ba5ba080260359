//! macOS.

pub use super::lacking::*;
pub use super::unix::{Ticker, address, before_forks, path_of, spawn};

use super::requests::Redirection;
use std::ffi::CStr;

pub const CAN_REDIRECT: bool = false;

/// # Safety
/// None is needed: this changes nothing.
pub unsafe fn redirect(_: &[Redirection], _: &str) -> usize {
    0
}

pub fn calling_library() -> Option<String> {
    None
}

/// The bytes of one of the kernel's variables.
fn variable(name: &CStr) -> Option<Vec<u8>> {
    let (mut bytes, mut len) = (vec![0u8; 256], 256);
    // SAFETY: the call writes at most `len` bytes, and sets nothing.
    let status = unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            bytes.as_mut_ptr().cast(),
            &mut len,
            std::ptr::null_mut(),
            0,
        )
    };
    bytes.truncate(len);
    (status == 0).then_some(bytes)
}

/// All of the machine's memory, since the system compresses and swaps out whatever else is there.
pub fn free_bytes() -> Option<usize> {
    Some(usize::from_ne_bytes(variable(c"hw.memsize")?.try_into().ok()?))
}

pub fn has_spare_addresses() -> bool {
    true
}

pub fn processor_models() -> Vec<String> {
    let name = variable(c"machdep.cpu.brand_string").unwrap_or_default();
    let name = String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned();
    vec![name; std::thread::available_parallelism().map_or(1, usize::from)]
}
