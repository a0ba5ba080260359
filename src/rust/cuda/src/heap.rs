//! What to do when a device's memory runs short.
//!
//! The interpreter's collector does not see that memory, so matrices that nothing can reach may
//! hold it. Running the collector evicts them.

use gpurs_array::{Error, Result};
use std::cell::Cell;

thread_local! {
    /// The allocations until one is made to fail, and whether it then fails as a fault.
    static PLANNED_FAILURE: Cell<(usize, bool)> = const { Cell::new((0, false)) };
    /// Bytes held at their lowest since the collector last ran.
    static LOWEST_HELD: Cell<usize> = const { Cell::new(0) };
}

/// For tests: makes the `nth` allocation from now fail, for want of memory or as a `fault` of the
/// device; 0 disarms. Returns the count it replaces.
pub fn fail_allocation(nth: usize, fault: bool) -> usize {
    PLANNED_FAILURE.replace((nth, fault)).0
}

pub trait Heap {
    fn capacity(&self) -> usize;
    /// Bytes in live matrices.
    fn bytes_held(&self) -> usize;
    /// Bytes that can be allocated as things are. The figure may be too high if `wanted` fit.
    fn bytes_free(&self, wanted: usize) -> Result<usize>;
    /// Runs the collector, over everything or over recent objects only.
    fn collect(&self, everything: bool);
    /// Makes memory that has been freed fit for an allocation of any size.
    fn trim(&self) -> Result<()>;

    /// How many of `wanted` bytes can be allocated, after evicting if that may help.
    fn room(&self, wanted: usize) -> Result<usize> {
        let mut free = self.bytes_free(wanted)?;
        if free < wanted && self.bytes_held() > 0 {
            self.collect(true);
            free = self.bytes_free(wanted)?;
        }
        Ok(free.min(wanted))
    }

    /// What `allocate` gives for `bytes`. If it finds no room, it is tried again after evicting.
    fn claim<A>(&self, bytes: usize, allocate: impl Fn() -> Result<Option<A>>) -> Result<A> {
        let shortage = || {
            Error::device_shortage(&format!("another {:.3} GB", bytes as f64 / 1e9))
                .with("bytes", bytes as f64)
        };
        let (left, fault) = PLANNED_FAILURE.get();
        PLANNED_FAILURE.set((left.saturating_sub(1), fault));
        if left == 1 {
            return Err(if fault {
                Error::fault("an allocation", "a test asked for it")
            } else {
                shortage()
            });
        }
        if let Some(allocation) = allocate()? {
            return Ok(allocation);
        }
        self.collect(true);
        self.trim()?;
        allocate()?.ok_or_else(shortage)
    }

    /// Evicts whenever the memory held has doubled. This keeps a loop's temporaries within what
    /// the pool already has.
    fn collect_if_doubled(&self) {
        let lowest = LOWEST_HELD.get().min(self.bytes_held());
        LOWEST_HELD.set(lowest);
        if self.bytes_held() > 2 * lowest + self.capacity() / 16 {
            self.collect(false);
            LOWEST_HELD.set(self.bytes_held());
        }
    }
}
