//! Streams, and points in their work.

use crate::routine::driver;
use crate::status::Status;
use cudarc::driver::sys::{self, CUresult};
use gpurs_array::Result;
use std::ptr::null_mut;

pub(crate) fn make_stream() -> Result<sys::CUstream> {
    let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
    // SAFETY: the call writes only `stream`.
    unsafe { driver!(sys::cuStreamCreate(&mut stream, flags as u32)) }.check("cuStreamCreate")?;
    Ok(stream)
}

pub(crate) fn block_until_idle(stream: sys::CUstream) -> Result<()> {
    // SAFETY: a stream lives as long as the process.
    unsafe { driver!(sys::cuStreamSynchronize(stream)) }.check("a kernel or transfer")
}

/// A point in a stream's work.
pub struct Mark(sys::CUevent);

impl Mark {
    pub(crate) fn new() -> Result<Self> {
        let (mut event, flags) = (null_mut(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        // SAFETY: the call writes only `event`.
        unsafe { driver!(sys::cuEventCreate(&mut event, flags as u32)) }.check("cuEventCreate")?;
        Ok(Self(event))
    }

    pub(crate) fn place(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { driver!(sys::cuEventRecord(self.0, stream)) }.check("cuEventRecord")
    }

    /// Holds back the stream's later work until this point is reached.
    pub(crate) fn hold_back(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { driver!(sys::cuStreamWaitEvent(stream, self.0, 0)) }.check("cuStreamWaitEvent")
    }

    pub(crate) fn block_until_reached(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { driver!(sys::cuEventSynchronize(self.0)) }.check("a transfer")
    }

    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is live.
        match unsafe { driver!(sys::cuEventQuery(self.0)) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => status.check("a kernel").map(|()| true),
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner. CUDA defers the release of a pending event.
        unsafe { driver!(sys::cuEventDestroy_v2(self.0)) };
    }
}
