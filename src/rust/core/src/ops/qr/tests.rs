use super::{Action, Leverages, Stored, System, apply, fit, pseudo_inverse, reduce};
use crate::backend::TOO_HARD_FOR_SINGLE;
use crate::ops::operation::Operation;
use crate::ops::testing::{
    Case, Plain, assert_close, case, everywhere, last, naive_fit, plain, source,
};
use crate::runtime::Preference;
use gpurs_array::NA;

/// LINPACK's QR, a column at a time: the packed factor, the order of the columns, the rank, and the
/// effects of `y`.
fn naive_qr(x: &Plain, y: &Plain) -> (Plain, Vec<u32>, usize, Plain) {
    let ((n, p), mut a, mut effects) = (x.shape(), x.clone(), y.clone());
    let length = |column: nalgebra::DVector<f64>| column.dot(&column).sqrt();
    let (mut order, mut rank): (Vec<u32>, usize) = ((0..p as u32).collect(), p);
    for k in 0..n.min(p) {
        let rest = |a: &Plain| length(a.view_range(k.., k).into_owned());
        while k < rank && rest(&a) < 1e-7 * length(x.column(order[k] as usize).into_owned()) {
            (k + 1..p).for_each(|col| a.swap_columns(col - 1, col));
            order[k..].rotate_left(1);
            rank -= 1;
        }
        if k + 1 == n || k >= rank {
            break;
        }
        let signed = rest(&a).copysign(a[(k, k)]);
        let mut v = a.view_range(k.., k) / signed;
        v[0] += 1.0;
        for mut part in [a.view_range_mut(k.., k + 1..), effects.view_range_mut(k.., ..)] {
            let along = v.tr_mul(&part) / v[0];
            part -= &v * along;
        }
        a.view_range_mut(k.., k).copy_from(&v);
        a[(k, k)] = -signed;
    }
    (a, order, rank.min(n), effects)
}

fn check_fit(case: &Case, x: &Plain, y: &Plain) {
    let (solution, details) =
        fit(case.job, System { x: source(x), y: source(y) }, 1e-7, false).unwrap();
    let (packed, order, rank, effects) = naive_qr(x, y);
    assert_eq!((&solution.factors.pivot, solution.factors.rank), (&order, rank));
    // Beyond the rank, columns hold rounding noise.
    assert_close(
        &plain(&details.qr).columns(0, rank).into(),
        &packed.columns(0, rank).into(),
        1e-9,
    );
    assert_close(&plain(&details.effects), &effects, 1e-9);
    let kept = Plain::from_fn(x.nrows(), rank, |row, col| x[(row, order[col] as usize)]);
    let (estimates, mut expected) = (naive_fit(&kept, y), Plain::repeat(x.ncols(), y.ncols(), NA));
    (0..rank).for_each(|k| expected.set_row(order[k] as usize, &estimates.row(k)));
    assert_close(&plain(&solution.coefficients), &expected, 1e-7);
    assert_close(&plain(&details.residuals), &(y - kept * estimates), 1e-7);
}

#[test]
fn fits_in_tiles_have_the_reflections_pivots_and_effects_of_linpack() {
    let tiled = everywhere(80, 5000, |case| {
        let (n, p) = (case.size(40..=400), case.size(1..=6));
        let (mut x, y) = (case.matrix(n, p), case.matrix(n, case.size(0..=2)));
        if p > 2 && case.flag() {
            let combined = x.column(0) * 2.0 - x.column(1);
            x.set_column(case.size(2..=p - 1), &combined);
        }
        check_fit(case, &x, &y);
    });
    assert!(tiled > 40, "{tiled}");
}

#[test]
fn halved_factorisations_of_any_shape_are_those_of_linpack() {
    everywhere(40, 1 << 18, |case| {
        let n = case.size(1..=45);
        check_fit(case, &case.matrix(n, case.size(1..=45)), &case.matrix(n, case.size(0..=9)));
    });
}

#[test]
fn the_triangle_of_weighted_rows_has_their_cross_products() {
    everywhere(40, 2048, |case| {
        let most = if case.size(0..=3) == 0 { 40_000 } else { 200 };
        let (n, p) = (case.size(1..=most), case.size(1..=6));
        let (all, roots) = (case.matrix(n, p + 1), case.matrix(n, 1));
        let scaled = source(&all).scaled(roots.as_slice());
        let system = System { x: scaled.col_range(0..p), y: scaled.col_range(p..p + 1) };
        let r = plain(&reduce(case.job, system).unwrap());
        let weighted = Plain::from_fn(n, p + 1, |row, col| roots[row] * all[(row, col)]);
        assert_eq!(r, r.upper_triangle());
        assert_close(&r.tr_mul(&r), &weighted.tr_mul(&weighted), 1e-12);
    });
}

#[test]
fn float32_fits_are_refined_or_done_again_in_float64() {
    for (seed, spread) in (0..20).zip([1.0, 1e-5].into_iter().cycle()) {
        case(Preference::Gpu, 1 << 14, seed, |case| {
            let (mut x, y) = (case.matrix(150, 4), case.matrix(150, 2));
            let near = x.column(0) + x.column(3) * spread;
            x.set_column(3, &near);
            let (_, details) =
                fit(case.job, System { x: source(&x), y: source(&y) }, 1e-7, true).unwrap();
            assert_eq!(last().note == Some(TOO_HARD_FOR_SINGLE), spread < 1.0);
            assert_close(
                &plain(&details.residuals),
                &(&y - &x * naive_fit(&x, &y)),
                1e-11 / spread,
            );
        });
    }
}

#[test]
fn the_pseudo_inverse_is_that_of_the_normal_equations() {
    everywhere(30, 1 << 16, |case| {
        let (n, single) = (case.size(25..=40), case.flag());
        let x = case.matrix(n, case.size(1..=15));
        let found = pseudo_inverse(case.job, source(&x), 1e-7, single, case.flag()).unwrap();
        let expected = naive_fit(&x, &Plain::identity(n, n));
        assert_close(&case.values(&found), &expected, if single { 1e-4 } else { 1e-11 });
    });
}

#[test]
fn a_stored_q_acts_as_the_product_of_its_reflections() {
    everywhere(80, 1 << 16, |case| {
        let (n, p) = (case.size(1..=40), case.size(1..=12));
        let (packed, rank) = (case.matrix(n, p), case.size(1..=n.min(p)));
        let (mut q, mut qraux) = (Plain::identity(n, n), vec![0.0; p]);
        for col in (0..rank).filter(|_| case.uniform() < 0.8) {
            // The first value makes the reflection orthogonal.
            let mut u = Plain::from_fn(n, 1, |row, _| f64::from(row > col) * packed[(row, col)]);
            qraux[col] = 1.0 + (1.0 - u.dot(&u) / 64.0).sqrt();
            u /= 8.0;
            u[col] = qraux[col];
            if col + 1 < n {
                q = &q - &q * &u * u.transpose() / qraux[col];
            }
        }
        let (packed, y) = (packed / 8.0, case.matrix(n, case.size(1..=6)));
        let (stored, span) = (Stored::new(source(&packed), &qraux, rank), q.columns(0, rank));
        let projection = span * span.transpose();
        let act = |action, y: Option<&Plain>, cols| {
            apply(case.job, stored, action, y.map(source), cols).unwrap().map(|found| plain(&found))
        };
        for (action, expected) in [
            (Action::Multiply, &q * &y),
            (Action::MultiplyTransposed, q.tr_mul(&y)),
            (Action::Fit, &projection * &y),
            (Action::Residual, &y - &projection * &y),
        ] {
            assert_close(&act(action, Some(&y), y.ncols()).unwrap(), &expected, 1e-13);
        }
        assert_close(&act(Action::Multiply, None, rank).unwrap(), &span.into(), 1e-13);
        assert!(act(Action::Fit, Some(&(&y * NA)), y.ncols()).is_none());
        let diagonal = Plain::from_fn(n, 1, |row, _| projection[(row, row)]);
        for most_compact in [0, rank] {
            let found = Leverages { q: stored, most_compact }.run(case.job).unwrap();
            assert_close(&plain(&found), &diagonal, 1e-13);
        }
    });
}
