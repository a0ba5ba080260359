use super::{Problem, fit};
use crate::ops::testing::{Plain, assert_close, everywhere, plain, source};

#[test]
fn the_fit_has_no_gradient_and_the_hessian_of_its_definition() {
    everywhere(15, 3000, |case| {
        let (n, p, classes) = (case.size(40..=120), case.size(1..=3), case.size(2..=4));
        let (x, offset) = (case.matrix(n, p), case.matrix(n, classes));
        let counts = case.integers(n, classes).abs();
        let problem = Problem {
            x: source(&x),
            counts: counts.as_slice(),
            offset: offset.as_slice(),
            classes,
            most_iterations: 50,
        };
        let found = fit(case.job, &problem, case.flag()).unwrap();
        assert!(found.converged && !found.separated);

        let odds =
            ((&x * plain(&found.coefficients)).insert_column(0, 0.0) + &offset).map(f64::exp);
        let shares = Plain::from_fn(n, classes, |row, k| odds[(row, k)] / odds.row(row).sum());
        assert_close(&plain(&found.probabilities), &shares, 1e-12);
        let totals = counts.column_sum();
        assert_close(
            &x.tr_mul(&(Plain::from_diagonal(&totals) * &shares)),
            &x.tr_mul(&counts),
            1e-6,
        );
        let hessian = Plain::from_fn(p * (classes - 1), p * (classes - 1), |i, j| {
            let (k, l) = (1 + i / p, 1 + j / p);
            let weight = |row: usize| {
                totals[row] * shares[(row, k)] * (f64::from(k == l) - shares[(row, l)])
            };
            (0..n).map(|row| weight(row) * x[(row, i % p)] * x[(row, j % p)]).sum()
        });
        assert_close(&plain(&found.hessian), &hessian, 1e-12);
    });
}
