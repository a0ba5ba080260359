//! What R divides the covariances of all the rows by.

use crate::ops::cov::{Method, Side, each_shared};
use crate::ops::pairs::formula::deviation;
use crate::ops::ranks::untied_pairs;
use crate::runtime::{Extended, Job};
use gpurs_array::{NA, Result};

/// The standard deviations of a side that is paired with another, or row by row with itself.
pub fn deviations(job: &Job, side: &Side, method: Method) -> Result<Vec<f64>> {
    let (x, n) = (side.source.on_host(job)?, side.source.rows());
    if method == Method::Kendall {
        let counts = untied_pairs(job, x)?.into_iter();
        return job.listed(counts.map(|count| deviation(Extended::of(count), 1.0)));
    }
    if let Some(known) = side.deviations.get() {
        return job.listed(known.iter().copied());
    }
    let found =
        job.map_items(side.means(job)?.iter().copied(), 8 * n, |worker, col, &mut mean| {
            if mean.is_nan() {
                return Ok(NA);
            }
            let (mut sums, centres) = ([Extended::default(); 3], [Extended::of(mean); 2]);
            each_shared(worker, [(x, col); 2], |runs| {
                Extended::add_moments(&mut sums, runs, centres)
            });
            Ok(deviation(sums[0], n as f64 - 1.0))
        })?;
    job.listed(side.deviations.get_or_init(|| found).iter().copied())
}
