use super::solve;
use crate::backend::TOO_HARD_FOR_SINGLE;
use crate::ops::testing::{Plain, assert_close, case, everywhere, last, naive_solve, source};
use crate::runtime::Preference;
use gpurs_array::Kind;

const ROOMY: usize = 1 << 16;

#[test]
fn halved_lu_solves_and_inverts_as_elimination_does() {
    everywhere(60, ROOMY, |case| {
        let (n, count, single) = (case.size(1..=30), case.size(1..=30), case.flag());
        // Rows of a dominant diagonal in another order need pivoting, and keep the condition.
        let mut a = case.matrix(n, n) + Plain::identity(n, n) * n as f64 * 1.5;
        (0..n).for_each(|row| a.swap_rows(row, case.size(0..=row)));
        let b = case.flag().then(|| case.matrix(n, count));
        let found = solve(case.job, source(&a), b.as_ref().map(source), 1e-15, single, case.flag());
        let expected = naive_solve(&a, &b.unwrap_or_else(|| Plain::identity(n, n)));
        assert_close(&case.values(&found.unwrap()), &expected, if single { 1e-5 } else { 1e-13 });
    });
}

#[test]
fn the_condition_estimate_is_near_the_true_one() {
    everywhere(40, ROOMY, |case| {
        let n = case.size(2..=20);
        let a = case.matrix(n, n);
        let norm = |x: &Plain| x.abs().row_sum().iter().copied().fold(0.0, f64::max);
        let rcond = 1.0 / (norm(&a) * norm(&naive_solve(&a, &Plain::identity(n, n))));
        let error = solve(case.job, source(&a), None, 2.0, false, false).err().unwrap();
        assert_eq!((error.kind, error.facts[0].0), (Kind::Singular, "rcond"));
        assert!((0.999..3.0).contains(&(error.facts[0].1 / rcond)));
    });
}

#[test]
fn a_zero_pivot_is_found_in_any_half() {
    everywhere(30, ROOMY, |case| {
        let (x, at) = (case.matrix(40, 25), case.size(0..=24));
        let mut a = x.tr_mul(&x);
        a.column_mut(at).fill(0.0);
        let error = solve(case.job, source(&a), None, 0.0, false, false).err().unwrap();
        assert_eq!(error.facts[0], ("pivot", at as f64 + 1.0));
    });
}

#[test]
fn float32_gives_way_to_float64_when_it_would_lose_its_digits() {
    case(Preference::Gpu, ROOMY, 0, |case| {
        let a = Plain::from_fn(6, 6, |i, j| 1.0 / (1 + i + j) as f64);
        let found = solve(case.job, source(&a), None, 0.0, true, false).unwrap();
        assert_eq!(last().note, Some(TOO_HARD_FOR_SINGLE));
        assert_close(&case.values(&found), &naive_solve(&a, &Plain::identity(6, 6)), 1e-8);
    });
}
