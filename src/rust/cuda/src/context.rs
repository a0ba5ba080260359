//! A started card, and one call's handle on it.
//!
//! All kernels and library calls of a card run in order on one stream. Memory is allocated and
//! freed in that order too, so a matrix may be dropped while work on it is still queued.

use crate::card::{Card, cards};
use crate::compiler::Program;
use crate::error::{Error, Result, Status};
use crate::loader::{Library, starting, toolkits};
use crate::memory::make_pool;
use crate::transfer::Lane;
use cudarc::cublas::sys::cublasHandle_t;
use cudarc::cusolver::sys::cusolverDnHandle_t;
use cudarc::cusparse::sys::cusparseHandle_t;
use cudarc::driver::sys::{self, CUresult};
use std::collections::HashMap;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// What this layer needs from the call it serves.
pub trait Caller: Sync {
    fn threads(&self) -> usize;
    /// Runs `work(0)` on this thread and `work(1..count)` on others, and waits for all.
    fn broadcast(&self, count: usize, work: &(dyn Fn(usize) + Sync));
    /// Whether the user has interrupted. Any thread may ask, as often as it likes.
    fn stopped(&self) -> bool;
    /// Does a millisecond or so of work that can be done early, and says whether there was any.
    fn use_idle_time(&self) -> bool;
    /// Frees resident matrices that are no longer reachable.
    fn collect(&self);
    /// The most device memory to hold, in bytes.
    fn memory_cap(&self) -> usize;
    fn cache_folder(&self) -> Option<PathBuf>;
}

/// The state of one card. It is made on first use and kept until the process ends.
pub(crate) struct Started {
    pub(crate) card: &'static Card,
    context: sys::CUcontext,
    pub(crate) stream: sys::CUstream,
    pub(crate) pool: Option<sys::CUmemoryPool>,
    pub(crate) bytes_held: AtomicUsize,
    pub(crate) lanes: Mutex<Vec<Lane>>,
    pub(crate) modules: Mutex<HashMap<Program, sys::CUmodule>>,
    pub(crate) blas: OnceLock<cublasHandle_t>,
    pub(crate) solver: OnceLock<cusolverDnHandle_t>,
    pub(crate) sparse: OnceLock<cusparseHandle_t>,
}

// SAFETY: the raw pointers are CUDA handles, which any thread may use once the context is bound.
unsafe impl Send for Started {}
// SAFETY: as above; what changes is behind a lock or is atomic.
unsafe impl Sync for Started {}

static STARTED: Mutex<Vec<(usize, &'static Started)>> = Mutex::new(Vec::new());

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn find(ordinal: usize) -> Option<&'static Started> {
    lock(&STARTED).iter().find(|entry| entry.0 == ordinal).map(|entry| entry.1)
}

pub fn is_started(ordinal: usize) -> bool {
    find(ordinal).is_some()
}

pub(crate) fn make_stream() -> Result<sys::CUstream> {
    let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
    // SAFETY: the call writes only `stream`.
    unsafe { sys::cuStreamCreate(&mut stream, flags as u32) }.check("cuStreamCreate")?;
    Ok(stream)
}

impl Started {
    fn new(card: &'static Card) -> Result<Self> {
        let mut context = null_mut();
        // SAFETY: the driver gave this card, and the context is never released.
        unsafe {
            sys::cuDevicePrimaryCtxRetain(&mut context, card.handle).check("starting CUDA")?;
            sys::cuCtxSetCurrent(context).check("cuCtxSetCurrent")?;
        }
        Ok(Self {
            card,
            context,
            stream: make_stream()?,
            pool: make_pool(card)?,
            bytes_held: AtomicUsize::new(0),
            lanes: Mutex::default(),
            modules: Mutex::default(),
            blas: OnceLock::new(),
            solver: OnceLock::new(),
            sparse: OnceLock::new(),
        })
    }

    /// Makes this card the calling thread's.
    pub(crate) fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as the process.
        unsafe { sys::cuCtxSetCurrent(self.context) }.check("cuCtxSetCurrent")
    }
}

/// A point in a stream's work.
pub struct Mark(sys::CUevent);

impl Mark {
    pub(crate) fn new() -> Result<Self> {
        let (mut event, flags) = (null_mut(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        // SAFETY: the call writes only `event`.
        unsafe { sys::cuEventCreate(&mut event, flags as u32) }.check("cuEventCreate")?;
        Ok(Self(event))
    }

    pub(crate) fn place(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { sys::cuEventRecord(self.0, stream) }.check("cuEventRecord")
    }

    pub(crate) fn block_until_reached(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { sys::cuEventSynchronize(self.0) }.check("a transfer")
    }

    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is live.
        match unsafe { sys::cuEventQuery(self.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => status.check("a kernel").map(|()| true),
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner. CUDA defers the release of a pending event.
        unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// One call's handle on a started card.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub(crate) started: &'static Started,
    pub(crate) caller: &'a dyn Caller,
}

impl<'a> Context<'a> {
    /// Starts card `ordinal` if this is its first use.
    pub fn open(ordinal: usize, caller: &'a dyn Caller) -> Result<Self> {
        let missing = || Error::Unavailable(format!("there is no GPU number {ordinal}"));
        let card = cards()?.get(ordinal).ok_or_else(missing)?;
        let started = match find(ordinal) {
            Some(started) => started,
            None => {
                toolkits(card.platform()?)?;
                let started = &*Box::leak(Box::new(starting(|| Started::new(card))?));
                lock(&STARTED).push((ordinal, started));
                started
            }
        };
        started.bind()?;
        Ok(Self { started, caller })
    }

    pub fn card(&self) -> &'static Card {
        self.started.card
    }

    pub(crate) fn load(&self, library: Library) -> Result<()> {
        library.load(self.card().platform()?)
    }

    /// Marks the end of the work queued so far.
    pub fn mark(&self) -> Result<Mark> {
        self.started.bind()?;
        let mark = Mark::new()?;
        mark.place(self.started.stream)?;
        Ok(mark)
    }

    /// Waits for a mark, or for an interrupt.
    pub fn wait(&self, mark: &Mark) -> Result<()> {
        /// A sleep overshoots by about 0.1 ms, which only a wait longer than this can afford.
        const SPIN: Duration = Duration::from_millis(10);
        /// Most waits end sooner than this, and should not pay for waking threads.
        const BRIEF: Duration = Duration::from_micros(200);
        let began = Instant::now();
        while !mark.is_reached()? {
            if self.caller.stopped() {
                return Err(Error::Interrupted);
            }
            let waited = began.elapsed();
            if waited > BRIEF && !self.caller.use_idle_time() && waited > SPIN {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        Ok(())
    }

    /// Waits for all queued work, or for an interrupt.
    pub fn finish(&self) -> Result<()> {
        self.wait(&self.mark()?)
    }
}
