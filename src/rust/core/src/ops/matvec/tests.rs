use super::hold;
use super::order::Order;
use crate::backend::{Backend, Cpu};
use crate::ops::sparse::Stored;
use crate::ops::testing::{on_cpu, source};
use gpurs_array::{Named, View, ViewMut};

#[test]
fn every_order_sums_all_the_terms_and_threads_share_all_the_results() {
    on_cpu(20, |case| {
        let x: Vec<f64> = (0..4 * case.size(1..=1500)).map(|at| at as f64).collect();
        let (results, threads) = (case.size(1..=90), case.size(1..=20));
        for order in Order::ALL {
            assert_eq!(order.sum(|at| x[at] - 7.0, &x), x.iter().map(|x| (x - 7.0) * x).sum());
            let shares = order.shares(results, threads);
            assert!(shares.into_iter().flatten().flatten().eq(0..results));
        }
    });
}

#[test]
fn a_routine_of_another_order_keeps_its_products() {
    on_cpu(6, |case| {
        let (a, mut y) = (case.matrix(30, 50), vec![0.0; 30]);
        let stored = Stored::Dense(source(&a));
        let mut held = hold(case.job, stored, 9, true).unwrap();
        for _ in 0..9 {
            let x = case.matrix(50, 1);
            let backwards = |row: usize| (0..50).rev().map(|at| a[(row, at)] * x[at]).sum::<f64>();
            let original = |y: &mut [f64]| (0..30).for_each(|row| y[row] = backwards(row));
            assert!(
                !held.multiply(case.job, (stored, false), x.as_slice(), &original, &mut y).unwrap()
            );
            assert!((0..30).all(|row| y[row] == backwards(row)));
        }
    });
}

#[test]
fn a_product_that_is_exact_in_any_order_settles_nothing() {
    on_cpu(12, |case| {
        let (m, n) = (case.size(40..=300), case.size(40..=300));
        let (a, mut y) = (case.matrix(m, n).map(|value| (9.0 * value).round()), vec![0.0; m]);
        let stored = Stored::Dense(source(&a));
        let mut held = hold(case.job, stored, 9, true).unwrap();
        for step in 0..9 {
            let x = case.matrix(n, 1).map(|value| if step < 2 { 1.0 } else { value });
            let original = |y: &mut [f64]| {
                let [a, x] =
                    [&a, &x].map(|v| (View::new(v.as_slice(), v.nrows(), v.ncols()), false));
                Cpu(case.job).gemm(1.0, a, x, 0.0, ViewMut::new(y, m, 1)).unwrap();
            };
            held.multiply(case.job, (stored, false), x.as_slice(), &original, &mut y).unwrap();
            let mut expected = vec![0.0; m];
            original(&mut expected);
            assert_eq!(y, expected);
        }
    });
}
