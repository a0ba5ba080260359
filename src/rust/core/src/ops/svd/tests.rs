use super::Svd;
use crate::backend::spectra::singular;
use crate::backend::{Cpu, Staging};
use crate::ops::operation::Operation;
use crate::ops::spectral::REDONE;
use crate::ops::testing::{
    Case, Plain, assert_close, assert_orthonormal, case, everywhere, last, on_roomy_device, plain,
    source,
};
use crate::runtime::Preference;
use std::sync::atomic::Ordering::Relaxed;

/// The values as a column, then the left and the right vectors.
fn decompose(case: &Case, svd: Svd) -> [Plain; 3] {
    let found = svd.run(case.job).unwrap();
    let [u, v] = found.vectors.map(|side| case.values(&side));
    [Plain::from_vec(found.values.len(), 1, found.values), u, v]
}

fn thin(x: &Plain, is_small: bool) -> Svd<'_> {
    let wanted = [x.nrows().min(x.ncols()); 2];
    Svd { x: source(x), wanted, single: false, resident: false, is_small, least_factored: 0 }
}

fn assert_decomposes(x: &Plain, [d, u, v]: &[Plain; 3], tolerance: f64) {
    assert!(d.as_slice().is_sorted_by(|a, b| a >= b) && d.min() >= 0.0);
    assert_orthonormal(u, tolerance);
    assert_orthonormal(v, tolerance);
    let [u, v] = [u, v].map(|side| side.columns(0, d.len()));
    let (product, size) =
        (u * Plain::from_diagonal(&d.column(0)) * v.transpose(), x.amax().max(1e-300));
    assert_close(&(product / size), &(x / size), tolerance);
}

/// What LAPACK gives for the whole matrix.
fn by_lapack(case: &Case, x: &Plain) -> [Plain; 3] {
    let order = x.nrows().min(x.ncols());
    let copy = Cpu(case.job).copy(source(x)).unwrap();
    let found = singular(case.job, copy, [order; 2]).unwrap().unwrap();
    [Plain::from_vec(order, 1, found.values), plain(&found.u), plain(&found.vt).transpose()]
}

#[test]
fn a_divided_band_gives_lapacks_signs_whatever_is_deflated() {
    on_roomy_device(36, |case| {
        let order = case.size(20..=115);
        let edge = 11 * order / 6;
        let rows = [order, order + 1, edge - 1, edge, 3 * order][case.size(0..=4)];
        let (x, kind) = (case.matrix(rows, order), case.size(0..=4));
        let x = Plain::from_fn(rows, order, |i, j| match kind {
            0 => x[(i, j)],
            1 => x[(i, j)] * 0.95f64.powi(j as i32),
            2 => x[(i, j)] + 5.0 * x[(i, 0)] * x[(0, j)],
            3 => x[(i, j)] * f64::from(i == j || (i + 1 == j && x[(i, j)] < 0.95)),
            _ => x[(i, j)] * f64::from(i == j),
        });
        let x = if case.flag() { x.transpose() } else { x };
        let (found, [d, u, v]) = (decompose(case, thin(&x, false)), by_lapack(case, &x));
        assert_decomposes(&x, &found, 2e-13);
        assert_close(&found[0], &d, 1e-14);
        let sound = d.iter().filter(|&&value| value > 1e-7).count();
        let agrees = |k: usize, [_, left, right]: &[Plain; 3]| {
            left.column(k).dot(&u.column(k)).min(right.column(k).dot(&v.column(k))) > 0.999
        };
        // A sign may differ only if LAPACK's own turns on the last digits.
        let nudged = || {
            let noise = case.matrix(x.nrows(), x.ncols());
            by_lapack(case, &x.zip_map(&noise, |x, by| x * (1.0 + by.signum() * f64::EPSILON)))
        };
        for k in (0..sound).filter(|&k| !agrees(k, &found)) {
            assert!((0..100).any(|_| !agrees(k, &nudged())), "kind {kind}, {:?}, {k}", x.shape());
        }
    });
}

#[test]
fn a_divided_band_keeps_equal_and_zero_values_apart() {
    on_roomy_device(20, |case| {
        let (rows, cols, kind) = (case.size(26..=120), case.size(26..=120), case.size(0..=3));
        let x = match kind {
            0 => case.matrix(rows, 3) * case.matrix(3, cols),
            1 => Plain::from_fn(rows, cols, |i, j| f64::from(i / 5 == j / 5)),
            2 => Plain::identity(rows, cols) + case.matrix(rows, cols) * 1e-15,
            _ => Plain::zeros(rows, cols),
        };
        assert_decomposes(&x, &decompose(case, thin(&x, false)), 2e-13);
    });
}

#[test]
fn any_shape_gives_lapacks_vectors_and_signs_at_once_and_in_tiles() {
    let tiled = everywhere(80, 5000, |case| {
        let (order, is_small) = (case.size(1..=6), case.flag());
        let x = case.matrix(case.size(order..=200), order);
        let x = if case.flag() { x.transpose() } else { x };
        let wanted = [(); 2].map(|()| case.size(0..=order));
        let found = decompose(case, Svd { wanted, resident: case.flag(), ..thin(&x, is_small) });
        let [d, u, v] = by_lapack(case, &x);
        assert_close(&found[0], &d, 1e-13);
        assert_close(&found[1], &u.columns(0, wanted[0]).into_owned(), 1e-9);
        assert_close(&found[2], &v.columns(0, wanted[1]).into_owned(), 1e-9);
    });
    assert!(tiled > 20, "{tiled}");
}

#[test]
fn whole_bases_are_orthonormal_in_either_precision() {
    everywhere(60, 1 << 17, |case| {
        let (x, single) = (case.matrix(case.size(1..=25), case.size(1..=25)), case.flag());
        let svd = Svd {
            wanted: x.shape().into(),
            single,
            resident: case.flag(),
            ..thin(&x, case.flag())
        };
        assert_decomposes(&x, &decompose(case, svd), if single { 1e-5 } else { 1e-13 });
    });
}

#[test]
fn tiny_and_zero_singular_values_keep_lapacks_accuracy() {
    everywhere(60, 1 << 17, |case| {
        let (rows, order) = (case.size(20..=50), case.size(2..=20));
        let [_, u, v] = by_lapack(case, &case.matrix(rows, order));
        let (rank, fall) = (case.size(0..=order), 10f64.powf(-2.0 * case.uniform()));
        let d = Plain::from_fn(order, 1, |k, _| if k < rank { fall.powi(k as i32) } else { 0.0 });
        let x = u * Plain::from_diagonal(&d.column(0)) * v.transpose();
        let found = decompose(case, thin(&x, false));
        assert_decomposes(&x, &found, 2e-13);
        assert_close(&found[0], &d, 1e-14);
    });
}

#[test]
fn extreme_values_and_a_failure_to_converge_go_to_the_cpu() {
    for (size, diverges) in [(1e-200, false), (1e200, false), (1.0, true)] {
        case(Preference::Gpu, 1 << 16, 0, |case| {
            case.device.diverges.store(diverges, Relaxed);
            let x = case.matrix(12, 9) * size;
            assert_decomposes(&x, &decompose(case, Svd { single: true, ..thin(&x, false) }), 1e-13);
            assert_eq!(last().note, Some(REDONE));
        });
    }
}
