//! Entry points that describe the machine and the last run.

use crate::boundary::call;
use crate::options::{self, ORDINAL};
use extendr_api::prelude::*;
use gpurs_core::data::{Data, Source};
use gpurs_core::ops::{glm, qr};
use gpurs_core::runtime::dispatch::{self, Run};
use gpurs_core::runtime::system::Ticker;
use gpurs_core::runtime::{Preference, hold_reserve, release_reserve, system};
use gpurs_core::{FETCHED, Library, NA, Named, cards, driver_version};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

fn dotted((major, minor): (i32, i32)) -> String {
    format!("{major}.{minor}")
}

/// The cards. Asking for `libraries` loads them all.
#[extendr]
fn native_info(libraries: bool) -> Robj {
    call(|_| {
        let found = cards().unwrap_or_default();
        let mut problems: Vec<String> =
            cards().err().into_iter().map(|error| error.message).collect();
        let (mut versions, mut not_emulated) = (Vec::new(), None);
        versions.extend(driver_version().map(|driver| ("driver", Robj::from(dotted(driver)))));
        if let Some(card) = found.get(ORDINAL.load(Relaxed)).filter(|_| libraries) {
            for library in Library::ALL {
                match card.platform().and_then(|platform| library.version(platform)) {
                    Ok(version) => versions.push((library.name(), dotted(version).into())),
                    Err(error) => problems.push(error.message),
                }
            }
            problems.dedup();
            not_emulated = card.check_emulation().err().map(|error| error.message);
        }
        Ok(list!(
            problems = problems,
            not_emulated = not_emulated.map_or(().into(), Robj::from),
            versions = List::from_pairs(versions),
            name = found.iter().map(|card| card.name.clone()).collect::<Vec<_>>(),
            memory = found.iter().map(|card| card.bytes as f64).collect::<Vec<_>>(),
            architecture = found.iter().map(|card| card.architecture).collect::<Vec<_>>(),
            single_to_double = found.iter().map(|card| card.single_to_double).collect::<Vec<_>>()
        )
        .into())
    })
}

/// Whether the card in use can run each version of CUDA.
#[extendr]
fn native_runs_cuda(majors: &[i32], minors: &[i32]) -> Robj {
    call(|_| {
        let Some(card) = cards()?.get(ORDINAL.load(Relaxed)) else { return Ok(false.into()) };
        let platform = card.platform()?;
        let runs =
            majors.iter().zip(minors).map(|(&major, &minor)| platform.runs(major, Some(minor)));
        Ok(runs.collect::<Vec<_>>().into())
    })
}

/// Says where `gpuInstallCuda()` puts its libraries. The path is a raw vector.
#[extendr]
fn native_set_cuda_folder(path: &[u8]) {
    FETCHED.get_or_init(|| system::path_of(path).into());
}

/// The settings, and the host's free memory if it is known. This starts nothing.
#[extendr]
fn native_settings() -> Robj {
    call(|job| {
        let settings = job.settings;
        Ok(list!(
            device = settings.device.name(),
            threads = settings.threads as i32,
            free = system::free_bytes().map_or(NA, |bytes| bytes as f64)
        )
        .into())
    })
}

/// Fails unless the host has that many bytes free. Gives how many of `threads` can be started.
#[extendr]
fn native_require(bytes: f64, threads: usize) -> Robj {
    call(|job| {
        job.require::<u8>(bytes as usize, 1)?;
        Ok((system::startable_threads(threads) as i32).into())
    })
}

/// A short sleep. During R's own, an interrupt that another thread receives crashes R.
#[extendr]
fn native_pause() {
    std::thread::sleep(std::time::Duration::from_millis(20));
}

/// Starts the card in the background, unless the settings rule it out.
#[extendr]
fn native_start() -> Robj {
    call(|job| {
        glm::expect_any(job);
        Ok(().into())
    })
}

/// The same, if a fit with a design of about this shape may run on it.
#[extendr]
fn native_expect_fit(rows: usize, cols: usize, iterated: bool) -> Robj {
    call(|job| {
        let ones = job.filled(Vec::new(), cols)?;
        let expect = if iterated { glm::expect } else { qr::expect };
        expect(job, Source::new(Data::Products(&ones), rows, cols));
        Ok(().into())
    })
}

#[extendr]
fn native_hold_reserve() {
    hold_reserve();
}

/// Gives the stack the addresses that our deepest calls need. Under a limit it may be unable to grow
/// later, which ends the process.
#[extendr]
fn native_extend_stack() {
    std::hint::black_box(&mut std::mem::MaybeUninit::<[u8; 2 << 20]>::uninit());
}

#[extendr]
fn native_release_reserve() {
    release_reserve();
}

/// Returns the card in use, after changing it if `ordinal` is not negative.
#[extendr]
fn native_card(ordinal: i32) -> i32 {
    if let Ok(ordinal) = ordinal.try_into() {
        ORDINAL.store(ordinal, Relaxed);
    }
    ORDINAL.load(Relaxed) as i32
}

#[extendr]
fn native_last_run() -> Robj {
    dispatch::last_run().map_or(().into(), |run| {
        list!(
            on_gpu = run.on_gpu,
            reason = run.reason.as_ref(),
            note = run.note.map_or(().into(), Robj::from),
            kernel = run.kernel.map_or(().into(), Robj::from),
            seconds = [run.startup, run.upload, run.download, run.total],
            predicted = [run.predicted.0, run.predicted.1.unwrap_or(NA)],
            calibrated = run.calibrated,
            operations = run.operations,
            operation = run.operation,
            terms =
                (if run.on_gpu { run.terms.1.unwrap_or_default() } else { run.terms.0 }).to_vec()
        )
        .into()
    })
}

/// Whether a small call may be left to R, which it may unless the settings ask for the GPU or are
/// wrong.
#[extendr]
fn native_leave_to_r() -> bool {
    options::device().is_ok_and(|device| device != Preference::Gpu) && options::float64().is_ok()
}

/// Has `Rprof()` sample every so many seconds on the wall, or no longer. See [`Ticker`].
#[extendr]
fn native_tick(seconds: f64) {
    thread_local! {
        static TICKER: Cell<Option<Ticker>> = const { Cell::new(None) };
    }
    TICKER.set(None);
    TICKER.set(
        (seconds > 0.0).then(|| Ticker::start(Duration::from_secs_f64(seconds)).ok()).flatten(),
    );
}

/// The seconds that operations have taken so far, on the CPU and on the GPU.
#[extendr]
fn native_seconds_spent() -> Vec<f64> {
    dispatch::seconds_spent().to_vec()
}

#[extendr]
fn native_save_run() -> ExternalPtr<Option<Run>> {
    ExternalPtr::new(dispatch::last_run())
}

#[extendr]
fn native_restore_run(saved: ExternalPtr<Option<Run>>) {
    dispatch::set_last_run(Option::clone(&saved));
}

/// Makes the last run one that another package's code did, for this reason.
#[extendr]
fn native_record_handover(reason: String) {
    let predicted = (f64::NAN, None);
    dispatch::set_last_run(Some(Run { reason: reason.into(), predicted, ..Run::default() }));
}

/// For tests: see [`gpurs_core::fail_allocation`].
#[extendr]
fn native_fail_allocation(nth: usize, fault: bool) -> i32 {
    gpurs_core::fail_allocation(nth, fault) as i32
}

extendr_module! {
    mod device;
    fn native_info;
    fn native_runs_cuda;
    fn native_set_cuda_folder;
    fn native_settings;
    fn native_require;
    fn native_pause;
    fn native_start;
    fn native_expect_fit;
    fn native_hold_reserve;
    fn native_extend_stack;
    fn native_release_reserve;
    fn native_card;
    fn native_last_run;
    fn native_leave_to_r;
    fn native_tick;
    fn native_seconds_spent;
    fn native_save_run;
    fn native_restore_run;
    fn native_record_handover;
    fn native_fail_allocation;
}
