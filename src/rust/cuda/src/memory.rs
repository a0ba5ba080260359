//! Device memory: owned matrices, and the cap on them.

use crate::argument::{In, Out};
use crate::card::is_forked;
use crate::context::{Caller, Context, Started};
use crate::heap::Heap;
use crate::routine::driver;
use crate::status::Status;
use crate::stream::block_until_idle;
use cudarc::driver::sys;
use gpurs_array::{Device, Kind, Owner, Result};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Left free for the libraries' own workspaces and for kernels' code.
const HEADROOM: usize = 384 << 20;
/// The most that an emulated product may take, which is left free too where those are the rule.
pub const EMULATION_BYTES: usize = 1280 << 20;
/// A need this small is assumed to fit without asking the driver, which takes time.
const SMALL: usize = 32 << 20;

static MOST_HELD: AtomicUsize = AtomicUsize::new(0);

/// The most bytes that a card's matrices have held after any allocation since this was last asked.
pub fn take_most_held() -> usize {
    MOST_HELD.swap(0, Relaxed)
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

impl<T> Owner<T, Device> for DeviceMatrix<T> {
    fn view(&self) -> In<'_, T> {
        // SAFETY: the allocation has this shape and lives as long as the borrow.
        unsafe { In::from_raw(self.address as *mut T, self.rows, self.cols) }
    }

    fn view_mut(&mut self) -> Out<'_, T> {
        // SAFETY: as above, and the borrow is exclusive.
        unsafe { Out::from_raw(self.address as *mut T, self.rows, self.cols) }
    }
}

impl<T> DeviceMatrix<T> {
    pub fn reshaped(mut self, rows: usize, cols: usize) -> Self {
        assert_eq!(rows * cols, self.rows * self.cols, "the shape does not fit");
        (self.rows, self.cols) = (rows, cols);
        self
    }

    /// The [`Context::id`] of the card that holds it.
    pub fn card_id(&self) -> usize {
        std::ptr::from_ref(self.started).addr()
    }

    /// A handle on the card that holds this matrix.
    pub fn context<'a>(&self, caller: &'a dyn Caller) -> Result<Context<'a>> {
        if is_forked() {
            return Err(Kind::Unavailable.error(
                "a forked process cannot read its parent's GPU. Call as.matrix() before forking",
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
            driver!(sys::cuCtxGetCurrent(&mut current));
            if self.started.bind().is_ok() {
                match self.started.pool {
                    Some(_) => driver!(sys::cuMemFreeAsync(self.address, self.started.stream)),
                    None => driver!(sys::cuMemFree_v2(self.address)),
                };
            }
            driver!(sys::cuCtxSetCurrent(current));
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

    /// Sets every value of a contiguous matrix, after the work queued so far.
    pub(crate) fn set_integers(&self, value: i32, mut to: Out<i32>) -> Result<()> {
        assert!(to.is_contiguous(), "the values must lie together");
        let (address, stream) = (to.as_mut_ptr() as sys::CUdeviceptr, self.started.stream);
        // SAFETY: the view has that many values.
        unsafe { driver!(sys::cuMemsetD32Async(address, value as u32, to.len(), stream)) }
            .check("cuMemset")
    }

    fn matrix_within<T>(&self, cap: usize, rows: usize, cols: usize) -> Result<DeviceMatrix<T>> {
        let bytes = rows.saturating_mul(cols).saturating_mul(size_of::<T>());
        let address = if bytes > 0 { self.claim(bytes, || self.allocate(bytes, cap))? } else { 0 };
        Ok(self.owning(address, rows, cols))
    }

    /// A workspace that can be done without, if there is room as things are.
    pub(crate) fn spare_workspace(&self, bytes: usize) -> Result<Option<DeviceMatrix<u8>>> {
        Ok(self.allocate(bytes, usize::MAX)?.map(|address| self.owning(address, bytes, 1)))
    }

    fn owning<T>(&self, address: sys::CUdeviceptr, rows: usize, cols: usize) -> DeviceMatrix<T> {
        self.started.bytes_held.fetch_add(rows * cols * size_of::<T>(), Relaxed);
        MOST_HELD.fetch_max(self.bytes_held(), Relaxed);
        DeviceMatrix { started: self.started, address, rows, cols, element: PhantomData }
    }

    fn allocate(&self, bytes: usize, cap: usize) -> Result<Option<sys::CUdeviceptr>> {
        if bytes > self.bytes_under(cap) {
            return Ok(None);
        }
        self.started.bind()?;
        // Under WSL2 the driver would not refuse, and would give slow memory of the host's.
        if bytes > SMALL && bytes > self.idle_bytes()? && bytes > self.bytes_left()? {
            return Ok(None);
        }
        let mut address = 0;
        // SAFETY: each call writes only `address`.
        let status = unsafe {
            match self.started.pool {
                Some(_) => driver!(sys::cuMemAllocAsync(&mut address, bytes, self.started.stream)),
                None => driver!(sys::cuMemAlloc_v2(&mut address, bytes)),
            }
        };
        match status.check("cuMemAlloc") {
            Err(error) if error.kind == Kind::DeviceMemory => Ok(None),
            other => other.map(|()| Some(address)),
        }
    }

    /// The pool learns that memory is free only by synchronising.
    fn settle_pool(&self) -> Result<()> {
        self.finish()?;
        block_until_idle(self.started.stream)
    }

    /// Lets the pool give back what it holds beyond what it keeps.
    pub fn release_surplus(&self) -> Result<()> {
        match &self.started.pool {
            Some(pool) if self.idle_bytes()? > pool.keeps => self.settle_pool(),
            _ => Ok(()),
        }
    }

    fn bytes_under(&self, cap: usize) -> usize {
        cap.min(self.capacity()).saturating_sub(self.bytes_held())
    }

    /// Bytes of the card's own memory that nothing holds, in this process or another.
    fn bytes_left(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the call writes only the two integers.
        unsafe { driver!(sys::cuMemGetInfo_v2(&mut free, &mut total)) }.check("cuMemGetInfo")?;
        Ok(free + self.idle_bytes()?)
    }

    /// Bytes that the pool has taken from the driver and no matrix uses.
    fn idle_bytes(&self) -> Result<usize> {
        let Some(pool) = &self.started.pool else { return Ok(0) };
        Ok(pool.reserved()?.saturating_sub(self.bytes_held()))
    }
}

impl Heap for Context<'_> {
    fn capacity(&self) -> usize {
        self.card().bytes
    }

    fn bytes_held(&self) -> usize {
        self.started.bytes_held.load(Relaxed)
    }

    fn bytes_free(&self, wanted: usize) -> Result<usize> {
        let allowed = self.bytes_under(self.caller.memory_cap());
        if wanted <= SMALL || wanted <= self.idle_bytes()? {
            return Ok(allowed);
        }
        let emulates = self.caller.mostly_emulates(self.card());
        let kept = HEADROOM + if emulates { EMULATION_BYTES } else { 0 };
        Ok(self.bytes_left()?.saturating_sub(kept).min(allowed))
    }

    fn collect(&self, everything: bool) {
        self.caller.collect(everything);
    }

    fn trim(&self) -> Result<()> {
        self.settle_pool()?;
        self.started.pool.as_ref().map_or(Ok(()), |pool| pool.trim())
    }
}
