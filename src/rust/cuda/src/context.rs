//! A started card, and one call's handle on it.
//!
//! All kernels and library calls of a card run in order on one stream. Memory is allocated and
//! freed in that order too, so a matrix may be dropped while work on it is still queued.

use crate::card::{Card, cards};
use crate::lane::Lane;
use crate::library::Library;
use crate::loader::toolkits;
use crate::pinned::Pinned;
use crate::pool::Pool;
use crate::program::Key;
use crate::routine::driver;
use crate::startup::Lazy;
use crate::status::Status;
use crate::stream::{Mark, make_stream};
use cudarc::driver::sys;
use gpurs_array::{Error, Kind, Result};
use std::collections::HashMap;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// What a call is told of its own work.
#[derive(Clone, Copy)]
pub enum Spent {
    UploadSeconds,
    DownloadSeconds,
    /// Floating-point operations in the libraries, and those of them that were emulated.
    Operations,
    EmulatedOperations,
}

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
    fn count(&self, what: Spent, amount: f64);
    /// Runs the collector, over everything or over recent objects only.
    fn collect(&self, everything: bool);
    /// The most device memory to hold, in bytes.
    fn memory_cap(&self) -> usize;
    /// Whether large products on this card will as a rule be emulated.
    fn mostly_emulates(&self, card: &Card) -> bool;
    fn cache_folder(&self) -> Option<PathBuf>;
}

/// One of CUDA's handles.
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: any thread may use a handle, once the context is bound.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// The state of one card. It is made on first use and kept until the process ends.
pub(crate) struct Started {
    pub(crate) card: &'static Card,
    context: sys::CUcontext,
    pub(crate) stream: sys::CUstream,
    pub(crate) pool: Option<Pool>,
    pub(crate) bytes_held: AtomicUsize,
    pub(crate) lanes: Mutex<Vec<Lane>>,
    /// The memory of small transfers, and how many of its bytes queued copies may be using.
    pub(crate) mailbox: Lazy<Mutex<(Pinned, usize)>>,
    pub(crate) modules: Mutex<HashMap<Key, Arc<Lazy<Handle>>>>,
    handles: [Lazy<Handle>; Library::ALL.len()],
    /// A handle of cuBLAS that emulates, and the device's record of the bits that each product took.
    pub(crate) emulator: Lazy<(Handle, sys::CUdeviceptr)>,
    /// The operations of each product in that record.
    pub(crate) recorded_products: Mutex<Vec<f64>>,
}

// SAFETY: the raw pointers are CUDA handles, which any thread may use once the context is bound.
unsafe impl Send for Started {}
// SAFETY: as above; what changes is behind a lock or is atomic.
unsafe impl Sync for Started {}

/// A place for each card.
static STARTED: OnceLock<Vec<Lazy<Started>>> = OnceLock::new();

pub fn is_started(ordinal: usize) -> bool {
    STARTED.get().and_then(|all| all.get(ordinal)?.get()).is_some()
}

pub(crate) fn card_numbered(ordinal: usize) -> Result<&'static Card> {
    let missing = || Kind::Unavailable.error(format!("there is no GPU number {ordinal}"));
    cards()?.get(ordinal).ok_or_else(missing)
}

impl Started {
    /// Card `ordinal` as the calling thread's, started if this is its first use.
    pub(crate) fn bound(ordinal: usize) -> Result<&'static Self> {
        let (card, count) = (card_numbered(ordinal)?, cards()?.len());
        let all =
            STARTED.get_or_init(|| std::iter::repeat_with(Lazy::default).take(count).collect());
        let started = all[ordinal].get_or_make(|| Self::new(card))?;
        started.bind().map(|()| started)
    }

    fn new(card: &'static Card) -> Result<Self> {
        toolkits(card.platform()?)?;
        let mut context = null_mut();
        // SAFETY: the driver gave this card, and the context is never released.
        unsafe {
            driver!(sys::cuDevicePrimaryCtxRetain(&mut context, card.handle))
                .check("starting CUDA")?;
            driver!(sys::cuCtxSetCurrent(context)).check("cuCtxSetCurrent")?;
        }
        Ok(Self {
            card,
            context,
            stream: make_stream()?,
            pool: Pool::of(card)?,
            bytes_held: AtomicUsize::new(0),
            lanes: Mutex::default(),
            mailbox: Lazy::default(),
            modules: Mutex::default(),
            handles: Default::default(),
            emulator: Lazy::default(),
            recorded_products: Mutex::default(),
        })
    }

    /// Makes this card the calling thread's.
    pub(crate) fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as the process.
        unsafe { driver!(sys::cuCtxSetCurrent(self.context)) }.check("cuCtxSetCurrent")
    }

    /// This card's handle of a library. At its first use the library is loaded, and `create` makes
    /// a handle that works on the card's stream.
    pub(crate) fn handle<H>(
        &self,
        library: Library,
        create: impl FnOnce() -> Result<*mut H>,
    ) -> Result<*mut H> {
        let make = || {
            library.load(self.card.platform()?)?;
            Ok(Handle(create()?.cast()))
        };
        Ok(self.handles[library as usize].get_or_make(make)?.0.cast())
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
        Ok(Self { started: Started::bound(ordinal)?, caller })
    }

    /// Tells this card from others.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self.started).addr()
    }

    pub fn card(&self) -> &'static Card {
        self.started.card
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
        /// A wait for nothing but the bus ends sooner than this, and has no idle time.
        const BRIEF: Duration = Duration::from_micros(30);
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
