//! Entry points for distances and clustering. Metrics and linkages come as places in R's lists.

use crate::boundary::call;
use crate::convert::{Input, reals, shaped, vector, with_dim};
use extendr_api::prelude::*;
use gpurs_core::dist::{self, Measure, Metric};
use gpurs_core::hclust::{self, Linkage, Method, Tree};

fn tree_list(tree: Tree) -> Robj {
    let merge = with_dim(tree.merge.into(), tree.height.len(), 2);
    list!(merge = merge, height = tree.height, order = tree.order).into()
}

#[extendr]
fn native_dist(points: Robj, metric: usize, power: f64, single: bool) -> Robj {
    call(|job| {
        let points = Input::new(&points);
        let measure = Measure::new(job, Metric::ALL[metric - 1], power, &points.source())?;
        dist::dist(job, points.source(), measure, single).map(vector)
    })
}

#[extendr]
fn native_hclust(distances: Robj, members: Robj, method: usize, beta: f64, single: bool) -> Robj {
    call(|job| {
        let linkage = Linkage { method: Method::ALL[method - 1], beta };
        hclust::hclust(
            job,
            shaped(&distances, distances.len(), 1),
            reals(&members),
            linkage,
            single,
        )
        .map(tree_list)
    })
}

#[extendr]
fn native_dist_clust(
    points: Robj,
    metric: usize,
    power: f64,
    method: usize,
    beta: f64,
    single: bool,
    most_matrix_rows: usize,
) -> Robj {
    call(|job| {
        let (points, linkage) =
            (Input::new(&points), Linkage { method: Method::ALL[method - 1], beta });
        let measure = Measure::new(job, Metric::ALL[metric - 1], power, &points.source())?;
        hclust::dist_clust(job, points.source(), measure, linkage, single, most_matrix_rows)
            .map(tree_list)
    })
}

extendr_module! {
    mod clustering;
    fn native_dist;
    fn native_hclust;
    fn native_dist_clust;
}
