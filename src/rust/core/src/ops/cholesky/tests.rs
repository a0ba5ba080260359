use super::{factor, inverse};
use crate::backend::TOO_HARD_FOR_SINGLE;
use crate::ops::testing::{Plain, assert_close, case, everywhere, last, naive_solve, source};
use crate::runtime::Preference;

const ROOMY: usize = 1 << 16;

#[test]
fn halved_cholesky_recovers_a_known_factor() {
    everywhere(40, ROOMY, |case| {
        let (n, single) = (case.size(1..=35), case.flag());
        let r = case.matrix(n, n).upper_triangle() + Plain::identity(n, n) * 4.0;
        let a = r.tr_mul(&r).upper_triangle();
        let found = factor(case.job, source(&a), single, case.flag()).unwrap().unwrap();
        assert_close(&case.values(&found), &r, if single { 1e-5 } else { 1e-12 });
    });
}

#[test]
fn a_minor_that_is_not_positive_is_found_in_any_half() {
    everywhere(30, ROOMY, |case| {
        let (x, at) = (case.matrix(40, 25), case.size(0..=24));
        let mut a = x.tr_mul(&x);
        a.column_mut(at).fill(0.0);
        let error = factor(case.job, source(&a), case.flag(), false).err().unwrap();
        assert_eq!(error.facts, [("order", at as f64 + 1.0)]);
    });
}

#[test]
fn the_inverse_in_strips_is_symmetric_and_reads_one_triangle() {
    everywhere(40, ROOMY, |case| {
        let (n, single) = (case.size(1..=35), case.flag());
        let stored = case.matrix(n, n) + Plain::identity(n, n) * 4.0;
        let r = stored.upper_triangle();
        let found = inverse(case.job, source(&stored), single, case.flag()).unwrap().unwrap();
        let (found, expected) =
            (case.values(&found), naive_solve(&r.tr_mul(&r), &Plain::identity(n, n)));
        assert_close(&found, &expected, if single { 1e-5 } else { 1e-13 });
        assert_eq!(found, found.transpose());
    });
}

#[test]
fn a_missing_value_anywhere_in_the_triangle_gives_no_result() {
    everywhere(30, ROOMY, |case| {
        let (mut a, col) =
            (Plain::identity(20, 20) * 30.0 + case.matrix(20, 20), case.size(0..=19));
        a[(case.size(0..=col), col)] = f64::NAN;
        for operation in [factor, inverse] {
            assert!(operation(case.job, source(&a), case.flag(), false).unwrap().is_none());
        }
    });
}

#[test]
fn float32_gives_way_to_float64_when_it_would_lose_its_digits() {
    case(Preference::Gpu, ROOMY, 0, |case| {
        let a = Plain::from_fn(6, 6, |i, j| 1.0 / (1 + i + j) as f64);
        let r = case.values(&factor(case.job, source(&a), true, false).unwrap().unwrap());
        assert_eq!(last().note, Some(TOO_HARD_FOR_SINGLE));
        assert_close(&r.tr_mul(&r), &a, 1e-15);
        let found = inverse(case.job, source(&r), true, false).unwrap().unwrap();
        assert_close(&case.values(&found), &naive_solve(&a, &Plain::identity(6, 6)), 1e-8);
    });
}
