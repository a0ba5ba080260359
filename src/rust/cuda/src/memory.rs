//! Device memory: owned matrices, the cap, and what to do when memory runs short.

use crate::block::DeviceBlock;
use crate::card::{Card, is_forked};
use crate::context::{Caller, Context, Started};
use crate::error::{Error, Result, Status};
use cudarc::driver::sys::{self, CUmemPool_attribute as PoolAttribute};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Left free for the libraries' own workspaces and for kernels' code.
const HEADROOM: usize = 384 << 20;
/// A need this small is assumed to fit without asking the driver, which takes time.
const SMALL: usize = 32 << 20;

static ALLOCATIONS_UNTIL_FAILURE: AtomicUsize = AtomicUsize::new(0);

static FAILURE_IS_FAULT: AtomicBool = AtomicBool::new(false);

/// For tests: makes the `nth` allocation from now fail, for want of memory or as a `fault` of the
/// card; 0 disarms. Returns the count it replaces.
pub fn fail_allocation(nth: usize, fault: bool) -> usize {
    FAILURE_IS_FAULT.store(fault, Relaxed);
    ALLOCATIONS_UNTIL_FAILURE.swap(nth, Relaxed)
}

/// The card's memory pool, set to keep a quarter of the card between calls: mapping fresh memory
/// costs more than most kernels, but other processes need room too.
pub(crate) fn make_pool(card: &Card) -> Result<Option<sys::CUmemoryPool>> {
    if !card.has_pool {
        return Ok(None);
    }
    let (mut pool, mut keep) = (std::ptr::null_mut(), card.bytes as u64 / 4);
    let threshold = PoolAttribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: the threshold is a 64-bit integer, read during the call.
    unsafe {
        sys::cuDeviceGetDefaultMemPool(&mut pool, card.handle).check("finding the memory pool")?;
        sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast())
            .check("cuMemPoolSetAttribute")?;
    }
    Ok(Some(pool))
}

/// A contiguous column-major matrix on a card.
pub struct DeviceMatrix<T = f64> {
    started: &'static Started,
    /// Zero when the matrix is empty.
    address: sys::CUdeviceptr,
    rows: usize,
    cols: usize,
    element: PhantomData<T>,
}

impl<T> DeviceMatrix<T> {
    pub fn block(&self) -> DeviceBlock<'_, T> {
        // SAFETY: the allocation has this shape and lives as long as the borrow.
        unsafe { DeviceBlock::from_raw(self.address as *mut T, self.rows, self.cols) }
    }

    pub fn reshaped(mut self, rows: usize, cols: usize) -> Self {
        assert_eq!(rows * cols, self.rows * self.cols, "the shape does not fit");
        (self.rows, self.cols) = (rows, cols);
        self
    }

    pub fn is_on(&self, context: &Context) -> bool {
        std::ptr::eq(self.started, context.started)
    }

    /// A handle on the card that holds this matrix.
    pub fn context<'a>(&self, caller: &'a dyn Caller) -> Result<Context<'a>> {
        if is_forked() {
            return Err(Error::Unavailable(
                "a forked process cannot read its parent's GPU. Call as.matrix() before forking"
                    .into(),
            ));
        }
        self.started.bind()?;
        Ok(Context { started: self.started, caller })
    }
}

impl<T> Drop for DeviceMatrix<T> {
    fn drop(&mut self) {
        if self.address == 0 || is_forked() {
            return;
        }
        self.started.bytes_held.fetch_sub(self.rows * self.cols * size_of::<T>(), Relaxed);
        let mut current = std::ptr::null_mut();
        // SAFETY: this is the allocation's only owner, and either call waits for queued work. A
        // collector may drop it during a call on another card, whose context is then put back.
        unsafe {
            sys::cuCtxGetCurrent(&mut current);
            if self.started.bind().is_ok() {
                match self.started.pool {
                    Some(_) => sys::cuMemFreeAsync(self.address, self.started.stream),
                    None => sys::cuMemFree_v2(self.address),
                };
            }
            sys::cuCtxSetCurrent(current);
        }
    }
}

impl Context<'_> {
    /// Allocates a matrix whose values are not set.
    pub fn matrix<T>(&self, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        self.matrix_within(self.caller.memory_cap(), rows, cols)
    }

    /// The workspace of one library routine, to which the cap does not apply.
    pub fn workspace<T>(&self, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        self.matrix_within(usize::MAX, rows, cols)
    }

    fn matrix_within<T>(&self, cap: usize, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        let bytes = rows.saturating_mul(cols).saturating_mul(size_of::<T>());
        let shortage = || Error::Memory(format!("another {:.3} GB", bytes as f64 / 1e9));
        let mut address = 0;
        if bytes > 0 {
            let count_down = |left: usize| left.checked_sub(1);
            if ALLOCATIONS_UNTIL_FAILURE.fetch_update(Relaxed, Relaxed, count_down) == Ok(1) {
                let fault =
                    Error::Fault { call: "cuMemAlloc", status: "a test asked for it".into() };
                return Err(if FAILURE_IS_FAULT.load(Relaxed) { fault } else { shortage() });
            }
            address = match self.allocate(bytes, cap)? {
                Some(address) => address,
                None => {
                    self.caller.collect();
                    self.trim()?;
                    self.allocate(bytes, cap)?.ok_or_else(shortage)?
                }
            };
            self.started.bytes_held.fetch_add(bytes, Relaxed);
        }
        Ok(DeviceMatrix { started: self.started, address, rows, cols, element: PhantomData })
    }

    fn allocate(&self, bytes: usize, cap: usize) -> Result<Option<sys::CUdeviceptr>> {
        if bytes > self.bytes_under(cap) {
            return Ok(None);
        }
        self.started.bind()?;
        let mut address = 0;
        // SAFETY: each call writes only `address`.
        let status = unsafe {
            match self.started.pool {
                Some(_) => sys::cuMemAllocAsync(&mut address, bytes, self.started.stream),
                None => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        };
        match status.check("cuMemAlloc") {
            Err(Error::Memory(_)) => Ok(None),
            other => other.map(|()| Some(address)),
        }
    }

    /// Returns the pool's idle memory to the driver.
    fn trim(&self) -> Result<()> {
        self.finish()?;
        let Some(pool) = self.started.pool else { return Ok(()) };
        // SAFETY: both handles are live. The pool learns of finished frees by synchronising.
        unsafe {
            sys::cuStreamSynchronize(self.started.stream).check("a kernel")?;
            sys::cuMemPoolTrimTo(pool, 0).check("cuMemPoolTrimTo")
        }
    }

    /// Lets the pool give back what it holds beyond its threshold.
    pub fn release_surplus(&self) -> Result<()> {
        if self.pool_bytes()? > self.card().bytes / 4 {
            self.finish()?;
            // SAFETY: the stream is live, and idle.
            unsafe { sys::cuStreamSynchronize(self.started.stream) }.check("a kernel")?;
        }
        Ok(())
    }

    /// Bytes in live matrices.
    pub fn bytes_held(&self) -> usize {
        self.started.bytes_held.load(Relaxed)
    }

    fn bytes_under(&self, cap: usize) -> usize {
        cap.min(self.card().bytes).saturating_sub(self.bytes_held())
    }

    /// Bytes that the pool has taken from the driver and no matrix uses.
    fn pool_bytes(&self) -> Result<usize> {
        let Some(pool) = self.started.pool else { return Ok(0) };
        let (mut bytes, reserved) = (0u64, PoolAttribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
        // SAFETY: the attribute is a 64-bit integer.
        unsafe { sys::cuMemPoolGetAttribute(pool, reserved, (&raw mut bytes).cast()) }
            .check("cuMemPoolGetAttribute")?;
        Ok((bytes as usize).saturating_sub(self.bytes_held()))
    }

    fn bytes_free(&self, wanted: usize) -> Result<usize> {
        let allowed = self.bytes_under(self.caller.memory_cap());
        if wanted <= SMALL || wanted <= self.pool_bytes()? {
            return Ok(allowed);
        }
        let (mut free, mut total) = (0, 0);
        // SAFETY: the call writes only the two integers.
        unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }.check("cuMemGetInfo")?;
        Ok((free + self.pool_bytes()?).saturating_sub(HEADROOM).min(allowed))
    }

    /// How many of `wanted` bytes can be allocated, after collecting garbage if that may help.
    pub fn room(&self, wanted: usize) -> Result<usize> {
        let mut free = self.bytes_free(wanted)?;
        if free < wanted && self.bytes_held() > 0 {
            self.caller.collect();
            free = self.bytes_free(wanted)?;
        }
        Ok(free.min(wanted))
    }
}
