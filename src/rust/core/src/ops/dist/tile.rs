//! The metrics of R's `dist`, on a square tile of point pairs at a time.
//!
//! Vectors run across pairs, and each pair adds its coordinates in order without fusing. That is
//! the arithmetic of base R, so the bits are the same.

use super::measure::{Measure, Metric};
use crate::data::Matrix;
use crate::runtime::{GRAIN, Job, Worker, simd};
use gpurs_array::{NA, Named, Real, Result, ranges};
use std::sync::OnceLock;

pub const SIDE: usize = 8;

/// Points in panels of `SIDE`, each panel holding one coordinate after another.
pub struct Panels<T> {
    values: Matrix<T>,
}

impl<T: Real> Panels<T> {
    /// `fill(coordinate, first point, out)` writes one coordinate of consecutive points.
    pub fn new(
        job: &Job,
        count: usize,
        coordinates: usize,
        fill: impl Fn(usize, usize, &mut [T]) + Sync,
    ) -> Result<Self> {
        let len = SIDE * coordinates;
        let mut values = job.zeros(len, count.div_ceil(SIDE))?;
        let chunk = len * (GRAIN / len.max(1)).max(1);
        job.try_each_chunk(values.values_mut(), chunk, |worker, start, panels| {
            for (panel, first) in panels.chunks_mut(len).zip((start / coordinates..).step_by(SIDE))
            {
                for (coordinate, out) in worker.paced(panel.chunks_mut(SIDE).enumerate()) {
                    fill(coordinate, first, &mut out[..SIDE.min(count - first)]);
                }
            }
            Ok(())
        })?;
        Ok(Self { values })
    }

    pub fn count(&self) -> usize {
        self.values.cols()
    }

    pub fn get(&self, index: usize) -> &[[T; SIDE]] {
        self.values.column(index).as_chunks().0
    }
}

/// The distances from each point of one panel to each of another, given Minkowski's power. They
/// mean nothing if the job has been interrupted.
pub type Tile<T> = fn(&Worker, &[[T; SIDE]], &[[T; SIDE]], f64) -> [[T; SIDE]; SIDE];

/// Euclidean distance without its root, after the numbers of the metrics.
const SQUARED: usize = Metric::ALL.len();

/// Euclidean distance with fused multiply-adds, which is faster and may differ in its last bits.
const FUSED: usize = 2 * SQUARED;

pub fn fused() -> Tile<f64> {
    tile::<f64, FUSED, false>
}

pub fn squared() -> Tile<f64> {
    tile::<f64, SQUARED, false>
}

/// Adds a run of the coordinates of two sets of points, given the power.
type Add<T> = fn(&Worker, &mut Sums<T>, [&[[T; SIDE]]; 2], f64);

/// A metric's tile, and the same in two steps, for coordinates that come a run at a time.
#[derive(Clone, Copy)]
pub struct Routines<T> {
    pub tile: Tile<T>,
    pub add: Add<T>,
    /// It is given the number of coordinates.
    pub finish: fn(&Sums<T>, usize, f64) -> [[T; SIDE]; SIDE],
}

impl<T: Real> Routines<T> {
    fn of<const METRIC: usize, const GAPS: bool>() -> Self {
        Self {
            tile: tile::<T, METRIC, GAPS>,
            add: |worker, sums, panels, power| {
                simd::vectorised(
                    #[inline(always)]
                    || add::<T, METRIC, GAPS>(worker, sums, panels, power),
                )
            },
            finish: finish::<T, METRIC, GAPS>,
        }
    }

    pub fn new(measure: Measure) -> Self {
        fn either<T: Real, const METRIC: usize>(gaps: bool) -> Routines<T> {
            if gaps { Routines::of::<METRIC, true>() } else { Routines::of::<METRIC, false>() }
        }
        let pick = match measure.metric {
            Metric::Euclidean => either::<T, { Metric::Euclidean as usize }>,
            Metric::Maximum => either::<T, { Metric::Maximum as usize }>,
            Metric::Manhattan => either::<T, { Metric::Manhattan as usize }>,
            Metric::Canberra => either::<T, { Metric::Canberra as usize }>,
            Metric::Binary => either::<T, { Metric::Binary as usize }>,
            Metric::Minkowski => either::<T, { Metric::Minkowski as usize }>,
        };
        pick(measure.gaps)
    }
}

/// The host's own power function, if it has one. How R rounds a whole power varies with its version.
pub static POWER: OnceLock<extern "C" fn(f64, f64) -> f64> = OnceLock::new();

#[inline(always)]
fn raise<T: Real>(base: T, power: f64) -> T {
    match POWER.get() {
        _ if power == 2.0 => base * base,
        Some(host) => T::of(host(base.wide(), power)),
        None => T::of(base.wide().powf(power)),
    }
}

/// What one coordinate adds to the sum, whether it counts, and whether either point has it set.
#[inline(always)]
fn term<T: Real>(metric: Metric, gaps: bool, x: T, y: T, power: f64) -> (T, bool, bool) {
    let (gap, zero, one) = ((x - y).abs(), T::default(), T::of(1.0));
    let present = !(gaps && gap.is_nan());
    match metric {
        Metric::Euclidean => ((x - y) * (x - y), present, false),
        Metric::Maximum | Metric::Manhattan => (gap, present, false),
        Metric::Minkowski => (raise(gap, power), present, false),
        Metric::Canberra => {
            let size = x.abs() + y.abs();
            (
                if gap.is_finite() { gap / size } else { one },
                present & (size > T::MIN_POSITIVE),
                false,
            )
        }
        Metric::Binary => {
            let (set_x, set_y) = (x != zero, y != zero);
            (
                if set_x != set_y { one } else { zero },
                !gaps || (x.is_finite() & y.is_finite()),
                set_x | set_y,
            )
        }
    }
}

/// Rows of a tile whose sums are held in registers together.
const HELD: usize = 4;

/// For each half of a tile: its pairs' sums, the coordinates that went into those, and the ones that
/// either point has set.
pub type Sums<T> = [[[[T; SIDE]; HELD]; 3]; SIDE / HELD];

#[inline(always)]
fn add<T: Real, const METRIC: usize, const GAPS: bool>(
    worker: &Worker,
    sums: &mut Sums<T>,
    [a, b]: [&[[T; SIDE]]; 2],
    power: f64,
) {
    /// Coordinates between two looks for an interrupt.
    const RUN: usize = 512;
    let (metric, zero, one) = (const { Metric::ALL[METRIC % SQUARED] }, T::default(), T::of(1.0));
    for (half, first) in sums.iter_mut().zip([0, HELD]) {
        let [mut sum, mut used, mut either] = *half;
        for run in ranges(a.len(), RUN).take_while(|_| a.len() <= RUN || !worker.stopped()) {
            for (xs, ys) in a[run.clone()].iter().zip(&b[run]) {
                for i in 0..HELD {
                    for j in 0..SIDE {
                        let (value, counts, set) = term(metric, GAPS, xs[first + i], ys[j], power);
                        let value = if counts { value } else { zero };
                        sum[i][j] = match metric {
                            _ if METRIC == FUSED => {
                                let gap = (xs[first + i] - ys[j]).wide();
                                T::of(gap.mul_add(gap, sum[i][j].wide()))
                            }
                            Metric::Maximum if value > sum[i][j] => value,
                            Metric::Maximum => sum[i][j],
                            _ => sum[i][j] + value,
                        };
                        if GAPS || metric == Metric::Canberra {
                            used[i][j] = used[i][j] + if counts { one } else { zero };
                        }
                        if metric == Metric::Binary {
                            either[i][j] = either[i][j] + if counts & set { one } else { zero };
                        }
                    }
                }
            }
        }
        *half = [sum, used, either];
    }
}

#[inline(always)]
fn finish<T: Real, const METRIC: usize, const GAPS: bool>(
    sums: &Sums<T>,
    coordinates: usize,
    power: f64,
) -> [[T; SIDE]; SIDE] {
    let (metric, zero) = (const { Metric::ALL[METRIC % SQUARED] }, T::default());
    let counted = GAPS || metric == Metric::Canberra || coordinates == 0;
    let (coordinates, mut out) = (T::of(coordinates as f64), [[zero; SIDE]; SIDE]);
    for ([sum, used, either], first) in sums.iter().zip([0, HELD]) {
        for i in 0..HELD {
            for j in 0..SIDE {
                let (sum, used, either) = (sum[i][j], used[i][j], either[i][j]);
                // Coordinates that were left out are made up for in proportion.
                let whole = if counted { sum / (used / coordinates) } else { sum };
                out[first + i][j] = match metric {
                    _ if METRIC == SQUARED => sum,
                    _ if counted && used == zero => T::of(NA),
                    Metric::Maximum => sum,
                    Metric::Binary if either == zero => zero,
                    Metric::Binary => sum / either,
                    Metric::Euclidean => whole.sqrt(),
                    Metric::Minkowski => raise(whole, 1.0 / power),
                    Metric::Manhattan | Metric::Canberra => whole,
                };
            }
        }
    }
    out
}

fn tile<T: Real, const METRIC: usize, const GAPS: bool>(
    worker: &Worker,
    a: &[[T; SIDE]],
    b: &[[T; SIDE]],
    power: f64,
) -> [[T; SIDE]; SIDE] {
    simd::vectorised(
        #[inline(always)]
        || {
            let mut sums = Sums::default();
            add::<T, METRIC, GAPS>(worker, &mut sums, [a, b], power);
            finish::<T, METRIC, GAPS>(&sums, a.len(), power)
        },
    )
}
