//! What is asked of the starts, and what comes of them.

use crate::runtime::Extended;
use gpurs_array::named;

named! {
    pub enum Algorithm {
        HartiganWong = "Hartigan-Wong",
        Lloyd = "Lloyd",
        MacQueen = "MacQueen",
    }
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub k: usize,
    pub algorithm: Algorithm,
    pub most_iterations: usize,
}

/// How one start ended.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// One more than the most, if it did not converge.
    pub iterations: usize,
    pub has_empty_cluster: bool,
    /// Whether Hartigan and Wong's quick transfers went on for too long.
    pub has_cycled: bool,
}

#[derive(Default)]
pub struct Clustering {
    pub labels: Vec<u32>,
    /// One centre after another.
    pub centres: Vec<f64>,
    pub sizes: Vec<u32>,
    /// Each cluster's sum of squares.
    pub within: Vec<f64>,
}

/// The endings of all starts, and the first clustering with the least sum of squares.
#[derive(Default)]
pub struct Outcome {
    pub endings: Vec<Ending>,
    pub best: Clustering,
    /// The sum of squares and the number of that start.
    pub least: Option<(f64, usize)>,
    /// The sum of squares about the means of the columns.
    pub total: f64,
}

impl Outcome {
    pub(super) fn consider(&mut self, start: usize, ending: Ending, found: Clustering) {
        let mut sum = Extended::default();
        sum.add_about(&found.within, Extended::default());
        self.endings[start] = Ending { has_empty_cluster: found.sizes.contains(&0), ..ending };
        if self.least.is_none_or(|least| (sum.narrowed(), start) < least) {
            (self.least, self.best) = (Some((sum.narrowed(), start)), found);
        }
    }
}
