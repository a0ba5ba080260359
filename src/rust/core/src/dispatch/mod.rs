//! The one place that chooses a device, runs the work there and records what happened.

mod cost;
mod model;

pub use cost::{Cost, Operation, Work};
pub(crate) use model::GpuRates;
pub use model::Terms;

use crate::dense::{Cpu, Gpu, lapack};
use crate::{Error, Job, Preference, Result, available_threads};
use gpurs_cuda::{Context, Library, cards, is_probed, is_started, startup_seconds};
use model::{Corrections, CpuRates};
use std::borrow::Cow;
use std::cell::RefCell;
use std::mem::replace;
use std::time::Instant;

pub(crate) enum Place<'a> {
    Cpu(Cpu<'a>),
    Double(Gpu<'a, f64>),
    Single(Gpu<'a, f32>),
}

/// Evaluates an expression that is generic in its backend at a [`Place`].
macro_rules! on_backend {
    ($place:expr, |$backend:ident| $body:expr) => {
        match $place {
            $crate::dispatch::Place::Cpu($backend) => $body,
            $crate::dispatch::Place::Double($backend) => $body,
            $crate::dispatch::Place::Single($backend) => $body,
        }
    };
}
pub(crate) use on_backend;

/// What the last operation did. Times are in seconds.
#[derive(Clone)]
pub struct Run {
    pub operation: Operation,
    pub on_gpu: bool,
    pub reason: Cow<'static, str>,
    pub note: Option<&'static str>,
    pub kernel: Option<&'static str>,
    /// The model's terms before correction: the CPU's, and the GPU's if the card is known.
    pub terms: (Terms, Option<Terms>),
    pub predicted: (f64, Option<f64>),
    pub calibrated: bool,
    pub startup: f64,
    pub upload: f64,
    pub download: f64,
    pub total: f64,
}

struct Memory {
    last: Option<Run>,
    /// Time that a started GPU would have saved so far.
    missed: f64,
    /// The card they were read for, and its corrections.
    corrections: Option<(usize, Corrections)>,
    /// Why the GPU is not to be used again.
    broken: Option<String>,
    /// Whether the user has been told that the card and CUDA do not suit each other.
    told_unsuited: bool,
}

thread_local! {
    static MEMORY: RefCell<Memory> =
        const { RefCell::new(Memory { last: None, missed: 0.0, corrections: None, broken: None, told_unsuited: false }) };
}

pub fn last_run() -> Option<Run> {
    MEMORY.with_borrow(|memory| memory.last.clone())
}

/// For a caller that makes several operations and knows which of them the user means.
pub fn set_last_run(run: Option<Run>) {
    MEMORY.with_borrow_mut(|memory| memory.last = run);
}

/// Makes the next choice read the stored calibration again.
pub fn forget_calibration() {
    MEMORY.with_borrow_mut(|memory| memory.corrections = None);
}

/// Fills in the predictions for the card, or for a fast one if none has been looked for yet.
/// Returns the time that a started GPU would save.
fn predict(job: &Job, cost: &Cost, run: &mut Run) -> f64 {
    let ordinal = job.settings.ordinal;
    let host = CpuRates::new(job.settings.threads, available_threads(), lapack::is_tuned());
    let card = is_probed().then(cards).and_then(|cards| cards.ok()?.get(ordinal));
    if is_probed()
        && MEMORY.with_borrow(|memory| memory.corrections.as_ref().is_none_or(|c| c.0 != ordinal))
    {
        let name = card.map_or("", |card| &card.name);
        let corrections = Corrections::new(job.session.calibration(name));
        MEMORY.with_borrow_mut(|memory| memory.corrections = Some((ordinal, corrections)));
    }
    let (cpu, gpu) =
        (host.terms(cost), card.map_or(GpuRates::UNKNOWN, GpuRates::of).terms(host, cost));
    MEMORY.with_borrow(|memory| {
        let corrections = memory.corrections.as_ref().map_or(&Corrections::NONE, |c| &c.1);
        let on_gpu = corrections.seconds(cost.operation, true, gpu);
        run.terms = (cpu, card.map(|_| gpu));
        run.predicted = (corrections.seconds(cost.operation, false, cpu), card.map(|_| on_gpu));
        run.calibrated = corrections.is_calibrated();
        run.predicted.0 - on_gpu
    })
}

/// Whether to try the GPU, and why.
fn choose(job: &Job, cost: &Cost, run: &mut Run) -> (bool, Cow<'static, str>) {
    let saving = predict(job, cost, run);
    match job.settings.device {
        Preference::Cpu => return (false, "gpurs.device is \"cpu\"".into()),
        Preference::Gpu => return (true, "gpurs.device is \"gpu\"".into()),
        Preference::Auto => {}
    }
    if let Some(reason) = MEMORY.with_borrow(|memory| memory.broken.clone()) {
        return (false, reason.into());
    }
    if let Some(Err(error)) = is_probed().then(cards) {
        return (false, error.to_string().into());
    }
    if cost.resident {
        return (true, "the data is a gpuMatrix".into());
    }
    if saving <= 0.0 {
        return (false, "the CPU is predicted to be faster".into());
    }
    let startup =
        model::startup(cost.operation, is_started(job.settings.ordinal), Library::is_loaded);
    if MEMORY.with_borrow(|memory| memory.missed) + saving < startup {
        MEMORY.with_borrow_mut(|memory| memory.missed += saving);
        return (false, "starting a GPU would cost more than it has been seen to save".into());
    }
    if !is_probed() {
        // The gain now exceeds the cost of looking, so decide again with the real card.
        cards().ok();
        return choose(job, cost, run);
    }
    if startup > 0.0 {
        MEMORY.with_borrow_mut(|memory| memory.missed = 0.0);
    }
    (true, "the GPU is predicted to be faster".into())
}

fn on_gpu<R>(job: &Job, single: bool, work: &mut impl FnMut(&Place) -> Result<R>) -> Result<R> {
    let context = Context::open(job.settings.ordinal, job)?;
    let place = if single {
        Place::Single(Gpu::new(context, job))
    } else {
        Place::Double(Gpu::new(context, job))
    };
    let result = work(&place);
    match &result {
        // Some faults end the context for good.
        Err(Error::Fault(reason)) if context.finish().is_err() => {
            MEMORY.with_borrow_mut(|memory| memory.broken = Some(reason.clone()));
        }
        Err(Error::Fault(_) | Error::Interrupted) => {}
        _ => context.release_surplus()?,
    }
    result
}

/// Runs `step`, and adds its times to the record that it returns.
fn recorded<R>(job: &Job, step: impl FnOnce() -> (Option<Run>, R)) -> R {
    let (began, startup) = (Instant::now(), startup_seconds());
    let (mut run, result) = step();
    if let Some(run) = &mut run {
        run.note = job.note.take().or(run.note);
        run.kernel = job.kernel.take().filter(|_| run.on_gpu);
        run.startup += startup_seconds() - startup;
        run.upload += job.upload_seconds.take();
        run.download += job.download_seconds.take();
        run.total += began.elapsed().as_secs_f64();
    }
    set_last_run(run);
    result
}

/// Runs `work` on the device that suits `cost`. Under "auto", what the GPU cannot do is done again
/// on the CPU.
pub(crate) fn run<R>(
    job: &Job,
    cost: Cost,
    mut work: impl FnMut(&Place) -> Result<R>,
) -> Result<R> {
    recorded(job, || {
        let mut run = Run {
            operation: cost.operation,
            on_gpu: false,
            reason: "".into(),
            note: None,
            kernel: None,
            terms: Default::default(),
            predicted: Default::default(),
            calibrated: false,
            startup: 0.0,
            upload: 0.0,
            download: 0.0,
            total: 0.0,
        };
        (run.on_gpu, run.reason) = choose(job, &cost, &mut run);
        if run.on_gpu {
            let result = on_gpu(job, cost.single, &mut work);
            predict(job, &cost, &mut run);
            match (job.settings.device, result) {
                (Preference::Auto, Err(Error::Unavailable(why) | Error::DeviceMemory(why))) => {
                    run.reason = why.into()
                }
                (Preference::Auto, Err(Error::Unsuited(why))) => {
                    if !MEMORY.with_borrow_mut(|memory| replace(&mut memory.told_unsuited, true)) {
                        job.warning.replace(Some(format!("{why}. The CPU is used instead")));
                    }
                    run.reason = why.into();
                }
                (Preference::Auto, Err(Error::Fault(why))) => {
                    job.warning.replace(Some(format!("{why}. The CPU was used instead")));
                    run.reason = why.into();
                }
                (_, result) => return (Some(run), result),
            }
            run.on_gpu = false;
            job.note.take();
        }
        (Some(run), work(&Place::Cpu(Cpu(job))))
    })
}

/// Where an operation that takes several calls is running.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    Cpu,
    Gpu { single: bool },
}

impl Place<'_> {
    pub(crate) fn placement(&self) -> Placement {
        match self {
            Self::Cpu(_) => Placement::Cpu,
            Self::Double(_) => Placement::Gpu { single: false },
            Self::Single(_) => Placement::Gpu { single: true },
        }
    }

    /// The GPU in float64, if this is one.
    pub(crate) fn gpu(&self) -> Option<Gpu<'_>> {
        use crate::dense::Backend;
        match self {
            Self::Cpu(_) => None,
            Self::Double(gpu) => Some(*gpu),
            Self::Single(gpu) => Some(gpu.double()),
        }
    }
}

/// Continues the last operation where it began.
pub(crate) fn resume<R>(
    job: &Job,
    placement: Placement,
    mut work: impl FnMut(&Place) -> Result<R>,
) -> Result<R> {
    recorded(job, || {
        let result = match placement {
            Placement::Cpu => work(&Place::Cpu(Cpu(job))),
            Placement::Gpu { single } => on_gpu(job, single, &mut work),
        };
        (last_run(), result)
    })
}
