//! Chooses a device, from the predicted times and from what this process has seen so far.
//!
//! A call waits for the card only if its saving, with those missed so far, exceeds what is left of
//! the start.

use super::cost::Cost;
use super::model::{Corrections, CpuRates, GpuRates};
use super::profile::Profile;
use super::record::Run;
use super::start;
use crate::runtime::job::Job;
use crate::runtime::session::Preference;
use crate::runtime::system::{Obstacle, available_threads, give_up, is_confined};
use gpurs_cuda::{Caller, Card, Program, cards, is_forked, is_probed};
use std::borrow::Cow;
use std::cell::RefCell;

struct History {
    /// Time that a started GPU would have saved so far.
    missed: f64,
    /// The card they were read for, and its corrections.
    corrections: Option<(usize, Corrections)>,
    /// Why the GPU is not to be used again.
    broken: Option<String>,
}

thread_local! {
    static HISTORY: RefCell<History> =
        const { RefCell::new(History { missed: 0.0, corrections: None, broken: None }) };
}

/// Makes the next choice read the stored calibration again.
pub fn forget_calibration() {
    HISTORY.with_borrow_mut(|history| history.corrections = None);
}

pub fn give_up_gpu(reason: &str) {
    HISTORY.with_borrow_mut(|history| history.broken = Some(reason.into()));
}

fn rates(job: &Job, card: &Card) -> GpuRates {
    if job.mostly_emulates(card) { GpuRates::of(card).emulating() } else { GpuRates::of(card) }
}

/// Fills in the predictions for the card, or for a fast one if none has been looked for yet.
/// Returns the time that a started GPU would save.
pub fn predict(job: &Job, profile: &Profile, cost: &Cost, run: &mut Run) -> f64 {
    let ordinal = job.settings.ordinal;
    let cores =
        available_threads().min(if job.uses_faer() { job.settings.threads } else { usize::MAX });
    let host = CpuRates::new(job.settings.threads, cores, job.has_fast_algebra());
    let card = is_probed().then(cards).and_then(|cards| cards.ok()?.get(ordinal));
    if is_probed()
        && HISTORY
            .with_borrow(|history| history.corrections.as_ref().is_none_or(|c| c.0 != ordinal))
    {
        let name = card.map_or("", |card| &card.name);
        let corrections = Corrections::new(job.session.calibration(name));
        HISTORY.with_borrow_mut(|history| history.corrections = Some((ordinal, corrections)));
    }
    let (cpu, gpu) = (
        host.terms(profile, cost),
        card.map_or(GpuRates::UNKNOWN, |card| rates(job, card)).terms(host, profile, cost),
    );
    HISTORY.with_borrow(|history| {
        let none = Corrections::default();
        let corrections = history.corrections.as_ref().map_or(&none, |c| &c.1);
        let on_gpu = corrections.seconds(profile.name, Preference::Gpu, gpu);
        run.terms = (cpu, card.map(|_| gpu));
        run.predicted =
            (corrections.seconds(profile.name, Preference::Cpu, cpu), card.map(|_| on_gpu));
        run.calibrated = corrections.is_calibrated();
        run.predicted.0 - on_gpu
    })
}

/// Starting the card in the background takes a core for a while, and memory for good. It is done
/// once the card would have saved this many seconds.
const WORTH_STARTING: f64 = 0.05;

/// A confined fork leaves its work to its parent at a step that a card would shorten by this much.
const WORTH_LEAVING: f64 = 0.2;

/// Starts the card ahead of an operation that is still being prepared, if it may run there.
pub fn expect(
    job: &Job,
    profile: &Profile,
    cost: Option<Cost>,
    programs: impl FnOnce() -> Vec<Program>,
) {
    let is_worth = |cost: Cost| predict(job, profile, &cost, &mut Run::default()) >= WORTH_STARTING;
    let is_wanted = match job.settings.device {
        Preference::Cpu => false,
        Preference::Gpu => true,
        Preference::Auto => cost.is_none_or(is_worth),
    };
    if is_wanted {
        start::begin(job, profile, programs);
    }
}

/// Whether to try the GPU, and why. `programs` gives the kernels that it would need.
pub fn choose(
    job: &Job,
    profile: &Profile,
    cost: &Cost,
    programs: &dyn Fn() -> Vec<Program>,
    run: &mut Run,
) -> (bool, Cow<'static, str>) {
    let saving = predict(job, profile, cost, run);
    let on_gpu = |reason: &'static str| {
        start::begin(job, profile, programs);
        (true, reason.into())
    };
    if let Some(reason) = cost.needs_cpu {
        return (false, reason.into());
    }
    if is_confined() && job.settings.device != Preference::Cpu {
        let may_have_card = is_forked() || !is_probed();
        if job.settings.device == Preference::Gpu || (may_have_card && saving > WORTH_LEAVING) {
            give_up(Obstacle::Card);
        }
        return (false, "a fork has no GPU".into());
    }
    match job.settings.device {
        Preference::Cpu => return (false, "gpurs.device is \"cpu\"".into()),
        Preference::Gpu => return on_gpu("gpurs.device is \"gpu\""),
        Preference::Auto => {}
    }
    if let Some(reason) = HISTORY.with_borrow(|history| history.broken.clone()) {
        return (false, reason.into());
    }
    if let Some(Err(error)) = is_probed().then(cards) {
        return (false, error.message.into());
    }
    if cost.resident {
        return on_gpu("the data is a gpuMatrix");
    }
    if saving <= 0.0 {
        return (false, "the CPU is predicted to be faster".into());
    }
    let startup = start::seconds_left(job, profile, &programs());
    let missed = HISTORY.with_borrow(|history| history.missed) + saving;
    if missed < startup {
        let has_begun = missed >= WORTH_STARTING && start::begin(job, profile, programs);
        HISTORY.with_borrow_mut(|history| history.missed = if has_begun { 0.0 } else { missed });
        return (false, "waiting for a GPU to start would cost more than it saves".into());
    }
    if !is_probed() {
        // The gain now exceeds the cost of looking, so decide again with the real card.
        cards().ok();
        return choose(job, profile, cost, programs, run);
    }
    if startup > 0.0 {
        HISTORY.with_borrow_mut(|history| history.missed = 0.0);
    }
    on_gpu("the GPU is predicted to be faster")
}
