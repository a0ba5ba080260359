//! The exhaustive search on the CPU. A task keeps a band of queries in cache.

use super::points::{Key, Neighbours, Points, ward_key};
use crate::backend::{Cpu, Staging};
use crate::ops::dist::tile::{self, Panels, SIDE, Tile};
use crate::runtime::{Job, Worker, simd};
use gpurs_array::Result;

fn squared_of_split(
    _: &Worker,
    a: &[[f64; SIDE]],
    b: &[[f64; SIDE]],
    _: f64,
) -> [[f64; SIDE]; SIDE] {
    let [(a, a_rest), (b, b_rest)] = [a, b].map(|panel| panel.split_at(panel.len() / 2));
    simd::vectorised(
        #[inline(always)]
        || {
            let mut sums = [[0.0; SIDE]; SIDE];
            for ((xs, x_rests), (ys, y_rests)) in a.iter().zip(a_rest).zip(b.iter().zip(b_rest)) {
                for i in 0..SIDE {
                    for j in 0..SIDE {
                        let gap = (xs[i] - ys[j]) + (x_rests[i] - y_rests[j]);
                        sums[i][j] += gap * gap;
                    }
                }
            }
            sums
        },
    )
}

pub fn search(job: &Job, points: &Points, queries: &[u32]) -> Result<Vec<Neighbours>> {
    let ((p, n), held) = (points.coordinates.shape(), Cpu(job).hold(points.coordinates)?);
    let coordinates = held.view();
    let panels = |count: usize, point: &(dyn Fn(usize) -> usize + Sync)| {
        Panels::new(job, count, p, |k, first, out: &mut [f64]| {
            for (out, index) in out.iter_mut().zip(first..) {
                *out = coordinates.column(point(index))[k];
            }
        })
    };
    let (asked, all) =
        (panels(queries.len(), &|index| queries[index] as usize)?, panels(n, &|index| index)?);
    let (tile, power) = match points.key {
        Key::Squared => (tile::squared(), 0.0),
        Key::SquaredOfSplit => (squared_of_split as Tile<f64>, 0.0),
        Key::Distance(measure) => (tile::Routines::new(measure).tile, measure.power),
    };
    let group = |point: usize| points.groups.get(point).map_or(point, |&group| group as usize);

    let mut lists = job.filled(Neighbours::EMPTY, queries.len())?;
    job.try_each_chunk(&mut lists, 8 * SIDE, |worker, first, lists| {
        worker.progress(first, queries.len());
        for right in (0..all.count()).take_while(|right| right % 16 != 0 || !worker.stopped()) {
            for (lists, first) in lists.chunks_mut(SIDE).zip((first..).step_by(SIDE)) {
                let values = tile(worker, asked.get(first / SIDE), all.get(right), power);
                for ((list, row), &query) in lists.iter_mut().zip(&values).zip(&queries[first..]) {
                    // Ward's weight is least for a single point, which rules most rows out at once.
                    let size = points.sizes.get(query as usize).copied();
                    let least_weight = size.map_or(1.0, |size| ward_key(size, 1, 1.0));
                    let far =
                        |value: f64| (least_weight * value >= list.radius()) & value.is_finite();
                    if row.iter().fold(true, |all, &value| all & far(value)) {
                        continue;
                    }
                    for (&value, point) in row.iter().zip(right * SIDE..n) {
                        let key =
                            size.map_or(value, |size| ward_key(size, points.sizes[point], value));
                        let key = if key.is_finite() { key } else { -1.0 };
                        if key < list.radius() && group(point) != group(query as usize) {
                            list.consider((key, point as u32));
                        }
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(lists)
}
