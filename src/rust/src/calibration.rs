//! Entry points for calibration, which times the workloads that the operations supply.

use crate::boundary::call;
use extendr_api::prelude::*;
use gpurs_core::ops::PROFILES;
use gpurs_core::runtime::dispatch::{self, Trial, Workload};
use gpurs_core::runtime::system;

fn workloads() -> impl Iterator<Item = &'static Workload> {
    PROFILES.iter().flat_map(|profile| profile.workloads)
}

/// For each workload and each of its sizes: the rows, and two numbers of columns.
#[extendr]
fn native_workloads() -> List {
    List::from_values(
        workloads()
            .map(|workload| {
                List::from_values(workload.sizes.iter().map(|&rows| {
                    let columns = (workload.columns)(rows).map(|count| count as f64);
                    list!(rows = rows as f64, columns = columns)
                }))
            })
            .collect::<Vec<_>>(),
    )
}

/// Generates inputs for an element of `native_workloads()`.
#[extendr]
fn native_trial_open(number: usize, rows: usize, columns: usize) -> Robj {
    call(|job| {
        let workload = workloads().nth(number - 1).expect("a workload of the list");
        Ok(ExternalPtr::new(Some((workload.make)(job, rows, columns)?)).into())
    })
}

#[extendr]
fn native_trial_run(handle: ExternalPtr<Option<Trial>>) -> Robj {
    call(|job| Option::as_ref(&handle).expect("the trial is still open")(job).map(Robj::from))
}

#[extendr]
fn native_trial_close(mut handle: ExternalPtr<Option<Trial>>) {
    *handle = None;
}

#[extendr]
fn native_processor_models() -> Vec<String> {
    system::processor_models()
}

#[extendr]
fn native_forget_calibration() {
    dispatch::forget_calibration();
}

extendr_module! {
    mod calibration;
    fn native_workloads;
    fn native_trial_open;
    fn native_trial_run;
    fn native_trial_close;
    fn native_processor_models;
    fn native_forget_calibration;
}
