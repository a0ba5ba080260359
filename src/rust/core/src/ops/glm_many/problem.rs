//! What the fits have in common, and what each takes from its column of a matrix.

use crate::data::Source;
use crate::ops::glm::{Control, Failure, Family, Link};
use gpurs_array::named;

named! {
    /// What a fit's column is to it.
    pub enum Role {
        Response = "responses",
        /// It is the last column of the design.
        Predictor = "predictors",
        /// It multiplies the prior weights.
        Weights = "resamples",
    }
}

named! {
    /// How a family prepares a fit: which responses it takes, and which means it starts from.
    pub enum Preparation {
        Plain = "plain",
        Gaussian = "gaussian",
        Binomial = "binomial",
        Poisson = "poisson",
        NegativeBinomial = "negative_binomial",
        Positive = "positive",
        QuasiPositive = "quasi_positive",
        QuasiProportion = "quasi_proportion",
    }
}

/// `glm_many.cu` has the same.
impl Preparation {
    /// The binomial families pass over the response of a row without weight.
    #[inline(always)]
    pub(super) fn response(self, y: f64, prior: f64) -> f64 {
        if (self == Self::Binomial) & (prior == 0.0) { 0.0 } else { y }
    }

    #[inline(always)]
    pub(super) fn mean(self, y: f64, prior: f64) -> f64 {
        match self {
            Self::Plain | Self::Gaussian | Self::Positive => y,
            Self::Binomial => (prior * y + 0.5) / (prior + 1.0),
            Self::Poisson => y + 0.1,
            Self::NegativeBinomial => y + f64::from(y == 0.0) / 6.0,
            Self::QuasiPositive => y + 0.1 * f64::from(y == 0.0),
            Self::QuasiProportion => y.clamp(0.001, 0.999),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// From the means that the family's preparation gives.
    Family,
    Predictors(&'a [f64]),
    Coefficients(&'a [f64]),
}

named! {
    /// What one look at a fit's column finds. All but the first are of the rows that it has.
    pub enum Seen {
        Missing = "missing",
        /// The rows whose prior weight is not zero.
        Used = "used",
        /// Those whose weight times their response is not a whole number.
        Fractional = "fractional",
        Least = "least",
        Greatest = "greatest",
    }
}

pub type Survey = [f64; 5];

/// The slices have a value for each row of `x`.
pub struct Problem<'a> {
    pub x: Source<'a>,
    /// Whether the first column of `x` is all ones.
    pub has_intercept: bool,
    /// A column for each fit. A fit leaves out the rows in which it has NA.
    pub values: Source<'a>,
    /// The row of `values` for each row of `x`, unless they are the same.
    pub rows: Option<&'a [u32]>,
    pub role: Role,
    /// Not used if the values are responses.
    pub y: &'a [f64],
    pub prior: &'a [f64],
    pub offset: &'a [f64],
    pub start: Start<'a>,
    pub family: Family,
    pub preparation: Preparation,
    /// `None` if each fit estimates its own.
    pub dispersion: Option<f64>,
    pub control: Control,
}

impl<'a> Problem<'a> {
    /// The coefficients of each fit.
    pub(super) fn width(&self) -> usize {
        self.x.cols() + usize::from(self.role == Role::Predictor)
    }

    /// Some columns of the values, or a copy of some, in the rows of the design.
    pub(super) fn aligned(&self, values: Source<'a>) -> Source<'a> {
        self.rows.map_or(values, |rows| values.with_rows(rows))
    }

    /// Refuses a column that cannot be fitted.
    pub(super) fn admit(&self, survey: &Survey) -> Result<(), Failure> {
        let [missing, _, _, least, greatest] = *survey;
        let is_finite = least.is_finite() && greatest.is_finite();
        let cause = match (self.role, self.preparation) {
            _ if missing == self.x.rows() as f64 => "there are no complete rows to fit",
            (Role::Response, _) if !is_finite => "the response has infinite values",
            (Role::Predictor, _) if !is_finite => "the predictor has infinite values",
            (Role::Weights, _) if !is_finite => "the weights have infinite values",
            (Role::Weights, _) if least < 0.0 => "the weights have negative values",
            (Role::Response, Preparation::Binomial) if least < 0.0 || greatest > 1.0 => {
                "the response must be from 0 to 1 for this family"
            }
            (Role::Response, Preparation::Poisson | Preparation::NegativeBinomial)
                if least < 0.0 =>
            {
                "the response must not be negative for this family"
            }
            (Role::Response, Preparation::Positive) if least <= 0.0 => {
                "the response must be positive for this family"
            }
            (Role::Response, Preparation::Gaussian)
                if least <= 0.0
                    && self.family.link == Link::Log
                    && matches!(self.start, Start::Family) =>
            {
                return Err(Failure::Start);
            }
            _ => return Ok(()),
        };
        Err(Failure::Data(cause))
    }

    /// What is taken from an added predictor, for the intercept to make up. It is then no further
    /// from zero than its spread, and is all zeros if it is constant.
    pub(super) fn shift(&self, survey: &Survey) -> f64 {
        let [.., least, greatest] = *survey;
        let is_shifted = self.role == Role::Predictor && self.has_intercept;
        if is_shifted { least.max(0.0).min(greatest) } else { 0.0 }
    }
}
