//! The two row-wise steps of an iteration. Their formulas are written here alone, and are compiled
//! both as Rust and as CUDA.

use gpurs_array::named;

named! {
    /// The columns of a fit's table, which has a row for each observation.
    pub enum Column {
        Y = "y",
        Prior = "prior",
        Offset = "offset",
        Eta = "eta",
        Mu = "mu",
        Residual = "residual",
        Working = "working",
        RootWeight = "root_weight",
    }
}

named! {
    pub enum Step {
        /// Sets the means and residuals. Gives the deviance and the number of invalid rows.
        Evaluate = "evaluate",
        /// Sets the working response and weights. Gives the numbers of informative rows and of rows
        /// whose variance, working response or weight is unusable.
        Weigh = "weigh",
    }
}

impl Step {
    /// The columns that it sets. For a family of the user's own, they first hold what the step
    /// needs of it: the mean and its slope, or the slope and the variance.
    pub fn outputs(self) -> [Column; 2] {
        match self {
            Self::Evaluate => [Column::Mu, Column::Residual],
            Self::Weigh => [Column::Working, Column::RootWeight],
        }
    }
}

/// Defines functions of doubles, whose expressions mean the same in both languages.
macro_rules! in_rust_and_cuda {
    ($(fn $name:ident($first:ident $(, $rest:ident)*) -> $result:ty { $value:expr })+) => {
        $(#[inline(always)] pub fn $name($first: f64 $(, $rest: f64)*) -> $result { $value })+

        pub const IN_CUDA: &str = concat!(
            "#define select(is, value, otherwise) ((is) ? (value) : (otherwise))\n",
            $(
                "__device__ inline auto ", stringify!($name), "(double ", stringify!($first),
                $(", double ", stringify!($rest),)* ") { return ", stringify!($value), "; }\n"
            ),+
        );
    };
}

in_rust_and_cuda! {
    fn working_residual(y, mu, slope) -> f64 {
        (y - mu) / slope
    }
    fn informs(prior, slope) -> bool {
        prior > 0.0 && slope != 0.0
    }
    fn working_response(prior, slope, eta, offset, residual) -> f64 {
        select(informs(prior, slope), eta - offset + residual, 0.0)
    }
    fn working_weight(prior, slope, variance) -> f64 {
        select(informs(prior, slope), prior * (slope * slope) / variance, 0.0)
    }
    fn is_unusable(prior, variance, working, weight) -> bool {
        prior > 0.0
            && (isnan(variance) || variance == 0.0 || weight < 0.0 || !isfinite(working) || !isfinite(weight))
    }
}

#[inline(always)]
fn select(is: bool, value: f64, otherwise: f64) -> f64 {
    if is { value } else { otherwise }
}

#[inline(always)]
fn isnan(value: f64) -> bool {
    value.is_nan()
}

#[inline(always)]
fn isfinite(value: f64) -> bool {
    value.is_finite()
}

/// Adds up the two sums of each part of the rows, in order.
pub fn total(parts: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|k| parts.iter().map(|part| part[k]).sum())
}
