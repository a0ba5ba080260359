//! The row-wise steps of IRLS on the host.

use super::{Column, Family, Step};
use crate::{Job, Matrix, Result};

/// Rows whose sums are added together first, whatever the number of threads.
const RUN: usize = 4096;

pub fn run(job: &Job, table: &Matrix, family: &Family, step: Step) -> Result<[f64; 2]> {
    let (n, block) = (table.rows(), table.block());
    let parts = job.map(n.div_ceil(RUN), 8 * RUN, |index| {
        let rows = index * RUN..n.min((index + 1) * RUN);
        // SAFETY: each task has its own rows, and takes each column once.
        let [y, prior, offset, eta, mu, residual, working, root_weight] =
            Column::ALL.map(|column| unsafe { block.run_mut(column as usize, rows.clone()) });
        let mut sums = [0.0; 2];
        for row in 0..rows.len() {
            let slope = family.slope(eta[row]);
            match step {
                Step::Evaluate => {
                    mu[row] = family.mean(eta[row]);
                    residual[row] = (y[row] - mu[row]) / slope;
                    sums[0] += prior[row] * family.deviance(y[row], mu[row]);
                    sums[1] += f64::from(!family.is_valid(eta[row], mu[row]));
                }
                Step::Weigh => {
                    let (variance, informs) =
                        (family.variance(mu[row]), prior[row] > 0.0 && slope != 0.0);
                    (working[row], root_weight[row]) = if informs {
                        (
                            eta[row] - offset[row] + residual[row],
                            (prior[row] * (slope * slope) / variance).sqrt(),
                        )
                    } else {
                        (0.0, 0.0)
                    };
                    let unusable = variance.is_nan()
                        || variance == 0.0
                        || !(working[row] * root_weight[row]).is_finite();
                    sums[0] += f64::from(informs);
                    sums[1] += f64::from(prior[row] > 0.0 && unusable);
                }
            }
        }
        sums
    })?;
    Ok(super::total(&parts))
}
