//! From one pair's cross-products of features to its statistic. `pairs.cu` has the same.
//! NaN means that too many digits would cancel, and the pair must be computed directly.

use crate::runtime::Job;
use gpurs_array::{NA, Result, ViewMut, named};
use nalgebra::{DMatrixView, DMatrixViewMut};

named! {
    pub enum Rule {
        /// Features: presence, the centred value and its square, each zero where the value is
        /// missing.
        Pearson = "pearson",
        /// The same features.
        Covariance = "covariance",
        /// Rows: an orthonormal basis of the effect's own lags, then its unit residual. Columns:
        /// an orthonormal basis of the cause's lags. Gives the share of the residual that the cause
        /// explains.
        Granger = "granger",
        /// Features: bin weights over the root of the number of rows. Gives the joint entropy in
        /// bits.
        Information = "information",
    }
}

pub fn entropy<'a>(probabilities: impl IntoIterator<Item = &'a f64>) -> f64 {
    probabilities.into_iter().filter(|&&p| p > 0.0).map(|p| -p * p.log2()).sum()
}

fn pearson(g: DMatrixView<f64>, is_scaled: bool) -> f64 {
    let (n, sx, sy) = (g[(0, 0)], g[(1, 0)], g[(0, 1)]);
    let (xx, yy) = (g[(2, 0)] - sx * sx / n, g[(0, 2)] - sy * sy / n);
    let sound = xx > 1e-3 * g[(2, 0)] && yy > 1e-3 * g[(0, 2)];
    let divisor = if is_scaled { xx.sqrt() * yy.sqrt() } else { n - 1.0 };
    if sound { (g[(1, 1)] - sx * sy / n) / divisor } else { NA }
}

/// Each row in turn is projected out of the cause's basis, which is then made orthonormal again by
/// stretching the later rows along it. The last row's squared length is then the share.
fn explained_share(mut g: DMatrixViewMut<f64>) -> f64 {
    let (mut volume, mut length) = (1.0, 0.0);
    for row in 0..g.nrows() {
        let (own, mut later) = g.rows_range_pair_mut(row, row + 1..);
        length = own.dot(&own);
        volume *= 1.0 - length;
        if volume <= 1e-5 {
            return NA;
        }
        let root = (1.0 - length).sqrt();
        for mut other in later.row_iter_mut() {
            let stretch = own.dot(&other) / (root * (1.0 + root));
            other.zip_apply(&own, |other, own| *other += stretch * own);
        }
    }
    length
}

impl Rule {
    pub fn finish_all(self, job: &Job, products: ViewMut, out: ViewMut) -> Result<()> {
        let (rows, cols) = (products.rows() / out.rows(), products.cols() / out.cols());
        let (steps, strip) = (8 * products.rows() * cols, (products.rows(), cols));
        let strips = products.tiles(strip).zip(out.columns_mut());
        job.map_items(strips, steps, |worker, _, ((.., strip), values)| {
            for (value, first) in values.iter_mut().zip((0..).step_by(rows)) {
                let g = strip.view_mut().row_range(first..first + rows);
                *value = match self {
                    Self::Pearson => pearson(g.view().matrix(), true),
                    Self::Covariance => pearson(g.view().matrix(), false),
                    Self::Granger => explained_share(g.matrix_mut()),
                    Self::Information => entropy((0..cols).flat_map(|col| g.view().column(col))),
                };
                if rows * cols > 1 << 8 {
                    worker.check()?;
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}
