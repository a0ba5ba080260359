use super::{Measure, Metric, bands, dist, pair_count, square};
use crate::backend::Staging;
use crate::backend::test_device::{TestDevice, exposed};
use crate::data::Target;
use crate::ops::testing::{Plain, assert_close, case, on_cpu, plain, source};
use crate::runtime::Preference;
use gpurs_array::{NA, Named, ViewMut};

/// The distance of two rows, by the definitions of R's `dist`.
fn naive(x: &Plain, i: usize, j: usize, metric: Metric, power: f64) -> f64 {
    let both = (0..x.ncols()).map(|k| (x[(i, k)], x[(j, k)])).filter(|(a, b)| !(a - b).is_nan());
    let both: Vec<_> =
        both.filter(|&pair| metric != Metric::Canberra || pair != (0.0, 0.0)).collect();
    let sum = |term: &dyn Fn(f64, f64) -> f64| both.iter().map(|&(a, b)| term(a, b)).sum::<f64>();
    let whole = |term: &dyn Fn(f64, f64) -> f64| sum(term) / (both.len() as f64 / x.ncols() as f64);
    match metric {
        _ if both.is_empty() => NA,
        Metric::Euclidean => whole(&|a, b| (a - b) * (a - b)).sqrt(),
        Metric::Maximum => both.iter().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max),
        Metric::Manhattan => whole(&|a, b| (a - b).abs()),
        Metric::Canberra => whole(&|a, b| (a - b).abs() / (a.abs() + b.abs())),
        Metric::Binary => {
            let either = sum(&|a, b| f64::from(a != 0.0 || b != 0.0));
            sum(&|a, b| f64::from((a != 0.0) != (b != 0.0))) / either.max(1.0)
        }
        Metric::Minkowski => whole(&|a, b| (a - b).abs().powf(power)).powf(1.0 / power),
    }
}

fn pairs(rows: std::ops::Range<usize>, n: usize) -> impl Iterator<Item = (usize, usize)> {
    rows.flat_map(move |i| (i + 1..n).map(move |j| (i, j)))
}

#[test]
fn tiles_and_bands_give_every_metric_of_its_definition() {
    on_cpu(40, |case| {
        // The longest are shared among threads.
        let n = if case.uniform() < 0.15 { 260 } else { case.size(0..=30) };
        let (mut x, metric) = (case.integers(n, case.size(1..=5)), Metric::ALL[case.size(0..=5)]);
        if case.flag() {
            x.apply(|value| *value = if case.uniform() < 0.2 { NA } else { *value });
        }
        let measure = Measure::new(case.job, metric, 2.5, &source(&x)).unwrap();
        let expected = pairs(0..n, n).map(|(i, j)| naive(&x, i, j, metric, 2.5));
        let found = dist(case.job, source(&x), measure, false).unwrap();
        assert_close(&plain(&found), &Plain::from_iterator(pair_count(n), 1, expected), 1e-14);
    });
}

#[test]
fn bands_of_a_device_deliver_each_pair_to_its_place() {
    for seed in 0..60 {
        case(Preference::Gpu, 1000, seed, |case| {
            let (n, device) = (case.size(0..=60), TestDevice::<f64>::new(case.job));
            let (label, mut found) = (|(i, j)| (100 * i + j) as f64, vec![NA; pair_count(n)]);
            let measured = bands::to_host(
                &device,
                n,
                |band, out| {
                    let labels: Vec<f64> = pairs(band.clone(), n).map(label).collect();
                    exposed(out).column_mut(0).copy_from_slice(&labels);
                    Ok(())
                },
                |(), from, to| device.store(from, Target::Host(to)),
                ViewMut::new(&mut found, pair_count(n), 1),
            );
            measured.unwrap();
            assert_eq!(found, pairs(0..n, n).map(label).collect::<Vec<_>>());
        });
    }
}

#[test]
fn a_square_has_each_distance_on_both_sides() {
    on_cpu(20, |case| {
        let n = case.size(0..=200);
        let values = case.matrix(pair_count(n), 1);
        let (mut expected, mut next) = (Plain::zeros(n, n), values.iter());
        for (col, row) in (0..n).flat_map(|col| (col + 1..n).map(move |row| (col, row))) {
            expected[(row, col)] = *next.next().unwrap();
        }
        let found = square(case.job, values.as_slice(), n).unwrap();
        assert_eq!(plain(&found), &expected + expected.transpose());
    });
}

#[test]
fn wide_points_have_the_same_distances_a_run_of_coordinates_at_a_time() {
    on_cpu(12, |case| {
        let n = if case.flag() { case.size(2..=12) } else { case.size(60..=80) };
        let (mut x, metric) = (case.matrix(n, case.size(120..=140)), Metric::ALL[case.size(0..=5)]);
        x[0] = if case.flag() { NA } else { 0.0 };
        let measure = Measure::new(case.job, metric, 2.5, &source(&x)).unwrap();
        let [whole, by_runs] = [false, true].map(|is_wide| {
            let mut out = vec![NA; pair_count(n)];
            super::cpu::in_bands::<f64, f64>(case.job, source(&x), measure, is_wide, &mut out)
                .unwrap();
            out
        });
        assert_eq!(whole, by_runs);
    });
}
