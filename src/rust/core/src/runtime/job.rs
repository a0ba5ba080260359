//! One call from the user: its settings, its results, and what is to be reported of it.

use super::memory::{RESERVE, hold_reserve};
use super::pages::{self, Pages, provide_small};
use super::session::{Float64, Foreign, Session, Settings};
use super::system::{has_reference_blas, may_use_faer};
use super::threads::{Wakeful, broadcast};
use super::worker::Worker;
use gpurs_array::{Error, Kind, Result};
use gpurs_cuda::{Accuracy, Caller, Card, Library, Spent, lock};
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

/// It stays on the calling thread, whose [`Worker`] it also is.
pub struct Job<'a> {
    worker: Worker<'a>,
    pub settings: Settings,
    pub(super) session: &'a dyn Session,
    pages: Pages,
    /// An amount for each of [`Spent`].
    pub(super) spent: Cell<[f64; 4]>,
    /// What an emulated product must keep.
    pub(crate) accuracy: Cell<Accuracy>,
    /// Whether faer does the work of R's reference BLAS.
    pub(crate) faer: Cell<bool>,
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
            pages: Pages::default(),
            spent: Cell::default(),
            accuracy: Cell::default(),
            faer: Cell::new(may_use_faer()),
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
        Ok(memory)
    }

    /// Has the system provide the pages of values that are soon to be set.
    pub fn expect_writes<T>(&self, values: &[T]) {
        self.pages.add(self.settings.threads, pages::addresses(values));
    }

    /// Comes before a result is written.
    pub(crate) fn prepare_pages(&self) {
        provide_small();
    }

    /// Whether writing at `address` will fault in a page of a result.
    pub(crate) fn is_unwritten(&self, address: usize) -> bool {
        self.pages.is_missing(address)
    }

    /// Runs `work`, which is no part of what the user asked for.
    pub(crate) fn uncounted<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.spent.get();
        let result = work();
        self.spent.set(before);
        result
    }

    pub(crate) fn uses_faer(&self) -> bool {
        self.faer.get()
    }

    /// Runs `work` with R's own BLAS and LAPACK, however slow they are.
    pub(crate) fn without_faer<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.faer.replace(false);
        let result = work();
        self.faer.set(before);
        result
    }

    /// Whether the CPU's algebra is by a library that is tuned for it.
    pub(crate) fn has_fast_algebra(&self) -> bool {
        self.uses_faer() || !has_reference_blas()
    }

    /// Runs `work`, whose products need only be accurate beside the norms of their rows and
    /// columns.
    pub(crate) fn normwise<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = self.accuracy.replace(Accuracy::Normwise);
        let result = work();
        self.accuracy.set(before);
        result
    }
}

impl Caller for Job<'_> {
    fn threads(&self) -> usize {
        self.settings.threads
    }

    fn broadcast(&self, count: usize, work: &(dyn Fn(usize, &dyn Fn() -> bool) + Sync)) {
        broadcast(self, count, Wakeful::ForTheCard, &|worker, index| {
            work(index, &|| worker.stopped())
        });
    }

    fn stopped(&self) -> bool {
        self.worker.stopped()
    }

    fn use_idle_time(&self) -> bool {
        self.pages.provide_some(self, self.threads())
    }

    fn count(&self, what: Spent, amount: f64) {
        let mut spent = self.spent.get();
        spent[what as usize] += amount;
        self.spent.set(spent);
    }

    fn collect(&self, everything: bool) {
        self.session.collect(everything);
    }

    fn memory_cap(&self) -> usize {
        self.settings.memory
    }

    /// A cuBLAS that has not been loaded is taken to be one that can emulate.
    fn mostly_emulates(&self, card: &Card) -> bool {
        self.settings.float64 != Float64::Native
            && card.gains_by_emulating()
            && (!Library::Blas.is_loaded() || card.check_emulation().is_ok())
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.session.cache_folder()
    }
}

/// Runs `work`, and turns a panic into its error.
pub fn catch_panic<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        Err(*panic.downcast::<Error>().unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
            Box::new(Kind::Internal.error(format!("an internal error occurred in gpurs: {text}")))
        }))
    })
}
