//! What is kept of the calls for `gpuProfile()`, and the failures that they could not raise.

use gpurs_array::{Error, Kind};
use gpurs_cuda::lock;
use std::borrow::Cow;
use std::io::Write;
use std::sync::Mutex;

/// The calls of one routine by one package that ran in one place for one reason.
#[derive(Clone, Default)]
pub struct Count {
    pub routine: &'static str,
    pub package: String,
    /// Whether gpurs used the GPU, or `None` if the original routine did the work.
    pub on_gpu: Option<bool>,
    pub reason: Cow<'static, str>,
    pub calls: usize,
    pub seconds: f64,
    /// The original's seconds and the largest relative difference, where they were compared.
    pub compared: Option<[f64; 2]>,
}

static COUNTS: Mutex<Vec<Count>> = Mutex::new(Vec::new());
/// The failures that are awaited, and those that have been printed.
static FAILURES: Mutex<[Vec<Error>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

pub fn add(new: Count) {
    let mut counts = lock(&COUNTS);
    let is_alike = |old: &&mut Count| {
        (old.routine, &old.package, old.on_gpu, &old.reason, old.compared.is_some())
            == (new.routine, &new.package, new.on_gpu, &new.reason, new.compared.is_some())
    };
    let Some(old) = counts.iter_mut().find(is_alike) else { return counts.push(new) };
    old.calls += new.calls;
    old.seconds += new.seconds;
    old.compared = old.compared.zip(new.compared).map(|(a, b)| [a[0] + b[0], a[1].max(b[1])]);
}

pub fn take_counts() -> Vec<Count> {
    std::mem::take(&mut lock(&COUNTS))
}

/// Keeps a failure that `is_awaited`, and otherwise prints it. Neither happens twice.
pub fn report(routine: &str, kind: Kind, cause: &str, is_awaited: bool) {
    let message = format!("in {routine}, {cause}");
    let failures = &mut lock(&FAILURES)[usize::from(!is_awaited)];
    if failures.iter().all(|old| old.message != message) {
        if !is_awaited {
            writeln!(std::io::stderr(), "gpurs: {message}").ok();
        }
        failures.push(kind.error(message));
    }
}

pub fn take_failures() -> Vec<Error> {
    std::mem::take(&mut lock(&FAILURES)[0])
}
