//! The row-wise steps of IRLS on the host.

use super::family::Family;
use super::step::{self, Column, Step};
use crate::runtime::Job;
use gpurs_array::{Result, ViewMut};

/// Rows whose sums are added together first, whatever the number of threads.
const RUN: usize = 4096;

/// Without a family, its values are in the step's [`Step::outputs`].
pub fn run(job: &Job, table: ViewMut, family: Option<&Family>, which: Step) -> Result<[f64; 2]> {
    let parts = job.map_items(table.tiles((RUN, usize::MAX)), 8 * RUN, |_, _, (.., run)| {
        let mut columns: Vec<_> = run.view_mut().columns_mut().collect();
        let mut take = |column: Column| std::mem::take(&mut columns[column as usize]);
        let [y, prior, offset, eta] =
            [Column::Y, Column::Prior, Column::Offset, Column::Eta].map(&mut take);
        let ([mu, residual], [working, root_weight]) =
            (Step::Evaluate.outputs().map(&mut take), Step::Weigh.outputs().map(&mut take));
        let mut sums = [0.0; 2];
        for row in 0..y.len() {
            let (y, prior, eta) = (y[row], prior[row], eta[row]);
            match which {
                Step::Evaluate => {
                    if let Some(family) = family {
                        (mu[row], residual[row]) = (family.mean(eta), family.slope(eta));
                        sums[0] += prior * family.deviance(y, mu[row]);
                        sums[1] += f64::from(!family.is_valid(eta, mu[row]));
                    }
                    residual[row] = step::working_residual(y, mu[row], residual[row]);
                }
                Step::Weigh => {
                    let (slope, variance) = match family {
                        Some(family) => (family.slope(eta), family.variance(mu[row])),
                        None => (working[row], root_weight[row]),
                    };
                    working[row] =
                        step::working_response(prior, slope, eta, offset[row], residual[row]);
                    let weight = step::working_weight(prior, slope, variance);
                    root_weight[row] = weight.sqrt();
                    sums[0] += f64::from(step::informs(prior, slope));
                    sums[1] += f64::from(step::is_unusable(prior, variance, working[row], weight));
                }
            }
        }
        Ok(sums)
    })?;
    Ok(step::total(&parts))
}
