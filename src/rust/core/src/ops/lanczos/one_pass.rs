//! A product with a dense matrix's transpose and then with the matrix, which reads it from memory once.

use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Owner, Result, View};

/// Longer columns leave the cache before their second use.
pub const MOST_ROWS: usize = 1 << 15;
const WIDTH: usize = 4;
const LANES: usize = 8;

/// What is subtracted from each column, if anything, and its factor or one for all.
pub type Standard<'a> = (&'a [f64], &'a [f64]);

/// Gives the products of the `next` columns with `x`, and meanwhile adds multiples of the `last`,
/// which are still in the cache, to `y`.
#[inline(always)]
fn step(
    (next, x): ([&[f64]; WIDTH], &[f64]),
    (last, factors): ([&[f64]; WIDTH], [f64; WIDTH]),
    y: &mut [f64],
) -> [f64; WIDTH] {
    let (whole, mut sums) = (x.len() / LANES, [[0.0; LANES]; WIDTH]);
    let [nexts, lasts] =
        [next, last].map(|all| all.map(|col| &col.as_chunks::<LANES>().0[..whole]));
    let (xs, ys) = (&x.as_chunks::<LANES>().0[..whole], &mut y.as_chunks_mut::<LANES>().0[..whole]);
    for at in 0..whole {
        let (x, mut y) = (xs[at], ys[at]);
        for col in 0..WIDTH {
            simd::prefetch(nexts[col].as_ptr().wrapping_add(at + 32));
            for lane in 0..LANES {
                sums[col][lane] += nexts[col][at][lane] * x[lane];
                y[lane] += factors[col] * lasts[col][at][lane];
            }
        }
        ys[at] = y;
    }
    for row in LANES * whole..x.len() {
        for col in 0..WIDTH {
            sums[col][0] += next[col][row] * x[row];
            y[row] += factors[col] * last[col][row];
        }
    }
    sums.map(|lanes| lanes.iter().sum())
}

/// Adds to `z` the product of the standardised matrix's transpose with `x`, and sets `y` to the
/// matrix's with that. The groups that are summed apart depend on the matrix alone.
pub fn multiply(
    job: &Job,
    (a, (centre, weights)): (View, Standard),
    x: &[f64],
    z: &mut [f64],
    y: &mut [f64],
) -> Result<()> {
    let groups = (a.cols() / 32).min(a.len() / GRAIN).clamp(1, 16);
    let (len, total) = (a.cols().div_ceil(groups), simd::sum_of(x, |value| value));
    let mut sums = job.zeros::<f64>(a.rows(), groups)?;
    job.each(
        z.chunks_mut(len).zip(sums.view_mut().columns_mut()).enumerate(),
        |_, (group, (z, y))| {
            let first = group * len;
            let (mut last, mut shift) = (([a.column(first); WIDTH], [0.0; WIDTH]), 0.0);
            // The last round only adds.
            for start in (0..z.len() + WIDTH).step_by(WIDTH) {
                let next =
                    std::array::from_fn(|col| a.column(first + (start + col).min(z.len() - 1)));
                let products = simd::vectorised(
                    #[inline(always)]
                    || step((next, x), last, y),
                );
                last = (next, [0.0; WIDTH]);
                for (at, z) in z.iter_mut().skip(start).take(WIDTH).enumerate() {
                    let col = first + start + at;
                    let (centre, weight) =
                        (centre.get(col).unwrap_or(&0.0), weights[col % weights.len()]);
                    *z += (products[at] - centre * total) * weight;
                    last.1[at] = *z * weight;
                    shift += last.1[at] * centre;
                }
            }
            y.iter_mut().for_each(|value| *value -= shift);
            Ok(())
        },
    )?;
    y.fill(0.0);
    sums.source().add_product(job, &vec![1.0; groups], y)
}
