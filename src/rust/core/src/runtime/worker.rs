//! One thread's hold on a job: interrupts, progress, and allocations that can fail.

use super::memory::{Ledger, is_granted};
use super::session::Session;
use super::system::{Advice, advise};
use gpurs_array::{Error, Real, Result};
use gpurs_cuda::lock;
use std::alloc::{Layout, alloc_zeroed};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The cheap steps, such as copying a value, that are worth one task of a parallel loop.
pub const GRAIN: usize = 1 << 16;
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// All that the threads of a job have in common.
#[derive(Default)]
pub(super) struct Shared {
    cancelled: AtomicBool,
    pub(super) ledger: Mutex<Ledger>,
}

/// What the calling thread alone has.
struct Progress<'a> {
    session: &'a dyn Session,
    began: Instant,
    next_poll: Cell<Instant>,
    fraction: Cell<Option<f64>>,
    status: RefCell<String>,
    /// The part of the whole that progress is now told of.
    stage: Cell<[f64; 2]>,
}

/// It cannot leave its thread. A parallel loop gives each task the worker of the thread it is on.
pub struct Worker<'a> {
    pub(super) shared: Arc<Shared>,
    progress: Option<Progress<'a>>,
}

impl<'a> Worker<'a> {
    pub(super) fn calling(session: &'a dyn Session) -> Self {
        let began = Instant::now();
        let next_poll = Cell::new(began + POLL_INTERVAL);
        let progress = Progress {
            session,
            began,
            next_poll,
            fraction: Cell::default(),
            status: RefCell::default(),
            stage: Cell::new([0.0, 1.0]),
        };
        Self { shared: Arc::default(), progress: Some(progress) }
    }

    pub(super) fn helping(shared: Arc<Shared>) -> Self {
        Self { shared, progress: None }
    }

    /// Whether the user has interrupted. It is cheap to ask.
    pub fn stopped(&self) -> bool {
        let cancelled = &self.shared.cancelled;
        if let Some(progress) = &self.progress
            && !cancelled.load(Relaxed)
            && Instant::now() >= progress.next_poll.get()
        {
            let (elapsed, fraction) = (progress.began.elapsed(), progress.fraction.get());
            cancelled.store(
                progress.session.poll(elapsed, fraction, &progress.status.borrow()),
                Relaxed,
            );
            progress.next_poll.set(Instant::now() + POLL_INTERVAL);
        }
        cancelled.load(Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        if self.stopped() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// The items, until an interrupt. What is made of them counts only if `check` then passes.
    pub fn paced<I: Iterator>(&self, items: I) -> impl Iterator<Item = I::Item> {
        let goes_on = |count: usize| !count.is_multiple_of(1 << 12) || !self.stopped();
        items.enumerate().take_while(move |(index, _)| goes_on(index + 1)).map(|(_, item)| item)
    }

    /// Records that `done` of `total` is done.
    pub(crate) fn progress(&self, done: usize, total: usize) {
        if let Some(progress) = &self.progress {
            let [from, to] = progress.stage.get();
            progress.fraction.set(Some(from + (to - from) * done as f64 / total.max(1) as f64));
        }
    }

    /// Sets the text beside the progress bar.
    pub(crate) fn tell(&self, status: String) {
        if let Some(progress) = &self.progress {
            progress.status.replace(status);
        }
    }

    /// Runs `work`, whose progress covers this part of the whole.
    pub(crate) fn within<R>(&self, part: Range<f64>, work: impl FnOnce() -> R) -> R {
        let Some(progress) = &self.progress else { return work() };
        let whole = progress.stage.replace([part.start, part.end]);
        let result = work();
        progress.stage.set(whole);
        result
    }

    /// Refuses a matrix that the machine cannot hold, before any of it is taken. Returns its bytes.
    pub fn require<T>(&self, rows: usize, cols: usize) -> Result<usize> {
        let bytes = rows.saturating_mul(cols).saturating_mul(size_of::<T>());
        let collect = self.progress.as_ref().map(|progress| || progress.session.collect(true));
        let granted = is_granted(bytes, || lock(&self.shared.ledger), collect);
        if granted { Ok(bytes) } else { Err(Error::host_shortage(bytes)) }
    }

    /// An empty vector with room for `len` values.
    pub fn vector<T>(&self, len: usize) -> Result<Vec<T>> {
        let (bytes, mut values) = (self.require::<T>(len, 1)?, Vec::new());
        values.try_reserve_exact(len).map_err(|_| Error::host_shortage(bytes))?;
        let start = values.as_ptr() as usize;
        advise(start..start + bytes, Advice::HugePages);
        Ok(values)
    }

    /// Makes room for `more` values in a vector that grows.
    pub(crate) fn reserve<T>(&self, values: &mut Vec<T>, more: usize) -> Result<()> {
        if values.capacity() - values.len() < more {
            let bytes = self.require::<T>(more.max(values.capacity()), 1)?;
            values.try_reserve(more).map_err(|_| Error::host_shortage(bytes))?;
        }
        Ok(())
    }

    /// The items of an iterator that knows how many it has at most.
    pub fn listed<T>(&self, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
        let mut items = items.into_iter();
        let mut values = self.vector(items.size_hint().1.expect("a bounded iterator"))?;
        loop {
            let before = values.len();
            values.extend(items.by_ref().take(GRAIN));
            if values.len() - before < GRAIN {
                return Ok(values);
            }
            self.check()?;
        }
    }

    pub fn filled<T: Clone>(&self, value: T, len: usize) -> Result<Vec<T>> {
        self.listed(std::iter::repeat_n(value, len))
    }

    /// Zeros for a matrix, whose pages the system provides only as they are written.
    pub(crate) fn zeroed<T: Real>(&self, rows: usize, cols: usize) -> Result<Vec<T>> {
        let (bytes, len) = (self.require::<T>(rows, cols)?, rows * cols);
        if len == 0 {
            return Ok(Vec::new());
        }
        let layout = Layout::array::<T>(len).map_err(|_| Error::host_shortage(bytes))?;
        // SAFETY: the size is not zero. `vec!` would end the process on failure.
        let start = unsafe { alloc_zeroed(layout) };
        if start.is_null() {
            return Err(Error::host_shortage(bytes));
        }
        advise(start as usize..start as usize + bytes, Advice::HugePages);
        // SAFETY: the global allocator gave `len` values of this layout, and zero bits are 0.0.
        Ok(unsafe { Vec::from_raw_parts(start.cast(), len, len) })
    }
}
