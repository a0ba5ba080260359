//! Hartigan and Wong's algorithm (Applied Statistics 28, 1979, 100-108).
//!
//! A point moves if it adds less to another cluster's sum of squares than it takes from its own.
//! Sweeps that try all clusters alternate with quick ones, which try only each point's second.
//! Steps are counted from one, and pairs of clusters that have not changed are passed over.

use super::centres::{Centres, squared};
use super::outcome::{Clustering, Ending, Plan};
use crate::data::Matrix;
use crate::ops::dist::tile::SIDE;
use crate::runtime::{Worker, simd};
use gpurs_array::{Result, ranges};

#[derive(Clone, Copy)]
struct Cluster {
    /// The factors of a squared distance for a point that leaves, and for one that joins.
    leaving: f64,
    joining: f64,
    /// The step of its last change in a full sweep, or one sweep later in the quick ones.
    changed: i64,
    /// It takes part in the full sweep before this step.
    live_until: i64,
    has_changed_quickly: bool,
}

struct State<'a> {
    worker: &'a Worker<'a>,
    points: &'a Matrix,
    centres: Centres,
    clusters: Vec<Cluster>,
    labels: Vec<u32>,
    seconds: Vec<u32>,
    /// What each point's leaving would take from its cluster's sum.
    gains: Vec<f64>,
    /// The steps of full sweeps since a point moved.
    quiet: usize,
}

impl State<'_> {
    #[inline(always)]
    fn set_factors(&mut self, cluster: usize) {
        let size = f64::from(self.centres.sizes[cluster]);
        self.clusters[cluster].leaving = size / (size - 1.0);
        self.clusters[cluster].joining = size / (size + 1.0);
    }

    #[inline(always)]
    fn transfer(&mut self, index: usize, [from, to]: [usize; 2]) {
        let point = self.points.column(index);
        let [old, new] = [from, to].map(|cluster| f64::from(self.centres.sizes[cluster]));
        self.centres.change(from, point, |value, x| (value * old - x) / (old - 1.0));
        self.centres.change(to, point, |value, x| (value * new + x) / (new + 1.0));
        self.centres.sizes[from] -= 1;
        self.centres.sizes[to] += 1;
        self.set_factors(from);
        self.set_factors(to);
        (self.labels[index], self.seconds[index], self.quiet) = (to as u32, from as u32, 0);
    }

    /// The least that a point would add to another cluster, and that cluster.
    #[inline(always)]
    fn best_other(&self, index: usize, own: usize) -> (f64, usize) {
        let (point, second) = (self.points.column(index), self.seconds[index] as usize);
        let is_live = |cluster: &Cluster| index as i64 + 1 < cluster.live_until;
        let cost = squared(point, self.centres.get(second)) * self.clusters[second].joining;
        let (mut best, tries_all) = ((cost, second), is_live(&self.clusters[own]));
        for (panel, clusters) in self.clusters.chunks(SIDE).enumerate() {
            if tries_all || clusters.iter().any(is_live) {
                let distances = self.centres.distances(panel, point);
                for ((cluster, distance), other) in
                    clusters.iter().zip(distances).zip(panel * SIDE..)
                {
                    // The product spares most divisions, but only the quotient decides.
                    if distance * cluster.joining <= best.0 * (1.0 + 1e-9) + f64::MIN_POSITIVE
                        && other != own
                        && other != second
                        && (tries_all || is_live(cluster))
                        && distance < best.0 / cluster.joining
                    {
                        best = (distance * cluster.joining, other);
                    }
                }
            }
        }
        best
    }

    /// Says whether every point has now been tried in vain.
    #[inline(always)]
    fn full_sweep(&mut self) -> bool {
        let (worker, n) = (self.worker, self.labels.len());
        for cluster in self.clusters.iter_mut().filter(|cluster| cluster.has_changed_quickly) {
            cluster.live_until = n as i64 + 1;
        }
        for index in worker.paced(0..n) {
            let own = self.labels[index] as usize;
            self.quiet += 1;
            if self.centres.sizes[own] != 1 {
                if self.clusters[own].changed != 0 {
                    self.gains[index] = squared(self.points.column(index), self.centres.get(own))
                        * self.clusters[own].leaving;
                }
                let (cost, other) = self.best_other(index, own);
                self.seconds[index] = other as u32;
                if cost < self.gains[index] {
                    self.transfer(index, [own, other]);
                    for cluster in [own, other] {
                        self.clusters[cluster].changed = index as i64 + 1;
                        self.clusters[cluster].live_until = (n + index) as i64 + 1;
                    }
                }
            }
            if self.quiet == n {
                return true;
            }
        }
        for cluster in &mut self.clusters {
            cluster.has_changed_quickly = false;
            cluster.live_until -= n as i64;
        }
        false
    }

    /// Says whether they came to rest within the steps that R allows.
    #[inline(always)]
    fn quick_sweeps(&mut self) -> bool {
        let (worker, n, mut quiet) = (self.worker, self.labels.len(), 0);
        let most = (50 * n as i64).min(i32::MAX.into());
        for (step, index) in worker.paced((1..most).zip((0..n).cycle())) {
            let pair @ [own, other] =
                [self.labels[index], self.seconds[index]].map(|label| label as usize);
            let (from, to) = (self.clusters[own], self.clusters[other]);
            quiet += 1;
            if self.centres.sizes[own] != 1 && (step <= from.changed || step < to.changed) {
                // The two sums wait for their additions at the same time.
                let (point, mut sums) = (self.points.column(index), [0.0; 2]);
                for ((x, a), b) in
                    point.iter().zip(self.centres.get(own)).zip(self.centres.get(other))
                {
                    sums = [sums[0] + (x - a) * (x - a), sums[1] + (x - b) * (x - b)];
                }
                if step <= from.changed {
                    self.gains[index] = sums[0] * from.leaving;
                }
                if step < from.changed.max(to.changed) && sums[1] < self.gains[index] / to.joining {
                    self.transfer(index, pair);
                    quiet = 0;
                    for cluster in pair {
                        self.clusters[cluster].changed = step + n as i64;
                        self.clusters[cluster].has_changed_quickly = true;
                    }
                }
            }
            if quiet == n {
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn iterate(&mut self, plan: Plan) -> Result<Ending> {
        (0..plan.k).for_each(|cluster| self.set_factors(cluster));
        for iterations in 1..=plan.most_iterations {
            self.worker.progress(iterations - 1, plan.most_iterations);
            let has_converged = self.full_sweep();
            let has_cycled = !has_converged && !self.quick_sweeps();
            self.worker.check()?;
            // With two clusters, a quick sweep has tried them all.
            if has_converged || has_cycled || plan.k == 2 {
                return Ok(Ending { iterations, has_cycled, ..Ending::default() });
            }
            self.clusters.iter_mut().for_each(|cluster| cluster.changed = 0);
        }
        Ok(Ending { iterations: plan.most_iterations + 1, ..Ending::default() })
    }
}

/// It gives up if a centre is at first the nearest to no point.
pub fn run(
    worker: &Worker,
    points: &Matrix,
    start: &[f64],
    plan: Plan,
) -> Result<(Ending, Clustering)> {
    let (p, n) = points.shape();
    let first = Cluster {
        leaving: 0.0,
        joining: 0.0,
        changed: -1,
        live_until: 0,
        has_changed_quickly: true,
    };
    let mut state = State {
        worker,
        points,
        centres: Centres::new(worker, start, p)?,
        clusters: worker.filled(first, plan.k)?,
        labels: worker.filled(0, n)?,
        seconds: worker.filled(0, n)?,
        gains: worker.filled(0.0, n)?,
        quiet: 0,
    };
    let ending = simd::vectorised(
        #[inline(always)]
        || {
            for index in worker.paced(0..n) {
                [state.labels[index], state.seconds[index]] =
                    state.centres.nearest_two(points.column(index));
            }
            state.centres.average(worker, points, &state.labels)?;
            if state.centres.sizes.contains(&0) {
                Ok(Ending::default())
            } else {
                state.iterate(plan)
            }
        },
    )?;
    let State { mut centres, labels, .. } = state;
    centres.average(worker, points, &labels)?;
    let mut within = worker.filled(0.0, plan.k)?;
    // R adds these a coordinate at a time. A cache line's worth of them are set aside together.
    let mut gaps = worker.filled(0.0, n * SIDE.min(p))?;
    for rows in ranges(p, SIDE) {
        for (index, &label) in worker.paced(labels.iter().enumerate()) {
            let pairs = points.column(index)[rows.clone()]
                .iter()
                .zip(&centres.get(label as usize)[rows.clone()]);
            pairs.enumerate().for_each(|(lane, (x, value))| gaps[lane * n + index] = x - value);
        }
        for gaps in gaps.chunks(n).take(rows.len()) {
            gaps.iter().zip(&labels).for_each(|(gap, &label)| within[label as usize] += gap * gap);
        }
    }
    let (centres, sizes) = centres.into_parts();
    worker.check().map(|()| (ending, Clustering { labels, centres, sizes, within }))
}
