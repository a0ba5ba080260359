//! Order statistics of numbers that are not missing.
//!
//! A sample gives two values between which each all but surely lies. One pass then counts what is
//! below them and gathers what is between. The counts prove the result.

use super::order::sorted_sample;
use crate::runtime::sort::{of_ordinal, ordinal};
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::Result;

/// What some values have beside a lower and an upper bound.
#[derive(Default)]
struct Census {
    below: usize,
    at_lower: usize,
    between: Vec<f64>,
    at_upper: usize,
}

fn census(x: &[f64], [lower, upper]: [f64; 2]) -> Census {
    let mut found = Census::default();
    simd::vectorised(
        #[inline(always)]
        || {
            for run in x.chunks(64) {
                let count = |holds: &dyn Fn(f64) -> bool| run.iter().filter(|&&x| holds(x)).count();
                found.below += count(&|x| x < lower);
                found.at_lower += count(&|x| x == lower);
                found.at_upper += count(&|x| (x == upper) & (x > lower));
                for k in simd::places_where(run, |x| (x > lower) & (x < upper)) {
                    found.between.push(run[k]);
                }
            }
        },
    );
    found
}

/// The values that sorting would put at these rising places, counted from zero. `None` if the
/// sample was misleading.
pub fn select(job: &Job, x: &[f64], places: &[usize]) -> Result<Option<Vec<f64>>> {
    let size = (x.len() / 32).clamp(64, 1 << 15);
    let sample = sorted_sample(x.len(), size, |index| ordinal(x[index]));
    let (mut found, spread) = (job.vector(places.len())?, 3 * size.isqrt());
    let in_sample = |place: usize| (place as f64 / x.len() as f64 * size as f64) as usize;
    for group in places.chunk_by(|&a, &b| in_sample(b) - in_sample(a) < spread) {
        let ends =
            [in_sample(group[0]).wrapping_sub(spread), in_sample(group[group.len() - 1]) + spread];
        let bound = |k: usize, or: f64| sample.get(ends[k]).map_or(or, |&key| of_ordinal(key));
        let bounds = [bound(0, f64::NEG_INFINITY), bound(1, f64::INFINITY)];
        let parts = job.map_items(x.chunks(GRAIN), GRAIN, |_, _, part| Ok(census(part, bounds)))?;
        let total = |count: fn(&Census) -> usize| parts.iter().map(count).sum::<usize>();
        let mut between = job.vector(total(|part| part.between.len()))?;
        parts.iter().for_each(|part| between.extend(&part.between));
        let (below, first) = (total(|part| part.below), total(|part| part.below + part.at_lower));
        let (last, mut done) = (first + between.len(), 0);
        for &place in group {
            job.check()?;
            found.push(match place {
                _ if place < below || place >= last + total(|part| part.at_upper) => {
                    return Ok(None);
                }
                _ if place < first => bounds[0],
                _ if place >= last => bounds[1],
                _ => {
                    let rest = &mut between[std::mem::replace(&mut done, place - first)..];
                    let at = rest.len() - (last - place);
                    *rest.select_nth_unstable_by(at, f64::total_cmp).1
                }
            });
        }
    }
    Ok(Some(found))
}
