//! Entry points for distances and clustering. Metrics and linkages come as places in R's lists.

use crate::boundary::{Outcome, call};
use crate::convert::{Input, copy_integers, copy_reals, reals, record, shaped, vector, with_dim};
use extendr_api::prelude::*;
use gpurs_core::Job;
use gpurs_core::dist::{self, Measure, Metric};
use gpurs_core::hclust::{self, Linkage, Method, Tree};

fn tree_list(job: &Job, tree: Tree) -> Outcome {
    Ok(record([
        ("merge", with_dim(copy_integers(job, tree.merge.into_iter())?, tree.height.len(), 2)),
        ("height", copy_reals(job, tree.height.into_iter())?),
        ("order", copy_integers(job, tree.order.into_iter())?),
    ]))
}

#[extendr]
fn native_dist(points: Robj, metric: usize, power: f64, single: bool) -> Robj {
    call(|job| {
        let points = Input::new(&points);
        let measure = Measure::new(job, Metric::ALL[metric - 1], power, &points.source())?;
        dist::dist(job, points.source(), measure, single).and_then(|found| vector(job, found))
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
        .and_then(|found| tree_list(job, found))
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
            .and_then(|found| tree_list(job, found))
    })
}

extendr_module! {
    mod clustering;
    fn native_dist;
    fn native_hclust;
    fn native_dist_clust;
}
