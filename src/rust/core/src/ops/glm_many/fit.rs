//! One fit among many: how it begins, and what it makes of each pass.

use super::basis::{Basis, SAFE_SIZES};
use super::factor::Factor;
use super::pass::{Layout, SUMS, Sum};
use super::problem::{Problem, Role, Seen, Start, Survey};
use crate::ops::glm::{Failure, Next, StepControl};
use crate::runtime::{Job, Worker, simd};
use gpurs_array::{Owner, Result};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Going,
    Finished,
    Failed(Failure),
    /// It needs a QR decomposition of its own.
    Doubtful,
}

/// What is worked out once for all the fits.
pub struct Common<'a> {
    pub problem: &'a Problem<'a>,
    pub basis: Basis,
    /// The factor of the design, if its weights are the same for all fits that have every row.
    factor: Option<Arc<Factor>>,
}

impl<'a> Common<'a> {
    pub fn new(job: &Job, problem: &'a Problem, basis: Basis) -> Result<Self> {
        let (mut shared, short) = (None, &basis.short);
        if problem.family.has_fixed_weights() && problem.role != Role::Weights {
            let (p, tol) = (short.cols(), problem.control.tolerance());
            let mut products = job.zeros(p, p)?;
            job.each_run(products.view_mut(), |col, first, run| {
                for (product, other) in run.iter_mut().zip(first..=col) {
                    *product = simd::dot(short.column(other), short.column(col));
                }
            })?;
            let (mut factor, scratch) =
                (Factor::new(job, p)?, &mut job.filled(0.0, Factor::scratch(p))?);
            let is_sound = factor.extend((&basis, 0.0), |col| products.column(col), tol, scratch);
            shared = is_sound.then(|| Arc::new(factor));
        }
        Ok(Self { problem, basis, factor: shared })
    }
}

pub struct Fit {
    /// In its batch.
    pub place: u32,
    pub state: State,
    pub step_control: StepControl,
    pub survey: Survey,
    pub shift: f64,
    /// Those of its last pass.
    pub sums: [f64; SUMS],
    /// That of its last least squares. Before those, it may be the one that fits share.
    pub factor: Option<Arc<Factor>>,
}

impl Fit {
    pub fn new(common: &Common, place: u32, survey: Survey) -> Self {
        let (problem, [.., least, greatest]) = (common.problem, survey);
        let shift = problem.shift(&survey);
        let size = (greatest - shift).max(shift - least);
        let is_safe = problem.role == Role::Response || size == 0.0 || SAFE_SIZES.contains(&size);
        let state = match problem.admit(&survey) {
            Err(failure) => State::Failed(failure),
            Ok(()) if is_safe => State::Going,
            Ok(()) => State::Doubtful,
        };
        let start = if let Start::Coefficients(start) = problem.start { Some(start) } else { None };
        let factor = common.factor.clone().filter(|_| survey[Seen::Missing as usize] == 0.0);
        let step_control = StepControl::new(problem.control, start);
        Self { place, state, step_control, survey, shift, sums: [0.0; SUMS], factor }
    }

    /// Takes its record of a pass at its point.
    pub fn advance(
        &mut self,
        worker: &Worker,
        common: &Common,
        record: &[f64],
        scratch: &mut [f64],
    ) -> Result<()> {
        self.sums.copy_from_slice(&record[..SUMS]);
        let sum = |sum: Sum| record[sum as usize];
        let next = self.step_control.evaluated(sum(Sum::Deviance), sum(Sum::Invalid) == 0.0);
        let weighed = Failure::check_weighing([Sum::Informative, Sum::Unusable].map(sum));
        self.state = match (next, weighed) {
            (Err(failure), _) | (Ok(Next::Solve), Err(failure)) => State::Failed(failure),
            (Ok(Next::Solve), Ok(())) => self.solve(worker, common, record, scratch)?,
            (Ok(Next::Evaluate), _) => State::Going,
            (Ok(Next::Stop), _) => State::Finished,
        };
        Ok(())
    }

    fn solve(
        &mut self,
        worker: &Worker,
        common: &Common,
        record: &[f64],
        scratch: &mut [f64],
    ) -> Result<State> {
        let (problem, layout) = (common.problem, Layout::of(common.problem));
        let is_fixed = problem.family.has_fixed_weights();
        let factor = match &mut self.factor {
            Some(whole) if is_fixed && whole.cols() == layout.width => whole,
            Some(own) if !is_fixed => {
                Arc::get_mut(own).expect("only fixed weights are shared").clear();
                own
            }
            begun => {
                let mut own = Factor::new(worker, layout.width)?;
                begun.iter().for_each(|shared| own.begin_with(shared));
                begun.insert(Arc::new(own))
            }
        };
        if factor.cols() < layout.width {
            let (own, basis) =
                (Arc::get_mut(factor).expect("its own"), (&common.basis, self.shift));
            let products = |col| &record[layout.column(col)];
            if !own.extend(basis, products, problem.control.tolerance(), scratch) {
                return Ok(State::Doubtful);
            }
        }
        let coefficients = &mut scratch[..layout.width];
        coefficients.copy_from_slice(&record[layout.column(layout.width)]);
        if !factor.solve(coefficients, self.step_control.point.as_deref()) {
            return Ok(State::Doubtful);
        }
        self.step_control.solved(coefficients);
        Ok(State::Going)
    }
}
