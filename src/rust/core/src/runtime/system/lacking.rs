//! What only Linux has. Elsewhere gpurs starts no forks, and leaves memory to the system.

use super::obstacle::{Obstacle, give_up};
use super::requests::Advice;
use std::ffi::CStr;
use std::io;
use std::ops::Range;

pub const CAN_CONFINE: bool = false;

pub fn fork() -> io::Result<Option<i32>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn end_forks(_: &[i32]) -> Vec<Option<i32>> {
    Vec::new()
}

pub fn pin_forks(_: &[i32], _: bool) {}

pub fn confine(_: &Tasks, _: &[&[u8]], _: &[&[u8]]) {
    give_up(Obstacle::System)
}

pub fn is_confined() -> bool {
    false
}

pub fn watch_factorings(_: bool) {}

pub fn crowded_seconds(_: usize) -> f64 {
    0.0
}

/// There are none.
pub enum Tasks {}

impl Tasks {
    pub fn new(_: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take(&self, _: usize) -> i32 {
        match *self {}
    }

    pub fn take_last(&self) -> Option<usize> {
        match *self {}
    }

    pub fn answer(&self, _: usize, _: &[u8]) -> io::Result<()> {
        match *self {}
    }

    pub fn answer_len(&self, _: usize) -> usize {
        match *self {}
    }

    pub fn read(&self, _: usize, _: &mut [u8]) -> io::Result<()> {
        match *self {}
    }
}

pub fn free_addresses() -> Option<usize> {
    None
}

pub fn advise(_: Range<usize>, _: Advice) -> bool {
    false
}

pub fn keep_freed(_: usize) {}

pub fn keep_signals_from_nvrtc() {}

/// Only on Linux does a library call its own functions through slots.
pub fn function_of(_: &str, _: &CStr) -> Option<usize> {
    None
}

pub fn has_nearly_exact_mathematics() -> bool {
    false
}
