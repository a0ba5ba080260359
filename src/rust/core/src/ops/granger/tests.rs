use super::granger;
use crate::ops::testing::{Plain, assert_close, everywhere, naive_fit, plain, source};

#[test]
fn strips_give_the_f_statistic_of_two_regressions() {
    everywhere(20, 6000, |case| {
        let (lag, rows) = (case.size(1..=3), case.size(15..=25));
        let (effects, causes) =
            (case.matrix(rows + lag, case.size(1..=4)), case.matrix(rows + lag, case.size(1..=15)));
        let expected = Plain::from_fn(effects.ncols(), causes.ncols(), |i, j| {
            let y = effects.view((lag, i), (rows, 1)).into_owned();
            let squares = |width: usize| {
                let x = Plain::from_fn(rows, 1 + width, |row, col| match col {
                    _ if col == width => 1.0,
                    _ if col < lag => effects[(row + col, i)],
                    _ => causes[(row + col - lag, j)],
                });
                (&y - &x * naive_fit(&x, &y)).map(|residual| residual * residual).sum()
            };
            (squares(lag) / squares(2 * lag) - 1.0) * (rows - 2 * lag - 1) as f64 / lag as f64
        });
        let found = granger(case.job, source(&effects), source(&causes), lag).unwrap();
        assert_close(&plain(&found), &expected, 1e-9);
    });
}
