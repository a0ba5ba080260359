//! Distances on the CPU. A task keeps a band of points in cache while the later ones stream by.

use super::measure::{Measure, pair_count, row_start};
use super::tile::{self, Panels, SIDE};
use crate::data::Source;
use crate::runtime::{GRAIN, Job};
use gpurs_array::{NA, Real, Result, ranges};

/// Computes in precision `T` and writes all distances to `out`.
pub fn condensed<T: Real, U: Real>(
    job: &Job,
    points: Source,
    measure: Measure,
    mut out: &mut [U],
) -> Result<()> {
    let ((n, p), points) = (points.shape(), points.on_host(job)?);
    let panels = Panels::<T>::new(job, n, p, |col, first, out| points.fill(col, first, out))?;
    let tile = tile::for_measure::<T>(measure);
    let small = pair_count(n) * (p + 8) < 4 * GRAIN;
    let band = if small {
        panels.count().max(1)
    } else {
        (panels.count() / (8 * job.settings.threads)).clamp(1, 8)
    };
    let bands = ranges(panels.count(), band).map(|band| {
        let [start, end] = [band.start, band.end].map(|panel| row_start(n.min(panel * SIDE), n));
        (band, start, out.split_off_mut(..end - start).expect("a value for each pair"))
    });
    job.each(bands, |worker, (band, origin, out)| {
        worker.progress(origin, pair_count(n));
        for right in
            (band.start..panels.count()).take_while(|right| right % 16 != 0 || !worker.stopped())
        {
            for left in band.start..band.end.min(right + 1) {
                let values = tile(worker, panels.get(left), panels.get(right), measure.power);
                for (i, row) in (left * SIDE..n).zip(&values) {
                    let (from, to) = ((right * SIDE).max(i + 1), n.min((right + 1) * SIDE));
                    if from < to {
                        let run = &mut out[row_start(i, n) + from - i - 1 - origin..][..to - from];
                        for (out, value) in run.iter_mut().zip(&row[from % SIDE..]) {
                            *out = U::of(if value.is_nan() { NA } else { value.wide() });
                        }
                    }
                }
            }
        }
        Ok(())
    })
}
