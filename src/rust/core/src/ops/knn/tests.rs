use super::{Knn, Nearness, points_of};
use crate::ops::nearest::{self, Key, Points};
use crate::ops::testing::{on_cpu, source};

#[test]
fn blocks_and_trees_find_what_sorting_all_distances_does() {
    on_cpu(40, |case| {
        let (n, p, others) = (case.size(12..=300), case.size(1..=10), case.size(0..=1) * 150);
        let x = if case.flag() { case.integers(n + others, p) } else { case.matrix(n + others, p) };
        let (job, k, first_query) = (case.job, case.size(1..=11), if others > 0 { n } else { 0 });
        let all = points_of(job, source(&x), None, Nearness::Euclidean).unwrap();
        let points = Points { candidates: n, k, ..Points::new(all.source(), Key::Euclidean) };
        let most = if case.flag() { usize::MAX } else { case.size(10..=300) };
        let found = Knn { points, first_query }
            .in_blocks(job, &|points, asked| nearest::cpu::search(job, points, asked), most)
            .unwrap();
        assert_eq!(found.len(), k * (n + others - first_query));
        for (list, query) in found.chunks(k).zip(first_query..) {
            let squares = |row: usize| {
                (0..p).map(|col| (x[(query, col)] - x[(row, col)]).powi(2)).sum::<f64>()
            };
            let mut expected: Vec<_> = (0..n)
                .filter(|&row| row != query)
                .map(|row| (squares(row).sqrt(), row as u32))
                .collect();
            expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
            assert_eq!(list, &expected[..k]);
        }
    });
}
