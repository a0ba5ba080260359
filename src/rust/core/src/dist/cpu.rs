//! Distances on the CPU. A task keeps a band of points in cache while the later ones stream by.

use super::tile::{self, Panels, SIDE};
use super::{Measure, pair_count, row_start};
use crate::threads::GRAIN;
use crate::{Job, NA, Result, Source};
use gpurs_cuda::{Caller, HostBlock, Real};

/// Computes in precision `T` and writes all distances to `out`.
pub fn condensed<T: Real, U: Real>(
    job: &Job,
    points: Source,
    measure: Measure,
    out: HostBlock<U>,
) -> Result<()> {
    let ((n, p), points) = (points.shape(), points.on_host(job)?);
    let panels = Panels::<T>::new(job, n, p, |col, first, out| points.fill(col, first, out))?;
    let tile = tile::for_measure::<T>(measure);
    let small = pair_count(n) * (p + 8) < 4 * GRAIN;
    let band = if small {
        panels.count().max(1)
    } else {
        (panels.count() / (8 * job.threads())).clamp(1, 8)
    };
    job.each(panels.count().div_ceil(band), |index| {
        let first = index * band;
        job.progress(row_start(first * SIDE, n), pair_count(n));
        for right in (first..panels.count()).take_while(|right| right % 16 != 0 || !job.stopped()) {
            for left in first..(first + band).min(right + 1) {
                let values = tile(job, panels.get(left), panels.get(right), measure.power);
                for (i, row) in (left * SIDE..n).zip(&values) {
                    let (from, to) = ((right * SIDE).max(i + 1), n.min((right + 1) * SIDE));
                    if from < to {
                        let start = row_start(i, n) + from - i - 1;
                        // SAFETY: each point's distances belong to one task.
                        let run = unsafe { out.run_mut(0, start..start + to - from) };
                        for (out, value) in run.iter_mut().zip(&row[from % SIDE..]) {
                            *out = U::of(if value.is_nan() { NA } else { value.wide() });
                        }
                    }
                }
            }
        }
    })
}
