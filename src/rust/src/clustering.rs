//! Entry points for distances and clustering.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, reals, record, shaped, with_dim};
use crate::vectors::{copy_integers, copy_reals, vector};
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::ops::dist::{self, Measure};
use gpurs_core::ops::hclust::{self, Linkage, Tree};
use gpurs_core::runtime::Job;

fn tree_list(job: &Job, tree: Tree) -> Result<Robj> {
    Ok(record([
        ("merge", with_dim(copy_integers(job, tree.merge.into_iter())?, tree.height.len(), 2)),
        ("height", copy_reals(job, tree.height.into_iter())?),
        ("order", copy_integers(job, tree.order.into_iter())?),
    ]))
}

#[extendr]
fn native_dist(points: Robj, metric: Robj, power: f64, single: bool) -> Robj {
    call(|job| {
        let points = Input::new(&points);
        let measure = Measure::new(job, named(&metric), power, &points.source())?;
        dist::dist(job, points.source(), measure, single).and_then(|found| vector(job, found))
    })
}

#[extendr]
fn native_dist_square(distances: Robj, n: usize) -> Robj {
    call(|job| dist::square(job, reals(&distances), n).and_then(|found| matrix(job, found)))
}

#[extendr]
fn native_hclust(distances: Robj, members: Robj, method: Robj, beta: f64, single: bool) -> Robj {
    call(|job| {
        let linkage = Linkage { method: named(&method), beta };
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
    metric: Robj,
    power: f64,
    method: Robj,
    beta: f64,
    single: bool,
    most_matrix_rows: Option<usize>,
) -> Robj {
    call(|job| {
        let (points, linkage) = (Input::new(&points), Linkage { method: named(&method), beta });
        let measure = Measure::new(job, named(&metric), power, &points.source())?;
        hclust::dist_clust(job, points.source(), measure, linkage, single, most_matrix_rows)
            .and_then(|found| tree_list(job, found))
    })
}

extendr_module! {
    mod clustering;
    fn native_dist;
    fn native_dist_square;
    fn native_hclust;
    fn native_dist_clust;
}
