//! One call from the user: its settings, its results, and what is to be reported of it.

use super::memory::{RESERVE, hold_reserve};
use super::session::{Foreign, Session, Settings};
use super::system::{Advice, advise};
use super::threads::broadcast;
use super::worker::Worker;
use gpurs_array::{Error, Result};
use gpurs_cuda::{Caller, lock};
use std::cell::{Cell, RefCell};
use std::ops::{Deref, Range};
use std::path::PathBuf;

/// It stays on the calling thread, whose [`Worker`] it also is.
pub struct Job<'a> {
    worker: Worker<'a>,
    pub settings: Settings,
    pub(super) session: &'a dyn Session,
    /// Addresses of results whose pages the system has yet to provide.
    untouched: RefCell<Vec<Range<usize>>>,
    pub(crate) upload_seconds: Cell<f64>,
    pub(crate) download_seconds: Cell<f64>,
    /// Something the user should know about how the work was done.
    pub(crate) note: Cell<Option<&'static str>>,
    /// The kernel that ran, where there is a choice of them.
    pub(crate) kernel: Cell<Option<&'static str>>,
    warning: RefCell<Option<String>>,
}

impl<'a> Deref for Job<'a> {
    type Target = Worker<'a>;

    fn deref(&self) -> &Worker<'a> {
        &self.worker
    }
}

impl<'a> Job<'a> {
    /// Fails without the reserve of memory, which all work needs.
    pub fn new(settings: Settings, session: &'a dyn Session) -> Result<Self> {
        if !hold_reserve() {
            session.collect(true);
            hold_reserve().then_some(()).ok_or_else(|| Error::host_shortage(RESERVE.size()))?;
        }
        Ok(Self {
            worker: Worker::calling(session),
            settings,
            session,
            untouched: RefCell::default(),
            upload_seconds: Cell::default(),
            download_seconds: Cell::default(),
            note: Cell::default(),
            kernel: Cell::default(),
            warning: RefCell::default(),
        })
    }

    /// Keeps a warning for the user, unless it is empty.
    pub(crate) fn warn(&self, message: String) {
        if !message.is_empty() {
            self.warning.replace(Some(message));
        }
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.take()
    }

    /// The interpreter's memory for a matrix that will be returned to the user.
    pub(crate) fn foreign(&self, rows: usize, cols: usize) -> Result<Foreign> {
        let bytes = self.require::<f64>(rows, cols)?;
        let memory =
            self.session.allocate(rows * cols).ok_or_else(|| Error::host_shortage(bytes))?;
        lock(&self.shared.ledger).results += bytes;
        let start = memory.values.addr();
        if advise(start..start + bytes, Advice::HugePages) {
            self.untouched.borrow_mut().insert(0, start..start + bytes);
        }
        Ok(memory)
    }
}

impl Caller for Job<'_> {
    fn threads(&self) -> usize {
        self.settings.threads
    }

    fn broadcast(&self, count: usize, work: &(dyn Fn(usize, &dyn Fn() -> bool) + Sync)) {
        broadcast(self, self.threads(), count, &|worker, index| work(index, &|| worker.stopped()));
    }

    fn stopped(&self) -> bool {
        self.worker.stopped()
    }

    /// Faults in pages of the results, which otherwise takes most of a download's time.
    fn use_idle_time(&self) -> bool {
        const SHARE: usize = 4 << 20;
        let Some(range) = self.untouched.borrow_mut().pop() else { return false };
        let first = range.start / SHARE * SHARE;
        let end = range.end.min(first + SHARE * self.threads());
        self.broadcast((end - first).div_ceil(SHARE), &|index, _| {
            let start = first + index * SHARE;
            advise(start.max(range.start)..end.min(start + SHARE), Advice::Populate);
        });
        self.untouched.borrow_mut().extend((end < range.end).then_some(end..range.end));
        true
    }

    fn collect(&self, everything: bool) {
        self.session.collect(everything);
    }

    fn memory_cap(&self) -> usize {
        self.settings.memory
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.session.cache_folder()
    }
}
