//! Passes on the host. A task takes a few fits down the rows together, so that they share the work
//! of assembling the design. A fit's sums do not depend on which others it goes with.

use super::basis::Basis;
use super::pass::{Layout, Pass, Passes, SUMS, Wanted};
use super::problem::{Problem, Survey};
use super::tile::{HEIGHT, Tile};
use crate::data::{Data, Matrix, Source};
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, ViewMut, ranges};
use std::ops::Range;

/// The most fits in a task.
const GROUP: usize = 16;

/// The values in a batch, which bounds a copy of them and the time between signs of progress.
const CELLS: usize = 1 << 24;

pub struct OnHost<'a> {
    job: &'a Job<'a>,
    problem: &'a Problem<'a>,
    basis: &'a Basis,
    cols: Range<usize>,
    /// The batch, if the values are on a card.
    copy: Option<Matrix>,
}

impl<'a> OnHost<'a> {
    pub fn new(job: &'a Job, problem: &'a Problem, basis: &'a Basis) -> Self {
        Self { job, problem, basis, cols: 0..0, copy: None }
    }

    fn values(&self) -> Source<'_> {
        let part = || self.problem.values.col_range(self.cols.clone());
        self.problem.aligned(self.copy.as_ref().map_or_else(part, Matrix::source))
    }

    /// Shares out the fits, each of which has `len` of the `results`. For each tile of rows, it
    /// calls `work` with a task's first fit and its results.
    fn each_tile<T: Send>(
        &self,
        (results, len): (&mut [T], usize),
        work: impl Fn(&mut Tile, usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let (problem, n) = (self.problem, self.problem.x.rows());
        let most = GROUP.max(16 * HEIGHT / n);
        let group = (results.len() / len).div_ceil(4 * self.job.settings.threads).clamp(1, most);
        self.job.try_each_chunk(results, group * len, |worker, start, results| {
            let mut tile = Tile::new(worker, problem)?;
            for rows in ranges(n, HEIGHT) {
                worker.check()?;
                tile.go_to(rows);
                work(&mut tile, start / len, results);
            }
            Ok(())
        })
    }
}

impl Passes for OnHost<'_> {
    fn capacity(&self) -> usize {
        let values = self.problem.values;
        let least = if values.is_resident() { 1 } else { 4 * GROUP * self.job.settings.threads };
        (CELLS / values.rows()).max(least)
    }

    fn load(&mut self, cols: Range<usize>) -> Result<Vec<Survey>> {
        let (whole, count) = (self.problem.values, cols.len());
        self.copy = None;
        if let Data::Resident(resident) = whole.data {
            let copy = self.copy.insert(self.job.zeros(whole.rows(), count)?);
            resident.download(self.job, cols.start * whole.rows(), copy.view_mut())?;
        }
        self.cols = cols;
        let (values, nothing) = (self.values(), [0.0, 0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY]);
        let mut surveys = self.job.filled(nothing, count)?;
        self.each_tile((&mut surveys, 1), |tile, first, surveys| {
            simd::vectorised(
                #[inline(always)]
                || {
                    for (survey, col) in surveys.iter_mut().zip(first..) {
                        tile.load_fit(values, col, 0.0);
                        tile.survey(survey);
                    }
                },
            );
        })?;
        Ok(surveys)
    }

    fn run(&mut self, pass: &Pass, records: ViewMut) -> Result<()> {
        let (values, x, basis) = (self.values(), self.problem.x.on_host(self.job)?, self.basis);
        let layout = Layout::of(self.problem);
        let (len, records) = (records.rows(), records.flat().column_mut(0));
        records.fill(0.0);
        self.each_tile((records, len), |tile, first, records| {
            simd::vectorised(
                #[inline(always)]
                || {
                    tile.load_basis(x, basis);
                    for (record, fit) in records.chunks_mut(len).zip(first..) {
                        tile.load_fit(values, pass.fits[fit] as usize, pass.shifts[fit]);
                        let mut earlier = None;
                        if let Wanted::Pearson(points) = pass.wanted {
                            tile.weigh(points.map(|points| points.column(fit)), &mut [0.0; SUMS]);
                            earlier = Some(tile.weights);
                        }
                        tile.weigh(pass.at.map(|points| points.column(fit)), record);
                        if let Some(weights) = earlier {
                            tile.weights = weights;
                        }
                        let from = match pass.wanted {
                            Wanted::Squares => 0,
                            Wanted::Edges => layout.shared,
                            Wanted::Pearson(_) => layout.width,
                        };
                        tile.multiply(from, record);
                    }
                },
            );
        })
    }
}
