//! Entry points for distances, neighbours and clustering.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, record, shaped, with_dim};
use crate::vectors::{copy_integers, copy_reals, integer_vector, real_vector, vector};
use extendr_api::prelude::*;
use extendr_ffi::SEXPTYPE;
use gpurs_core::ops::dist::{self, Measure};
use gpurs_core::ops::hclust::{self, Linkage, Tree};
use gpurs_core::ops::kmeans::{self, Ending, Outcome, Plan};
use gpurs_core::ops::knn;
use gpurs_core::runtime::Job;
use gpurs_core::{Result, ViewMut};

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

#[extendr]
fn native_silhouette(distances: Robj, clusters: Robj, count: usize) -> Robj {
    call(|job| {
        let clusters = positions(job, &clusters)?.unwrap_or_default();
        let found = dist::silhouette(job, reals(&distances), &clusters, count)?;
        Ok(record([
            ("si", copy_reals(job, found.iter().map(|of| of.0))?),
            ("neighbor", copy_integers(job, found.iter().map(|of| of.1 as i32 + 1))?),
        ]))
    })
}

/// Sets a matrix with a row for each list of `k` from the `part` of each entry.
fn write_lists<T: Send + Sync>(
    job: &Job,
    (lists, k): (&[(f64, u32)], usize),
    out: &mut [T],
    part: impl Fn((f64, u32)) -> T + Sync,
) -> Result<()> {
    let rows = lists.len() / k;
    job.each(ViewMut::new(out, rows, k).tiles((1 << 12, k)), |_, (first, left, tile)| {
        for (run, rank) in tile.columns_mut().zip(left..) {
            run.iter_mut().zip(first..).for_each(|(out, row)| *out = part(lists[row * k + rank]));
        }
        Ok(())
    })
}

#[extendr]
fn native_knn(data: Robj, query: Robj, k: usize, metric: Robj) -> Robj {
    call(|job| {
        let (data, query) = (Input::new(&data), Input::optional(&query));
        let found =
            knn::knn(job, data.source(), query.as_ref().map(Input::source), k, named(&metric))?;
        let (lists, len) = ((&found[..], k), found.len());
        let index = integer_vector(job, SEXPTYPE::INTSXP, len, |out| {
            write_lists(job, lists, out, |of| of.1 as i32 + 1)
        })?;
        let distances = real_vector(job, len, |out| write_lists(job, lists, out, |of| of.0))?;
        Ok(record([
            ("nn.index", with_dim(index, len / k, k)),
            ("nn.dist", with_dim(distances, len / k, k)),
        ]))
    })
}

#[extendr]
fn native_distinct_rows(x: Robj) -> Robj {
    call(|job| {
        let rows = kmeans::distinct_rows(job, Input::new(&x).source())?;
        copy_integers(job, rows.into_iter().map(|row| row as i32 + 1))
    })
}

/// `starts` has a column for each centre of each start.
#[extendr]
fn native_kmeans(x: Robj, starts: Robj, k: usize, algorithm: Robj, most_iterations: usize) -> Robj {
    call(|job| {
        let plan = Plan { k, algorithm: named(&algorithm), most_iterations };
        let Outcome { endings, best, least, total } =
            kmeans::kmeans(job, Input::new(&x).source(), reals(&starts), plan)?;
        let of_starts = |part: fn(&Ending) -> usize| {
            copy_integers(job, endings.iter().map(|of| part(of) as i32))
        };
        Ok(record([
            ("cluster", copy_integers(job, best.labels.into_iter().map(|label| label as i32 + 1))?),
            ("centers", copy_reals(job, best.centres.into_iter())?),
            ("size", copy_integers(job, best.sizes.into_iter().map(|size| size as i32))?),
            ("withinss", copy_reals(job, best.within.into_iter())?),
            ("totss", total.into()),
            ("best", least.map_or(0, |least| least.1 as i32 + 1).into()),
            ("iterations", of_starts(|of| of.iterations)?),
            ("has_empty_cluster", of_starts(|of| of.has_empty_cluster.into())?),
            ("has_cycled", of_starts(|of| of.has_cycled.into())?),
        ]))
    })
}

extendr_module! {
    mod clustering;
    fn native_dist;
    fn native_dist_square;
    fn native_hclust;
    fn native_dist_clust;
    fn native_silhouette;
    fn native_knn;
    fn native_distinct_rows;
    fn native_kmeans;
}
