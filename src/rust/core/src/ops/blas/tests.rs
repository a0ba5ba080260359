//! Each routine is called twice on the same random arguments, with and without interception, and
//! must leave the same memory. Cells that it must not read hold NaN, as does the room between columns.

use super::counts::{take_counts, take_failures};
use super::interception::{Interception, configure};
use super::routines::*;
use crate::ops::testing::{Case, Plain, assert_close, case};
use crate::runtime::{Preference, Settings};
use gpurs_array::Kind;
use gpurs_cuda::{fail_allocation, lock};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_char;
use std::ptr::null;
use std::sync::Mutex;

/// The counts and the threshold are the process's.
static ALONE: Mutex<()> = Mutex::new(());

thread_local! {
    static SETTINGS: Cell<Option<Settings>> = const { Cell::new(None) };
}

fn intercepted<R>(case: &Case, is_comparing: bool, call: impl FnOnce() -> R) -> R {
    SETTINGS.set(Some(case.job.settings));
    configure(Some(Interception {
        settings: || Ok(SETTINGS.get().unwrap()),
        package: |_, _| None,
        cache_folder: None,
        calibrations: Vec::new(),
        least: 0.0,
        is_counting: true,
        is_comparing,
        is_awaited: true,
    }));
    let result = call();
    configure(None);
    result
}

fn letter(case: &Case, choices: &[u8]) -> c_char {
    choices[case.size(0..=choices.len() - 1)] as c_char
}

fn is(letter: c_char, choice: u8) -> bool {
    (letter as u8).eq_ignore_ascii_case(&choice)
}

fn size(case: &Case) -> i32 {
    case.size(2..=14) as i32
}

/// A matrix with up to two spare rows.
#[derive(Clone)]
struct Padded(Plain, i32);

impl Padded {
    fn of(case: &Case, x: &Plain) -> Self {
        let stride = x.nrows() + case.size(0..=2);
        Self(x.clone().resize_vertically(stride, f64::NAN), stride as i32)
    }

    fn random(case: &Case, (rows, cols): (i32, i32), letter: c_char) -> Self {
        let x = case.matrix(rows as usize, cols as usize);
        Self::of(case, &if is(letter, b'N') { x } else { x.transpose() })
    }

    /// One triangle of a positive definite matrix.
    fn triangle(case: &Case, order: i32, uplo: c_char, diag: c_char) -> Self {
        let n = order as usize;
        let x = case.matrix(n, n) / 2.0;
        let whole = x.tr_mul(&x) + Plain::identity(n, n);
        let is_read = |i, j| if i == j { is(diag, b'N') } else { (i < j) == is(uplo, b'U') };
        Self::of(case, &whole.map_with_location(|i, j, v| if is_read(i, j) { v } else { f64::NAN }))
    }

    fn at(&mut self) -> *mut f64 {
        self.0.as_mut_ptr()
    }
}

const N: c_char = b'N' as c_char;
const ROOM: i32 = 4000;

fn numbers(integers: &[i32]) -> Plain {
    Plain::from_iterator(integers.len(), 1, integers.iter().map(|&value| value.into()))
}

/// Calls some routines on fresh copies of its arguments, and gives what they left.
type Calls = Box<dyn Fn() -> Vec<Plain>>;

fn products(case: &Case) -> Calls {
    let [m, n, k] = [(); 3].map(|()| size(case));
    let [ta, tb] = [(); 2].map(|()| letter(case, b"NTCnt"));
    let [uplo, side, diag] = [b"ULul", b"LRlr", b"NUnu"].map(|choices| letter(case, choices));
    let (alpha, beta) = [(1.0, 0.0), (-0.5, 0.0), (2.0, 1.0), (1.0, -3.0)][case.size(0..=3)];
    let order = if is(side, b'L') { m } else { n };
    let (a, b) = (Padded::random(case, (m, k), ta), Padded::random(case, (k, n), tb));
    let (given, mut c) = (Padded::random(case, (m, n), N), Padded::random(case, (m, n), N));
    if beta == 0.0 {
        c.0.fill(f64::NAN);
    }
    let square = Padded::triangle(case, m, uplo, N);
    let [symmetric, triangle] = [N, diag].map(|diag| Padded::triangle(case, order, uplo, diag));
    // SAFETY: here and below, each array has the size that its routine documents.
    Box::new(move || unsafe {
        let [mut a, mut b, mut s, mut t, mut g] =
            [&a, &b, &symmetric, &triangle, &given].map(Clone::clone);
        let mut out = [&c, &square, &c, &given, &given].map(Clone::clone);
        let [c, d, e, f, h] = out.each_mut().map(|x| (x.at(), x.1));
        dgemm_(&ta, &tb, &m, &n, &k, &alpha, a.at(), &a.1, b.at(), &b.1, &beta, c.0, &c.1);
        dsyrk_(&uplo, &ta, &m, &k, &alpha, a.at(), &a.1, &beta, d.0, &d.1);
        dsymm_(&side, &uplo, &m, &n, &alpha, s.at(), &s.1, g.at(), &g.1, &beta, e.0, &e.1);
        dtrmm_(&side, &uplo, &ta, &diag, &m, &n, &alpha, t.at(), &t.1, f.0, &f.1);
        dtrsm_(&side, &uplo, &ta, &diag, &m, &n, &alpha, t.at(), &t.1, h.0, &h.1);
        out.into_iter().chain([a, b, s, t, g]).map(|x| x.0).collect()
    })
}

fn triangles(case: &Case) -> Calls {
    let [n, count] = [(); 2].map(|()| size(case));
    let [uplo, ta, diag] = [b"UL", b"NT", b"NU"].map(|choices| letter(case, choices));
    let [a, t] = [N, diag].map(|diag| Padded::triangle(case, n, uplo, diag));
    let b = Padded::random(case, (n, count), N);
    Box::new(move || unsafe {
        let (mut out, mut info) = ([&a, &a, &t, &b, &b, &b].map(Clone::clone), [-7; 6]);
        let [a, posed, t, x, y, z] = out.each_mut().map(|x| (x.at(), x.1));
        dpotrf_(&uplo, &n, a.0, &a.1, &mut info[0]);
        dpotrs_(&uplo, &n, &count, a.0, &a.1, x.0, &x.1, &mut info[1]);
        dpotri_(&uplo, &n, a.0, &a.1, &mut info[2]);
        dposv_(&uplo, &n, &count, posed.0, &posed.1, y.0, &y.1, &mut info[3]);
        dtrtrs_(&uplo, &ta, &diag, &n, &count, t.0, &t.1, z.0, &z.1, &mut info[4]);
        dtrtri_(&uplo, &diag, &n, t.0, &t.1, &mut info[5]);
        out.into_iter().map(|x| x.0).chain([numbers(&info)]).collect()
    })
}

fn lu_systems(case: &Case) -> Calls {
    let [m, n] = [(); 2].map(|()| size(case));
    let [a, oblong, b] = [(n, n), (m, n), (n, m)].map(|shape| Padded::random(case, shape, N));
    Box::new(move || unsafe {
        let mut out = [&a, &oblong, &b, &b].map(Clone::clone);
        let [a, oblong, x, y] = out.each_mut().map(|x| (x.at(), x.1));
        let (mut info, mut pivots, mut work) = ([-7; 4], [[0; 14]; 2], [0.0; ROOM as usize]);
        let [first, second] = pivots.each_mut().map(|pivots| pivots.as_mut_ptr());
        dgetrf_(&m, &n, oblong.0, &oblong.1, first, &mut info[0]);
        dgesv_(&n, &m, a.0, &a.1, second, x.0, &x.1, &mut info[1]);
        dgetrs_(&N, &n, &m, a.0, &a.1, second, y.0, &y.1, &mut info[2]);
        dgetri_(&n, a.0, &a.1, second, work.as_mut_ptr(), &ROOM, &mut info[3]);
        out.into_iter().map(|x| x.0).chain([&info, pivots.as_flattened()].map(numbers)).collect()
    })
}

fn reflections(case: &Case) -> Calls {
    let ([m, n, other], side, ta) =
        ([(); 3].map(|()| size(case)), letter(case, b"LR"), letter(case, b"NT"));
    let (k, (rows, cols)) = (m.min(n), if is(side, b'L') { (m, other) } else { (other, m) });
    let [a, c] = [(m, n), (rows, cols)].map(|shape| Padded::random(case, shape, N));
    Box::new(move || unsafe {
        let (mut a, mut c, mut tau) = (a.clone(), c.clone(), Plain::zeros(k as usize, 1));
        let (mut info, mut work) = ([-7; 3], [0.0; ROOM as usize]);
        let (scalars, work) = (tau.as_mut_ptr(), work.as_mut_ptr());
        dgeqrf_(&m, &n, a.at(), &a.1, scalars, work, &ROOM, &mut info[0]);
        let (packed, (x, lda)) = (a.0.clone(), (a.at(), &a.1));
        dormqr_(
            &side,
            &ta,
            &rows,
            &cols,
            &k,
            x,
            lda,
            scalars,
            c.at(),
            &c.1,
            work,
            &ROOM,
            &mut info[1],
        );
        dorgqr_(&m, &k, &(k - 1), x, lda, scalars, work, &ROOM, &mut info[2]);
        vec![packed, a.0, c.0, tau, numbers(&info)]
    })
}

fn least_squares(case: &Case) -> Calls {
    let [n, more, count] = [(); 3].map(|()| size(case));
    let m = n + more - 2;
    let [a, b] = [(m, n), (m, count)].map(|shape| Padded::random(case, shape, N));
    Box::new(move || unsafe {
        let (mut a, mut b, mut info, mut work) = (a.clone(), b.clone(), -7, [0.0; ROOM as usize]);
        dgels_(&N, &m, &n, &count, a.at(), &a.1, b.at(), &b.1, work.as_mut_ptr(), &ROOM, &mut info);
        vec![a.0, b.0, numbers(&[info])]
    })
}

/// The signs of `dsyevr`'s vectors are not certain at small orders, so those are left out.
fn eigenvalues(case: &Case) -> Calls {
    let (n, uplo, task) = (size(case), letter(case, b"UL"), letter(case, b"VVN"));
    let (a, z) = (Padded::triangle(case, n, uplo, N), Padded::random(case, (n, n), N));
    Box::new(move || unsafe {
        let [mut first, mut second, mut third, mut z] = [&a, &a, &a, &z].map(Clone::clone);
        let (mut values, mut info) = (Plain::zeros(n as usize, 3), [-7; 4]);
        let (mut work, mut spare, mut support) =
            ([0.0; ROOM as usize], [0; ROOM as usize], [0; 28]);
        let (work, spare, w) = (work.as_mut_ptr(), spare.as_mut_ptr(), values.as_mut_ptr());
        let ([found, a, b, c], all) = (info.each_mut(), b'A' as c_char);
        #[rustfmt::skip]
        dsyevr_(&task, &all, &uplo, &n, first.at(), &first.1, null(), null(), &0, &0, &0.0, found, w, z.at(), &z.1, support.as_mut_ptr(), work, &ROOM, spare, &ROOM, a);
        dsyevd_(
            &task,
            &uplo,
            &n,
            second.at(),
            &second.1,
            w.add(n as usize),
            work,
            &ROOM,
            spare,
            &ROOM,
            b,
        );
        dsyev_(&N, &uplo, &n, third.at(), &third.1, w.add(2 * n as usize), work, &ROOM, c);
        let vectors = if is(task, b'V') { second.0 } else { Plain::zeros(1, 1) };
        vec![values, z.0.abs(), vectors, numbers(&info)]
    })
}

fn singular_values(case: &Case) -> Calls {
    let ([m, n], task) = ([(); 2].map(|()| size(case)), letter(case, b"ASON"));
    let [a, u, vt] = [(m, n), (m, m), (n, n)].map(|shape| Padded::random(case, shape, N));
    Box::new(move || unsafe {
        let [mut a, mut u, mut vt] = [&a, &u, &vt].map(Clone::clone);
        let (mut values, mut info) = (Plain::zeros(m.min(n) as usize, 1), -7);
        let (mut work, mut spare) = ([0.0; ROOM as usize], [0; ROOM as usize]);
        let (s, work, spare) = (values.as_mut_ptr(), work.as_mut_ptr(), spare.as_mut_ptr());
        dgesdd_(
            &task,
            &m,
            &n,
            a.at(),
            &a.1,
            s,
            u.at(),
            &u.1,
            vt.at(),
            &vt.1,
            work,
            &ROOM,
            spare,
            &mut info,
        );
        let overwritten = if is(task, b'O') { a.0 } else { Plain::zeros(1, 1) };
        vec![values, u.0, vt.0, overwritten, numbers(&[info])]
    })
}

const KINDS: [fn(&Case) -> Calls; 7] =
    [products, triangles, lu_systems, reflections, least_squares, eigenvalues, singular_values];

#[track_caller]
fn assert_as_original(found: &[Plain], calls: &Calls) {
    found.iter().zip(&calls()).for_each(|(ours, theirs)| assert_close(ours, theirs, 1e-9));
}

#[test]
fn every_routine_leaves_what_the_original_leaves() {
    let (_alone, mut seen) = (lock(&ALONE), BTreeSet::new());
    for (seed, device) in
        (0..80).flat_map(|seed| [(seed, Preference::Cpu), (seed, Preference::Gpu)])
    {
        case(device, 1 << 20, seed, |case| {
            for calls in KINDS.map(|kind| kind(case)) {
                assert_as_original(&intercepted(case, seed % 4 == 0, &calls), &calls);
            }
            for count in take_counts() {
                assert_eq!(count.on_gpu, Some(device == Preference::Gpu), "{}", count.reason);
                assert_eq!(
                    count.compared.map(|[_, gap]| gap < 1e-9),
                    (seed % 4 == 0).then_some(true)
                );
                seen.insert(count.routine);
            }
        });
    }
    assert_eq!(seen, names().into_iter().collect());
    assert!(take_failures().is_empty());
}

#[test]
fn after_any_failure_the_original_finds_its_operands_whole() {
    let _alone = lock(&ALONE);
    for (seed, fault) in (0..4).flat_map(|seed| [(seed, false), (seed, true)]) {
        case(Preference::Gpu, 1 << 20, seed, |case| {
            for calls in KINDS.map(|kind| kind(case)) {
                for nth in 1.. {
                    fail_allocation(nth, fault);
                    let found = intercepted(case, false, &calls);
                    if fail_allocation(0, false) > 0 {
                        break;
                    }
                    assert_as_original(&found, &calls);
                    let kinds: Vec<Kind> = take_failures().iter().map(|error| error.kind).collect();
                    assert_eq!(kinds, [if fault { Kind::Fault } else { Kind::DeviceMemory }]);
                }
            }
        });
    }
    take_counts();
}

#[test]
fn queries_and_unusual_values_go_to_the_original() {
    let _alone = lock(&ALONE);
    case(Preference::Gpu, 1 << 20, 0, |case| {
        let (x, upper) = (case.matrix(6, 9), b'U' as c_char);
        let (indefinite, singular) = (x.tr_mul(&x) - Plain::identity(9, 9), x.tr_mul(&x));
        let gappy = singular.map_with_location(|i, j, v| if i + j == 3 { f64::NAN } else { v });
        let calls: Calls = Box::new(move || unsafe {
            let mut out = [&indefinite, &singular, &gappy, &singular, &singular].map(Clone::clone);
            let [a, b, c, d, e] = out.each_mut().map(|x| x.as_mut_ptr());
            let (mut info, mut pivots, mut wanted) = ([-7; 3], [0; 9], 0.0);
            dpotrf_(&upper, &9, a, &9, &mut info[0]);
            dgetrf_(&9, &9, b, &9, pivots.as_mut_ptr(), &mut info[1]);
            dgemm_(&N, &N, &9, &9, &9, &1.0, c, &9, c, &9, &0.0, d, &9);
            dgemm_(&N, &N, &9, &9, &9, &0.0, c, &9, c, &9, &2.0, e, &9);
            dgeqrf_(&9, &9, e, &9, b, &mut wanted, &-1, &mut info[2]);
            assert!(info[0] > 0 && wanted >= 9.0);
            out.into_iter().chain([numbers(&info), numbers(&pivots)]).collect()
        });
        assert_as_original(&intercepted(case, false, &calls), &calls);
        assert!(take_counts().iter().all(|count| count.on_gpu.is_none()));
    });
}

#[test]
fn other_threads_get_the_original() {
    let _alone = lock(&ALONE);
    let products_elsewhere = || case(Preference::Cpu, 0, 1, |case| products(case)());
    let found = case(Preference::Gpu, 1 << 20, 0, |case| {
        intercepted(case, false, || std::thread::spawn(products_elsewhere).join().unwrap())
    });
    assert_as_original(&found, &(Box::new(products_elsewhere) as Calls));
    let counts = take_counts();
    assert!(
        counts.len() == 5 && counts.iter().all(|count| count.reason.contains("another thread"))
    );
}
