//! Parallel loops. The calling thread always takes part, so that it can look for interrupts.

use crate::job::POLL_INTERVAL;
use crate::{Job, Result, startable_threads};
use gpurs_cuda::Caller;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The cheap steps, such as copying a value, that are worth one task of a parallel loop.
pub const GRAIN: usize = 1 << 16;

/// A pool of up to `helpers` threads that belongs to this process.
fn pool(helpers: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, usize, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits the pool but not its threads, so it must not even be dropped.
    std::mem::forget(slot.take_if(|(owner, ..)| *owner != std::process::id()));
    if slot.as_ref().is_none_or(|(_, wanted, _)| *wanted != helpers) {
        let count = Some(startable_threads(helpers + 1) - 1).filter(|&count| count > 0)?;
        let pool = ThreadPoolBuilder::new().num_threads(count).build().ok()?;
        *slot = Some((std::process::id(), helpers, Arc::new(pool)));
    }
    slot.as_ref().map(|(.., pool)| pool.clone())
}

/// Runs `work(0..count)` on the job's threads, `work(0)` on this one.
pub(crate) fn broadcast(job: &Job, count: usize, work: &(dyn Fn(usize) + Sync)) {
    let Some(pool) = (count > 1 && job.threads() > 1).then(|| pool(job.threads() - 1)).flatten()
    else {
        return (0..count).for_each(work);
    };
    pool.in_place_scope(|scope| {
        // Nothing is sent. The channel closes when the last helper is done.
        let (busy, all_done) = channel::<()>();
        for (index, busy) in (1..count).zip(std::iter::repeat_n(busy, count - 1)) {
            scope.spawn(move |_| {
                work(index);
                drop(busy);
            });
        }
        work(0);
        // The helpers learn of an interrupt only if this thread goes on looking for one.
        while all_done.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            job.stopped();
        }
    });
}

impl Job<'_> {
    /// Runs `task(0..count)` in parallel, until one fails.
    fn try_each(&self, count: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let (next, mut failure) = (AtomicUsize::new(0), OnceLock::new());
        self.broadcast(self.threads().min(count), &|_| {
            let outcome = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&index| index < count && !self.stopped())
                .try_for_each(&task);
            if let Err(error) = outcome {
                next.store(count, Relaxed);
                failure.get_or_init(|| error);
            }
        });
        self.check()?;
        failure.take().map_or(Ok(()), Err)
    }

    /// Runs `task(0..count)` in parallel.
    pub fn each(&self, count: usize, task: impl Fn(usize) + Sync) -> Result<()> {
        self.try_each(count, |index| {
            task(index);
            Ok(())
        })
    }

    /// Runs `task(start, chunk)` in parallel on consecutive chunks of `values`, until one fails.
    pub fn try_each_chunk<T: Send>(
        &self,
        values: &mut [T],
        len: usize,
        task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let len = len.max(1);
        let count = values.len().div_ceil(len);
        let chunks = Mutex::new(values.chunks_mut(len).enumerate());
        self.try_each(count, |_| {
            let claimed = chunks.lock().unwrap_or_else(PoisonError::into_inner).next();
            claimed.map_or(Ok(()), |(index, chunk)| task(index * len, chunk))
        })
    }

    /// The same, for a task that cannot fail.
    pub fn each_chunk<T: Send>(
        &self,
        values: &mut [T],
        len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        self.try_each_chunk(values, len, |start, chunk| {
            task(start, chunk);
            Ok(())
        })
    }

    /// The results of `task(0..count)`, computed in parallel. A task takes about `steps` steps.
    pub fn try_map<T: Send + Default>(
        &self,
        count: usize,
        steps: usize,
        task: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results = self.listed((0..count).map(|_| T::default()))?;
        self.try_each_chunk(&mut results, GRAIN / steps.max(1), |start, chunk| {
            for (result, index) in chunk.iter_mut().zip(start..) {
                *result = task(index)?;
            }
            Ok(())
        })?;
        Ok(results)
    }

    /// The same, for a task that cannot fail.
    pub fn map<T: Send + Default>(
        &self,
        count: usize,
        steps: usize,
        task: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.try_map(count, steps, |index| Ok(task(index)))
    }

    /// Runs `task(column, rows)` in parallel on runs that cover a `rows` by `cols` matrix, until
    /// one fails.
    pub fn try_each_run(
        &self,
        (rows, cols): (usize, usize),
        task: impl Fn(usize, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        // Large tasks keep threads from faulting in the same huge page.
        let grain = (rows * cols / (8 * self.threads())).clamp(GRAIN, 16 * GRAIN);
        let (down, width) = (rows.div_ceil(grain), (grain / rows.max(1)).max(1));
        self.try_each(down * cols.div_ceil(width), |index| {
            let (row, col) = (index % down * grain, index / down * width);
            (col..cols.min(col + width)).try_for_each(|col| task(col, row..rows.min(row + grain)))
        })
    }

    /// The same, for a task that cannot fail.
    pub fn each_run(
        &self,
        shape: (usize, usize),
        task: impl Fn(usize, Range<usize>) + Sync,
    ) -> Result<()> {
        self.try_each_run(shape, |col, rows| {
            task(col, rows);
            Ok(())
        })
    }
}
