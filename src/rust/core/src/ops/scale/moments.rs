//! Sums over the values of each column that are not missing, in the fastest order. `moments.cu` has the same.

use crate::backend::{Backend, Gpu, Staging};
use crate::data::Source;
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, tiles};
use gpurs_cuda::{Grid, In, Out, Prelude, kernels};

#[derive(Clone, Copy)]
pub struct Moments {
    pub centre: f64,
    pub count: f64,
    /// Of the deviations from the centre.
    pub sum: f64,
    pub squares: f64,
    pub least: f64,
    pub greatest: f64,
    /// How many are not whole numbers.
    pub fractions: f64,
}

impl Default for Moments {
    fn default() -> Self {
        let (least, greatest) = (f64::INFINITY, -f64::INFINITY);
        Self { centre: 0.0, count: 0.0, sum: 0.0, squares: 0.0, least, greatest, fractions: 0.0 }
    }
}

impl Moments {
    fn mean(&self) -> f64 {
        self.centre + self.sum / self.count
    }

    /// Whether the sum about zero is of whole numbers, and too small to be rounded in any order.
    pub(super) fn is_exact(&self) -> bool {
        self.fractions == 0.0 && self.greatest.max(-self.least) * self.count < 2f64.powi(53)
    }

    /// The same values' moments about another centre.
    fn moved_to(self, centre: f64) -> Self {
        if centre == self.centre {
            return self;
        }
        let gap = self.centre - centre;
        let sum = self.sum + self.count * gap;
        Self { centre, sum, squares: self.squares + gap * (self.sum + sum), ..self }
    }

    fn join(self, other: Self) -> Self {
        Self {
            centre: other.centre,
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            fractions: self.fractions + other.fractions,
        }
    }

    /// In eight interleaved parts, so that it vectorises.
    #[inline(always)]
    fn of(values: &[f64], centre: f64) -> Self {
        let ([mut count, mut sum, mut squares, mut fractions], mut least, mut greatest) =
            ([[0.0; 8]; 4], [f64::INFINITY; 8], [-f64::INFINITY; 8]);
        let ((chunks, rest), mut last) = (values.as_chunks::<8>(), [f64::NAN; 8]);
        last[..rest.len()].copy_from_slice(rest);
        for chunks in [chunks, &[last]] {
            for chunk in chunks {
                for (k, &value) in chunk.iter().enumerate() {
                    let deviation = if value.is_nan() { 0.0 } else { value - centre };
                    count[k] += if value.is_nan() { 0.0 } else { 1.0 };
                    sum[k] += deviation;
                    squares[k] += deviation * deviation;
                    fractions[k] += if value.floor() < value { 1.0 } else { 0.0 };
                    least[k] = if value < least[k] { value } else { least[k] };
                    greatest[k] = if value > greatest[k] { value } else { greatest[k] };
                }
            }
        }
        let [count, sum, squares, fractions] =
            [count, sum, squares, fractions].map(|parts| parts.iter().sum());
        let least = least.into_iter().fold(f64::INFINITY, f64::min);
        let greatest = greatest.into_iter().fold(-f64::INFINITY, f64::max);
        Self { centre, count, sum, squares, least, greatest, fractions }
    }
}

/// What `pass` gives for the means, where `means_of` finds those in what it gave before. They are
/// corrected once, which makes that of a constant column its value.
fn about_means<Centres, Found>(
    zeros: Centres,
    pass: impl Fn(&Centres) -> Result<Found>,
    means_of: impl Fn(&Found) -> Result<Centres>,
) -> Result<Found> {
    let mut found = pass(&zeros)?;
    for _ in 0..2 {
        found = pass(&means_of(&found)?)?;
    }
    Ok(found)
}

/// Each run of a column is described about its own mean while it is in cache.
pub fn on_cpu(job: &Job, x: Source, centres: Option<&[f64]>) -> Result<Vec<Moments>> {
    /// The rows of a task. They do not depend on the threads, so neither do the bits.
    const HEIGHT: usize = 1 << 15;
    let (down, height) = (x.rows().div_ceil(HEIGHT), x.rows().min(HEIGHT));
    let parts = job.map_items(tiles(x.shape(), (HEIGHT, 1)), 3 * height, |worker, _, part| {
        let (rows, cols) = part.clone();
        let mut copy;
        let run = match x.host_view() {
            Some(view) => &view.column(cols.start)[rows],
            None => {
                copy = worker.filled(0.0, rows.len())?;
                x.fill(cols.start, rows.start, &mut copy);
                &copy
            }
        };
        let pass = |&centre: &f64| {
            Ok(simd::vectorised(
                #[inline(always)]
                || Moments::of(run, centre),
            ))
        };
        match centres {
            Some(centres) => pass(&centres[cols.start]),
            None => about_means(0.0, pass, |found| Ok(found.mean())),
        }
    })?;
    job.listed((0..x.cols()).map(|col| {
        let own = parts[col * down..][..down].iter().filter(|part| part.count > 0.0);
        let about = |centre: f64| {
            let none = Moments { centre, ..Moments::default() };
            own.clone().map(|part| part.moved_to(centre)).fold(none, Moments::join)
        };
        let mean = || about(own.clone().next().map_or(0.0, |first| first.centre)).mean();
        about(centres.map_or_else(mean, |centres| centres[col]))
    }))
}

kernels! {
    pub struct Kernels<T> in ["moments.cu"];
    fn column_moments(a: In, centres: In, parts: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        Self::with(Prelude::default())
    }
}

pub fn on_gpu(gpu: &Gpu, x: In, centres: Option<&[f64]>) -> Result<Vec<Moments>> {
    let job = gpu.job();
    match centres {
        Some(centres) => pass_on_gpu(gpu, x, centres),
        None => about_means(
            job.filled(0.0, x.cols())?,
            |centres| pass_on_gpu(gpu, x, centres),
            |found| job.listed(found.iter().map(Moments::mean)),
        ),
    }
}

fn pass_on_gpu(gpu: &Gpu, x: In, centres: &[f64]) -> Result<Vec<Moments>> {
    let (down, grid) = Grid::down_columns(x.shape());
    let (sent, mut parts) = (gpu.send(centres)?, gpu.matrix(6 * down, x.cols())?);
    Kernels::new().column_moments(&gpu.context, grid, x, sent.view(), parts.view_mut())?;
    let parts = gpu.fetch(parts.view())?;
    gpu.job().listed(centres.iter().enumerate().map(|(col, &centre)| {
        let own = parts.column(col).as_chunks().0.iter();
        own.fold(Moments::default(), |all, &[count, sum, squares, least, greatest, fractions]| {
            all.join(Moments { centre, count, sum, squares, least, greatest, fractions })
        })
    }))
}
