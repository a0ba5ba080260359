//! The Kalman filter. The state has an ARMA part and then the last observations, which differencing
//! needs. A step shifts both parts, so they are rings whose values stay where they are.

use super::polynomial::{coefficient, loading, nonzero};
use crate::runtime::{Job, simd};
use gpurs_array::Result;

/// An innovation of a greater variance belongs to the diffuse start, and does not count.
const DIFFUSE: f64 = 1e4;

pub struct Model<'a> {
    pub phi: &'a [f64],
    pub theta: &'a [f64],
    /// An observation is the first of the state plus these multiples of those before.
    pub delta: &'a [f64],
    /// The covariance of the first state, whose mean is zero.
    pub covariance: &'a [f64],
}

/// Where the state lies at one time.
#[derive(Clone, Copy)]
struct Rings {
    sizes: [usize; 2],
    starts: [usize; 2],
}

impl Rings {
    #[inline(always)]
    fn place(self, part: usize, index: usize) -> usize {
        let (at, size) = (self.starts[part] + index, self.sizes[part]);
        part * self.sizes[0] + if at < size { at } else { at - size }
    }

    fn shifted(self) -> Self {
        let ([r, d], [first, last]) = (self.sizes, self.starts);
        let starts = [
            if first + 1 < r { first + 1 } else { 0 },
            if last > 0 { last - 1 } else { d.max(1) - 1 },
        ];
        Self { starts, ..self }
    }
}

struct Filter<'a> {
    model: &'a Model<'a>,
    /// The coefficients that are not zero.
    phi: Vec<(usize, f64)>,
    loadings: Vec<(usize, f64)>,
    delta: Vec<(usize, f64)>,
    rings: Rings,
    size: usize,
}

impl Filter<'_> {
    /// Moves several states on by one step. `at` says where a place of one of them is.
    #[inline(always)]
    fn advance(
        &self,
        values: &mut [f64],
        at: impl Fn(usize, usize) -> usize,
        [firsts, sums]: [&mut [f64]; 2],
    ) {
        let (old, new) = (self.rings, self.rings.shifted());
        for (state, (first, sum)) in firsts.iter_mut().zip(&mut *sums).enumerate() {
            *first = std::mem::take(&mut values[at(old.place(0, 0), state)]);
            *sum = *first;
        }
        for &(lag, delta) in &self.delta {
            let place = old.place(1, lag);
            sums.iter_mut()
                .enumerate()
                .for_each(|(state, sum)| *sum += delta * values[at(place, state)]);
        }
        if new.sizes[1] > 0 {
            sums.iter()
                .enumerate()
                .for_each(|(state, &sum)| values[at(new.place(1, 0), state)] = sum);
        }
        for &(lag, phi) in &self.phi {
            let place = new.place(0, lag);
            firsts
                .iter()
                .enumerate()
                .for_each(|(state, first)| values[at(place, state)] += phi * first);
        }
    }

    /// Makes `p` the covariance of the next state.
    #[inline(always)]
    fn predict(&self, p: &mut [f64], [a, b, c]: [&mut [f64]; 3]) {
        let (n, old, new) = (self.size, self.rings, self.rings.shifted());
        if new.sizes[1] > 0 {
            self.advance(p, |row, col| row + n * col, [a, b]);
            self.advance(p, |col, row| row + n * col, [a, b]);
            for &(j, across) in &self.loadings {
                let column = &mut p[n * new.place(0, j)..][..n];
                self.loadings
                    .iter()
                    .for_each(|&(i, down)| column[new.place(0, i)] += down * across);
            }
            return;
        }
        // Without differencing, R adds the same terms in another order.
        let (first, phi, loadings, rest) = (old.place(0, 0), a, b, c);
        rest.copy_from_slice(&p[n * first..][..n]);
        let corner = std::mem::take(&mut rest[first]);
        for index in 0..n {
            phi[new.place(0, index)] = coefficient(self.model.phi, index);
            loadings[new.place(0, index)] = loading(self.model.theta, index);
            (p[first + n * index], p[index + n * first]) = (0.0, 0.0);
        }
        let (phi, loadings) = (&phi[..n], &loadings[..n]);
        for (j, column) in p.chunks_exact_mut(n).enumerate() {
            for i in 0..n {
                let own = loadings[i] * loadings[j] + phi[i] * phi[j] * corner + column[i];
                column[i] = own + phi[i] * rest[j] + phi[j] * rest[i];
            }
        }
    }

    /// Takes in an observation. Gives its innovation and that one's variance.
    #[inline(always)]
    fn update(&self, y: f64, (mean, p): (&mut [f64], &mut [f64]), gains: &mut [f64]) -> (f64, f64) {
        let (n, first) = (self.size, self.rings.place(0, 0));
        let past = || self.delta.iter().map(|&(lag, delta)| (self.rings.place(1, lag), delta));
        let innovation = past().fold(y - mean[first], |left, (at, delta)| left - delta * mean[at]);
        gains.copy_from_slice(&p[n * first..][..n]);
        past().for_each(
            #[inline(always)]
            |(at, delta)| simd::add_multiple(gains, delta, &p[n * at..][..n]),
        );
        let variance = past().fold(gains[first], |sum, (at, delta)| sum + delta * gains[at]);
        mean.iter_mut().zip(&*gains).for_each(|(mean, gain)| *mean += gain * innovation / variance);
        for (column, across) in p.chunks_exact_mut(n).zip(&*gains) {
            column.iter_mut().zip(&*gains).for_each(|(p, down)| *p -= down * across / variance);
        }
        (innovation, variance)
    }
}

/// The sum of the squared standardised innovations, that of the logarithms of their variances, and
/// their number. NaN is a missing observation. `None` if a result is not finite, where a term that
/// was left out might count.
pub fn likelihood(job: &Job, model: &Model, series: &[f64]) -> Result<Option<[f64; 3]>> {
    let sizes = [model.phi.len().max(model.theta.len() + 1), model.delta.len()];
    let size = sizes[0] + sizes[1];
    assert_eq!(model.covariance.len(), size * size, "the covariance is not the state's");
    let mut filter = Filter {
        model,
        phi: job.listed(nonzero(model.phi.iter().copied()))?,
        loadings: job.listed(nonzero((0..sizes[0]).map(|place| loading(model.theta, place))))?,
        delta: job.listed(nonzero(model.delta.iter().copied()))?,
        rings: Rings { sizes, starts: [0, 0] },
        size,
    };
    let mut p = job.listed(model.covariance.iter().copied())?;
    let (mut vectors, mut sums) = (job.filled(0.0, 4 * size)?, [0.0; 3]);
    let [mean, a, b, c] = vectors
        .get_disjoint_mut([0, 1, 2, 3].map(|at| at * size..(at + 1) * size))
        .expect("they are apart");
    for (run, series) in series.chunks(1 + (1 << 20) / (size * size)).enumerate() {
        simd::vectorised(
            #[inline(always)]
            || {
                for (time, &y) in series.iter().enumerate() {
                    if run + time > 0 {
                        filter.advance(mean, |place, _| place, [&mut [0.0], &mut [0.0]]);
                        filter.predict(&mut p, [a, b, c]);
                        filter.rings = filter.rings.shifted();
                    }
                    let observed = (!y.is_nan()).then(
                        #[inline(always)]
                        || filter.update(y, (mean, &mut p), a),
                    );
                    if let Some((innovation, variance)) = observed.filter(|found| found.1 < DIFFUSE)
                    {
                        sums = [
                            sums[0] + innovation * innovation / variance,
                            sums[1] + variance.ln(),
                            sums[2] + 1.0,
                        ];
                    }
                }
            },
        );
        job.check()?;
    }
    Ok(sums.iter().chain(&p).chain(&*mean).all(|value| value.is_finite()).then_some(sums))
}
