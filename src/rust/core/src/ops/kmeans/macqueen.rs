//! MacQueen's algorithm: both centres follow a point as soon as it changes its cluster.

use super::centres::{Centres, add_squares};
use super::outcome::{Clustering, Ending, Plan};
use crate::data::Matrix;
use crate::runtime::{Worker, simd};
use gpurs_array::Result;

/// Says whether any point moved. Centres follow only if they `are_means`.
#[inline(always)]
fn sweep(
    worker: &Worker,
    points: &Matrix,
    centres: &mut Centres,
    labels: &mut [u32],
    are_means: bool,
) -> bool {
    let mut has_moved = false;
    for (label, point) in worker.paced(labels.iter_mut().zip(points.values().chunks(points.rows())))
    {
        let nearest = centres.nearest(point);
        let [from, to] = [std::mem::replace(label, nearest), nearest].map(|label| label as usize);
        if are_means && from != to {
            has_moved = true;
            centres.sizes[from] -= 1;
            centres.sizes[to] += 1;
            let [left, joined] = [from, to].map(|cluster| f64::from(centres.sizes[cluster]));
            centres.change(from, point, |value, x| value + (value - x) / left);
            centres.change(to, point, |value, x| value + (x - value) / joined);
        }
    }
    has_moved
}

pub fn run(
    worker: &Worker,
    points: &Matrix,
    start: &[f64],
    plan: Plan,
) -> Result<(Ending, Clustering)> {
    let mut centres = Centres::new(worker, start, points.rows())?;
    let (mut labels, mut iterations) = (worker.filled(0, points.cols())?, 0);
    while iterations <= plan.most_iterations {
        worker.progress(iterations, plan.most_iterations + 1);
        let has_moved = simd::vectorised(
            #[inline(always)]
            || sweep(worker, points, &mut centres, &mut labels, iterations > 0),
        );
        worker.check()?;
        if iterations == 0 {
            centres.average(worker, points, &labels)?;
        } else if !has_moved {
            break;
        }
        iterations += 1;
    }
    let mut within = worker.filled(0.0, plan.k)?;
    for (point, &label) in worker.paced(points.values().chunks(points.rows()).zip(&labels)) {
        add_squares(
            &mut within[label as usize],
            point.iter().copied(),
            centres.get(label as usize),
        );
    }
    let (centres, sizes) = centres.into_parts();
    worker.check()?;
    Ok((Ending { iterations, ..Ending::default() }, Clustering { labels, centres, sizes, within }))
}
