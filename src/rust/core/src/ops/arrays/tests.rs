use super::{Summary, Ties, order, permute, rank, select, summarise};
use crate::ops::testing::{on_cpu, source};

#[test]
fn a_permuted_array_has_each_value_in_its_place() {
    on_cpu(30, |case| {
        let shape = [case.size(1..=70), case.size(1..=70), case.size(1..=70)];
        let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let (order, strides) = (orders[case.size(0..=5)], [1, shape[0], shape[0] * shape[1]]);
        let x: Vec<usize> = (0..shape.iter().product()).collect();
        let mut found = x.clone();
        permute(case.job, &x, (&shape, &order), &mut found).unwrap();
        let along = |k: usize| (0..shape[order[k]]).map(move |place| place * strides[order[k]]);
        let within =
            |start: usize| along(1).flat_map(move |b| along(0).map(move |a| start + b + a));
        assert!(found.into_iter().eq(along(2).flat_map(within)));
    });
}

#[test]
fn order_ranks_and_order_statistics_are_those_of_a_stable_sort() {
    on_cpu(12, |case| {
        let (len, fineness) = (case.size(1..=90_000), [2.0, 1e3, 1e15][case.size(0..=2)]);
        let x: Vec<f64> =
            case.matrix(len, 1).iter().map(|x| (x * fineness).round() + 0.0).collect();
        let mut expected: Vec<usize> = (0..len).collect();
        expected.sort_by(|&a, &b| x[a].total_cmp(&x[b]));
        let (mut found, mut ranks) = (vec![0; len], vec![0.0; len]);
        order(case.job, &x, false, &mut found).unwrap();
        assert!(found.iter().map(|&place| place as usize - 1).eq(expected.iter().copied()));
        rank(case.job, &x, Ties::First, &mut ranks).unwrap();
        assert!(expected.iter().map(|&index| ranks[index] as usize).eq(1..=len));
        let places = [0, len / 3, len / 2, len - 1];
        assert_eq!(
            select(case.job, &x, &places).unwrap().unwrap(),
            places.map(|place| x[expected[place]])
        );
    });
}

#[test]
fn rows_are_summarised_as_the_columns_of_the_transpose() {
    on_cpu(10, |case| {
        let x = case.matrix(case.size(1..=400), case.size(2..=400));
        let (turned, mut found) = (x.transpose(), [vec![0.0; x.nrows()], vec![0.0; x.nrows()]]);
        for (x, out) in [(source(&x), true), (source(&turned), false)].into_iter().zip(&mut found) {
            summarise(case.job, x, (Summary::Greatest, false), out).unwrap();
        }
        assert_eq!(found[0], found[1]);
        assert!(x.row_iter().map(|row| row.max()).eq(found[0].iter().copied()));
    });
}
