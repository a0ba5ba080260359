//! A card's memory pool, from which memory is allocated and freed in the order of the stream.

use crate::card::Card;
use crate::routine::driver;
use crate::status::Status;
use cudarc::driver::sys::{self, CUmemPool_attribute as Attribute};
use gpurs_array::Result;

pub(crate) struct Pool {
    handle: sys::CUmemoryPool,
    /// The bytes that it keeps between calls: mapping fresh memory costs more than most kernels,
    /// but other processes need room too.
    pub(crate) keeps: usize,
}

impl Pool {
    pub(crate) fn of(card: &Card) -> Result<Option<Self>> {
        if !card.has_pool {
            return Ok(None);
        }
        let (mut handle, mut keeps) = (std::ptr::null_mut(), card.bytes as u64 / 4);
        let threshold = Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the threshold is a 64-bit integer, read during the call.
        unsafe {
            driver!(sys::cuDeviceGetDefaultMemPool(&mut handle, card.handle))
                .check("finding the memory pool")?;
            driver!(sys::cuMemPoolSetAttribute(handle, threshold, (&raw mut keeps).cast()))
                .check("cuMemPoolSetAttribute")?;
        }
        Ok(Some(Self { handle, keeps: keeps as usize }))
    }

    /// Bytes that it has taken from the driver.
    pub(crate) fn reserved(&self) -> Result<usize> {
        let (mut bytes, reserved) = (0u64, Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
        // SAFETY: the attribute is a 64-bit integer.
        unsafe {
            driver!(sys::cuMemPoolGetAttribute(self.handle, reserved, (&raw mut bytes).cast()))
        }
        .check("cuMemPoolGetAttribute")?;
        Ok(bytes as usize)
    }

    /// Returns its idle memory to the driver.
    pub(crate) fn trim(&self) -> Result<()> {
        // SAFETY: the pool lives as long as the process.
        unsafe { driver!(sys::cuMemPoolTrimTo(self.handle, 0)) }.check("cuMemPoolTrimTo")
    }
}
