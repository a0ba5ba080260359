//! The binding: the only Rust that knows R. It converts values and holds no numerics.
//!
//! The R side has checked every argument. Each entry point goes through [`boundary::call`].

mod altrep;
mod answers;
mod arima;
mod arithmetic;
mod arrays;
mod blas;
mod boost;
mod boundary;
mod calibration;
mod closures;
mod clustering;
mod columns;
mod convert;
mod coxph;
mod csv;
mod decompositions;
mod design;
mod device;
mod forks;
mod glm_many;
mod groups;
mod irls;
mod jump;
mod labels;
mod linear;
mod loops;
mod mixed;
mod models;
mod nodes;
mod old_generation;
mod options;
mod pairs;
mod resident;
mod session;
mod sites;
mod snapshot;
mod sparse;
mod special;
mod spill;
mod step_control;
mod text;
mod vectors;

use extendr_api::prelude::*;
use gpurs_core::ops::dist::POWER;
use gpurs_core::runtime::system::keep_signals_from_nvrtc;
use gpurs_core::runtime::{Allocator, hold_reserve};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

extendr_module! {
    mod gpurs;
    use arima;
    use arithmetic;
    use arrays;
    use blas;
    use boost;
    use calibration;
    use closures;
    use clustering;
    use columns;
    use coxph;
    use csv;
    use decompositions;
    use design;
    use device;
    use forks;
    use glm_many;
    use groups;
    use irls;
    use jump;
    use labels;
    use linear;
    use loops;
    use mixed;
    use models;
    use old_generation;
    use pairs;
    use resident;
    use sites;
    use sparse;
    use spill;
    use step_control;
    use text;
}

/// Called when R loads the library. It starts neither threads nor CUDA.
#[unsafe(no_mangle)]
extern "C" fn gpurs_initialise(library: *mut extendr_api::DllInfo) {
    // The boundary reports panics as R conditions, so they need not be printed too.
    std::panic::set_hook(Box::new(|_| {}));
    hold_reserve();
    POWER.get_or_init(|| special::R_pow);
    keep_signals_from_nvrtc();
    jump::initialise();
    R_init_gpurs_extendr(library);
    altrep::register(library);
    labels::register(library);
}
