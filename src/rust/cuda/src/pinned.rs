//! Host memory that the card can reach. It is kept until the process ends.

use crate::argument::In;
use crate::routine::driver;
use crate::status::Status;
use cudarc::driver::sys::{self, CUmemorytype};
use gpurs_array::{Result, ViewMut};
use std::ffi::c_void;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Pinned {
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: it is only an address. Each use says why it is alone.
unsafe impl Send for Pinned {}

impl Pinned {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let mut start = std::ptr::null_mut();
        // SAFETY: the call writes only `start`. Flags 0: write-combined memory is slow to read.
        unsafe { driver!(sys::cuMemHostAlloc(&mut start, bytes, 0)) }.check("pinned buffers")?;
        Ok(Self { start, bytes })
    }

    pub(crate) fn part(self, bytes: Range<usize>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= self.bytes, "outside the pinned memory");
        Self { start: self.start.wrapping_byte_add(bytes.start), bytes: bytes.len() }
    }

    /// # Safety
    /// Nothing else, and no copy, may use the memory while the view lives.
    pub(crate) unsafe fn contents<'a, T>(self, (rows, cols): (usize, usize)) -> ViewMut<'a, T> {
        assert!(rows * cols * size_of::<T>() <= self.bytes, "a part must fit its pinned memory");
        // SAFETY: the values fit.
        unsafe { ViewMut::from_raw(self.start.cast(), rows, cols) }
    }

    /// Queues the copy of `part` from here (`up`) or to here. A part of several columns must be
    /// within the card's pitch.
    ///
    /// # Safety
    /// Nothing else may use either side until the copy has ended.
    pub(crate) unsafe fn copy<T>(self, part: In<T>, up: bool, stream: sys::CUstream) -> Result<()> {
        let (address, width) = (part.as_ptr() as u64, part.rows() * size_of::<T>());
        let bytes = width * part.cols();
        assert!(bytes <= self.bytes, "a part must fit its pinned memory");
        let host = (CUmemorytype::CU_MEMORYTYPE_HOST, width);
        let device = (CUmemorytype::CU_MEMORYTYPE_DEVICE, part.stride() * size_of::<T>());
        let (from, to) = if up { (host, device) } else { (device, host) };
        let strided = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.0,
            srcHost: self.start,
            srcDevice: address,
            srcArray: std::ptr::null_mut(),
            srcPitch: from.1,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.0,
            dstHost: self.start,
            dstDevice: address,
            dstArray: std::ptr::null_mut(),
            dstPitch: to.1,
            WidthInBytes: width,
            Height: part.cols(),
        };
        // SAFETY: the part fits, and the caller answers for the rest.
        let status = unsafe {
            match (part.is_contiguous(), up) {
                (true, true) => {
                    driver!(sys::cuMemcpyHtoDAsync_v2(address, self.start, bytes, stream))
                }
                (true, false) => {
                    driver!(sys::cuMemcpyDtoHAsync_v2(self.start, address, bytes, stream))
                }
                (false, _) => driver!(sys::cuMemcpy2DAsync_v2(&strided, stream)),
            }
        };
        status.check("a transfer")
    }
}
