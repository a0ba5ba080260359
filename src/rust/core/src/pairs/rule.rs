//! From one pair's cross-products of features to its statistic. `pairs.cu` has the same.
//! NaN means that too many digits would cancel, and the pair must be computed directly.

use crate::{Job, Matrix, NA, Result};
use gpurs_cuda::HostBlock;

#[derive(Clone, Copy)]
pub enum Rule {
    /// Features: presence, the centred value and its square, each zero where the value is missing.
    Pearson,
    /// Rows: an orthonormal basis of the effect's own lags, then its unit residual. Columns: an
    /// orthonormal basis of the cause's lags. Gives the share of the residual that the cause explains.
    Granger,
    /// Features: bin weights over the root of the number of rows. Gives the joint entropy in bits.
    Information,
}

pub fn entropy(probabilities: &[f64]) -> f64 {
    probabilities.iter().filter(|&&p| p > 0.0).map(|p| -p * p.log2()).sum()
}

fn pearson(g: &Matrix) -> f64 {
    let (n, sx, sy) = (g[(0, 0)], g[(1, 0)], g[(0, 1)]);
    let (xx, yy) = (g[(2, 0)] - sx * sx / n, g[(0, 2)] - sy * sy / n);
    let sound = xx > 1e-3 * g[(2, 0)] && yy > 1e-3 * g[(0, 2)];
    if sound { (g[(1, 1)] - sx * sy / n) / (xx.sqrt() * yy.sqrt()) } else { NA }
}

/// Each row in turn is projected out of the cause's basis, which is then made orthonormal again by
/// stretching the later rows along it. The last row's squared length is then the share.
fn explained_share(g: &mut Matrix) -> f64 {
    let dot =
        |g: &Matrix, a: usize, b: usize| (0..g.cols()).map(|k| g[(a, k)] * g[(b, k)]).sum::<f64>();
    let (mut volume, mut length) = (1.0, 0.0);
    for row in 0..g.rows() {
        length = dot(g, row, row);
        volume *= 1.0 - length;
        if volume <= 1e-5 {
            return NA;
        }
        let root = (1.0 - length).sqrt();
        for later in row + 1..g.rows() {
            let stretch = dot(g, row, later) / (root * (1.0 + root));
            (0..g.cols()).for_each(|k| g[(later, k)] += stretch * g[(row, k)]);
        }
    }
    length
}

impl Rule {
    pub fn finish_all(self, job: &Job, products: HostBlock, out: HostBlock) -> Result<()> {
        let (rows, cols) = (products.rows() / out.rows(), products.cols() / out.cols());
        job.try_map(out.cols(), 8 * products.rows() * cols, |j| {
            let mut g = job.zeros::<f64>(rows, cols)?;
            // SAFETY: each task has its own column of the result, and the products are only read.
            for (i, value) in unsafe { out.run_mut(j, 0..out.rows()) }.iter_mut().enumerate() {
                for k in 0..cols {
                    // SAFETY: as above.
                    g.column_mut(k).copy_from_slice(unsafe {
                        products.run(j * cols + k, i * rows..(i + 1) * rows)
                    });
                }
                *value = match self {
                    Self::Pearson => pearson(&g),
                    Self::Granger => explained_share(&mut g),
                    Self::Information => entropy(g.values()),
                };
                if rows * cols > 1 << 8 {
                    job.check()?;
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}
