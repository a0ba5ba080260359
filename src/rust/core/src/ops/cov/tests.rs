use super::{Columns, Method, Request, cov};
use crate::ops::ranks::mean_ranks;
use crate::ops::testing::{Plain, assert_close, everywhere, on_cpu, plain, source};
use gpurs_array::NA;

#[test]
fn each_pair_uses_the_rows_that_it_has() {
    everywhere(40, 1 << 14, |case| {
        let rows = case.size(1..=20);
        let with_gaps =
            |cols| case.integers(rows, cols).map(|v| if case.uniform() < 0.3 { NA } else { v });
        let (x, y) = (with_gaps(5), case.flag().then(|| with_gaps(3)));
        let right = y.as_ref().unwrap_or(&x);
        let expected = Plain::from_fn(5, right.ncols(), |i, j| {
            let shared: Vec<usize> =
                (0..rows).filter(|&k| !(x[(k, i)] + right[(k, j)]).is_nan()).collect();
            let [a, b] = [x.column(i), right.column(j)].map(|column| column.select_rows(&shared));
            let count = shared.len() as f64;
            if count < 2.0 { NA } else { (a.dot(&b) - a.sum() * b.sum() / count) / (count - 1.0) }
        });
        let columns = Columns::new(case.job, source(&x), y.as_ref().map(source)).unwrap();
        let found = columns.pairwise_by_products(case.job, false).unwrap();
        assert_close(&plain(&found), &expected, 1e-12);
        assert_close(
            &case.values(&columns.by_loops(case.job, true, false).unwrap()),
            &expected,
            1e-14,
        );
    });
}

#[test]
fn ranks_and_concordant_pairs_are_counted_exactly() {
    on_cpu(30, |case| {
        let rows = case.size(2..=40);
        let mut x = case.integers(rows, 4);
        x.column_mut(2).fill(1.0);
        let order = |k, l, col| (x[(k, col)] - x[(l, col)]).clamp(-1.0, 1.0);
        let ranks = Plain::from_fn(rows, 4, |k, col| {
            (0..rows).map(|l| order(k, l, col) + 1.0).sum::<f64>() / 2.0 + 0.5
        });
        assert_eq!(plain(&mean_ranks(case.job, source(&x)).unwrap()), ranks);
        let expected = Plain::from_fn(4, 4, |i, j| {
            Plain::from_fn(rows, rows, |k, l| order(k, l, i) * order(k, l, j)).sum()
        });
        let request = Request {
            x: source(&x),
            y: None,
            method: Method::Kendall,
            pairwise: false,
            single: false,
        };
        assert_eq!(case.values(&cov(case.job, request, false).unwrap().values), expected);
    });
}

#[test]
fn loops_and_products_agree_across_tiles_and_runs() {
    everywhere(12, 1 << 15, |case| {
        let rows = case.size(2..=600);
        let x = case.matrix(rows, case.size(1..=19)).add_scalar(1e3);
        let y = case.flag().then(|| case.matrix(rows, case.size(1..=19)));
        let columns = Columns::new(case.job, source(&x), y.as_ref().map(source)).unwrap();
        let root = (rows as f64 - 1.0).sqrt();
        let rounded = columns.products(case.job, |of| [of.centre, root], false, false).unwrap();
        let exact = columns.by_loops(case.job, case.flag(), false).unwrap();
        assert_close(&case.values(&exact), &case.values(&rounded), 1e-14);
    });
}
