use super::bind;
use super::cellwise::off_diagonal;
use crate::data::Array;
use crate::ops::testing::{Plain, case, on_cpu, source};
use crate::runtime::Preference;

#[test]
fn parts_from_the_host_and_from_the_device_are_bound_in_order() {
    for seed in 0..20 {
        case(Preference::Gpu, 1 << 16, seed, |case| {
            let (x, by_rows) = (case.matrix(9, 7), case.flag());
            let (kept, cut) = (case.on_device(&x), case.size(1..=6));
            let (here, there) = (source(&x), source(&x).preferring(Some(&kept)));
            let parts = match by_rows {
                true => [there.row_range(0..cut), here.row_range(cut..9)],
                false => [here.col_range(0..cut), there.col_range(cut..7)],
            };
            let bound = bind(case.job, &parts, by_rows).unwrap().unwrap();
            assert_eq!(case.values(&Array::Resident(bound)), x);
        });
    }
}

#[test]
fn one_odd_cell_anywhere_off_the_diagonal_is_seen() {
    on_cpu(200, |case| {
        let (rows, cols) = (case.size(3..=12), case.size(1..=12));
        let mut x = Plain::from_fn(rows, cols, |i, j| if i == j { case.uniform() } else { 0.0 });
        let value = |x: &Plain| off_diagonal(case.job, source(x).host_view().unwrap()).unwrap();
        assert_eq!(value(&x), Some(0.0));
        let (row, col) = (case.size(0..=rows - 1), case.size(0..=cols - 1));
        x[(row, col)] = -0.0;
        assert_eq!(value(&x).is_some(), row == col);
    });
}
