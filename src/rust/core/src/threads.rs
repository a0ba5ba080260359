//! Parallel loops. The calling thread always takes part, so that it can look for interrupts.

use crate::{Error, Job, Result};
use gpurs_cuda::Caller;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The cheap steps, such as copying a value, that are worth one task of a parallel loop.
pub const GRAIN: usize = 1 << 16;

pub fn available_threads() -> usize {
    static COUNT: OnceLock<usize> = OnceLock::new();
    *COUNT.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// A pool of `helpers` threads that belongs to this process.
fn pool(helpers: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits the pool but not its threads, so it must not even be dropped.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != std::process::id()));
    if slot.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() != helpers) {
        let pool = ThreadPoolBuilder::new().num_threads(helpers).build().ok()?;
        *slot = Some((std::process::id(), Arc::new(pool)));
    }
    slot.as_ref().map(|(_, pool)| pool.clone())
}

/// Runs `work(0..count)` on up to `threads` threads, `work(0)` on this one.
pub(crate) fn broadcast(threads: usize, count: usize, work: &(dyn Fn(usize) + Sync)) {
    match (count > 1 && threads > 1).then(|| pool(threads - 1)).flatten() {
        None => (0..count).for_each(work),
        Some(pool) => pool.in_place_scope(|scope| {
            (1..count).for_each(|index| scope.spawn(move |_| work(index)));
            work(0);
        }),
    }
}

impl Job<'_> {
    /// Runs `task(0..count)` in parallel.
    pub fn each(&self, count: usize, task: impl Fn(usize) + Sync) -> Result<()> {
        let next = AtomicUsize::new(0);
        self.broadcast(self.threads().min(count), &|_| {
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&index| index < count && !self.stopped())
                .for_each(&task);
        });
        if self.stopped() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `task(start, chunk)` in parallel on consecutive chunks of `values`.
    pub fn each_chunk<T: Send>(
        &self,
        values: &mut [T],
        len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let len = len.max(1);
        let count = values.len().div_ceil(len);
        let chunks = Mutex::new(values.chunks_mut(len).enumerate());
        self.each(count, |_| {
            let claimed = chunks.lock().unwrap_or_else(PoisonError::into_inner).next();
            if let Some((index, chunk)) = claimed {
                task(index * len, chunk);
            }
        })
    }

    /// The results of `task(0..count)`, computed in parallel. A task takes about `steps` steps.
    pub fn map<T: Send + Default>(
        &self,
        count: usize,
        steps: usize,
        task: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut results: Vec<T> = std::iter::repeat_with(T::default).take(count).collect();
        self.each_chunk(&mut results, GRAIN / steps.max(1), |start, chunk| {
            chunk.iter_mut().zip(start..).for_each(|(result, index)| *result = task(index));
        })?;
        Ok(results)
    }

    /// Runs `task(column, rows)` in parallel on runs that cover a `rows` by `cols` matrix.
    pub fn each_run(
        &self,
        (rows, cols): (usize, usize),
        task: impl Fn(usize, std::ops::Range<usize>) + Sync,
    ) -> Result<()> {
        // Large tasks keep threads from faulting in the same huge page.
        let grain = (rows * cols / (8 * self.threads())).clamp(GRAIN, 16 * GRAIN);
        let (down, width) = (rows.div_ceil(grain), (grain / rows.max(1)).max(1));
        self.each(down * cols.div_ceil(width), |index| {
            let (row, col) = (index % down * grain, index / down * width);
            (col..cols.min(col + width)).for_each(|col| task(col, row..rows.min(row + grain)));
        })
    }
}
