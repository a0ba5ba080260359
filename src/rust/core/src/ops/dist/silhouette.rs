//! Rousseeuw's silhouette widths, from a condensed matrix.

use super::measure::row_start;
use crate::runtime::Job;
use gpurs_array::Result;

/// Points that share the reading of the earlier rows of the matrix.
const BAND: usize = 64;

/// For each point, its width and the nearest other cluster. `clusters` counts from zero, and each of
/// the `count` has a point. A point's distances are added in the order of the other points.
pub fn silhouette(
    job: &Job,
    distances: &[f64],
    clusters: &[u32],
    count: usize,
) -> Result<Vec<(f64, u32)>> {
    let (n, mut sizes) = (clusters.len(), job.filled(0.0, count)?);
    clusters.iter().for_each(|&cluster| sizes[cluster as usize] += 1.0);
    let mut found = job.filled((0.0, 0), n)?;
    job.try_each_chunk(&mut found, BAND, |worker, first, found| {
        worker.progress(first, n);
        let (len, mut sums) = (found.len(), worker.filled(0.0, BAND * count)?);
        for (other, &cluster) in clusters[..first + len].iter().enumerate() {
            let later = first.max(other + 1);
            let row = &distances[row_start(other, n) + later - other - 1..];
            let sums = &mut sums[BAND * cluster as usize..][later - first..len];
            sums.iter_mut().zip(row).for_each(|(sum, distance)| *sum += distance);
        }
        for (lane, (found, point)) in found.iter_mut().zip(first..).enumerate() {
            for (&cluster, distance) in
                clusters[point + 1..].iter().zip(&distances[row_start(point, n)..])
            {
                sums[BAND * cluster as usize + lane] += distance;
            }
            let own = clusters[point] as usize;
            let others = (0..count).filter(|&cluster| cluster != own);
            let means =
                others.map(|cluster| (sums[BAND * cluster + lane] / sizes[cluster], cluster));
            let (apart, nearest) =
                means.reduce(|a, b| if b.0 < a.0 { b } else { a }).expect("two clusters");
            let within = sums[BAND * own + lane] / (sizes[own] - 1.0);
            let has_width = sizes[own] > 1.0 && apart != within;
            *found = (
                if has_width { (apart - within) / apart.max(within) } else { 0.0 },
                nearest as u32,
            );
        }
        Ok(())
    })?;
    Ok(found)
}
