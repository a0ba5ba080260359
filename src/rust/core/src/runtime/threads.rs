//! The pool of threads. The calling thread always takes part, so that it can look for interrupts.

use super::system::startable_threads;
use super::worker::{POLL_INTERVAL, Worker};
use gpurs_cuda::lock;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};

/// A pool of up to `helpers` threads that belongs to this process.
fn pool(helpers: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, usize, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut slot = lock(&POOL);
    // A forked child inherits the pool but not its threads, so it must not even be dropped.
    std::mem::forget(slot.take_if(|(owner, ..)| *owner != std::process::id()));
    if slot.as_ref().is_none_or(|(_, wanted, _)| *wanted != helpers) {
        let count = Some(startable_threads(helpers + 1) - 1).filter(|&count| count > 0)?;
        let pool = ThreadPoolBuilder::new().num_threads(count).build().ok()?;
        *slot = Some((std::process::id(), helpers, Arc::new(pool)));
    }
    slot.as_ref().map(|(.., pool)| pool.clone())
}

/// Runs `work` for each of `0..count` on up to `threads` threads, and for 0 on the caller's.
pub(super) fn broadcast(
    caller: &Worker,
    threads: usize,
    count: usize,
    work: &(dyn Fn(&Worker, usize) + Sync),
) {
    let Some(pool) = (count > 1 && threads > 1).then(|| pool(threads - 1)).flatten() else {
        return (0..count).for_each(|index| work(caller, index));
    };
    pool.in_place_scope(|scope| {
        // Nothing is sent. The channel closes when the last helper is done.
        let (busy, all_done) = channel::<()>();
        for (index, busy) in (1..count).zip(std::iter::repeat_n(busy, count - 1)) {
            let shared = caller.shared.clone();
            scope.spawn(move |_| {
                work(&Worker::helping(shared), index);
                drop(busy);
            });
        }
        work(caller, 0);
        // The helpers learn of an interrupt only if this thread goes on looking for one.
        while all_done.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            caller.stopped();
        }
    });
}
