//! A started card, and one call's handle on it.
//!
//! All kernels and library calls of a card run in order on one stream. Memory is allocated and
//! freed in that order too, so a matrix may be dropped while work on it is still queued.

use crate::card::{Card, cards};
use crate::lane::Lane;
use crate::library::Library;
use crate::loader::toolkits;
use crate::lock::lock;
use crate::pool::Pool;
use crate::startup::starting;
use crate::status::Status;
use crate::stream::{Mark, make_stream};
use cudarc::driver::sys;
use gpurs_array::{Error, Kind, Result};
use std::collections::HashMap;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// Work for several threads. Each is given its number, and a way to ask whether to stop.
type Shared<'a> = &'a (dyn Fn(usize, &dyn Fn() -> bool) + Sync);

/// What this layer needs from the call it serves.
pub trait Caller {
    fn threads(&self) -> usize;
    /// Runs `work` on this thread and on `count - 1` others, and waits for all.
    fn broadcast(&self, count: usize, work: Shared);
    /// Whether the user has interrupted. It is cheap to ask.
    fn stopped(&self) -> bool;
    /// Does a millisecond or so of work that can be done early, and says whether there was any.
    fn use_idle_time(&self) -> bool;
    /// Runs the collector, over everything or over recent objects only.
    fn collect(&self, everything: bool);
    /// The most device memory to hold, in bytes.
    fn memory_cap(&self) -> usize;
    fn cache_folder(&self) -> Option<PathBuf>;
}

/// The state of one card. It is made on first use and kept until the process ends.
pub(crate) struct Started {
    pub(crate) card: &'static Card,
    context: sys::CUcontext,
    pub(crate) stream: sys::CUstream,
    pub(crate) pool: Option<Pool>,
    pub(crate) bytes_held: AtomicUsize,
    pub(crate) lanes: Mutex<Vec<Lane>>,
    pub(crate) modules: Mutex<HashMap<(&'static str, bool, String), sys::CUmodule>>,
    handles: [OnceLock<*mut c_void>; Library::ALL.len()],
}

// SAFETY: the raw pointers are CUDA handles, which any thread may use once the context is bound.
unsafe impl Send for Started {}
// SAFETY: as above; what changes is behind a lock or is atomic.
unsafe impl Sync for Started {}

static STARTED: Mutex<Vec<(usize, &'static Started)>> = Mutex::new(Vec::new());

fn find(ordinal: usize) -> Option<&'static Started> {
    lock(&STARTED).iter().find(|entry| entry.0 == ordinal).map(|entry| entry.1)
}

pub fn is_started(ordinal: usize) -> bool {
    find(ordinal).is_some()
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
            pool: Pool::of(card)?,
            bytes_held: AtomicUsize::new(0),
            lanes: Mutex::default(),
            modules: Mutex::default(),
            handles: Default::default(),
        })
    }

    /// Makes this card the calling thread's.
    pub(crate) fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as the process.
        unsafe { sys::cuCtxSetCurrent(self.context) }.check("cuCtxSetCurrent")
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
        let missing = || Kind::Unavailable.error(format!("there is no GPU number {ordinal}"));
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

    /// Tells this card from others.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self.started).addr()
    }

    pub fn card(&self) -> &'static Card {
        self.started.card
    }

    /// This card's handle of a library. At its first use the library is loaded, and `create` makes
    /// a handle that works on the stream it is given.
    pub(crate) fn handle<H>(
        &self,
        library: Library,
        create: impl FnOnce(&mut *mut H, sys::CUstream) -> Result<()>,
    ) -> Result<*mut H> {
        let kept = &self.started.handles[library as usize];
        if let Some(handle) = kept.get() {
            return Ok(handle.cast());
        }
        starting(|| {
            library.load(self.card().platform()?)?;
            let mut handle = null_mut();
            create(&mut handle, self.started.stream)?;
            Ok(kept.get_or_init(|| handle.cast()).cast())
        })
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
                return Err(Error::interrupted());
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
