//! A fit from its beginning to its end in one call, for a family whose formulas are native.

use super::family::Family;
use super::irls::Irls;
use super::step::Column;
use super::step_control::{Control, StepControl};
use crate::data::{Matrix, Source};
use crate::ops::qr::{Details, Solution};
use crate::runtime::Job;
use gpurs_array::{Kind, Result, named};

named! {
    /// What is kept of the last least squares.
    pub enum Ending {
        Nothing = "nothing",
        /// The triangular factor of the design and the working response.
        Triangle = "triangle",
        Decomposition = "decomposition",
    }
}

pub struct Whole<'a> {
    pub x: Source<'a>,
    /// They include the linear predictor, unless there is a `start`.
    pub columns: &'a [(Column, Source<'a>)],
    pub start: Option<&'a [f64]>,
    pub family: Family,
    pub control: Control,
    pub ending: Ending,
}

pub struct Fitted {
    pub eta: Matrix,
    pub mu: Matrix,
    pub residuals: Matrix,
    pub weights: Matrix,
    pub triangle: Option<Matrix>,
    pub decomposition: Option<(Solution, Details)>,
}

impl Whole<'_> {
    /// The step control is there even if the fit fails. If the GPU is given up, the fit begins again.
    pub fn fit(&self, job: &Job, irls: &mut Irls) -> (StepControl, Result<Fitted>) {
        loop {
            let mut step_control = StepControl::new(self.control, self.start);
            match self.attempt(job, irls, &mut step_control) {
                Err(error) if error.kind == Kind::Restart => job.warn(error.message),
                outcome => return (step_control, outcome),
            }
        }
    }

    fn attempt(
        &self,
        job: &Job,
        irls: &mut Irls,
        step_control: &mut StepControl,
    ) -> Result<Fitted> {
        for &(column, values) in self.columns {
            irls.set(job, column, values)?;
        }
        irls.follow(job, self.x, self.family, step_control)?;
        let mut weights = irls.get(job, Column::RootWeight)?;
        weights.values_mut().iter_mut().for_each(|root| *root *= *root);
        Ok(Fitted {
            eta: irls.get(job, Column::Eta)?,
            mu: irls.get(job, Column::Mu)?,
            residuals: irls.get(job, Column::Residual)?,
            weights,
            triangle: (self.ending == Ending::Triangle)
                .then(|| irls.reduce(job, self.x))
                .transpose()?,
            decomposition: (self.ending == Ending::Decomposition)
                .then(|| irls.decompose(job, self.x, self.control.tolerance()))
                .transpose()?,
        })
    }
}
