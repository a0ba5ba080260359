//! What the two searches on the card have in common.

use super::points::{Key, Neighbour, Neighbours, Points};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Resident;
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Owner, Result};
use gpurs_cuda::{DeviceMatrix, Heap, In};

/// [`Points`] on the card.
pub struct Placed {
    pub exact: DeviceMatrix<f64>,
    pub sizes: DeviceMatrix<u32>,
    pub groups: DeviceMatrix<u32>,
    /// What is subtracted from a point, and what it is then multiplied by, before it is rounded.
    pub centre: DeviceMatrix<f64>,
    pub scale: f64,
    pub k: usize,
    /// Whether keys are the roots of squared distances.
    pub is_rooted: bool,
    candidates: usize,
}

impl Placed {
    /// The coordinates of a point, and the number of candidates.
    pub fn shape(&self) -> (usize, usize) {
        (self.centre.view().rows(), self.candidates)
    }

    /// Where the points are picked from more, all of those are `kept` for the next search if there is
    /// ample room.
    pub fn new(gpu: &Gpu, points: &Points, kept: &mut Option<Resident>) -> Result<Self> {
        let ((centre, scale), whole) = (frame(gpu.job(), points)?, points.coordinates.unpicked());
        kept.take_if(|kept| kept.view().shape() != whole.shape());
        let ample = 4 * whole.bytes() as usize + whole.cols() * 512;
        if let Some(kept) = kept {
            gpu.reload_columns(whole, points.moved, kept.view_mut())?;
        } else if points.coordinates.rectangle().is_none()
            && gpu.context.bytes_free(ample)? >= ample
        {
            *kept = gpu.keep(whole)?;
        }
        Ok(Self {
            exact: gpu.copy(points.coordinates.preferring(kept.as_ref()))?,
            sizes: gpu.send(points.sizes)?,
            groups: gpu.send(points.groups)?,
            centre: gpu.send(&centre)?,
            scale,
            k: points.k,
            is_rooted: matches!(points.key, Key::Euclidean),
            candidates: points.candidates,
        })
    }
}

/// A centre and a scale that bring a sample of the points within one of zero. They affect only how
/// many pairs must be measured exactly.
fn frame(job: &Job, points: &Points) -> Result<(Vec<f64>, f64)> {
    let (p, n) = (points.key.coordinates(points.coordinates.rows()), points.coordinates.cols());
    let (count, mut centre, mut point) = (n.min(256), job.filled(0.0, p)?, job.filled(0.0, p)?);
    for index in 0..count {
        points.coordinates.fill(index * n / count, 0, &mut point);
        centre.iter_mut().zip(&point).for_each(|(sum, value)| *sum += value / count as f64);
    }
    let mut radius = 1e-140f64;
    for index in 0..count {
        points.coordinates.fill(index * n / count, 0, &mut point);
        radius = point
            .iter()
            .zip(&centre)
            .fold(radius, |most, (x, c): (&f64, _)| most.max((x - c).abs()));
    }
    Ok((centre, 1.0 / radius))
}

/// A step near the golden section of `count` things that visits each of them once.
pub fn hop(count: usize) -> usize {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    ((count as f64 * 0.618_033_988_75) as usize..).find(|&hop| gcd(hop, count) == 1).unwrap_or(1)
}

/// Sets each list of `k` from its column of keys and points, which holds one such list or more.
pub fn collect(
    gpu: &Gpu,
    (keys, found): (In, In<u32>),
    k: usize,
    lists: &mut [Neighbour],
) -> Result<()> {
    let (keys, found) = (gpu.fetch(keys)?, gpu.context.fetch(found)?);
    gpu.job().each_chunk(lists, k * (GRAIN / k).max(1), |first, lists| {
        for (list, query) in lists.chunks_mut(k).zip(first / k..) {
            let points = found[query * keys.rows()..].iter().copied();
            let mut entries = keys.column(query).iter().copied().zip(points);
            list.iter_mut().zip(&mut entries).for_each(|(out, entry)| *out = entry);
            entries.for_each(|entry| list.consider(entry));
        }
    })
}
