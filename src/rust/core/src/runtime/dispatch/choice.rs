//! Chooses a device, from the predicted times and from what this process has seen so far.

use super::cost::Cost;
use super::model::{self, Corrections, CpuRates, GpuRates};
use super::profile::Profile;
use super::record::Run;
use crate::runtime::job::Job;
use crate::runtime::session::Preference;
use crate::runtime::system::{available_threads, has_tuned_blas};
use gpurs_cuda::{Library, cards, is_probed, is_started};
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

/// Fills in the predictions for the card, or for a fast one if none has been looked for yet.
/// Returns the time that a started GPU would save.
pub fn predict(job: &Job, profile: &Profile, cost: &Cost, run: &mut Run) -> f64 {
    let ordinal = job.settings.ordinal;
    let host = CpuRates::new(job.settings.threads, available_threads(), has_tuned_blas());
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
        card.map_or(GpuRates::UNKNOWN, GpuRates::of).terms(host, profile, cost),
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

/// Whether to try the GPU, and why.
pub fn choose(
    job: &Job,
    profile: &Profile,
    cost: &Cost,
    run: &mut Run,
) -> (bool, Cow<'static, str>) {
    let saving = predict(job, profile, cost, run);
    match job.settings.device {
        Preference::Cpu => return (false, "gpurs.device is \"cpu\"".into()),
        Preference::Gpu => return (true, "gpurs.device is \"gpu\"".into()),
        Preference::Auto => {}
    }
    if let Some(reason) = HISTORY.with_borrow(|history| history.broken.clone()) {
        return (false, reason.into());
    }
    if let Some(Err(error)) = is_probed().then(cards) {
        return (false, error.message.into());
    }
    if cost.resident {
        return (true, "the data is a gpuMatrix".into());
    }
    if saving <= 0.0 {
        return (false, "the CPU is predicted to be faster".into());
    }
    let startup = model::startup(profile, is_started(job.settings.ordinal), Library::is_loaded);
    if HISTORY.with_borrow(|history| history.missed) + saving < startup {
        HISTORY.with_borrow_mut(|history| history.missed += saving);
        return (false, "starting a GPU would cost more than it has been seen to save".into());
    }
    if !is_probed() {
        // The gain now exceeds the cost of looking, so decide again with the real card.
        cards().ok();
        return choose(job, profile, cost, run);
    }
    if startup > 0.0 {
        HISTORY.with_borrow_mut(|history| history.missed = 0.0);
    }
    (true, "the GPU is predicted to be faster".into())
}
