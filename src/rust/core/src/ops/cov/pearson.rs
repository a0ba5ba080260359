//! Pearson's covariances: by R's own loops where a last digit may matter, and otherwise by products.

use super::loops::{Kernels, Pairs, Rows, of_shared_rows};
#[cfg(test)]
use crate::backend::test_device::TestDevice;
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::digest::hash_memory;
use crate::data::{Array, Factor, Matrix, Source, Target, Values};
use crate::ops::operation::Operation;
use crate::ops::pairs::{Rule, all_pairs, update};
use crate::ops::product::product;
use crate::ops::scale::{self, Moments, Statistic};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile, Work, Workload};
use gpurs_array::{NA, Owner, Result};
use gpurs_cuda::Precision;
use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::rc::Rc;

pub static COV: Profile = Profile {
    name: "Cov",
    libraries: &[],
    gpu_call: 2e-4,
    gpu_step: 4.4e-7,
    is_factorisation: false,
    workloads: &[Workload {
        sizes: &[1 << 6, 1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 11],
        columns: |n| [n / 2, n / 16],
        make: |job, n, p| {
            let x = job.generated(1, n, p)?;
            Ok(Box::new(move |job| {
                Columns::new(job, x.source(), None)?.by_loops(job, false, false).map(drop)
            }))
        },
    }],
    programs: || vec![Kernels::new().program],
};

struct Loops<'a> {
    pairs: Pairs<'a>,
    has_infinity: bool,
    resident: bool,
}

impl Loops<'_> {
    fn shape(&self) -> (usize, usize) {
        self.pairs.sides.map(|side| side.cols()).into()
    }

    /// The result that `write` sets, of which it may leave out what symmetry gives.
    fn written(
        &self,
        backend: &impl Backend,
        write: impl FnOnce(Target) -> Result<()>,
    ) -> Result<Array> {
        let mut result = backend.output(self.shape().0, self.shape().1, self.resident)?;
        write(result.target())?;
        match result.target() {
            _ if !self.pairs.is_symmetric => {}
            Target::Host(values) => Cpu(backend.job()).mirror(values)?,
            on_card => backend.write(on_card, |values| backend.mirror(values))?,
        }
        Ok(result)
    }
}

impl Operation for Loops<'_> {
    type Output = Array;

    fn profile(&self) -> &'static Profile {
        &COV
    }

    fn cost(&self) -> Cost {
        let (Pairs { sides, is_symmetric, .. }, (rows, cols)) = (&self.pairs, self.shape());
        let cells = rows as f64 * cols as f64;
        let pairs = if *is_symmetric { cells / 2.0 } else { cells };
        let [cpu, gpu] =
            self.pairs.work().map(|each| Work { loops: each * pairs, ..Work::default() });
        Cost::new(cpu)
            .on_gpu(Work { steps: self.pairs.work()[1] / 100.0, ..gpu })
            .reading(&sides[..if *is_symmetric { 1 } else { 2 }])
            .writing(8.0 * cells, self.resident)
            // The card works in integers, at float32's rate.
            .single(true)
            .needing_cpu(self.has_infinity.then_some("some values are infinite"))
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Array> {
        self.written(cpu, |out| {
            let Target::Host(out) = out else { unreachable!("the CPU's results are on the host") };
            self.pairs.on_cpu(cpu.job(), out)
        })
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Array> {
        let gpu = &gpu.double();
        self.written(gpu, |out| self.pairs.on_gpu(gpu, out))
    }

    #[cfg(test)]
    fn on_test_device<T: Precision>(&mut self, device: &TestDevice<T>) -> Result<Array> {
        self.on_cpu(&Cpu(device.job()))
    }
}

/// One set of columns.
pub struct Side<'a> {
    pub source: Source<'a>,
    summary: Rc<Summary>,
}

/// What is known of each column by itself.
pub struct Summary {
    pub moments: Vec<Moments>,
    means: OnceCell<Vec<f64>>,
    /// Pearson's, once `cor` has found them.
    pub deviations: OnceCell<Vec<f64>>,
}

impl Deref for Side<'_> {
    type Target = Summary;

    fn deref(&self) -> &Summary {
        &self.summary
    }
}

thread_local! {
    /// That of the last wide side that was paired with a narrow one, and a hash of its values.
    static LAST: Cell<Option<(u64, Rc<Summary>)>> = const { Cell::new(None) };
}

impl<'a> Side<'a> {
    /// Beside a few `others`, the summary is most of the work. A permutation test has the same one
    /// again and again.
    fn new(job: &Job, source: Source<'a>, others: usize) -> Result<Self> {
        let summarise = || -> Result<_> {
            let (means, deviations) = Default::default();
            Ok(Rc::new(Summary { moments: scale::moments(job, source, None)?, means, deviations }))
        };
        let is_kept = others <= 16 && source.cols() > others && source.cols() <= 1 << 20;
        let Some(view) = source.host_view().filter(|_| is_kept) else {
            return Ok(Self { source, summary: summarise()? });
        };
        let hashes: Vec<u64> = job.map(source.cols(), source.rows(), |col| {
            // SAFETY: a double has no padding.
            hash_memory(col as u64, unsafe { view.column(col).align_to().1 })
        })?;
        let hash = hashes.into_iter().fold(0, u64::wrapping_add);
        let summary = match LAST.take() {
            Some((last, summary)) if last == hash => summary,
            _ => summarise()?,
        };
        LAST.set(Some((hash, summary.clone())));
        Ok(Self { source, summary })
    }
}

impl Side<'_> {
    pub fn has_gaps(&self, col: usize) -> bool {
        self.moments[col].count < self.source.rows() as f64
    }

    /// As R's `cov` has them. NaN marks a column with missing values.
    pub fn means(&self, job: &Job) -> Result<&[f64]> {
        if let Some(means) = self.means.get() {
            return Ok(means);
        }
        let means = scale::sums(job, self.source, Statistic::CorrectedMean)?.into_iter();
        // Opposite infinities make every deviation NaN, as one does.
        let means = job.listed(means.enumerate().map(|(col, [mean, _])| match mean {
            _ if self.has_gaps(col) => NA,
            mean if mean.is_nan() => f64::INFINITY,
            mean => mean,
        }))?;
        Ok(self.means.get_or_init(|| means))
    }

    /// The `N` columns that `of` describes for each of these.
    pub fn features<'s, const N: usize>(
        &'s self,
        job: &Job,
        of: impl Fn(Values<'s>, &Moments) -> [Vec<Factor<'s>>; N],
    ) -> Result<Vec<Vec<Factor<'s>>>> {
        job.require::<Factor>(self.moments.len(), 3 * N)?;
        let source = self.source.on_host(job)?;
        let each = self.moments.iter().enumerate();
        job.listed(each.flat_map(|(col, moments)| of(source.values(col), moments)))
    }
}

/// The columns of `x`, to be paired with those of `y` or with themselves. Neither set is empty.
pub struct Columns<'a> {
    x: Side<'a>,
    y: Option<Side<'a>>,
}

/// What a column is divided by to have unit length, unless it is constant.
pub fn length(of: &Moments) -> f64 {
    if of.squares > 0.0 { of.squares.sqrt() } else { 1.0 }
}

impl<'a> Columns<'a> {
    pub fn new(job: &Job, x: Source<'a>, y: Option<Source<'a>>) -> Result<Self> {
        let others = y.unwrap_or(x).cols();
        let y = y.map(|y| Side::new(job, y, x.cols())).transpose()?;
        Ok(Self { x: Side::new(job, x, others)?, y })
    }

    pub fn sides(&self) -> [&Side<'a>; 2] {
        [&self.x, self.y.as_ref().unwrap_or(&self.x)]
    }

    pub fn is_symmetric(&self) -> bool {
        self.y.is_none()
    }

    pub fn rows(&self) -> usize {
        self.x.source.rows()
    }

    /// What `make` gives for `x`, and for `y` if there is one.
    pub fn map<'s, R>(
        &'s self,
        make: impl Fn(&'s Side<'a>) -> Result<R>,
    ) -> Result<(R, Option<R>)> {
        Ok((make(&self.x)?, self.y.as_ref().map(make).transpose()?))
    }

    fn all_moments(&self) -> impl Iterator<Item = &Moments> {
        self.x.moments.iter().chain(self.y.iter().flat_map(|y| &y.moments))
    }

    pub fn has_gaps(&self) -> bool {
        self.all_moments().any(|of| of.count < self.rows() as f64)
    }

    /// Whether R's own loops are to give the bits. They do where they cost little, where whole
    /// numbers make ties likely, and where the range of doubles decides the result.
    pub fn needs_loops(&self, single: bool) -> bool {
        /// A tenth of a second on one core.
        const MOST_TERMS: f64 = (1 << 27) as f64;
        /// Terms for each value, up to which the products would mostly wait for memory.
        const MOST_REUSE: f64 = 16.0;
        let [p, q] = self.sides().map(|side| side.source.cols() as f64);
        let (pairs, columns) = if self.is_symmetric() { (p * p / 2.0, p) } else { (p * q, p + q) };
        let is_cheap = pairs * self.rows() as f64 <= MOST_TERMS || pairs <= MOST_REUSE * columns;
        let is_ordinary = |of: &Moments| {
            let is_constant = of.count == 0.0 || (of.least == of.greatest && of.squares == 0.0);
            is_constant || (1e-250..1e250).contains(&of.squares)
        };
        !self.all_moments().all(is_ordinary)
            || (!single && (is_cheap || self.all_moments().all(|of| of.fractions == 0.0)))
    }

    fn run_loops(&self, job: &Job, rows: Rows, resident: bool) -> Result<Array> {
        let (sides, is_symmetric) = (self.sides().map(|side| side.source), self.is_symmetric());
        let has_infinity =
            self.all_moments().any(|of| of.least == -f64::INFINITY || of.greatest == f64::INFINITY);
        Loops { pairs: Pairs { sides, rows, is_symmetric }, has_infinity, resident }.run(job)
    }

    /// R's covariances, of two rows or more.
    pub fn by_loops(&self, job: &Job, pairwise: bool, resident: bool) -> Result<Array> {
        if pairwise {
            return self.run_loops(job, Rows::Shared { is_scaled: false }, resident);
        }
        let [x, y] = self.sides();
        self.run_loops(job, Rows::All([x.means(job)?, y.means(job)?]), resident)
    }

    /// R's correlations on the rows that each pair shares.
    pub fn pairwise_correlations(&self, job: &Job) -> Result<Matrix> {
        Ok(self.run_loops(job, Rows::Shared { is_scaled: true }, false)?.into_host())
    }

    /// The products of the columns, after each has been centred and divided as `standard` says.
    pub fn products(
        &self,
        job: &Job,
        standard: impl Fn(&Moments) -> [f64; 2],
        single: bool,
        resident: bool,
    ) -> Result<Array> {
        let (of_x, of_y) = self.map(|side| job.listed(side.moments.iter().map(&standard)))?;
        let right = self.y.as_ref().zip(of_y.as_ref());
        let right = right.map(|(y, pairs)| (y.source.standardised(pairs), false));
        product(job, (self.x.source.standardised(&of_x), true), right, single, resident)
    }

    /// Covariances or correlations on the rows that each pair shares, from products of features.
    pub fn pairwise_by_products(&self, job: &Job, is_scaled: bool) -> Result<Matrix> {
        let (left, right) = self.map(|side| {
            side.features(job, |values, of| {
                let over = if is_scaled { length(of) } else { 1.0 };
                let deviation = Factor::Deviation(values, [of.centre, over]);
                [vec![Factor::Known(values)], vec![deviation], vec![deviation; 2]]
            })
        })?;
        let [left, right] = [&left, right.as_ref().unwrap_or(&left)]
            .map(|columns| Source::of_products(columns, self.rows()));
        let [x, y] = self.sides().map(|side| side.source.on_host(job));
        let (x, y) = (x?, y?);
        let mut found = job.result(x.cols(), y.cols())?;
        let rule = if is_scaled { Rule::Pearson } else { Rule::Covariance };
        all_pairs(job, rule, left, right, &mut found)?;
        let is_symmetric = self.is_symmetric();
        update(job, &mut found, |worker, i, j, value| match value {
            _ if is_symmetric && i > j => Ok(value),
            value if value.is_finite() => {
                Ok(if is_scaled && is_symmetric && i == j { 1.0 } else { value })
            }
            _ => worker.check().map(|()| of_shared_rows(worker, [(x, i), (y, j)], is_scaled)),
        })?;
        if is_symmetric {
            Cpu(job).mirror(found.view_mut())?;
        }
        Ok(found)
    }
}
