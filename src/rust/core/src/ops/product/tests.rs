use super::{product, row_squares};
use crate::backend::test_device::LIMITS;
use crate::ops::testing::{Case, Plain, case, everywhere, plain, source};
use crate::runtime::Preference;
use gpurs_array::{NA, is_na};
use std::sync::atomic::Ordering::Relaxed;

/// An operand that is `x` once it has been transposed as it says.
fn stored(case: &Case, x: &Plain) -> (Plain, bool) {
    if case.flag() { (x.transpose(), true) } else { (x.clone(), false) }
}

#[test]
fn tiles_panels_and_halves_give_the_exact_product() {
    let tiled = everywhere(150, 2048, |case| {
        let (m, k, n) = (case.size(0..=40), case.size(0..=40), case.size(0..=40));
        let (a, b, symmetric) = (case.integers(m, k), case.integers(k, n), case.flag());
        let expected = if symmetric { &a * a.transpose() } else { &a * &b };
        let (a, b) = (stored(case, &a), stored(case, &b));
        let right = (!symmetric).then(|| (source(&b.0), b.1));
        let found = product(case.job, (source(&a.0), a.1), right, case.flag(), false).unwrap();
        assert_eq!(case.values(&found), expected);
        assert!(case.device.longest_product.load(Relaxed) as f64 <= LIMITS.quantum);
    });
    assert!(tiled > 75, "{tiled}");
}

#[test]
fn residents_are_used_where_they_lie_and_results_stay_if_there_is_room() {
    let stayed = (0..80).filter(|&seed| {
        case(Preference::Gpu, 6000, seed, |case| {
            let (m, k, n) = (case.size(1..=20), case.size(1..=20), case.size(1..=40));
            let (a, b) = (case.integers(m, k), case.integers(k, n));
            let kept = case.on_device(&a);
            let (left, right) = (source(&a).preferring(Some(&kept)), Some((source(&b), false)));
            let found = product(case.job, (left, false), right, case.flag(), true).unwrap();
            assert!(kept.downloaded().is_none());
            assert_eq!(case.values(&found), &a * &b);
            matches!(found, crate::data::Array::Resident(_))
        })
    });
    assert!((40..80).contains(&stayed.count()));
}

#[test]
fn na_stays_apart_from_nan_in_every_tile() {
    everywhere(30, 2048, |case| {
        let (mut a, mut b) = (case.integers(25, 9), case.integers(9, 30));
        let (row, col) = (case.size(0..=24), case.size(0..=29));
        (a[(row, 3)], b[(5, col)]) = (NA, f64::NAN);
        let found =
            product(case.job, (source(&a), false), Some((source(&b), false)), case.flag(), false);
        let found = case.values(&found.unwrap());
        for (i, j) in (0..25).flat_map(|i| (0..30).map(move |j| (i, j))) {
            assert_eq!(
                (is_na(found[(i, j)]), found[(i, j)].is_nan()),
                (i == row, i == row || j == col)
            );
        }
    });
}

#[test]
fn rows_squares_are_those_of_the_whole_product() {
    everywhere(60, 4000, |case| {
        let (n, p, k) = (case.size(0..=400), case.size(1..=8), case.size(1..=8));
        let (a, b, weights) = (case.integers(n, p), case.integers(p, k), case.integers(k, 1));
        let found = row_squares(case.job, source(&a), source(&b), weights.as_slice()).unwrap();
        assert_eq!(plain(&found), (&a * &b).map(|value| value * value) * weights);
    });
}
