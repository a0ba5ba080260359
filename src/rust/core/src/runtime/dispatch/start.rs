//! Starts the card in the background.

use super::profile::Profile;
use crate::runtime::background;
use crate::runtime::job::Job;
use crate::runtime::system::is_confined;
use gpurs_cuda::{Library, Needs, Program, cards, is_probed, is_started};
use std::cell::RefCell;

thread_local! {
    /// The cards and the operations for which it has been done.
    static BEGUN: RefCell<Vec<(usize, &'static str)>> = const { RefCell::new(Vec::new()) };
}

/// Seconds to start what the operation needs and has not been started. Loading a library overlaps
/// the rest, but its first routine is slow.
fn seconds(libraries: &[Library], is_started: bool, is_loaded: impl Fn(Library) -> bool) -> f64 {
    let missing = libraries.iter().filter(|&&library| !is_loaded(library)).count();
    0.06 * missing as f64 + if is_started { 0.0 } else { 0.25 }
}

pub fn seconds_left(job: &Job, profile: &Profile, programs: &[Program]) -> f64 {
    /// Programs are compiled side by side, once on each machine.
    const COMPILING: f64 = 0.8;
    let ordinal = job.settings.ordinal;
    let awaits =
        |program: &Program| program.awaits_compiling(ordinal, || job.session.cache_folder());
    seconds(profile.libraries, is_started(ordinal), Library::is_loaded)
        + if programs.iter().any(awaits) { COMPILING } else { 0.0 }
}

/// Begins to start what an operation needs, once. Says whether this call did so.
pub fn begin(job: &Job, profile: &Profile, programs: impl FnOnce() -> Vec<Program>) -> bool {
    let (ordinal, threads) = (job.settings.ordinal, job.settings.threads);
    // Rust's own tests have a device that is no card.
    let is_hopeless = cfg!(test) || is_confined() || (is_probed() && cards().is_err());
    if threads == 1
        || is_hopeless
        || BEGUN.with_borrow(|all| all.contains(&(ordinal, profile.name)))
    {
        return false;
    }
    BEGUN.with_borrow_mut(|all| all.push((ordinal, profile.name)));
    background::spawn(|| {
        let (libraries, cache_folder) = (profile.libraries, job.session.cache_folder());
        Needs { ordinal, libraries, programs: programs(), threads, cache_folder }.into_task()
    });
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_missing_counts() {
        assert_eq!(seconds(&[Library::Blas], true, |_| true), 0.0);
        assert!(seconds(&[Library::Blas], false, |_| false) > seconds(&[], false, |_| false));
    }
}
