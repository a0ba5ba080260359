//! One call from the user: its settings, its interrupts and progress, and where its time goes.

use crate::matrix::{Advice, Matrix, advise};
use crate::memory::Ledger;
use crate::{Error, Result, shortage};
use gpurs_cuda::Caller;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The interpreter that made the call. It is only ever used from the calling thread.
pub trait Session {
    /// Shows progress and says whether the work must stop, as for an interrupt.
    fn poll(&self, elapsed: Duration, fraction: Option<f64>) -> bool;
    /// A matrix in the interpreter's memory, with its values not set.
    fn allocate(&self, rows: usize, cols: usize) -> Option<Matrix>;
    /// Runs the garbage collector, over everything or over recent objects only.
    fn collect(&self, everything: bool);
    fn cache_folder(&self) -> Option<PathBuf>;
    /// The stored corrections to the cost model for the card named, or for none, if there are any.
    fn calibration(&self, card: &str) -> Option<Vec<f64>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    Auto,
    Cpu,
    Gpu,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub device: Preference,
    /// Which card to use.
    pub ordinal: usize,
    pub threads: usize,
    /// The most device memory to hold, in bytes.
    pub memory: usize,
}

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Job<'a> {
    pub(crate) settings: Settings,
    pub(crate) session: &'a dyn Session,
    began: Instant,
    next_poll: Cell<Instant>,
    fraction: Cell<Option<f64>>,
    cancelled: AtomicBool,
    ledger: Mutex<Ledger>,
    /// Addresses of results whose pages the system has yet to provide.
    untouched: RefCell<Vec<Range<usize>>>,
    pub(crate) upload_seconds: Cell<f64>,
    pub(crate) download_seconds: Cell<f64>,
    /// Something the user should know about how the work was done.
    pub(crate) note: Cell<Option<&'static str>>,
    /// The kernel that ran, where there is a choice of them.
    pub(crate) kernel: Cell<Option<&'static str>>,
    pub(crate) warning: RefCell<Option<String>>,
}

// SAFETY: pool threads reach only `settings`, `cancelled` and `ledger`, through `stopped`,
// `progress`, `threads` and `require`. Everything else is used by the calling thread alone.
unsafe impl Sync for Job<'_> {}

pub(crate) fn is_calling_thread() -> bool {
    rayon::current_thread_index().is_none()
}

impl<'a> Job<'a> {
    pub fn new(settings: Settings, session: &'a dyn Session) -> Self {
        let began = Instant::now();
        Self {
            settings,
            session,
            began,
            next_poll: Cell::new(began + POLL_INTERVAL),
            fraction: Cell::default(),
            cancelled: AtomicBool::default(),
            ledger: Mutex::default(),
            untouched: RefCell::default(),
            upload_seconds: Cell::default(),
            download_seconds: Cell::default(),
            note: Cell::default(),
            kernel: Cell::default(),
            warning: RefCell::default(),
        }
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.take()
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The items, until an interrupt. What is made of them counts only if `check` then passes.
    pub fn paced<I: Iterator>(&self, items: I) -> impl Iterator<Item = I::Item> {
        let goes_on = |count: usize| !count.is_multiple_of(1 << 12) || !self.stopped();
        items.enumerate().take_while(move |(index, _)| goes_on(index + 1)).map(|(_, item)| item)
    }

    pub fn check(&self) -> Result<()> {
        if self.stopped() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Records that `done` of `total` is done. Any thread may call this.
    pub(crate) fn progress(&self, done: usize, total: usize) {
        if is_calling_thread() {
            self.fraction.set(Some(done as f64 / total.max(1) as f64));
        }
    }

    /// A matrix that will be returned to the user. Its values are not set.
    pub fn result(&self, rows: usize, cols: usize) -> Result<Matrix> {
        let bytes = self.require::<f64>(rows, cols)?;
        let matrix = self.session.allocate(rows, cols).ok_or_else(|| shortage(bytes))?;
        self.ledger().results += bytes;
        let start = matrix.block().start() as usize;
        if advise(start..start + bytes, Advice::HugePages) {
            self.untouched.borrow_mut().insert(0, start..start + bytes);
        }
        Ok(matrix)
    }
}

impl Caller for Job<'_> {
    fn threads(&self) -> usize {
        self.settings.threads
    }

    fn broadcast(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        crate::threads::broadcast(self, count, work);
    }

    fn stopped(&self) -> bool {
        if self.cancelled.load(Relaxed) {
            return true;
        }
        if is_calling_thread() && Instant::now() >= self.next_poll.get() {
            let interrupted = self.session.poll(self.began.elapsed(), self.fraction.get());
            self.cancelled.store(interrupted, Relaxed);
            self.next_poll.set(Instant::now() + POLL_INTERVAL);
        }
        self.cancelled.load(Relaxed)
    }

    /// Faults in pages of the results, which otherwise takes most of a download's time.
    fn use_idle_time(&self) -> bool {
        const SHARE: usize = 4 << 20;
        let Some(range) = self.untouched.borrow_mut().pop() else { return false };
        let first = range.start / SHARE * SHARE;
        let end = range.end.min(first + SHARE * self.threads());
        self.broadcast((end - first).div_ceil(SHARE), &|index| {
            let start = first + index * SHARE;
            advise(start.max(range.start)..end.min(start + SHARE), Advice::Populate);
        });
        self.untouched.borrow_mut().extend((end < range.end).then_some(end..range.end));
        true
    }

    fn collect(&self) {
        self.session.collect(true);
    }

    fn memory_cap(&self) -> usize {
        self.settings.memory
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.session.cache_folder()
    }
}
