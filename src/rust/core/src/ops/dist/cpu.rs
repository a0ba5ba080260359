//! Distances on the CPU. A task keeps a band of points in cache while the later ones stream by.

use super::measure::{Measure, pair_count, row_start};
use super::tile::{Panels, Routines, SIDE, Sums};
use crate::data::Source;
use crate::runtime::{GRAIN, Job, Worker};
use gpurs_array::{NA, Real, Result, ranges};
use std::ops::Range;

/// The most panels in a band.
const BAND: usize = 8;

/// Computes in precision `T` and writes all distances to `out`.
pub fn condensed<T: Real, U: Real>(
    job: &Job,
    points: Source,
    measure: Measure,
    out: &mut [U],
) -> Result<()> {
    let is_wide = points.rows() * points.cols() > out.len() / 2 + (1 << 22);
    in_bands::<T, U>(job, points, measure, is_wide, out)
}

/// The points are copied into panels once, unless they are so wide that that would outweigh the
/// result.
pub fn in_bands<T: Real, U: Real>(
    job: &Job,
    points: Source,
    measure: Measure,
    is_wide: bool,
    mut out: &mut [U],
) -> Result<()> {
    let ((n, p), points) = (points.shape(), points.on_host(job)?);
    let fill = |col, first, out: &mut [T]| points.fill(col, first, out);
    let panels = (!is_wide).then(|| Panels::<T>::new(job, n, p, fill)).transpose()?;
    let (routines, count) = (Routines::<T>::new(measure), n.div_ceil(SIDE));
    let small = pair_count(n) * (p + 8) < 4 * GRAIN && !is_wide;
    let band =
        if small { count.max(1) } else { (count / (8 * job.settings.threads)).clamp(1, BAND) };
    let bands = ranges(count, band).map(|band| {
        let [start, end] = [band.start, band.end].map(|panel| row_start(n.min(panel * SIDE), n));
        (band, start, out.split_off_mut(..end - start).expect("a value for each pair"))
    });
    job.each(bands, |worker, (band, origin, out)| {
        worker.progress(origin, pair_count(n));
        let mut write = |left: usize, right: usize, values: [[T; SIDE]; SIDE]| {
            for (i, row) in (left * SIDE..n).zip(&values) {
                let (from, to) = ((right * SIDE).max(i + 1), n.min((right + 1) * SIDE));
                if from < to {
                    let run = &mut out[row_start(i, n) + from - i - 1 - origin..][..to - from];
                    for (out, value) in run.iter_mut().zip(&row[from % SIDE..]) {
                        *out = U::of(if value.is_nan() { NA } else { value.wide() });
                    }
                }
            }
        };
        let Some(panels) = &panels else {
            return (band.start..count).step_by(BAND).try_for_each(|first| {
                let bands = [band.clone(), first..count.min(first + BAND)];
                by_runs(worker, points, (routines, measure.power), bands, &mut write)
            });
        };
        for right in (band.start..count).take_while(|right| right % 16 != 0 || !worker.stopped()) {
            for left in band.start..band.end.min(right + 1) {
                let (a, b) = (panels.get(left), panels.get(right));
                write(left, right, (routines.tile)(worker, a, b, measure.power));
            }
        }
        Ok(())
    })
}

/// Measures two bands of panels against each other, copying a run of coordinates at a time.
fn by_runs<T: Real>(
    worker: &Worker,
    points: Source,
    (routines, power): (Routines<T>, f64),
    bands: [Range<usize>; 2],
    write: &mut impl FnMut(usize, usize, [[T; SIDE]; SIDE]),
) -> Result<()> {
    const RUN: usize = 128;
    let (n, p) = points.shape();
    let places = (0..bands[0].len()).flat_map(|i| (0..bands[1].len()).map(move |j| [i, j]));
    let places = places.filter(|[i, j]| bands[0].start + i <= bands[1].start + j);
    let mut tiles: Vec<_> = places.map(|place| (place, Sums::<T>::default())).collect();
    let mut panels = bands.each_ref().map(|band| vec![[[T::default(); SIDE]; RUN]; band.len()]);
    for cols in ranges(p, RUN) {
        worker.check()?;
        for (band, panels) in bands.iter().zip(&mut panels) {
            let (first, mut values) = (band.start * SIDE, [[T::default(); SIDE]; BAND]);
            for (at, col) in cols.clone().enumerate() {
                points.fill(
                    col,
                    first,
                    &mut values.as_flattened_mut()[..n.min(band.end * SIDE) - first],
                );
                panels.iter_mut().zip(&values).for_each(|(panel, values)| panel[at] = *values);
            }
        }
        for (place, sums) in &mut tiles {
            (routines.add)(worker, sums, [0, 1].map(|k| &panels[k][place[k]][..cols.len()]), power);
        }
    }
    for ([i, j], sums) in &tiles {
        write(bands[0].start + i, bands[1].start + j, (routines.finish)(sums, p, power));
    }
    Ok(())
}
