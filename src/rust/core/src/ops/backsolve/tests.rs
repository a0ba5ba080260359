use super::{Backsolve, backsolve};
use crate::ops::testing::{Plain, assert_close, everywhere, naive_solve, source};

#[test]
fn either_triangle_solves_as_elimination_does() {
    everywhere(80, 1 << 16, |case| {
        let (n, count) = (case.size(1..=30), case.size(1..=30));
        let [upper, transposed, single, resident] = [(); 4].map(|()| case.flag());
        let (mut r, b) = (case.matrix(n, n) + Plain::identity(n, n) * 5.0, case.matrix(n, count));
        let triangle = if upper { r.upper_triangle() } else { r.lower_triangle() };
        let expected = naive_solve(&if transposed { triangle.transpose() } else { triangle }, &b);
        let solve = |r: &Plain| {
            let (r, b) = (source(r), source(&b));
            backsolve(case.job, Backsolve { r, b, upper, transposed, single, resident })
        };
        let found = case.values(&solve(&r).unwrap().unwrap());
        assert_close(&found, &expected, if single { 1e-5 } else { 1e-13 });
        let at = case.size(0..=n - 1);
        r[(at, at)] = 0.0;
        assert_eq!(solve(&r).err().unwrap().facts, [("pivot", at as f64 + 1.0)]);
        r[(at, at)] = f64::NAN;
        assert!(solve(&r).unwrap().is_none());
    });
}
