//! One thread's way between host and device: a stream, and a ring of two pinned slots. The thread
//! fills or drains one slot while the other travels.

use crate::argument::{In, Out};
use crate::status::Status;
use crate::stream::{Mark, make_stream};
use cudarc::driver::sys::{self, CUmemorytype};
use gpurs_array::{Result, View, ViewMut};
use std::ffi::c_void;

/// Large enough to keep the bus full, small enough to stay in cache and to pin quickly.
pub(crate) const SLOT_BYTES: usize = 2 << 20;

struct Slot {
    memory: *mut c_void,
    /// Reached when the slot's last copy has finished.
    arrived: Mark,
}

pub(crate) struct Lane {
    stream: sys::CUstream,
    slots: [Slot; 2],
}

// SAFETY: any thread may use CUDA's handles and pinned memory, and a lane is only used exclusively.
unsafe impl Send for Lane {}

impl Slot {
    /// Its memory as a matrix, once its last copy has finished.
    fn contents<T>(&mut self, (rows, cols): (usize, usize)) -> Result<ViewMut<'_, T>> {
        assert!(rows * cols * size_of::<T>() <= SLOT_BYTES, "a part must fit its slot");
        self.arrived.block_until_reached()?;
        // SAFETY: the values fit, and no copy is under way.
        Ok(unsafe { ViewMut::from_raw(self.memory.cast(), rows, cols) })
    }
}

impl Lane {
    pub(crate) fn new() -> Result<Self> {
        let mut memory = std::ptr::null_mut();
        // SAFETY: the call writes only `memory`. Flags 0: write-combined memory is slow to read.
        unsafe { sys::cuMemHostAlloc(&mut memory, 2 * SLOT_BYTES, 0) }.check("pinned buffers")?;
        let slot = |offset: usize| -> Result<Slot> {
            Ok(Slot { memory: memory.wrapping_byte_add(offset), arrived: Mark::new()? })
        };
        Ok(Self { stream: make_stream()?, slots: [slot(0)?, slot(SLOT_BYTES)?] })
    }

    /// Sets each part from `fill(first row, first column, values)`.
    pub(crate) fn upload<'a, T: 'a>(
        &mut self,
        parts: impl Iterator<Item = (usize, usize, Out<'a, T>)>,
        fill: impl Fn(usize, usize, ViewMut<T>),
    ) -> Result<()> {
        for ((row, col, part), turn) in parts.zip((0..2).cycle()) {
            fill(row, col, self.slots[turn].contents(part.shape())?);
            self.copy(&self.slots[turn], part.view(), true)?;
        }
        Ok(())
    }

    /// Hands the values of each part to `drain`, with what came with the part.
    pub(crate) fn download<'a, T: 'a, To>(
        &mut self,
        parts: impl Iterator<Item = (In<'a, T>, To)>,
        drain: impl Fn(View<T>, To),
    ) -> Result<()> {
        let empty = |lane: &mut Self, travelling: Option<(usize, (usize, usize), To)>| {
            if let Some((turn, shape, to)) = travelling {
                drain(lane.slots[turn].contents(shape)?.view(), to);
            }
            Ok(())
        };
        let mut travelling = None;
        for ((part, to), turn) in parts.zip((0..2).cycle()) {
            self.copy(&self.slots[turn], part, false)?;
            empty(self, travelling.replace((turn, part.shape(), to)))?;
        }
        empty(self, travelling)
    }

    /// Waits until every copy has ended.
    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamSynchronize(self.stream) }.check("a transfer")
    }

    /// Queues the copy of `part` from a slot (`up`) or to it. A part of several columns must be
    /// within the card's pitch.
    fn copy<T>(&self, slot: &Slot, part: In<T>, up: bool) -> Result<()> {
        let (address, width) = (part.as_ptr() as u64, part.rows() * size_of::<T>());
        let bytes = width * part.cols();
        assert!(bytes <= SLOT_BYTES, "a part must fit its slot");
        let host = (CUmemorytype::CU_MEMORYTYPE_HOST, width);
        let device = (CUmemorytype::CU_MEMORYTYPE_DEVICE, part.stride() * size_of::<T>());
        let (from, to) = if up { (host, device) } else { (device, host) };
        let strided = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.0,
            srcHost: slot.memory,
            srcDevice: address,
            srcArray: std::ptr::null_mut(),
            srcPitch: from.1,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.0,
            dstHost: slot.memory,
            dstDevice: address,
            dstArray: std::ptr::null_mut(),
            dstPitch: to.1,
            WidthInBytes: width,
            Height: part.cols(),
        };
        // SAFETY: the part fits the slot, and the transfer waits for the copy before it returns.
        let status = unsafe {
            match (part.is_contiguous(), up) {
                (true, true) => sys::cuMemcpyHtoDAsync_v2(address, slot.memory, bytes, self.stream),
                (true, false) => {
                    sys::cuMemcpyDtoHAsync_v2(slot.memory, address, bytes, self.stream)
                }
                (false, _) => sys::cuMemcpy2DAsync_v2(&strided, self.stream),
            }
        };
        status.check("a transfer")?;
        slot.arrived.place(self.stream)
    }
}
