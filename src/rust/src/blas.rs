//! Entry points for other libraries' calls of the BLAS and LAPACK.

use crate::boundary::{call, reported};
use crate::convert::settle;
use crate::options;
use crate::session::{call_back, corrections};
use crate::sparse::with_stored;
use extendr_api::prelude::*;
use gpurs_core::NA;
use gpurs_core::ops::blas::{self, Count, Interception};
use gpurs_core::ops::sparse::Stored;
use gpurs_core::runtime::system;

/// R's own libraries call on behalf of some R code. They protect all that they hold, so R can be
/// asked whose it is, unless that would take longer than the call.
fn package(library: &str, operations: f64) -> Option<String> {
    const WORTH_ASKING: f64 = 1e5;
    ["libR", "R", "lapack"].contains(&library).then(|| {
        let asked = (operations >= WORTH_ASKING).then(|| call_back("blas_caller", &[]));
        asked
            .flatten()
            .filter(|name| !name.is_na())
            .as_ref()
            .and_then(Robj::as_str)
            .unwrap_or("base")
            .into()
    })
}

/// See [`Interception`]. `calibrations` is named by the cards.
#[extendr]
fn native_intercept_blas(
    least: f64,
    is_counting: bool,
    is_comparing: bool,
    is_awaited: bool,
    cache_folder: &str,
    calibrations: List,
) {
    let calibrations = calibrations.iter();
    blas::configure(Some(Interception {
        settings: options::settings,
        package,
        cache_folder: Some(cache_folder.into()),
        calibrations: calibrations
            .filter_map(|(card, stored)| Some((card.into(), corrections(&stored)?)))
            .collect(),
        least,
        is_counting,
        is_comparing,
        is_awaited,
    }));
}

/// Sends the loaded libraries' calls to gpurs, or back. Gives the number of slots that changed.
#[extendr]
fn native_redirect_blas(is_on: bool) -> i32 {
    if !is_on {
        blas::configure(None);
    }
    blas::redirect(is_on) as i32
}

/// See [`blas::held::hold`] and [`with_stored`].
#[extendr]
fn native_hold_matrix(
    a: Robj,
    slots: Robj,
    library: &str,
    products: usize,
    uses_cpu: bool,
) -> Robj {
    call(|job| {
        settle(&a);
        slots.as_list().iter().flat_map(List::values).for_each(|slot| settle(&slot));
        // SAFETY: R's side keeps the matrix until it has called `native_release_matrix()`.
        let hold = |a: Stored| unsafe { blas::held::hold(job, a, library, products, uses_cpu) };
        with_stored(&a, &slots, hold).map(Robj::from)
    })
}

#[extendr]
fn native_release_matrix() -> i32 {
    blas::held::release() as i32
}

/// Whether R's BLAS is the `reference` one, whether `faer` does its work, and whether other
/// libraries' calls can be `redirected`.
#[extendr]
fn native_algebra() -> List {
    list!(
        reference = system::has_reference_blas(),
        faer = system::may_use_faer(),
        redirected = system::CAN_REDIRECT
    )
}

#[extendr]
fn native_blas_routines() -> Vec<&'static str> {
    blas::names()
}

/// The columns of the calls that were counted since this was last asked.
#[extendr]
fn native_take_blas_counts() -> List {
    let counts = blas::take_counts();
    blas::resume_counting();
    let texts = |part: fn(&Count) -> &str| counts.iter().map(part).collect::<Vec<_>>();
    let numbers = |part: fn(&Count) -> f64| counts.iter().map(part).collect::<Vec<_>>();
    list!(
        routine = texts(|count| count.routine),
        package = texts(|count| &count.package),
        times = numbers(|count| count.calls as f64),
        seconds = numbers(|count| count.seconds),
        device = texts(|count| count.on_gpu.map_or("R", |gpu| if gpu { "gpu" } else { "cpu" })),
        reason = texts(|count| &count.reason),
        base = numbers(|count| count.compared.map_or(NA, |compared| compared[0])),
        difference = numbers(|count| count.compared.map_or(NA, |compared| compared[1]))
    )
}

#[extendr]
fn native_take_blas_failures() -> List {
    List::from_values(blas::take_failures().into_iter().map(reported))
}

extendr_module! {
    mod blas;
    fn native_intercept_blas;
    fn native_redirect_blas;
    fn native_hold_matrix;
    fn native_release_matrix;
    fn native_algebra;
    fn native_blas_routines;
    fn native_take_blas_counts;
    fn native_take_blas_failures;
}
