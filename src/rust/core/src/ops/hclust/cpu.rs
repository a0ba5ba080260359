//! The merge loop on a condensed matrix, with the ties of R's `hclust`.
//!
//! R's rule: each live row points at its first nearest neighbour among later rows. The first row
//! `i` with the least distance merges with its neighbour `j`, and the cluster keeps index `i`. An
//! earlier row switches to `i` only if that is strictly closer. Row `i`, and rows that pointed at
//! `i` or `j`, look again.
//!
//! Looking again is most of the work, so here such a row only goes stale. Its old distance is a
//! lower bound, and it is rescanned once that bound is the least. A late scan finds what R's
//! pointer holds by then, unless meanwhile an update lowered d(k, i) into a tie, which R does not
//! follow. A stale row to which that may have happened is therefore rescanned at once.

use super::failure::{overflow, unusable};
use super::linkage::{Linkage, Method};
use super::tree::Merge;
use crate::ops::dist::row_start;
use crate::runtime::{Job, simd};
use gpurs_array::{Real, Result};

const STALE: usize = usize::MAX;

/// Keeps the first row with the least bound.
struct Tournament {
    /// Node 1 is the root, and the second half holds the rows.
    nodes: Vec<(f64, usize)>,
}

impl Tournament {
    fn new(n: usize) -> Self {
        Self { nodes: vec![(f64::INFINITY, 0); 2 * n.next_power_of_two()] }
    }

    fn bound(&self, row: usize) -> f64 {
        self.nodes[self.nodes.len() / 2 + row].0
    }

    fn set(&mut self, row: usize, bound: f64) {
        let mut node = self.nodes.len() / 2 + row;
        self.nodes[node] = (bound, row);
        while node > 1 {
            node /= 2;
            let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
            self.nodes[node] = if right.0 < left.0 { right } else { left };
        }
    }
}

/// The first least of `line[k] + penalty[k]`, and its place. It is infinite if there is none.
fn first_least<T: Real>(line: &[T], penalty: &[T]) -> (f64, usize) {
    const RUN: usize = 64;
    simd::vectorised(
        #[inline(always)]
        || {
            let (mut least, mut place) = (T::of(f64::INFINITY), 0);
            for (run, (line, penalty)) in line.chunks(RUN).zip(penalty.chunks(RUN)).enumerate() {
                let values = line.iter().zip(penalty).map(|(&value, &penalty)| value + penalty);
                if values.clone().fold(false, |any, value| any | (value < least)) {
                    for (k, value) in values.enumerate() {
                        if value < least {
                            (least, place) = (value, run * RUN + k);
                        }
                    }
                }
            }
            (least.wide(), place)
        },
    )
}

struct State<'a, T> {
    d: &'a mut [T],
    /// d(i, j) for i < j is at `offsets[i] + j`, wrapping.
    offsets: Vec<usize>,
    live: Vec<usize>,
    /// Zero for a live row and infinite for a dead one, so that scans need no branch.
    penalty: Vec<T>,
    sizes: Vec<T>,
    neighbours: Vec<usize>,
    bounds: Tournament,
}

impl<T: Real> State<'_, T> {
    fn place(&self, i: usize, j: usize) -> usize {
        self.offsets[i].wrapping_add(j)
    }

    fn scan(&self, row: usize) -> (f64, usize) {
        let line = &self.d[self.place(row, row + 1)..self.place(row, self.offsets.len())];
        let (least, place) = first_least(line, &self.penalty[row + 1..]);
        (least, row + 1 + place)
    }

    fn point(&mut self, row: usize, (distance, neighbour): (f64, usize)) {
        self.neighbours[row] = neighbour;
        self.bounds.set(row, distance);
    }

    fn merge(&mut self, i: usize, j: usize, height: T, linkage: Linkage) {
        /// Columns are read a cache line per row, which must be asked for this far ahead.
        const AHEAD: usize = 24;
        let (si, sj, dead) = (self.sizes[i], self.sizes[j], T::of(f64::INFINITY));
        let (at_i, at_j) =
            (self.live.partition_point(|&k| k < i), self.live.partition_point(|&k| k < j));
        self.live.remove(at_j);
        self.penalty[j] = dead;
        self.bounds.set(j, f64::INFINITY);

        for position in 0..at_i {
            let (k, ahead) = (self.live[position], self.live[(position + AHEAD).min(at_i - 1)]);
            simd::prefetch(&self.d[self.place(ahead, i)]);
            simd::prefetch(&self.d[self.place(ahead, j)]);
            let (to_i, neighbour) = (self.place(k, i), self.neighbours[k]);
            let (a, b) = (self.d[to_i], self.d[self.place(k, j)]);
            let joined = linkage.join(a, b, height, [si, sj, self.sizes[k]]);
            self.d[to_i] = joined;
            if joined.wide() < self.bounds.bound(k) {
                self.point(k, (joined.wide(), i));
            } else if neighbour == i || neighbour == j {
                self.neighbours[k] = STALE;
            } else if (neighbour == STALE) & (joined < a) & (joined <= b) {
                self.penalty[i] = dead;
                let (least, other) = self.scan(k);
                self.penalty[i] = T::default();
                // In a tie R keeps the other row, unless it was pointing at j and so looks again.
                let wins =
                    joined.wide() < least || (joined.wide() == least && joined == b && j < other);
                self.point(k, if wins { (joined.wide(), i) } else { (least, other) });
            }
        }
        for position in at_i + 1..self.live.len() {
            let k = self.live[position];
            let to_j = if k < j {
                simd::prefetch(&self.d[self.place(self.live[(position + AHEAD).min(at_j - 1)], j)]);
                if self.neighbours[k] == j {
                    self.neighbours[k] = STALE;
                }
                self.place(k, j)
            } else {
                self.place(j, k)
            };
            let to_i = self.place(i, k);
            self.d[to_i] =
                linkage.join(self.d[to_i], self.d[to_j], height, [si, sj, self.sizes[k]]);
        }
        self.sizes[i] = si + sj;
        self.point(i, self.scan(i));
    }
}

/// With a `ceiling`, it stops before the first merge above that, and rows of size zero are absent.
pub fn merges<T: Real>(
    job: &Job,
    d: &mut [T],
    sizes: &[f64],
    linkage: Linkage,
    ceiling: Option<f64>,
) -> Result<Vec<Merge>> {
    let (n, mut rest) = (sizes.len(), &mut *d);
    let is_live = |&row: &usize| sizes[row] > 0.0;
    let penalty: Vec<T> =
        (0..n).map(|row| T::of(if is_live(&row) { 0.0 } else { f64::INFINITY })).collect();
    let lines = (0..n).rev().map(|len| rest.split_off_mut(..len).expect("a value for each pair"));
    let firsts = job.map_items(lines, n / 2, |_, row, line| {
        let sound = line.iter().fold(true, |all, value| all & value.is_finite());
        let faulty = if sound { None } else { line.iter().position(|value| !value.is_finite()) };
        if linkage.method == Method::Ward2 {
            line.iter_mut().for_each(|value| *value = *value * *value);
        }
        Ok((first_least(line, &penalty[row + 1..]), faulty))
    })?;
    let mut state = State {
        d,
        offsets: (0..n).map(|row| row_start(row, n).wrapping_sub(row + 1)).collect(),
        live: (0..n).filter(is_live).collect(),
        penalty,
        sizes: sizes.iter().map(|&size| T::of(size)).collect(),
        neighbours: vec![STALE; n],
        bounds: Tournament::new(n),
    };
    for (row, ((least, place), faulty)) in
        firsts.into_iter().enumerate().filter(|(row, _)| is_live(row))
    {
        if let Some(place) = faulty {
            return Err(unusable(row, row + 1 + place, ceiling));
        }
        state.point(row, (least, row + 1 + place));
    }

    let mut merges = Vec::with_capacity(n - 1);
    while merges.len() < n - 1 {
        job.progress(merges.len(), n);
        job.check()?;
        let (height, i) = state.bounds.nodes[1];
        match state.neighbours[i] {
            _ if ceiling.is_some_and(|ceiling| height > ceiling.min(f64::MAX)) => break,
            _ if height == f64::INFINITY => return Err(overflow()),
            STALE => state.point(i, state.scan(i)),
            j => {
                state.merge(i, j, T::of(height), linkage);
                merges.push(Merge { a: i as u32, b: j as u32, height });
            }
        }
    }
    Ok(merges)
}
