//! Host memory that may run out without ending the process.
//!
//! Rust aborts when an ordinary allocation fails, and a control group ends a process that touches
//! too much. So whatever grows with the input is asked for through `Worker::require`, and allocated
//! by a call that can fail. What is small, or no longer than the side of a square matrix that
//! exists already, is allocated as usual: if that fails, [`Allocator`] gives up a reserve for it.

use super::system::{free_addresses, free_bytes};
use gpurs_cuda::lock;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub(super) const RESERVE: Layout = Layout::new::<[u8; 32 << 20]>();
/// Left free for the small allocations of R, the BLAS and the C library.
pub(crate) const MARGIN: usize = 16 << 20;
/// Smaller allocations are neither counted nor asked for.
const SMALL: usize = 1 << 20;

static RESERVED: AtomicPtr<u8> = AtomicPtr::new(null_mut());
/// Bytes in live allocations that are not small.
static LIVE: AtomicUsize = AtomicUsize::new(0);
/// Bytes that may be taken without asking the system, which is slow, and until when.
static CREDIT: Mutex<Option<(usize, Instant)>> = Mutex::new(None);

/// The C library returns a freed block of this size to the system, which must clear it again.
const LARGE: usize = 32 << 20;
/// While there is [`recycling`], the addresses of large blocks that have been freed.
static FREED: Mutex<Option<Vec<(usize, Layout)>>> = Mutex::new(None);

/// The system's allocator, with the count and the reserve.
pub struct Allocator;

/// Runs a loop that takes and frees the same large blocks in each round, without new pages for them.
pub(crate) fn recycling<R>(work: impl FnOnce() -> R) -> R {
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            let freed = lock(&FREED).take();
            for (start, layout) in freed.into_iter().flatten() {
                // SAFETY: `dealloc` was given this block, and kept it.
                unsafe { Allocator.dealloc(start as *mut u8, layout) };
            }
        }
    }
    lock(&FREED).get_or_insert_with(|| Vec::with_capacity(32));
    let _release = Release;
    work()
}

fn recycled(layout: Layout) -> Option<*mut u8> {
    let mut freed = (layout.size() >= LARGE).then(|| lock(&FREED))?;
    let freed = freed.as_mut()?;
    let place = freed.iter().position(|block| block.1 == layout)?;
    Some(freed.swap_remove(place).0 as *mut u8)
}

fn counted(bytes: usize) -> usize {
    if bytes < SMALL { 0 } else { bytes }
}

/// Runs an allocation that replaces `before` bytes by `after`.
fn allocating(before: usize, after: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let mut start = allocate();
    if start.is_null() && after <= RESERVE.size() / 2 {
        release_reserve();
        start = allocate();
    }
    if !start.is_null() && before.max(after) >= SMALL {
        LIVE.fetch_add(counted(after).wrapping_sub(counted(before)), Relaxed);
    }
    start
}

// SAFETY: every request goes to the system's allocator unchanged, or gets a block of its layout that
// came from there and has been freed.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the trait's contract, here and below.
        recycled(layout)
            .unwrap_or_else(|| allocating(0, layout.size(), || unsafe { System.alloc(layout) }))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if let Some(start) = recycled(layout) {
            // SAFETY: the block has this size.
            unsafe { start.write_bytes(0, layout.size()) };
            return start;
        }
        // SAFETY: as above.
        allocating(0, layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. A failed call leaves the allocation as it was.
        allocating(layout.size(), size, || unsafe { System.realloc(start, layout, size) })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if layout.size() >= LARGE
            && let Some(freed) = lock(&FREED).as_mut()
            && freed.len() < freed.capacity()
        {
            return freed.push((start as usize, layout));
        }
        if layout.size() >= SMALL {
            LIVE.fetch_sub(layout.size(), Relaxed);
        }
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Sets the reserve aside unless it is held, and says whether it now is. Its pages stay untouched.
pub fn hold_reserve() -> bool {
    if RESERVED.load(Relaxed).is_null() {
        // SAFETY: the size is not zero. Only the calling thread stores a reserve.
        RESERVED.store(unsafe { System.alloc(RESERVE) }, Relaxed);
    }
    !RESERVED.load(Relaxed).is_null()
}

/// Gives the reserve back, so that a shortage can be reported.
pub fn release_reserve() {
    let reserve = RESERVED.swap(null_mut(), Relaxed);
    if !reserve.is_null() {
        // SAFETY: `hold_reserve` allocated it, and the swap made this its only owner.
        unsafe { System.dealloc(reserve, RESERVE) };
    }
}

/// Takes `bytes` from the credit, and says whether it had them.
fn draw_credit(bytes: usize) -> bool {
    let mut credit = lock(&CREDIT);
    *credit = credit.and_then(|(left, until)| Some((left.checked_sub(bytes)?, until)));
    credit.is_some_and(|(_, until)| Instant::now() < until)
}

/// What one job has been promised. The system counts only pages that have been written, so its
/// figure alone would grant the same memory twice.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Bytes of the job's results, which the interpreter allocates.
    pub(crate) results: usize,
    /// The most that live allocations and results may come to.
    ceiling: Option<usize>,
}

impl Ledger {
    /// The bytes still to be had, when the system reports `free`.
    fn room(&mut self, free: usize, live: usize) -> usize {
        let held = live + self.results;
        let ceiling = self.ceiling.unwrap_or(usize::MAX).min(free + held);
        self.ceiling = Some(ceiling);
        ceiling.saturating_sub(held).saturating_sub(MARGIN)
    }
}

/// Whether the machine can hold `bytes` more for a job. If not, `collect` may free some.
pub(super) fn is_granted<'a>(
    bytes: usize,
    ledger: impl Fn() -> MutexGuard<'a, Ledger>,
    collect: Option<impl FnOnce()>,
) -> bool {
    if bytes < SMALL || draw_credit(bytes) {
        return true;
    }
    let ask = || free_bytes().unwrap_or(1 << 46);
    let free = ask();
    let mut room = ledger().room(free, LIVE.load(Relaxed));
    if let Some(collect) = collect.filter(|_| room < bytes) {
        collect();
        let (freed, mut ledger) = (ask().saturating_sub(free), ledger());
        ledger.ceiling = ledger.ceiling.map(|ceiling| ceiling + freed);
        room = ledger.room(free + freed, LIVE.load(Relaxed));
    }
    let Some(left) = room.checked_sub(bytes) else { return false };
    *lock(&CREDIT) =
        free_addresses().is_none().then(|| (left / 16, Instant::now() + Duration::from_secs(2)));
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recycled_block_is_cleared_when_zeros_are_asked_for() {
        let layout = Layout::new::<[u8; LARGE + 8]>();
        // SAFETY: each block is freed once with its layout, and only its last byte is touched.
        recycling(|| unsafe {
            let first = Allocator.alloc(layout);
            first.add(LARGE + 7).write(1);
            Allocator.dealloc(first, layout);
            let second = Allocator.alloc_zeroed(layout);
            assert_eq!(second.add(LARGE + 7).read(), 0);
            Allocator.dealloc(second, layout);
        });
    }

    #[test]
    fn memory_that_is_promised_but_unwritten_is_not_granted_again() {
        let (mut ledger, free) = (Ledger::default(), MARGIN + 100);
        assert_eq!(ledger.room(free, 5), 100);
        ledger.results = 30;
        assert_eq!(ledger.room(free, 45), 30);
        // Once the pages are written the system counts them, and they are not counted twice.
        assert_eq!(ledger.room(free - 70, 45), 30);
        assert_eq!(ledger.room(free - 30, 5), 70);
    }
}
