//! A pass over the rows for some fits of a batch: what a device is asked, and what it gives.

use super::problem::{Problem, Survey};
use gpurs_array::{Named, Result, View, ViewMut, named};
use std::ops::Range;

named! {
    /// Sums over the rows that a fit has.
    pub enum Sum {
        Deviance = "deviance",
        /// The rows whose values the family does not accept.
        Invalid = "invalid",
        Informative = "informative",
        Unusable = "unusable",
        /// The rows whose mean is within [`MARGIN`] of zero or below it.
        Low = "low",
        /// Those whose mean is as near to one, or above it.
        High = "high",
        /// The squares of the working residuals, times the working weights.
        Pearson = "pearson",
    }
}

pub const SUMS: usize = Sum::ALL.len();

/// The nearness to an end of the range at which R warns of a mean.
pub const MARGIN: f64 = 10.0 * f64::EPSILON;

/// A column of coefficients in the basis for each fit, or `None` for the rows' starting values.
pub type Points<'a> = Option<View<'a>>;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// All the weighted products of two columns.
    Squares,
    /// Only those with the added predictor or the target.
    Edges,
    /// Pearson's sum alone, with the weights of other points.
    Pearson(Points<'a>),
}

pub struct Pass<'a> {
    /// Places in the batch.
    pub fits: &'a [u32],
    pub shifts: &'a [f64],
    pub at: Points<'a>,
    pub wanted: Wanted<'a>,
}

/// Where a fit's record of a pass has what. The sums come first.
///
/// The columns that are multiplied are those of the basis, the added predictor if there is one, and
/// the target. That is the working residual, or at the starting values the working response.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The columns of the basis.
    pub shared: usize,
    /// The same with the added predictor, which is also the place of the target.
    pub width: usize,
}

impl Layout {
    pub fn of(problem: &Problem) -> Self {
        Self { shared: problem.x.cols(), width: problem.width() }
    }

    /// The products of column `col` with those up to itself. The target has none with itself.
    pub fn column(self, col: usize) -> Range<usize> {
        let start = if col < self.shared {
            self.squares().start + col * (col + 1) / 2
        } else {
            SUMS + (self.width - col) * self.width
        };
        start..start + self.width.min(col + 1)
    }

    /// All the products within the basis.
    pub fn squares(self) -> Range<usize> {
        let start = SUMS + (1 + self.width - self.shared) * self.width;
        start..start + self.shared * (self.shared + 1) / 2
    }

    pub fn len(self, wanted: Wanted) -> usize {
        match wanted {
            Wanted::Squares => self.squares().end,
            Wanted::Edges | Wanted::Pearson(_) => self.squares().start,
        }
    }
}

/// What holds the rows.
pub trait Passes {
    /// The most fits in a batch.
    fn capacity(&self) -> usize;
    /// Makes these columns of the values the batch.
    fn load(&mut self, cols: Range<usize>) -> Result<Vec<Survey>>;
    /// Sets a record for each fit, as the [`Layout`] says.
    fn run(&mut self, pass: &Pass, records: ViewMut) -> Result<()>;
}
