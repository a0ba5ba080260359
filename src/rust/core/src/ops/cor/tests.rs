use super::{cor, pair_counts};
use crate::ops::cov::{Method, Request};
use crate::ops::testing::{Case, Plain, assert_close, everywhere, on_cpu, plain, source};
use gpurs_array::NA;

fn naive(x: &[f64], y: &[f64], method: Method) -> f64 {
    let (x, y): (Vec<f64>, Vec<f64>) = x.iter().zip(y).filter(|(a, b)| !(*a + *b).is_nan()).unzip();
    let sign = |gap: f64| f64::from(gap > 0.0) - f64::from(gap < 0.0);
    // Each correlation is the cosine of two vectors of scores.
    let scores = |v: &[f64]| -> Vec<f64> {
        match method {
            Method::Pearson => v.iter().map(|a| v.iter().map(|b| a - b).sum()).collect(),
            Method::Spearman => v.iter().map(|a| v.iter().map(|b| sign(a - b)).sum()).collect(),
            Method::Kendall => v.iter().flat_map(|a| v.iter().map(move |b| sign(a - b))).collect(),
        }
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (x, y) = (scores(&x), scores(&y));
    dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt()
}

fn check(case: &Case, method: Method) {
    let (n, share) = (case.size(12..=20), if case.flag() { 0.2 } else { 0.0 });
    let with_gaps =
        |cols| case.integers(n, cols).map(|value| if case.uniform() < share { NA } else { value });
    let (x, y) = (with_gaps(case.size(1..=6)), case.flag().then(|| with_gaps(case.size(1..=25))));
    // Leave to use float32 takes Pearson's method through products, which here stay in float64.
    let single = share > 0.0 && case.flag();
    let request =
        Request { x: source(&x), y: y.as_ref().map(source), method, pairwise: true, single };
    let (found, pairs) = (cor(case.job, request).unwrap(), pair_counts(case.job, request).unwrap());
    let y = y.as_ref().unwrap_or(&x);
    let each = |of: &dyn Fn(&[f64], &[f64]) -> f64| {
        Plain::from_fn(x.ncols(), y.ncols(), |i, j| {
            of(x.column(i).as_slice(), y.column(j).as_slice())
        })
    };
    assert_close(&plain(&found.coefficients), &each(&|a, b| naive(a, b, method)), 1e-11);
    assert_eq!(
        plain(&pairs),
        each(&|a, b| a.iter().zip(b).filter(|(a, b)| !(*a + *b).is_nan()).count() as f64)
    );
}

#[test]
fn loops_and_strips_give_pearsons_correlation_of_the_shared_rows() {
    everywhere(50, 5000, |case| check(case, Method::Pearson));
}

#[test]
fn rank_correlations_are_those_of_all_pairs_of_rows() {
    on_cpu(60, |case| check(case, if case.flag() { Method::Kendall } else { Method::Spearman }));
}
