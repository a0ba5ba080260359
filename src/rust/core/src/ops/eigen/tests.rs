use super::{Eigen, asymmetry};
use crate::ops::operation::Operation;
use crate::ops::spectral::REDONE;
use crate::ops::testing::{
    Case, Plain, assert_close, assert_orthonormal, case, everywhere, last, on_cpu, on_roomy_device,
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
        let [values, vectors] = decompose(case, &a, false, single, is_small);
        assert_close(&values, &found[0], tolerance);
        assert_eq!(vectors.ncols(), 0);
    });
}

#[test]
fn divided_bands_keep_tied_clustered_and_graded_values_apart() {
    on_roomy_device(28, |case| {
        let n = case.size(26..=130);
        let (x, kind) = (case.matrix(n, n), case.size(0..=6));
        let a = match kind {
            0 => x.columns(0, 3) * x.columns(0, 3).transpose(),
            1 => Plain::from_fn(n, n, |i, j| f64::from(i / 7 == j / 7)),
            // Wilkinson's matrices, glued together.
            2 => Plain::from_fn(n, n, |i, j| match i.wrapping_sub(j) {
                0 => (i % 21).abs_diff(10) as f64,
                1 if i % 21 == 0 => 1e-9,
                gap => f64::from(gap == 1),
            }),
            3 => Plain::from_fn(n, n, |i, j| x[(i, j)] * 0.3f64.powi((i + j) as i32)),
            4 => Plain::identity(n, n) + x * 1e-14,
            5 => Plain::from_fn(n, n, |i, j| (-(i.abs_diff(j).pow(2) as f64) / 200.0).exp()),
            _ => case.integers(n, n),
        };
        let found = decompose(case, &a, true, false, false);
        assert_eq!(last().note, None);
        assert_decomposes(&a, &found, 2e-13);
    });
}

/// LAPACK itself turns a few vectors when the last digit of its input changes.
#[test]
fn nearly_all_signs_are_lapacks() {
    let counts = std::cell::Cell::new([0, 0]);
    on_roomy_device(12, |case| {
        let n = case.size(2..=120);
        let a = case.matrix(n, n);
        let [ours, theirs] = [false, true].map(|small| decompose(case, &a, true, false, small));
        let cosines = ours[1].tr_mul(&theirs[1]).diagonal();
        assert!(cosines.iter().all(|cosine| cosine.abs() > 1.0 - 1e-9));
        let [all, turned] = counts.get();
        counts.set([all + n, turned + cosines.iter().filter(|&&cosine| cosine < 0.0).count()]);
    });
    let [all, turned] = counts.get();
    assert!(turned < all / 12, "{turned} of {all}");
}

#[test]
fn mirrored_values_of_a_vector_do_not_leave_its_sign_to_rounding() {
    on_roomy_device(1, |case| {
        let a = Plain::from_fn(40, 40, |i, j| f64::from(i.abs_diff(j) == 1));
        let [plain, scaled] = [1.0, 0.3].map(|by| decompose(case, &(&a * by), true, false, false));
        assert_close(&plain[1], &scaled[1], 1e-10);
    });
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
