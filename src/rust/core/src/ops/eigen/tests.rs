use super::{Eigen, asymmetry};
use crate::ops::operation::Operation;
use crate::ops::spectral::REDONE;
use crate::ops::testing::{
    Case, Plain, assert_close, assert_orthonormal, case, everywhere, is_oriented, last, on_cpu,
    source,
};
use crate::runtime::Preference;
use std::sync::atomic::Ordering::Relaxed;

fn decompose(case: &Case, a: &Plain, vectors: bool, single: bool, is_small: bool) -> [Plain; 2] {
    let eigen = Eigen { a: source(a), vectors, single, resident: case.flag(), is_small };
    let found = eigen.run(case.job).unwrap();
    [Plain::from_vec(a.nrows(), 1, found.values), case.values(&found.vectors)]
}

fn assert_decomposes(lower: &Plain, [values, vectors]: &[Plain; 2], tolerance: f64) {
    let mut a = lower.clone();
    a.fill_upper_triangle_with_lower_triangle();
    assert!(values.as_slice().is_sorted_by(|a, b| a >= b));
    assert_orthonormal(vectors, tolerance);
    let scaled = vectors * Plain::from_diagonal(&values.column(0));
    assert_close(&(&a * vectors / a.amax()), &(scaled / a.amax()), tolerance);
}

#[test]
fn the_lower_triangle_is_decomposed_in_falling_order() {
    everywhere(60, 1 << 16, |case| {
        let (n, single, is_small) = (case.size(1..=25), case.flag(), case.flag());
        let (a, tolerance) = (case.matrix(n, n), if single { 1e-5 } else { 1e-12 });
        let found = decompose(case, &a, true, single, is_small);
        assert_decomposes(&a, &found, tolerance);
        assert!(is_small || is_oriented(&found[1]));
        let [values, vectors] = decompose(case, &a, false, single, is_small);
        assert_close(&values, &found[0], tolerance);
        assert_eq!(vectors.ncols(), 0);
    });
}

#[test]
fn mirrored_values_of_a_vector_do_not_leave_its_sign_to_rounding() {
    let a = Plain::from_fn(24, 24, |i, j| 0.8f64.powi(i.abs_diff(j) as i32));
    let [double, single] =
        [(Preference::Cpu, false), (Preference::Gpu, true)].map(|(device, single)| {
            case(device, 1 << 16, 0, |case| decompose(case, &a, true, single, false))
        });
    assert_close(&single[1], &double[1], 1e-3);
}

#[test]
fn extreme_values_and_a_failure_to_converge_go_to_the_cpu() {
    for (size, diverges) in [(1e-200, false), (1e200, false), (1.0, true)] {
        case(Preference::Gpu, 1 << 16, 0, |case| {
            case.device.diverges.store(diverges, Relaxed);
            let a = case.matrix(9, 9) * size;
            assert_decomposes(&a, &decompose(case, &a, true, true, false), 1e-12);
            assert_eq!(last().note, Some(REDONE));
        });
    }
}

#[test]
fn asymmetry_is_summed_over_the_cells_that_differ() {
    on_cpu(30, |case| {
        let n = case.size(1..=100);
        let a = case.integers(n, n);
        let gaps = (&a - a.transpose()).abs();
        let differs = gaps.map(|gap| f64::from(gap > 0.0));
        let expected = [differs.sum(), gaps.sum(), a.abs().dot(&differs)];
        assert_eq!(asymmetry(case.job, source(&a)).unwrap(), expected);
    });
}
