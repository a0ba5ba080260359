//! What becomes of a call that is large enough to look at.
//!
//! Its caller does not expect R to collect garbage meanwhile, nor to jump. So nothing here runs R's
//! code or allocates R's memory, and a call cannot be interrupted, as the original cannot. Calls
//! from other threads than R's go to the original.

use super::call::{Call, Outcome, dispatch};
use super::counts::{self, Count};
use crate::runtime::dispatch::last_run;
use crate::runtime::system::calling_library;
use crate::runtime::{Calibration, Foreign, Job, Session, Settings, catch_panic};
use gpurs_array::{Kind, Result};
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// All that the calls need from the interpreter, gathered beforehand.
pub struct Interception {
    pub settings: fn() -> Result<Settings>,
    /// The package on whose behalf a library makes a call of so many operations, if the interpreter
    /// can safely be asked.
    pub package: fn(&str, f64) -> Option<String>,
    pub cache_folder: Option<PathBuf>,
    /// By the name of the card.
    pub calibrations: Vec<(String, Calibration)>,
    /// A call of fewer operations goes to the original. With zero, the CPU too takes gpurs's steps.
    pub least: f64,
    pub is_counting: bool,
    /// Whether the original repeats what gpurs has done.
    pub is_comparing: bool,
    /// Whether the interpreter will soon ask for the failures, so that none need be printed.
    pub is_awaited: bool,
}

impl Session for Interception {
    fn poll(&self, _: Duration, _: Option<f64>, _: &str) -> bool {
        false
    }

    fn allocate(&self, len: usize) -> Option<Foreign> {
        let mut values = Vec::<f64>::new();
        values.try_reserve_exact(len).ok()?;
        let start = values.as_mut_ptr();
        // SAFETY: the vector has room for so many values, and does not move them.
        Some(unsafe { Foreign::new(Box::new(values), start, len) })
    }

    fn collect(&self, _everything: bool) {}

    fn cache_folder(&self) -> Option<PathBuf> {
        self.cache_folder.clone()
    }

    fn calibration(&self, card: &str) -> Option<Calibration> {
        self.calibrations.iter().find(|(name, _)| name == card).map(|(_, found)| found.clone())
    }
}

/// The bits of the fewest operations that a call must have to be looked at.
static LEAST: AtomicU64 = AtomicU64::new(f64::INFINITY.to_bits());
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
/// Counting a small call takes longer than the call, so only so many more are looked at.
static SMALL_CALLS_LEFT: AtomicUsize = AtomicUsize::new(0);

pub fn resume_counting() {
    SMALL_CALLS_LEFT.store(200, Relaxed);
    if IS_COUNTING.load(Relaxed) {
        LEAST.store(0f64.to_bits(), Relaxed);
    }
}

thread_local! {
    /// It is taken out while a call uses it.
    static CURRENT: Cell<Option<Box<Interception>>> = const { Cell::new(None) };
}

/// Has the calling thread's calls intercepted so, or not at all.
pub fn configure(interception: Option<Interception>) {
    let (least, is_counting) =
        interception.as_ref().map_or((f64::INFINITY, false), |new| (new.least, new.is_counting));
    LEAST.store(least.to_bits(), Relaxed);
    IS_COUNTING.store(is_counting, Relaxed);
    resume_counting();
    CURRENT.set(interception.map(Box::new));
}

/// Does work in the place of a `routine`, or reports why the original must.
pub fn with_job<R>(routine: &str, work: impl FnOnce(&Job) -> Result<R>) -> Option<R> {
    let current = CURRENT.take()?;
    let result = current.run(routine, work).ok();
    CURRENT.set(Some(current));
    result
}

#[inline(always)]
pub fn is_ignored(operations: f64) -> bool {
    operations < f64::from_bits(LEAST.load(Relaxed))
}

impl Interception {
    fn run<R>(&self, routine: &str, work: impl FnOnce(&Job) -> Result<R>) -> Result<R> {
        let run = || {
            let job = Job::new((self.settings)()?, self)?;
            let value = work(&job)?;
            if let Some(warning) = job.take_warning() {
                counts::report(routine, Kind::Fault, &warning, self.is_awaited);
            }
            Ok(value)
        };
        catch_panic(run).inspect_err(|error| {
            if error.kind != Kind::HostMemory && !error.message.is_empty() {
                let cause = format!("{}. The original routine was used instead", error.message);
                let kind = if error.kind == Kind::Restart { Kind::Fault } else { error.kind };
                counts::report(routine, kind, &cause, self.is_awaited);
            }
        })
    }

    /// Says whether the operands now hold the answer, and tells `count` why or why not.
    fn attempt(
        &self,
        job: &Job,
        mut call: impl Call,
        original: &dyn Fn(),
        count: &mut Count,
    ) -> Result<bool> {
        if self.is_comparing {
            call.keep_apart();
        }
        let outcome = dispatch(job, &call, self.least == 0.0)?;
        let run = last_run().unwrap_or_default();
        count.reason = run.reason;
        let mut answer = match outcome {
            Outcome::Answered(answer) => answer,
            Outcome::ForTheCpu => return Ok(false),
            Outcome::Unusual => {
                count.reason = "its values are not finite, or nearly singular".into();
                return Ok(false);
            }
        };
        if self.is_comparing {
            count.compared = Some(answer.compare(original));
        }
        // Only an interrupt could stop this half way, and none is looked for.
        answer.write(job)?;
        count.on_gpu = Some(run.on_gpu);
        Ok(true)
    }

    fn answer(&self, call: impl Call, original: &dyn Fn(), count: &mut Count) -> bool {
        self.run(count.routine, |job| self.attempt(job, call, original, count)).unwrap_or_else(
            |error| {
                count.reason = error.message.into();
                false
            },
        )
    }
}

/// Does a call of so many `operations`, by gpurs or by the `original`. Says whether gpurs did.
#[inline(never)]
pub fn intercept<C: Call>(
    (routine, operations): (&'static str, f64),
    decode: impl FnOnce() -> Option<C>,
    original: &dyn Fn(),
) -> bool {
    let mut count = Count { routine: routine.trim_end_matches('_'), calls: 1, ..Count::default() };
    let (began, mut is_answered, mut package) = (Instant::now(), false, None);
    count.reason = "it was made from another thread".into();
    if let Ok(Some(current)) = CURRENT.try_with(Cell::take) {
        if operations < current.least {
            count.reason = "the call is small".into();
            if SMALL_CALLS_LEFT.fetch_sub(1, Relaxed) == 1 {
                LEAST.store(current.least.to_bits(), Relaxed);
            }
        } else if let Some(call) = decode() {
            is_answered = current.answer(call, original, &mut count);
        } else {
            count.reason = "it asks for a workspace, or gpurs does not cover its arguments".into();
        }
        package = Some(current.package);
        CURRENT.set(Some(current));
    }
    if !is_answered {
        // For a bad argument it may raise R's error, and not return.
        original();
    }
    if IS_COUNTING.load(Relaxed) {
        let seconds = began.elapsed().as_secs_f64() - count.compared.map_or(0.0, |[base, _]| base);
        let library = calling_library().unwrap_or_default();
        let file = library.rsplit('/').next().unwrap_or_default();
        let name = file.split(".so").next().unwrap_or_default().trim_end_matches(".dll");
        let package = package.and_then(|ask| ask(name, operations)).unwrap_or_else(|| name.into());
        counts::add(Count { package, seconds, ..count });
    }
    is_answered
}
