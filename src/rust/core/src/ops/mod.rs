//! The operations, a folder each. A folder's `mod.rs` has its entry points, and the [`Profile`] and
//! `Operation` of whatever it dispatches. The other files hold its algorithms.

pub mod arima;
pub mod arithmetic;
pub mod arrays;
pub mod backsolve;
pub mod blas;
pub mod boost;
pub mod cholesky;
pub mod cor;
pub mod cov;
pub mod coxph;
pub mod determinant;
pub mod dist;
pub mod eigen;
pub mod glm;
pub mod glm_many;
pub mod granger;
pub mod groups;
pub mod hclust;
pub mod information;
pub mod kmeans;
pub mod knn;
pub mod lanczos;
mod matvec;
pub mod mixed;
pub mod multinom;
mod nearest;
mod operation;
mod pairs;
pub mod product;
pub mod qr;
mod ranks;
pub mod resident;
pub mod scale;
pub mod solve;
pub mod sparse;
mod spectral;
pub mod svd;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

use crate::runtime::dispatch::Profile;

/// All of them, for calibration and for compiling every kernel.
pub static PROFILES: &[&Profile] = &[
    &product::PRODUCT,
    &solve::SOLVE,
    &qr::QR,
    &eigen::EIGEN,
    &svd::SVD,
    &scale::SCALE,
    &glm::GLM,
    &glm_many::GLM_MANY,
    &multinom::MULTINOM,
    &boost::BOOST,
    &dist::DIST,
    &hclust::HCLUST,
    &hclust::DIST_CLUST,
    &hclust::MATRIX_FREE,
    &knn::KNN,
    &kmeans::KMEANS,
    &lanczos::LANCZOS,
    &matvec::MATVEC,
    &cov::COV,
    &ranks::RANKS,
    &pairs::PAIRS,
    &sparse::SPARSE,
    &resident::RESIDENT,
];
