//! The eigenvalues and eigenvectors of a diagonal matrix plus `z z'`.
//!
//! The eigenvalues are the roots of `1 + sum(z^2 / (pole - root))`, one after each pole. A root is
//! kept as an offset from the nearer pole, so that its distance to every pole has all its digits.

use crate::runtime::{Job, simd};
use gpurs_array::Result;

/// What the diagonal matrix holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Poles {
    /// The numbers that are given.
    Plain,
    /// Their squares, and the values that are wanted are the roots' square roots.
    Squared,
}

impl Poles {
    #[inline(always)]
    fn gap(self, a: f64, b: f64) -> f64 {
        (a - b) * if self == Self::Squared { a + b } else { 1.0 }
    }
}

/// Combines `term` of each pair of values, in eight interleaved parts so that it vectorises.
#[inline(always)]
fn fold_pairs<const N: usize>(
    [a, b]: [&[f64]; 2],
    (neutral, join): (f64, impl Fn(f64, f64) -> f64),
    term: impl Fn(f64, f64, usize) -> [f64; N],
) -> [f64; N] {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut parts = [[neutral; 8]; N];
    for (chunk, (a, b)) in a.iter().zip(b).enumerate() {
        for lane in 0..8 {
            let terms = term(a[lane], b[lane], 8 * chunk + lane);
            (0..N).for_each(|k| parts[k][lane] = join(parts[k][lane], terms[k]));
        }
    }
    for (lane, (&a_value, &b_value)) in a_rest.iter().zip(b_rest).enumerate() {
        let terms = term(a_value, b_value, 8 * a.len() + lane);
        (0..N).for_each(|k| parts[k][lane] = join(parts[k][lane], terms[k]));
    }
    parts.map(|lanes| lanes.into_iter().fold(neutral, &join))
}

const SUM: (f64, fn(f64, f64) -> f64) = (0.0, std::ops::Add::add);

/// The results of `task(0..count)`, on the threads of a job or else on this one.
pub fn map<R: Send + Default>(
    job: Option<&Job>,
    count: usize,
    steps: usize,
    task: impl Fn(usize) -> R + Sync,
) -> Result<Vec<R>> {
    match job {
        Some(job) => job.map(count, steps, task),
        None => Ok((0..count).map(task).collect()),
    }
}

pub struct Secular {
    kind: Poles,
    /// They rise strictly.
    poles: Vec<f64>,
    z: Vec<f64>,
    /// For each root, the pole that it is measured from and its offset from that.
    origins: Vec<f64>,
    offsets: Vec<f64>,
}

impl Secular {
    /// No value of `z` may be zero.
    pub fn solve(job: Option<&Job>, kind: Poles, poles: Vec<f64>, z: Vec<f64>) -> Result<Self> {
        let count = poles.len();
        let mut all = Self { kind, poles, z, origins: Vec::new(), offsets: Vec::new() };
        let roots = map(job, count, 16 * count, |k| {
            simd::vectorised(
                #[inline(always)]
                || all.root(k),
            )
        })?;
        (all.origins, all.offsets) = roots.into_iter().unzip();
        all.z = map(job, count, 4 * count, |j| {
            simd::vectorised(
                #[inline(always)]
                || all.consistent_z(j),
            )
        })?;
        Ok(all)
    }

    /// Each step matches the poles on either side by one pole, and solves the quadratic equation
    /// that results. A step that leaves the bracket is replaced by bisection.
    #[inline(always)]
    fn root(&self, k: usize) -> (f64, f64) {
        let (kind, poles, z) = (self.kind, &self.poles[..], &self.z[..]);
        // The sums on the two sides of the root, each with its derivative.
        let sides = |origin: f64, offset: f64| {
            [0..k + 1, k + 1..poles.len()].map(
                #[inline(always)]
                |side| {
                    fold_pairs([&poles[side.clone()], &z[side]], SUM, |pole, z, _| {
                        let ratio = z / (kind.gap(pole, origin) - offset);
                        [z * ratio, ratio * ratio]
                    })
                },
            )
        };
        let width = poles.get(k + 1).map(|&next| kind.gap(next, poles[k]));
        let mut distance = width.map_or_else(|| simd::dot(z, z), |width| width / 2.0);
        let mut found = sides(poles[k], distance);
        // From the pole on the right, everything is mirrored.
        let is_right = width.is_some() && 1.0 + found[0][0] + found[1][0] < 0.0;
        let (origin, sign) = if is_right { (poles[k + 1], -1.0) } else { (poles[k], 1.0) };
        let (mut low, mut high) = (0.0, distance);
        for _ in 0..200 {
            let [[left, _], [right, _]] = found;
            let value = sign * (1.0 + left + right);
            if value.abs() <= 2.0 * f64::EPSILON * (1.0 + right - left) {
                break;
            }
            *(if value > 0.0 { &mut high } else { &mut low }) = distance;
            let [near, far] = [is_right, !is_right].map(|side| found[usize::from(side)][1]);
            let weight = near * distance * distance;
            let next = match width {
                None => weight / (value + near * distance),
                Some(width) => {
                    let rest = width - distance;
                    let constant = value + near * distance - far * rest;
                    let linear = constant * width + weight + far * rest * rest;
                    let root = (linear * linear - 4.0 * constant * weight * width).abs().sqrt();
                    match linear > 0.0 {
                        true => 2.0 * weight * width / (linear + root),
                        false => (linear - root) / (2.0 * constant),
                    }
                }
            };
            if (next - distance).abs().min(high - low) <= 2.0 * f64::EPSILON * distance {
                break;
            }
            distance = if low < next && next < high { next } else { (low + high) / 2.0 };
            found = sides(origin, sign * distance);
        }
        (origin, sign * distance)
    }

    /// The value of `z` for which the computed roots are exact. With it the vectors are orthogonal
    /// however close the roots lie (Gu and Eisenstat, 1994).
    #[inline(always)]
    fn consistent_z(&self, j: usize) -> f64 {
        let (kind, own, last) = (self.kind, self.poles[j], self.poles.len() - 1);
        let mut square = kind.gap(self.origins[last], own) + self.offsets[last];
        for (roots, others) in [(0..j, &self.poles[..j]), (j..last, &self.poles[j + 1..])] {
            let roots = [&self.origins[roots.clone()], &self.offsets[roots]];
            square *= fold_pairs(roots, (1.0, |a, b| a * b), |origin, offset, at| {
                [(kind.gap(origin, own) + offset) / kind.gap(others[at], own)]
            })[0];
        }
        square.abs().sqrt().copysign(self.z[j])
    }

    pub fn value(&self, k: usize) -> f64 {
        let (origin, offset) = (self.origins[k], self.offsets[k]);
        if self.kind == Poles::Squared {
            (origin * origin + offset).sqrt()
        } else {
            origin + offset
        }
    }

    /// An eigenvector. For squared poles it is a right singular vector of the matrix that has `z` as
    /// its first row and the poles on its diagonal, and `is_left` asks for the left one.
    pub fn vector(&self, k: usize, is_left: bool) -> Vec<f64> {
        let (kind, origin, offset) = (self.kind, self.origins[k], self.offsets[k]);
        let mut vector = self.z.clone();
        simd::vectorised(
            #[inline(always)]
            || {
                for (value, &pole) in vector.iter_mut().zip(&self.poles) {
                    *value *= if is_left { pole } else { 1.0 } / (kind.gap(pole, origin) - offset);
                }
                if is_left {
                    vector[0] = -1.0;
                }
                // LAPACK makes a lone right vector positive.
                let sign = if vector.len() == 1 { -self.z[0].signum() } else { 1.0 };
                let factor = sign / simd::sum_of(&vector, |value| value * value).sqrt();
                vector.iter_mut().for_each(|value| *value *= factor);
            },
        );
        vector
    }
}
