use super::{is_finite, moments, scale};
use crate::ops::testing::{Plain, assert_close, case, on_cpu, source};
use crate::runtime::Preference;
use gpurs_array::NA;

#[test]
fn moments_leave_out_missing_values() {
    on_cpu(30, |case| {
        let rows = if case.flag() { case.size(2..=40) } else { case.size(32_760..=66_000) };
        let mut x = case.matrix(rows, 2).add_scalar(1e6);
        x[(case.size(0..=rows - 1), 1)] = NA;
        assert!(!is_finite(case.job, source(&x)).unwrap());
        for (found, column) in
            moments(case.job, source(&x), None).unwrap().iter().zip(x.column_iter())
        {
            let known: Vec<f64> = column.iter().filter(|v| !v.is_nan()).map(|v| v - 1e6).collect();
            let known = Plain::from_vec(known.len(), 1, known);
            assert_eq!(found.count, known.len() as f64);
            assert_eq!([found.least - 1e6, found.greatest - 1e6], [known.min(), known.max()]);
            assert!((found.centre - 1e6 - known.mean()).abs() < 2e-10);
            assert!(
                (found.squares - known.add_scalar(-known.mean()).map(|v| v * v).sum()).abs() < 1e-8
            );
        }
    });
}

#[test]
fn the_mean_of_a_constant_column_is_its_value() {
    on_cpu(40, |case| {
        let x = Plain::repeat(case.size(1..=70_000), 1, case.uniform());
        let found = moments(case.job, source(&x), None).unwrap()[0];
        assert_eq!((found.centre, found.squares), (x[0], 0.0));
    });
}

#[test]
fn a_standardised_source_is_the_same_from_the_host_and_from_the_device() {
    for (seed, device) in (0..40).zip([Preference::Cpu, Preference::Gpu].into_iter().cycle()) {
        case(device, 1 << 16, seed, |case| {
            let (x, picked) = (case.matrix(case.size(1..=300), 4), [3, 0, 3]);
            let (kept, pairs) =
                (case.on_device(&x), [(); 4].map(|()| [case.uniform(), case.uniform()]));
            let expected = Plain::from_fn(x.nrows(), 3, |row, col| {
                let col = picked[col] as usize;
                (x[(row, col)] - pairs[col][0]) / pairs[col][1]
            });
            let data = source(&x).preferring(case.flag().then_some(&kept)).standardised(&pairs);
            let found = scale(case.job, data.with_cols(&picked), case.flag()).unwrap();
            assert_close(&case.values(&found), &expected, 0.0);
        });
    }
}
