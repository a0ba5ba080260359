use super::mutual_information;
use crate::ops::testing::{Plain, assert_close, everywhere, plain, source};

/// Each row's weight in each bin, for plain bins or for linear splines, which are tents.
fn weights(column: &[f64], bins: usize, order: usize) -> Plain {
    let (low, high) = column.iter().fold((9.0f64, -9.0f64), |(l, h), &v| (l.min(v), h.max(v)));
    Plain::from_fn(column.len(), bins, |row, bin| {
        let z = (column[row] - low) / (high - low) * (bins + 1 - order) as f64;
        match order {
            1 => f64::from((z as usize).min(bins - 1) == bin),
            _ => (1.0 - (z - bin as f64).abs()).max(0.0),
        }
    })
}

#[test]
fn strips_give_the_information_of_the_joint_table() {
    everywhere(20, 6000, |case| {
        let (n, bins, order) = (case.size(10..=25), case.size(2..=4), case.size(1..=2));
        let (x, y) = (case.matrix(n, case.size(1..=3)), case.matrix(n, case.size(1..=15)));
        let expected = Plain::from_fn(x.ncols(), y.ncols(), |i, j| {
            let [a, b] =
                [x.column(i), y.column(j)].map(|column| weights(column.as_slice(), bins, order));
            let joint = a.tr_mul(&b) / n as f64;
            let apart = joint.column_sum() * joint.row_sum();
            joint.zip_map(&apart, |p, q| if p > 0.0 { p * (p / q).log2() } else { 0.0 }).sum()
        });
        let found =
            mutual_information(case.job, source(&x), Some(source(&y)), bins, order).unwrap();
        assert_close(&plain(&found), &expected, 1e-12);
    });
}
