//! The centres of one start, for the algorithms that move a point at a time.

use crate::data::Matrix;
use crate::ops::dist::tile::SIDE;
use crate::runtime::Worker;
use gpurs_array::Result;
use std::hint::select_unpredictable;

pub struct Centres {
    p: usize,
    /// One centre after another.
    values: Vec<f64>,
    /// The same in panels, each of which has one coordinate after another.
    panels: Vec<[f64; SIDE]>,
    pub sizes: Vec<u32>,
}

#[inline(always)]
pub fn squared(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b))
}

/// Lowers each lane's least value to that of `values`, and where it does sets its label.
#[inline(always)]
pub fn keep_nearer<T: Copy>(
    (least, labels): (&mut [f64; SIDE], &mut [T; SIDE]),
    values: &[f64; SIDE],
    label: T,
) {
    for lane in 0..SIDE {
        let is_nearer = values[lane] < least[lane];
        least[lane] = select_unpredictable(is_nearer, values[lane], least[lane]);
        labels[lane] = select_unpredictable(is_nearer, label, labels[lane]);
    }
}

impl Centres {
    pub fn new(worker: &Worker, values: &[f64], p: usize) -> Result<Self> {
        let k = values.len() / p;
        let mut centres = Self {
            p,
            values: worker.listed(values.iter().copied())?,
            panels: worker.filled([f64::INFINITY; SIDE], k.div_ceil(SIDE) * p)?,
            sizes: worker.filled(0, k)?,
        };
        (0..k).for_each(|cluster| centres.change(cluster, values, |value, _| value));
        Ok(centres)
    }

    #[inline(always)]
    pub fn get(&self, cluster: usize) -> &[f64] {
        &self.values[cluster * self.p..][..self.p]
    }

    /// Sets each coordinate of a centre to `rule` of it and the point's.
    #[inline(always)]
    pub fn change(&mut self, cluster: usize, point: &[f64], rule: impl Fn(f64, f64) -> f64) {
        let values = &mut self.values[cluster * self.p..][..self.p];
        values.iter_mut().zip(point).for_each(|(value, &x)| *value = rule(*value, x));
        let panel = &mut self.panels[cluster / SIDE * self.p..];
        panel.iter_mut().zip(values).for_each(|(lanes, value)| lanes[cluster % SIDE] = *value);
    }

    /// A point's squared distances from a panel of centres. Those beyond the last are infinite.
    #[inline(always)]
    pub fn distances(&self, panel: usize, point: &[f64]) -> [f64; SIDE] {
        let mut sums = [0.0; SIDE];
        for (lanes, x) in self.panels[panel * self.p..].iter().zip(point) {
            sums.iter_mut().zip(lanes).for_each(|(sum, value)| *sum += (x - value) * (x - value));
        }
        sums
    }

    /// The nearest centre, with ties going to the earlier.
    #[inline(always)]
    pub fn nearest(&self, point: &[f64]) -> u32 {
        let (mut least, mut panels) = ([f64::INFINITY; SIDE], [0; SIDE]);
        for panel in 0..self.sizes.len().div_ceil(SIDE) {
            keep_nearer((&mut least, &mut panels), &self.distances(panel, point), panel as u64);
        }
        // Squares rise with their bits.
        let entry = |lane: usize| (least[lane].to_bits(), panels[lane] as usize * SIDE + lane);
        (1..SIDE).map(entry).fold(entry(0), Ord::min).1 as u32
    }

    /// The nearest centre and the next, with ties going to the earlier.
    #[inline(always)]
    pub fn nearest_two(&self, point: &[f64]) -> [u32; 2] {
        let mut best = [(f64::INFINITY, 0); 2];
        for panel in 0..self.sizes.len().div_ceil(SIDE) {
            for entry in self.distances(panel, point).into_iter().zip((panel * SIDE) as u32..) {
                if entry.0 < best[1].0 {
                    best = if entry.0 < best[0].0 { [entry, best[0]] } else { [best[0], entry] };
                }
            }
        }
        best.map(|entry| entry.1)
    }

    /// Makes them the means of their points.
    pub fn average(&mut self, worker: &Worker, points: &Matrix, labels: &[u32]) -> Result<()> {
        self.values.fill(0.0);
        self.sizes.fill(0);
        for (point, &label) in worker.paced(points.values().chunks(self.p).zip(labels)) {
            let sums = &mut self.values[label as usize * self.p..];
            sums.iter_mut().zip(point).for_each(|(sum, x)| *sum += x);
            self.sizes[label as usize] += 1;
        }
        for cluster in 0..self.sizes.len() {
            let size = f64::from(self.sizes[cluster]);
            self.change(cluster, points.column(0), |sum, _| sum / size);
        }
        worker.check()
    }

    pub fn into_parts(self) -> (Vec<f64>, Vec<u32>) {
        (self.values, self.sizes)
    }
}

/// Adds a point's squared gaps from its centre to that cluster's sum, one at a time.
#[inline(always)]
pub fn add_squares(sum: &mut f64, point: impl Iterator<Item = f64>, centre: &[f64]) {
    *sum = point.zip(centre).fold(*sum, |sum, (x, value)| sum + (x - value) * (x - value));
}
