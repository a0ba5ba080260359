//! The pool of threads. The calling thread always takes part, so that it can look for interrupts.
//!
//! Waking a thread takes longer than much of the work that is shared. So nobody waits for a helper
//! that has not begun, helpers wake each other, and they stay awake between the loops of a call.

use super::system::{self, startable_threads};
use super::worker::{POLL_INTERVAL, Worker};
use gpurs_cuda::lock;
use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How many microseconds helpers look for more work before they sleep.
#[derive(Clone, Copy)]
pub(super) enum Wakeful {
    /// The BLAS may want the cores next.
    Briefly = 50,
    /// Nothing else does while a card computes, and its result will soon have to be moved.
    ForTheCard = 3000,
}

type Task<'a> = &'a (dyn Fn(usize) + Sync);
/// Work that nobody waits for.
pub(super) type IdleTask = Box<dyn FnOnce() + Send>;

/// What the caller and its helpers have in common.
struct Board {
    caller: Thread,
    /// Addresses a [`Task`], which lives while any turn is unfinished.
    task: AtomicPtr<()>,
    /// The turns from 1 to this have not been taken.
    open: AtomicUsize,
    unfinished: AtomicUsize,
    idle_tasks: Mutex<Vec<IdleTask>>,
    /// Their number, for those who look without the lock.
    idle_task_count: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    wakeful: AtomicU64,
    sleepers: Mutex<usize>,
    bell: Condvar,
    is_closed: AtomicBool,
}

impl Board {
    /// Whether `is_done` comes to hold soon. The core is offered to other threads meanwhile.
    fn is_soon(&self, is_done: impl Fn() -> bool) -> bool {
        let began = Instant::now();
        while !is_done() {
            if began.elapsed() > Duration::from_micros(self.wakeful.load(SeqCst)) {
                return false;
            }
            thread::yield_now();
        }
        true
    }

    fn take_turn(&self) -> Option<usize> {
        self.open.fetch_update(SeqCst, SeqCst, |open| open.checked_sub(1)).ok()
    }

    fn take_idle_task(&self) -> Option<IdleTask> {
        self.idle_task_count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).ok()?;
        lock(&self.idle_tasks).pop()
    }

    fn waiting_work(&self) -> usize {
        self.open.load(SeqCst) + self.idle_task_count.load(SeqCst)
    }

    /// Wakes two helpers, if there is work for them.
    fn ring(&self) {
        let open = self.waiting_work().min(2);
        if open > 0 {
            let woken = open.min(*lock(&self.sleepers));
            (0..woken).for_each(|_| self.bell.notify_one());
        }
    }

    fn play(&self, turn: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(turn)) {
            *lock(&self.panic) = Some(panic);
        }
        if self.unfinished.fetch_sub(1, SeqCst) == 1 {
            self.caller.unpark();
        }
    }

    fn help(&self) {
        let has_news = || self.waiting_work() > 0 || self.is_closed.load(SeqCst);
        while !self.is_closed.load(SeqCst) {
            if let Some(turn) = self.take_turn() {
                self.ring();
                // SAFETY: this turn is unfinished, so the task is its own and lives.
                self.play(|| unsafe { (*self.task.load(SeqCst).cast::<Task>())(turn) });
            } else if let Some(idle_task) = self.take_idle_task() {
                self.ring();
                idle_task();
            } else if !self.is_soon(has_news) {
                let mut sleepers = lock(&self.sleepers);
                *sleepers += 1;
                let woken = self.bell.wait_while(sleepers, |_| !has_news());
                *woken.unwrap_or_else(PoisonError::into_inner) -= 1;
            }
        }
    }
}

struct Pool {
    board: Arc<Board>,
    /// A forked child inherits the pool but not its threads, and perhaps a lock that one held.
    process: u32,
    /// The most threads that have been asked for, and those that there are. Both count the caller.
    wanted: usize,
    threads: usize,
}

impl Pool {
    fn new() -> Self {
        let board = Board {
            caller: thread::current(),
            task: AtomicPtr::default(),
            open: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(0),
            idle_tasks: Mutex::default(),
            idle_task_count: AtomicUsize::new(0),
            panic: Mutex::default(),
            wakeful: AtomicU64::new(0),
            sleepers: Mutex::default(),
            bell: Condvar::new(),
            is_closed: AtomicBool::new(false),
        };
        Self { board: Arc::new(board), process: std::process::id(), wanted: 1, threads: 1 }
    }

    /// The board, with as many of `wanted` threads as can be started.
    fn staffed(&mut self, wanted: usize) -> &Board {
        if self.process != std::process::id() {
            *self = Self::new();
        }
        if wanted > self.wanted {
            self.wanted = wanted;
            for _ in self.threads..startable_threads(wanted) {
                let board = self.board.clone();
                self.threads += usize::from(system::spawn(move || board.help()).is_ok());
            }
        }
        &self.board
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.board.is_closed.store(true, SeqCst);
            let _asleep = lock(&self.board.sleepers);
            self.board.bell.notify_all();
        }
    }
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::new(Pool::new());
}

/// Leaves idle tasks for the helpers among `threads`, to do when they have no turn. With one thread they
/// are dropped.
pub(super) fn leave_idle_tasks(
    threads: usize,
    idle_tasks: impl ExactSizeIterator<Item = IdleTask>,
) {
    POOL.with(|pool| {
        let Some(mut pool) = pool.try_borrow_mut().ok().filter(|_| threads > 1) else { return };
        let count = idle_tasks.len();
        let board = pool.staffed(threads.min(count + 1));
        lock(&board.idle_tasks).extend(idle_tasks);
        board.idle_task_count.fetch_add(count, SeqCst);
        board.ring();
    });
}

/// Takes back one of the idle tasks that no helper has begun.
pub(super) fn take_idle_task() -> Option<IdleTask> {
    POOL.with(|pool| {
        let mut pool = pool.try_borrow_mut().ok()?;
        (pool.board.waiting_work() > 0).then(|| pool.staffed(1).take_idle_task())?
    })
}

/// Runs `work` for each of `0..count` on up to as many threads, and for 0 on the caller's. No turn
/// may wait for one that has not begun.
pub(super) fn broadcast(
    caller: &Worker,
    count: usize,
    wakeful: Wakeful,
    work: &(dyn Fn(&Worker, usize) + Sync),
) {
    let alone = || (0..count).for_each(|turn| work(caller, turn));
    if count <= 1 {
        return alone();
    }
    POOL.with(|pool| {
        // The interpreter may make another call while this one looks for interrupts.
        let Ok(mut pool) = pool.try_borrow_mut() else { return alone() };
        let (board, shared) = (pool.staffed(count), &caller.shared);
        let task: Task = &|turn| work(&Worker::helping(shared.clone()), turn);
        board.task.store((&raw const task).cast_mut().cast(), SeqCst);
        board.wakeful.store(wakeful as u64, SeqCst);
        board.unfinished.store(count, SeqCst);
        board.open.store(count - 1, SeqCst);
        board.ring();
        for turn in std::iter::once(0).chain(std::iter::from_fn(|| board.take_turn())) {
            board.play(|| work(caller, turn));
        }
        let is_done = || board.unfinished.load(SeqCst) == 0;
        if !board.is_soon(is_done) {
            // The helpers learn of an interrupt only if this thread goes on looking for one.
            while !is_done() {
                thread::park_timeout(POLL_INTERVAL);
                catch_unwind(AssertUnwindSafe(|| caller.stopped())).ok();
            }
        }
        let panic = lock(&board.panic).take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller() -> Worker<'static> {
        Worker::helping(Arc::default())
    }

    #[test]
    fn each_turn_is_taken_once_whether_the_helpers_sleep_or_not() {
        for round in 0..3000 {
            let taken: Vec<AtomicUsize> = (0..round % 7).map(|_| AtomicUsize::new(0)).collect();
            broadcast(&caller(), taken.len(), Wakeful::Briefly, &|_, turn| {
                taken[turn].fetch_add(1, SeqCst);
            });
            assert!(taken.iter().all(|count| count.load(SeqCst) == 1), "{round}");
            if round % 100 == 0 {
                thread::sleep(Duration::from_millis(2));
            }
        }
    }

    #[test]
    fn idle_tasks_are_done_though_nobody_waits() {
        let (sender, done) = std::sync::mpsc::channel();
        let idle_task = |number: usize| -> IdleTask {
            let sender = sender.clone();
            Box::new(move || sender.send(number).unwrap())
        };
        leave_idle_tasks(3, (0..5).map(idle_task));
        let next = |_| done.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!((0..5).map(next).sum::<usize>(), 10);
        assert!(take_idle_task().is_none());
    }

    #[test]
    fn sleeping_helpers_all_wake_and_their_panics_reach_the_caller() {
        for _ in 0..3 {
            let (arrived, deadline) =
                (AtomicUsize::new(0), Instant::now() + Duration::from_secs(60));
            let outcome = catch_unwind(|| {
                broadcast(&caller(), 9, Wakeful::Briefly, &|_, turn| {
                    arrived.fetch_add(1, SeqCst);
                    while arrived.load(SeqCst) < 9 && Instant::now() < deadline {
                        thread::yield_now();
                    }
                    if turn == 5 {
                        resume_unwind(Box::new(turn));
                    }
                });
            });
            assert!(Instant::now() < deadline, "a helper slept on");
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&5usize));
            thread::sleep(Duration::from_millis(10));
        }
    }
}
