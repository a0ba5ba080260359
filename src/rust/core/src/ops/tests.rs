//! What holds for every operation: fallback, eviction, interrupts, workloads and kernels.

use super::qr::{self, System};
use super::testing::{Case, Plain, assert_close, case, last, plain, source};
use super::{PROFILES, determinant, product, ranks, resident, solve};
use crate::data::Source;
use crate::runtime::Preference;
use crate::runtime::system::keep_signals_from_nvrtc;
use gpurs_array::{Kind, Result};
use gpurs_cuda::{Platform, compile, fail_allocation};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Operations on one square matrix, each of which is dispatched once.
const OPERATIONS: [fn(&Case, Source) -> Result<Plain>; 7] = [
    |case, x| Ok(case.values(&product::product(case.job, (x, true), None, false, false)?)),
    |case, x| {
        Ok(case.values(&product::product(case.job, (x, false), Some((x, false)), false, true)?))
    },
    |case, x| Ok(case.values(&solve::solve(case.job, x, None, 0.0, false, false)?)),
    |case, x| Ok(case.values(&qr::pseudo_inverse(case.job, x.col_range(0..9), 1e-7, false, true)?)),
    |case, x| {
        let factors = determinant::factors(case.job, x, false)?.unwrap();
        Ok(Plain::repeat(1, 1, factors.iter().product()))
    },
    |case, x| {
        Ok(plain(&qr::reduce(case.job, System { x: x.col_range(0..5), y: x.col_range(5..6) })?)
            .abs())
    },
    |case, x| {
        let system = System { x: x.col_range(0..12), y: x.col_range(12..14) };
        Ok(plain(&qr::fit(case.job, system, 1e-7, false)?.1.residuals))
    },
];

/// Runs `test` on each operation, with a resident operand and the CPU's result.
fn each_operation(
    device: Preference,
    bytes: usize,
    test: impl Fn(&Case, &dyn Fn() -> Result<Plain>, &Plain),
) {
    for operation in OPERATIONS {
        let (x, expected) = case(Preference::Cpu, 0, 0, |case| {
            let x = case.matrix(20, 20);
            let expected = operation(case, source(&x)).unwrap();
            (x, expected)
        });
        case(device, bytes, 0, |case| {
            let kept = case.on_device(&x);
            test(case, &|| operation(case, source(&x).preferring(Some(&kept))), &expected);
        });
    }
}

/// Calls `judge` on the outcome of a failure at each allocation in turn.
fn each_failure(fault: bool, operation: &dyn Fn() -> Result<Plain>, judge: impl Fn(Result<Plain>)) {
    for nth in 1.. {
        fail_allocation(nth, fault);
        let outcome = operation();
        if fail_allocation(0, false) > 0 {
            return assert!(nth > 1 && outcome.is_ok() && last().on_gpu);
        }
        judge(outcome);
    }
}

#[test]
fn under_auto_any_failure_gives_the_cpus_answer_and_only_a_fault_warns() {
    each_operation(Preference::Auto, 1 << 16, |case, operation, expected| {
        for fault in [false, true] {
            each_failure(fault, operation, |outcome| {
                assert_close(&outcome.unwrap(), expected, 1e-10);
                assert_eq!((last().on_gpu, case.job.take_warning().is_some()), (false, fault));
            });
        }
    });
}

#[test]
fn when_the_gpu_is_required_any_failure_is_an_error() {
    each_operation(Preference::Gpu, 1 << 16, |_, operation, _| {
        for (fault, kind) in [(false, Kind::DeviceMemory), (true, Kind::Fault)] {
            each_failure(fault, operation, |outcome| assert_eq!(outcome.unwrap_err().kind, kind));
        }
    });
}

#[test]
fn a_full_device_leaves_the_work_to_the_cpu() {
    each_operation(Preference::Auto, 8 * 20 * 20, |_, operation, expected| {
        assert_close(&operation().unwrap(), expected, 1e-10);
        assert!(!last().on_gpu && last().reason.contains("memory"));
    });
}

#[test]
fn residents_that_nothing_uses_are_evicted_to_make_room() {
    each_operation(Preference::Gpu, 5 * 8 * 20 * 20, |case, operation, expected| {
        let garbage = [(); 4].map(|()| case.on_device(&Plain::zeros(20, 20)));
        case.session.garbage.borrow_mut().extend(garbage);
        assert_close(&operation().unwrap(), expected, 1e-10);
        assert!(case.session.garbage.borrow().is_empty() && last().note.is_none());
    });
}

#[test]
fn a_loops_temporaries_are_evicted_long_before_the_device_is_full() {
    case(Preference::Gpu, 1 << 16, 0, |case| {
        let x = case.matrix(9, 7);
        for _ in 0..200 {
            let turned = resident::transpose(case.job, source(&x)).unwrap().unwrap();
            assert_eq!(turned.host_copy(case.job).unwrap(), x.transpose().as_slice());
            case.session.garbage.borrow_mut().push(turned);
            assert!(case.device.held.load(Relaxed) < 1 << 13);
        }
    });
}

#[test]
fn an_interrupt_at_any_pause_ends_the_call_and_is_no_reason_to_fall_back() {
    each_operation(Preference::Auto, 1 << 16, |case, operation, _| {
        operation().unwrap();
        let pauses = case.device.pauses.swap(0, Relaxed);
        assert!(pauses > 0);
        for nth in 1..=pauses {
            case.device.interrupt_at.store(nth, Relaxed);
            assert_eq!(operation().unwrap_err().kind, Kind::Interrupted);
            assert_eq!(case.device.pauses.swap(0, Relaxed), nth);
        }
    });
}

#[test]
fn every_thread_of_a_loop_hears_of_an_interrupt() {
    case(Preference::Cpu, 0, 0, |case| {
        case.session.is_interrupted.set(true);
        let deadline = Instant::now() + Duration::from_secs(60);
        let outcome = case.job.each(0..usize::MAX, |worker, _| {
            while !worker.stopped() {
                assert!(Instant::now() < deadline, "a thread went on");
                std::thread::yield_now();
            }
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().kind, Kind::Interrupted);
    });
}

#[test]
fn an_operation_with_kernels_finds_no_gpu_in_the_test_device() {
    case(Preference::Gpu, 1 << 16, 0, |case| {
        let x = case.matrix(5, 2);
        let outcome = ranks::of_pairs(case.job, source(&x), None, ranks::Statistic::Kendall);
        assert_eq!(outcome.err().unwrap().kind, Kind::Unavailable);
    });
}

#[test]
fn each_workload_runs_the_operation_that_owns_it() {
    for (profile, workload) in PROFILES.iter().flat_map(|p| p.workloads.iter().map(move |w| (p, w)))
    {
        assert!(workload.sizes.is_sorted());
        let rows = workload.sizes[0];
        case(Preference::Cpu, 0, 0, |case| {
            let trial = (workload.make)(case.job, rows, (workload.columns)(rows)[1]).unwrap();
            trial(case.job).unwrap();
            assert_eq!(last().operation, profile.name);
        });
    }
}

#[test]
#[ignore = "needs NVRTC; `make kernels` runs it"]
fn every_kernel_compiles_and_takes_what_rust_passes() {
    keep_signals_from_nvrtc();
    let own = PROFILES.iter().flat_map(|profile| (profile.programs)());
    for program in own.chain([crate::backend::program::<f64>(), crate::backend::program::<f32>()]) {
        // The oldest architecture of CUDA 13, and one with every instruction that is used.
        for architecture in [75, 90] {
            if let Err(error) = compile(&program, Platform { driver: 13, architecture }) {
                panic!("for sm_{architecture}: {}", error.message);
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC; `make kernels` runs it"]
fn a_kernel_that_is_declared_wrongly_does_not_compile() {
    use gpurs_cuda::{In, Prelude, kernels};
    keep_signals_from_nvrtc();
    kernels! {
        struct Kernels<T> in ["matrix.cu"];
        fn fill(diagonal: f64, to: In<T>);
    }
    let _ = Kernels::<f64>::fill;
    let program = Kernels::<f64>::with(Prelude::default()).program;
    let error = compile(&program, Platform { driver: 13, architecture: 90 }).unwrap_err();
    assert!(error.message.contains("Rust has void (double, In<double>)"), "{}", error.message);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs NVRTC; `make kernels` runs it"]
fn compiling_leaves_the_handler_of_interrupts_alone() {
    let handler = || {
        // SAFETY: the call only reads the action, and zeros are a valid one.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGINT, std::ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    keep_signals_from_nvrtc();
    let platform = Platform { driver: 13, architecture: 90 };
    let build = move || compile(&crate::backend::program::<f32>(), platform).unwrap();
    let (before, compiling) = (handler(), std::thread::spawn(build));
    while !compiling.is_finished() {
        assert_eq!(handler(), before);
    }
}

#[test]
fn halving_leaves_nearly_all_arithmetic_to_emulated_products() {
    use super::{backsolve, cholesky};
    case(Preference::Gpu, 1 << 24, 2, |case| {
        case.device.is_patient.store(true, Relaxed);
        let (job, x) = (case.job, case.matrix(160, 160));
        let definite = &x + x.transpose() + Plain::identity(160, 160) * 50.0;
        let (x, r) = (source(&x), source(&definite));
        let system = backsolve::Backsolve {
            r,
            b: x,
            upper: true,
            transposed: false,
            single: false,
            resident: false,
        };
        let is_mostly_emulated = |outcome: Result<()>| {
            let [all, emulated] = outcome.map(|()| last().operations).unwrap();
            (0.9 * all..=all).contains(&emulated) && all > 0.0
        };
        assert!(is_mostly_emulated(product::product(job, (x, true), None, false, false).map(drop)));
        assert!(is_mostly_emulated(cholesky::factor(job, r, false, false).map(drop)));
        assert!(is_mostly_emulated(determinant::factors(job, x, false).map(drop)));
        assert!(is_mostly_emulated(solve::solve(job, x, None, 0.0, false, false).map(drop)));
        assert!(is_mostly_emulated(backsolve::backsolve(job, system).map(drop)));
    });
}
