//! Seeded cases for property tests, each with a job on the CPU or on the test device.

use crate::backend::Staging;
use crate::backend::test_device::{self, State, TestDevice};
use crate::data::{Array, Data, Matrix, Resident, Source, Values};
use crate::runtime::dispatch::{Run, last_run};
use crate::runtime::{Float64, Foreign, Job, Preference, Session, Settings, random};
use gpurs_array::{Owner, View};
use nalgebra::DMatrix;
use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The matrices of the naive algorithms.
pub type Plain = DMatrix<f64>;

/// Stands in for R.
#[derive(Default)]
pub struct TestSession {
    /// Residents that nothing uses, which a collection frees.
    pub garbage: RefCell<Vec<Resident>>,
    pub is_interrupted: Cell<bool>,
}

impl Session for TestSession {
    fn poll(&self, _: Duration, _: Option<f64>, _: &str) -> bool {
        self.is_interrupted.get()
    }

    fn allocate(&self, len: usize) -> Option<Foreign> {
        let mut values = vec![f64::NAN; len];
        let start = values.as_mut_ptr();
        // SAFETY: the vector has that many values, and does not move them.
        Some(unsafe { Foreign::new(Box::new(values), start, len) })
    }

    fn collect(&self, _everything: bool) {
        self.garbage.take();
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        None
    }

    fn calibration(&self, _: &str) -> Option<Vec<(String, Vec<f64>)>> {
        None
    }
}

pub struct Case<'a> {
    pub job: &'a Job<'a>,
    pub session: &'a TestSession,
    pub device: Arc<State>,
    seed: u64,
    drawn: Cell<usize>,
}

impl Drop for Case<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in case {} under {:?}", self.seed, self.job.settings.device);
        }
    }
}

/// Runs `test` with a test device of so many bytes, all of which must be free afterwards. It
/// emulates under every third seed, from 2 on. The CPU uses faer under odd ones.
pub fn case<R>(device: Preference, bytes: usize, seed: u64, test: impl FnOnce(&Case) -> R) -> R {
    let (session, state) = (&TestSession::default(), test_device::install(bytes));
    let float64 = if seed % 3 == 2 { Float64::Emulated } else { Float64::Native };
    let settings = Settings { device, float64, ordinal: 0, threads: 3, memory: bytes };
    let job = &Job::new(settings, session).unwrap();
    job.faer.set(device == Preference::Cpu && seed % 2 == 1);
    let result = test(&Case { job, session, device: state.clone(), seed, drawn: Cell::new(0) });
    session.collect(true);
    assert_eq!(state.held.load(Relaxed), 0, "case {seed} leaked");
    result
}

/// Runs `count` cases on the CPU.
pub fn on_cpu(count: u64, test: impl Fn(&Case)) {
    (0..count).for_each(|seed| case(Preference::Cpu, 0, seed, &test));
}

/// Runs `count` cases on the CPU, on a roomy test device and on one of `bytes`. Returns how many
/// of the last ended with a note of tiles.
pub fn everywhere(count: u64, bytes: usize, test: impl Fn(&Case)) -> usize {
    on_cpu(count, &test);
    (0..count).for_each(|seed| case(Preference::Gpu, 1 << 24, seed, &test));
    let is_tiled = |&seed: &u64| {
        case(Preference::Gpu, bytes, seed, &test);
        last().note == Some(crate::backend::IN_TILES)
    };
    (0..count).filter(is_tiled).count()
}

/// Runs `test` on a device that is large, and that halves nothing.
pub fn on_roomy_device(count: u64, test: impl Fn(&Case)) {
    for seed in 0..count {
        case(Preference::Gpu, 1 << 24, 3 * seed, |case| {
            case.device.is_patient.store(true, Relaxed);
            test(case);
        });
    }
}

pub fn last() -> Run {
    last_run().expect("an operation has run")
}

impl Case<'_> {
    pub fn uniform(&self) -> f64 {
        random::uniform(self.seed, self.drawn.replace(self.drawn.get() + 1))
    }

    pub fn flag(&self) -> bool {
        self.uniform() < 0.5
    }

    pub fn size(&self, range: RangeInclusive<usize>) -> usize {
        range.start() + (self.uniform() * (range.end() - range.start() + 1) as f64) as usize
    }

    pub fn matrix(&self, rows: usize, cols: usize) -> Plain {
        Plain::from_fn(rows, cols, |_, _| 2.0 * self.uniform() - 1.0)
    }

    /// Small whole numbers, whose sums are exact and which have ties.
    pub fn integers(&self, rows: usize, cols: usize) -> Plain {
        self.matrix(rows, cols).map(|value| (4.0 * value).round() + 0.0)
    }

    /// A copy on the test device, whichever device this case prefers.
    pub fn on_device(&self, x: &Plain) -> Resident {
        Resident::new(TestDevice::<f64>::new(self.job).copy(source(x)).unwrap())
    }

    pub fn values(&self, array: &Array) -> Plain {
        match array {
            Array::Host(matrix) => plain(matrix),
            Array::Resident(resident) => {
                let (rows, cols) = resident.view().shape();
                View::new(resident.host_copy(self.job).unwrap(), rows, cols).matrix().into_owned()
            }
        }
    }
}

pub fn source(x: &Plain) -> Source<'_> {
    Source::new(Data::Dense(Values::Real(x.as_slice())), x.nrows(), x.ncols())
}

pub fn plain(x: &Matrix) -> Plain {
    x.view().matrix().into_owned()
}

/// Asserts agreement within `tolerance` of the largest value, and missing values in equal places.
#[track_caller]
pub fn assert_close(found: &Plain, expected: &Plain, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let most = tolerance * expected.fold(1.0, |most: f64, value| most.max(value.abs()));
    let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= most || (a.is_nan() && b.is_nan());
    assert!(found.iter().zip(expected).all(agree), "{found:?}\nis not\n{expected:?}");
}

/// The solution of `a x = b`, by Gauss-Jordan elimination.
pub fn naive_solve(a: &Plain, b: &Plain) -> Plain {
    let (mut a, mut b) = (a.clone(), b.clone());
    for k in 0..a.nrows() {
        let pivot =
            (k..a.nrows()).max_by(|&i, &j| a[(i, k)].abs().total_cmp(&a[(j, k)].abs())).unwrap();
        a.swap_rows(k, pivot);
        b.swap_rows(k, pivot);
        let (a_row, b_row) = (a.row(k) / a[(k, k)], b.row(k) / a[(k, k)]);
        let mut factors = a.column(k).into_owned();
        factors[k] -= 1.0;
        a -= &factors * a_row;
        b -= &factors * b_row;
    }
    b
}

/// Least-squares coefficients, by the normal equations.
pub fn naive_fit(x: &Plain, y: &Plain) -> Plain {
    naive_solve(&x.tr_mul(x), &x.tr_mul(y))
}

/// Asserts that the columns have unit length and are orthogonal.
#[track_caller]
pub fn assert_orthonormal(x: &Plain, tolerance: f64) {
    assert_close(&x.tr_mul(x), &Plain::identity(x.ncols(), x.ncols()), tolerance);
}
