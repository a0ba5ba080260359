//! The Lance-Williams updates, evaluated exactly as R's `hclust` evaluates them.

use gpurs_array::{Real, named};

named! {
    pub enum Method {
        Ward = "ward.D",
        /// Ward's update on squared distances.
        Ward2 = "ward.D2",
        Single = "single",
        Complete = "complete",
        Average = "average",
        McQuitty = "mcquitty",
        Median = "median",
        Centroid = "centroid",
        Flexible = "flexible",
        FlexibleGroup = "flexible group",
    }
}

impl Method {
    /// Whether heights can decrease only by rounding.
    pub(super) fn is_monotone(self) -> bool {
        !matches!(self, Self::Median | Self::Centroid)
    }
}

/// Distances within this share of each other might have been equal but for rounding.
pub(super) const TIE: f64 = 1e-14;

pub(super) fn are_tied(height: f64, other: f64) -> bool {
    (other - height).abs() <= TIE * height
}

#[derive(Clone, Copy)]
pub struct Linkage {
    pub method: Method,
    /// The flexible methods' weight on the distance between the two merged clusters.
    pub beta: f64,
}

impl Linkage {
    /// A method without a weight, for distances that are squared already if it is ward.D2.
    pub(super) fn once_squared(method: Method) -> Self {
        Self { method: if method == Method::Ward2 { Method::Ward } else { method }, beta: 0.0 }
    }

    /// The distance from cluster k to the union of i and j, given `a` = d(i, k), `b` = d(j, k),
    /// `d` = d(i, j) and the three sizes.
    #[inline(always)]
    pub(super) fn join<T: Real>(self, a: T, b: T, d: T, [si, sj, sk]: [T; 3]) -> T {
        let (two, beta) = (T::of(2.0), T::of(self.beta));
        let flexible = |mean: T| (T::of(1.0) - beta) * mean + beta * d;
        match self.method {
            Method::Ward | Method::Ward2 => {
                ((si + sk) * a + (sj + sk) * b - sk * d) / (si + sj + sk)
            }
            Method::Single => {
                if a < b {
                    a
                } else {
                    b
                }
            }
            Method::Complete => {
                if a > b {
                    a
                } else {
                    b
                }
            }
            Method::Average => (si * a + sj * b) / (si + sj),
            Method::McQuitty => (a + b) / two,
            Method::Median => ((a + b) - d / two) / two,
            Method::Centroid => (si * a + sj * b - si * sj * d / (si + sj)) / (si + sj),
            Method::Flexible => flexible((a + b) / two),
            Method::FlexibleGroup => flexible((si * a + sj * b) / (si + sj)),
        }
    }
}
