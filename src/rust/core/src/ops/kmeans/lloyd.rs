//! Lloyd's algorithm on the CPU. Threads share the rows, then the columns, of all starts together.

use super::centres::{add_squares, keep_nearer};
use super::outcome::{Clustering, Plan};
use crate::ops::dist::tile::{self, Panels, SIDE};
use crate::runtime::{GRAIN, Job};
use gpurs_array::{Result, View};

pub struct Rows<'a> {
    x: View<'a>,
    panels: Panels<f64>,
}

impl<'a> Rows<'a> {
    pub fn new(job: &Job, x: View<'a>) -> Result<Self> {
        let panels = Panels::new(job, x.rows(), x.cols(), |col, first, out| {
            out.copy_from_slice(&x.column(col)[first..][..out.len()]);
        })?;
        Ok(Self { x, panels })
    }

    /// Gives each row its nearest centre. Says for each start whether a row has moved.
    fn assign(
        &self,
        job: &Job,
        starts: &mut [&mut (usize, Clustering)],
        k: usize,
    ) -> Result<Vec<bool>> {
        let ((n, p), tile) = (self.x.shape(), tile::squared());
        let each = k.next_multiple_of(SIDE);
        let centres = Panels::new(job, each * starts.len(), p, |col, first, out: &mut [f64]| {
            let values = &starts[first / each].1.centres;
            for (out, cluster) in out.iter_mut().zip(first % each..) {
                *out = values.get(cluster * p + col).copied().unwrap_or(f64::INFINITY);
            }
        })?;
        let len = (16 * GRAIN / (each * p)).clamp(1, 1 << 12).next_multiple_of(SIDE);
        let mut tasks = job.vector(starts.len() * n.div_ceil(len))?;
        tasks.extend(starts.iter_mut().flat_map(|start| start.1.labels.chunks_mut(len)));
        let moved = job.map_items(tasks.into_iter(), len * each * p, |worker, task, labels| {
            let (start, first) = (task / n.div_ceil(len), task % n.div_ceil(len) * len);
            let mut has_moved = false;
            for (labels, panel) in labels.chunks_mut(SIDE).zip(first / SIDE..) {
                let (mut least, mut nearest) = ([f64::INFINITY; SIDE], [0; SIDE]);
                for first in (0..k).step_by(SIDE) {
                    let values = tile(
                        worker,
                        centres.get((start * each + first) / SIDE),
                        self.panels.get(panel),
                        0.0,
                    );
                    for (row, cluster) in values.iter().zip(first as u32..) {
                        keep_nearer((&mut least, &mut nearest), row, cluster);
                    }
                }
                has_moved |= *labels != nearest[..labels.len()];
                labels.copy_from_slice(&nearest[..labels.len()]);
            }
            Ok(has_moved)
        })?;
        Ok(moved.chunks(n.div_ceil(len)).map(|of| of.contains(&true)).collect())
    }

    /// Makes each centre the mean of its rows. That of no rows is NaN, and is never nearest again.
    fn average(&self, job: &Job, starts: &mut [&mut (usize, Clustering)], k: usize) -> Result<()> {
        /// Columns whose additions overlap.
        const WIDTH: usize = 4;
        let (n, p) = self.x.shape();
        let blocks = p.div_ceil(WIDTH);
        let found = job.map_items(0..starts.len() * blocks, WIDTH * n, |worker, task, _| {
            let columns: [_; WIDTH] = std::array::from_fn(|lane| {
                self.x.column((task % blocks * WIDTH + lane).min(p - 1))
            });
            let mut sums = worker.filled(([0.0; WIDTH], 0), k)?;
            for (row, &label) in worker.paced(starts[task / blocks].1.labels.iter().enumerate()) {
                let (sums, size) = &mut sums[label as usize];
                sums.iter_mut().zip(columns).for_each(|(sum, column)| *sum += column[row]);
                *size += 1;
            }
            Ok(sums)
        })?;
        for ((_, start), found) in starts.iter_mut().zip(found.chunks(blocks)) {
            for (cluster, centre) in start.centres.chunks_mut(p).enumerate() {
                start.sizes[cluster] = found[0][cluster].1;
                let sums = found.iter().flat_map(|block| block[cluster].0);
                centre
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(mean, sum)| *mean = sum / f64::from(start.sizes[cluster]));
            }
        }
        Ok(())
    }

    /// The iterations and the clustering of each start.
    pub fn run(&self, job: &Job, starts: &[f64], plan: Plan) -> Result<Vec<(usize, Clustering)>> {
        let ((n, p), k) = (self.x.shape(), plan.k);
        let begin = |centres: &[f64]| {
            let (labels, centres) =
                (job.filled(u32::MAX, n)?, job.listed(centres.iter().copied())?);
            Ok((
                1,
                Clustering {
                    labels,
                    centres,
                    sizes: job.filled(0, k)?,
                    within: job.filled(0.0, k)?,
                },
            ))
        };
        let mut all = starts.chunks(k * p).map(begin).collect::<Result<Vec<_>>>()?;
        let mut moving: Vec<_> = all.iter_mut().collect();
        for iteration in 0..plan.most_iterations {
            job.progress(iteration, plan.most_iterations);
            let mut moved = self.assign(job, &mut moving, k)?.into_iter();
            moving.retain(|_| moved.next() == Some(true));
            if moving.is_empty() {
                break;
            }
            self.average(job, &mut moving, k)?;
            moving.iter_mut().for_each(|start| start.0 += 1);
        }
        job.each(all.iter_mut(), |worker, (_, Clustering { labels, centres, within, .. })| {
            for (row, &label) in worker.paced(labels.iter().enumerate()) {
                let point = self.panels.get(row / SIDE).iter().map(|lanes| lanes[row % SIDE]);
                add_squares(&mut within[label as usize], point, &centres[label as usize * p..]);
            }
            Ok(())
        })?;
        Ok(all)
    }
}
