use super::matrix_free::MatrixFree;
use super::window::Plan;
use super::{Linkage, Method, Tree, dist_clust};
use crate::ops::dist::{Measure, Metric};
use crate::ops::testing::{Plain, assert_close, on_cpu, source};
use gpurs_array::Named;

/// Replays a tree on the whole matrix. Each merge must be of two clusters that are closest, at
/// their distance, which holds however ties were broken.
fn replay(x: &Plain, linkage: Linkage, tree: &Tree) {
    let (n, power) = (x.nrows(), if linkage.method == Method::Ward2 { 2 } else { 1 });
    let squared = |i: usize, j: usize| (x.row(i) - x.row(j)).map(|gap| gap * gap).sum();
    let mut d = Plain::from_fn(n, n, |i, j| squared(i, j).sqrt().powi(power));
    let (mut labels, mut sizes): (Vec<i32>, _) =
        ((1..=n as i32).map(|point| -point).collect(), vec![1.0; n]);
    let mut heights = Vec::new();
    for step in 0..n - 1 {
        let place =
            |label: i32| labels.iter().position(|&other| other == label).expect("a live cluster");
        let (i, j) = (place(tree.merge[step]), place(tree.merge[n - 1 + step]));
        let live: Vec<usize> = (0..n).filter(|&k| labels[k] != 0).collect();
        let height = d[(i, j)];
        assert!(live.iter().all(|&a| live.iter().all(|&b| a == b || d[(a, b)] > height - 1e-9)));
        for k in live {
            let joined = linkage.join(d[(i, k)], d[(j, k)], height, [sizes[i], sizes[j], sizes[k]]);
            (d[(i, k)], d[(k, i)]) = (joined, joined);
        }
        (labels[i], labels[j], sizes[i]) = (step as i32 + 1, 0, sizes[i] + sizes[j]);
        heights.push(if power == 2 { height.max(0.0).sqrt() } else { height });
    }
    assert_close(
        &Plain::from_vec(n - 1, 1, tree.height.clone()),
        &Plain::from_vec(n - 1, 1, heights),
        1e-7,
    );
    let mut order = tree.order.clone();
    order.sort_unstable();
    assert!(order.into_iter().eq(1..=n as i32));
}

fn check(count: u64, methods: &[Method], most_matrix_rows: Option<usize>) {
    on_cpu(count, |case| {
        let (n, p) = (case.size(2..=60), case.size(1..=3));
        let x = if case.flag() { case.integers(n, p) } else { case.matrix(n, p) };
        let linkage = Linkage { method: methods[case.size(0..=methods.len() - 1)], beta: -0.25 };
        let tree =
            dist_clust(case.job, source(&x), Measure::EUCLIDEAN, linkage, false, most_matrix_rows);
        replay(&x, linkage, &tree.unwrap());
    });
}

#[test]
fn every_linkage_merges_the_closest_clusters_with_and_without_ties() {
    check(120, Method::ALL, None);
}

const WINDOWED: [Method; 5] =
    [Method::Complete, Method::Average, Method::McQuitty, Method::Ward, Method::Ward2];

#[test]
fn so_do_those_without_a_matrix() {
    check(80, &[Method::Single, Method::Ward2], Some(0));
    check(200, &WINDOWED, Some(0));
}

#[test]
fn any_window_gives_the_matrix_s_tree_or_with_ties_a_valid_one() {
    on_cpu(300, |case| {
        let (n, p, is_tied) = (case.size(2..=150), case.size(1..=12), case.flag());
        let x = if is_tied { case.integers(n, p) } else { case.matrix(n, p) };
        let linkage = Linkage { method: WINDOWED[case.size(0..=4)], beta: 0.0 };
        // Declaring gaps keeps ward.D2 from its centroids.
        let metric = if is_tied || case.flag() { Metric::Euclidean } else { Metric::Manhattan };
        let measure = Measure { metric, power: 2.0, gaps: true };
        let (most_members, spare) = (case.size(1..=20), case.size(3..=30));
        let plan = |points: usize| {
            let slots = (points / (most_members + 1) + spare).min(points);
            Ok(Plan { slots, most_members, minds_ties: false })
        };
        let way = MatrixFree::new(source(&x), measure, linkage.method).unwrap();
        let tree = way.on_cpu_with(case.job, plan).unwrap();
        if is_tied {
            return replay(&x, linkage, &tree);
        }
        let whole = dist_clust(case.job, source(&x), measure, linkage, false, None).unwrap();
        assert_eq!((&tree.merge, &tree.order), (&whole.merge, &whole.order));
        assert!(tree.height.iter().zip(whole.height).all(|(a, b)| (a - b).abs() <= 1e-12 * b));
    });
}
