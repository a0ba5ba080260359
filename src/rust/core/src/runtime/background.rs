//! Work that goes on after the call that began it, while the interpreter does something else.
//!
//! Such work loads libraries. A fork in the middle of that would leave the child's loader broken,
//! and an exit would run their destructors under it, so both wait.

use super::system::{self, before_forks, startable_threads};
use std::cell::RefCell;
use std::sync::Once;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The threads that the calling thread has started, each with its process.
struct Tasks(RefCell<Vec<(u32, JoinHandle<()>)>>);

thread_local! {
    static TASKS: Tasks = const { Tasks(RefCell::new(Vec::new())) };
}

impl Tasks {
    fn are_running(&self) -> bool {
        let process = std::process::id();
        self.0.borrow().iter().any(|(owner, task)| *owner == process && !task.is_finished())
    }

    fn wait(&self, patience: Duration) {
        let began = Instant::now();
        while self.are_running() && began.elapsed() < patience {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Whether a fork would have to wait.
pub fn is_busy_in_background() -> bool {
    TASKS.with(Tasks::are_running)
}

/// An exit drops its thread's locals before it does anything else.
impl Drop for Tasks {
    fn drop(&mut self) {
        self.wait(Duration::from_secs(60));
        // A child has the handles of its parent's threads, and must not use them.
        std::mem::forget(self.0.take());
    }
}

/// Some C libraries hold a lock here that a library's initialiser may want, so the wait is bounded.
extern "C" fn wait_before_fork() {
    TASKS.try_with(|tasks| tasks.wait(Duration::from_secs(10))).ok();
}

/// Runs what `task` makes on a thread of its own, unless there is no room for it and a few more.
pub(super) fn spawn<F: FnOnce() + Send + 'static>(task: impl FnOnce() -> F) {
    const THREADS: usize = 8;
    static HANDLES_FORKS: Once = Once::new();
    if startable_threads(THREADS) < THREADS {
        return;
    }
    HANDLES_FORKS.call_once(|| before_forks(wait_before_fork));
    let spawned = system::spawn(task()).map(|task| (std::process::id(), task));
    TASKS.with(|tasks| tasks.0.borrow_mut().extend(spawned));
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn a_fork_and_the_end_of_the_caller_wait_for_its_tasks() {
        static FINISHED: AtomicUsize = AtomicUsize::new(0);
        let slow = || {
            || {
                thread::sleep(Duration::from_millis(100));
                FINISHED.fetch_add(1, SeqCst);
            }
        };
        let caller = thread::spawn(move || {
            spawn(slow);
            wait_before_fork();
            assert_eq!(FINISHED.load(SeqCst), 1);
            spawn(slow);
        });
        caller.join().unwrap();
        assert_eq!(FINISHED.load(SeqCst), 2);
    }
}
