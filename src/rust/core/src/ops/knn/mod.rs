//! The nearest rows of a matrix to each of its rows, or to those of another.

#[cfg(test)]
mod tests;

use super::dist::{MOST_SIZE, Measure, Metric, as_columns};
use super::nearest::{self, Key, NOBODY, Neighbour, Neighbours, Points, Search};
use super::operation::Operation;
use crate::backend::{Backend, Cpu, Gpu, IN_TILES, Staging};
use crate::data::{Matrix, Source};
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Kind, Owner, Result, named, ranges};
use gpurs_cuda::Precision;
use std::ops::Range;

named! {
    pub enum Nearness {
        Euclidean = "euclidean",
        Cosine = "cosine",
        Correlation = "correlation",
        Manhattan = "manhattan",
    }
}

pub(super) static KNN: Profile = Profile {
    name: "Knn",
    libraries: &[],
    gpu_call: 1e-3,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 9, 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15],
        columns: |_| [50, 20],
        make: |job, n, p| {
            let data = job.generated(1, n, p)?;
            Ok(Box::new(move |job| {
                knn(job, data.source(), None, 10, Nearness::Euclidean).map(drop)
            }))
        },
    }],
    // Those of `nearest` depend on the points, and are listed for clustering.
    programs: Vec::new,
};

struct Knn<'a> {
    points: Points<'a>,
    /// The column of the first query. The rest follow it.
    first_query: usize,
}

impl Knn<'_> {
    fn queries(&self) -> usize {
        self.points.coordinates.cols() - self.first_query
    }

    /// With no more than `most` points in one search.
    fn in_blocks(&self, job: &Job, search: Search, most: usize) -> Result<Vec<Neighbour>> {
        let Points { coordinates, candidates, k, .. } = self.points;
        let numbers = |range: Range<usize>| range.map(|point| point as u32);
        if coordinates.cols() <= most {
            return search(
                &self.points,
                &job.listed(numbers(self.first_query..coordinates.cols()))?,
            );
        }
        job.note.set(Some(IN_TILES));
        let (mut lists, half) = (self.points.empty_lists(job, self.queries())?, (most / 2).max(1));
        let (count, mut done) = (self.queries().div_ceil(half) * candidates.div_ceil(half), 0);
        for (lists, first) in lists.chunks_mut(k * half).zip((self.first_query..).step_by(half)) {
            for block in ranges(candidates, half) {
                // A point may be picked twice. Its number as its group keeps it from finding itself.
                let picked = &job.listed(
                    numbers(block.clone()).chain(numbers(first..first + lists.len() / k)),
                )?;
                let coordinates = coordinates.with_cols(picked);
                let points =
                    Points { coordinates, candidates: block.len(), groups: picked, ..self.points };
                let queries = job.listed(numbers(block.len()..picked.len()))?;
                let part = done as f64 / count as f64..(done + 1) as f64 / count as f64;
                let found = job.within(part, || search(&points, &queries))?;
                job.each_chunk(lists, k * (GRAIN / k).max(1), |start, lists| {
                    for (list, found) in lists.chunks_mut(k).zip(found[start..].chunks(k)) {
                        found
                            .entries()
                            .for_each(|(key, place)| list.consider((key, picked[place as usize])));
                    }
                })?;
                done += 1;
            }
        }
        Ok(lists)
    }
}

impl Operation for Knn<'_> {
    type Output = Vec<Neighbour>;

    fn profile(&self) -> &'static Profile {
        &KNN
    }

    fn cost(&self) -> Cost {
        let Points { coordinates, candidates, k, key, .. } = self.points;
        let (p, queries) = (coordinates.rows(), self.queries() as f64);
        // What a tree leaves to be measured grows with the volume of a cube around a ball.
        let near = (4.0 * k as f64 + 64.0) * (0.6 * p as f64).exp2();
        let cpu = Measure::EUCLIDEAN.work(queries * near.min(candidates as f64), p).0;
        let mut gpu = Measure::EUCLIDEAN.work(queries * candidates as f64, p).1;
        gpu.loops /= if matches!(key, Key::Distance(_)) { 1.0 } else { 8.0 };
        let listing = Work { loops: 400.0 * queries * k as f64, ..Work::default() };
        Cost::new(cpu + listing)
            .on_gpu(gpu + listing)
            .reading([&coordinates])
            .writing(12.0 * queries * k as f64, false)
    }

    fn on_cpu(&mut self, &Cpu(job): &Cpu) -> Result<Vec<Neighbour>> {
        self.in_blocks(job, &|points, asked| nearest::cpu::search(job, points, asked), usize::MAX)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Vec<Neighbour>> {
        // A point has its coordinates, two copies for the tiles, a list and some terms.
        let (gpu, (p, n)) = (gpu.double(), self.points.coordinates.shape());
        let each = 4 * p + 4 * self.points.k + 64;
        let most = (gpu.room(n * each)? / each).max(64);
        self.in_blocks(gpu.job(), &nearest::gpu::searcher(gpu), most)
    }
}

/// Brings a point to unit length, after centring it if asked. Says whether it has a direction.
fn normalise(point: &mut [f64], is_centred: bool) -> bool {
    if is_centred {
        // The first pass makes a constant point zero, whatever the rounding of its mean.
        let first = point[0];
        point.iter_mut().for_each(|value| *value -= first);
        let mean = simd::sum_of(point, |value| value) / point.len() as f64;
        point.iter_mut().for_each(|value| *value -= mean);
    }
    let greatest = point.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    point.iter_mut().for_each(|value| *value /= greatest);
    let length = simd::dot(point, point).sqrt();
    point.iter_mut().for_each(|value| *value /= length);
    greatest > 0.0
}

/// The rows of both as columns, between which the key is a function of the distance.
fn points_of(
    job: &Job,
    data: Source,
    queries: Option<Source>,
    nearness: Nearness,
) -> Result<Matrix> {
    let (cpu, (n, p)) = (Cpu(job), data.shape());
    let mut all = match queries {
        None => as_columns(job, data)?,
        Some(queries) => {
            let mut all = job.zeros(p, n + queries.rows())?;
            let (own, others) = all.view_mut().split_cols(n);
            cpu.transpose(cpu.hold(data)?.view(), own)?;
            cpu.transpose(cpu.hold(queries)?.view(), others).map(|()| all)?
        }
    };
    if !all.source().is_within(job, MOST_SIZE)? {
        return Err(Kind::Input.error("values must be finite, and less than 1e140 in size"));
    }
    if matches!(nearness, Nearness::Cosine | Nearness::Correlation) {
        let is_centred = nearness == Nearness::Correlation;
        let are_sound = job.map_items(all.view_mut().columns_mut(), 8 * p, |_, _, point| {
            Ok(normalise(point, is_centred))
        })?;
        if let Some(point) = are_sound.iter().position(|&is_sound| !is_sound) {
            let (row, name) =
                if point < n { (point + 1, "data") } else { (point - n + 1, "query") };
            let fault = if is_centred {
                "constant, so it has no correlation"
            } else {
                "all zeros, so it has no cosine"
            };
            return Err(Kind::Input.error(format!("row {row} of `{name}` is {fault}")));
        }
    }
    Ok(all)
}

/// For each query in turn, its `k` nearest rows and their distances. Without `queries`, each row is
/// one, and is not its own neighbour. There must be columns, and so many rows to find.
pub fn knn(
    job: &Job,
    data: Source,
    queries: Option<Source>,
    k: usize,
    nearness: Nearness,
) -> Result<Vec<Neighbour>> {
    let count = queries.unwrap_or(data).rows();
    job.require::<[Neighbour; 2]>(count, k)?;
    let all = points_of(job, data, queries, nearness)?;
    if count == 0 {
        return Ok(Vec::new());
    }
    let key = match nearness {
        Nearness::Euclidean => Key::Euclidean,
        Nearness::Manhattan => {
            Key::Distance(Measure { metric: Metric::Manhattan, ..Measure::EUCLIDEAN })
        }
        Nearness::Cosine | Nearness::Correlation => Key::Squared,
    };
    let points = Points { candidates: data.rows(), k, ..Points::new(all.source(), key) };
    let mut lists = Knn { points, first_query: all.cols() - count }.run(job)?;
    assert!(lists.chunks(k).all(|list| list[k - 1].1 != NOBODY.1), "a list is not full");
    if matches!(key, Key::Squared) {
        // Half the squared chord is one less the cosine, and does not cancel as that would.
        job.each_chunk(&mut lists, GRAIN, |_, part| {
            part.iter_mut().for_each(|entry| entry.0 /= 2.0)
        })?;
    }
    Ok(lists)
}
