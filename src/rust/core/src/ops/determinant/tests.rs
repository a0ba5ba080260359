use super::factors;
use crate::ops::testing::{Plain, everywhere, source};

#[test]
fn the_factors_multiply_to_a_known_determinant() {
    everywhere(60, 1 << 16, |case| {
        let (n, single) = (case.size(1..=30), case.flag());
        let [l, u] = [(); 2].map(|()| case.matrix(n, n) / 4.0 + Plain::identity(n, n));
        let mut a = l.lower_triangle() * u.upper_triangle();
        let mut expected = l.diagonal().product() * u.diagonal().product();
        for (row, other) in (0..n).map(|row| (row, case.size(0..=row))).filter(|(a, b)| a != b) {
            a.swap_rows(row, other);
            expected = -expected;
        }
        let product = |a: &Plain| {
            factors(case.job, source(a), single).unwrap().map(|all| all.iter().product::<f64>())
        };
        assert!((product(&a).unwrap() / expected - 1.0).abs() < if single { 1e-4 } else { 1e-12 });
        let mut singular = a.clone();
        singular.column_mut(case.size(0..=n - 1)).fill(0.0);
        assert_eq!(product(&singular), Some(0.0));
        a[(n - 1, n - 1)] = f64::INFINITY;
        assert_eq!(product(&a), None);
    });
}
