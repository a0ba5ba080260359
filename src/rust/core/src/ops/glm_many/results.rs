//! What is kept of the fits.

use super::fit::{Fit, State};
use super::pass::Sum;
use super::problem::{Problem, Seen};
use crate::data::Matrix;
use crate::ops::glm::{Event, Failure};
use crate::runtime::Job;
use gpurs_array::{NA, Named, Result, named};
use std::collections::BTreeMap;

named! {
    /// A fit that has failed or is doubtful has only the first three. The others are NA.
    pub enum Detail {
        /// Its number among [`Fits::failures`], or zero.
        Failure = "failure",
        /// Whether it is left for a QR decomposition of its own.
        Doubtful = "doubtful",
        /// The rows that it leaves out.
        Missing = "missing",
        /// The greatest value of its column in size.
        Size = "size",
        Deviance = "deviance",
        Dispersion = "dispersion",
        Rank = "rank",
        ResidualDf = "df.residual",
        Iterations = "iter",
        Converged = "converged",
        // The others are zero unless R would have cause to warn.
        Boundary = "boundary",
        Diverged = "diverged",
        OutOfBounds = "out_of_bounds",
        Low = "low",
        High = "high",
        Fractional = "fractional",
    }
}

pub struct Fits {
    /// These two have a column for each fit, with NA for what is not estimated.
    pub coefficients: Matrix,
    pub errors: Matrix,
    /// A row for each fit, and a column for each [`Detail`].
    pub details: Matrix,
    /// Each that occurred, with a number from one up.
    pub failures: BTreeMap<Failure, usize>,
}

impl Fits {
    /// Every fit is doubtful until it is set.
    pub(super) fn new(job: &Job, problem: &Problem) -> Result<Self> {
        let unknown = |rows, cols| job.repeated(NA, rows, cols);
        let (width, count) = (problem.width(), problem.values.cols());
        let (coefficients, errors) = (unknown(width, count)?, unknown(width, count)?);
        let mut details = unknown(count, Detail::ALL.len())?;
        details.column_mut(Detail::Failure as usize).fill(0.0);
        details.column_mut(Detail::Doubtful as usize).fill(1.0);
        Ok(Self { coefficients, errors, details, failures: BTreeMap::new() })
    }

    pub(super) fn set(&mut self, problem: &Problem, col: usize, fit: &Fit) {
        let mut set = |detail: Detail, value: f64| self.details[(col, detail as usize)] = value;
        set(Detail::Doubtful, f64::from(fit.state == State::Doubtful));
        set(Detail::Missing, fit.survey[Seen::Missing as usize]);
        if let State::Failed(failure) = fit.state {
            let unused = self.failures.len() + 1;
            set(Detail::Failure, *self.failures.entry(failure).or_insert(unused) as f64);
        }
        let (State::Finished, Some(factor), step_control) =
            (fit.state, &fit.factor, &fit.step_control)
        else {
            return;
        };
        let rank = step_control.coefficients().filter(|value| !value.is_nan()).count() as f64;
        let df = fit.survey[Seen::Used as usize] - rank;
        let estimated = if df > 0.0 { fit.sums[Sum::Pearson as usize] / df } else { f64::NAN };
        let dispersion = problem.dispersion.unwrap_or(estimated);
        let had = |event| f64::from(step_control.events.iter().any(|found| found.0 == event));
        let [.., least, greatest] = fit.survey;
        set(Detail::Size, greatest.max(-least));
        set(Detail::Deviance, step_control.deviance);
        set(Detail::Dispersion, dispersion);
        set(Detail::Rank, rank);
        set(Detail::ResidualDf, df);
        set(Detail::Iterations, step_control.iteration as f64);
        set(Detail::Converged, step_control.converged.into());
        set(Detail::Boundary, step_control.boundary.into());
        set(Detail::Diverged, had(Event::Diverged));
        set(Detail::OutOfBounds, had(Event::OutOfBounds));
        set(Detail::Low, fit.sums[Sum::Low as usize]);
        set(Detail::High, fit.sums[Sum::High as usize]);
        set(Detail::Fractional, fit.survey[Seen::Fractional as usize]);
        for (row, (value, variance)) in
            step_control.coefficients().zip(factor.variances()).enumerate()
        {
            self.coefficients[(row, col)] = value;
            self.errors[(row, col)] =
                if value.is_nan() { NA } else { (dispersion * variance).sqrt() };
        }
    }
}
