//! The iterative step: by LAPACK, or on a device from the eigenvectors of a matrix of twice the
//! order.

use crate::backend::spectra::{Singular, singular};
use crate::backend::{Algebra, Backend, Cpu, Ref, Staging};
use crate::data::Matrix;
use gpurs_array::{Owner, Result};

/// Singular values, with left and right vectors as columns. `None` if they do not converge.
pub type Found<M> = Option<(Vec<f64>, [M; 2])>;

/// Gives at least the vectors that are wanted.
pub fn by_lapack(cpu: &Cpu, a: Matrix, wanted: [usize; 2]) -> Result<Found<Matrix>> {
    if !cpu.one_norm(a.view())?.is_finite() && !a.source().is_finite(cpu.job())? {
        return Ok(None);
    }
    let Some(Singular { values, u, vt }) = singular(cpu.job(), a, wanted)? else { return Ok(None) };
    let mut v = cpu.matrix(vt.cols(), vt.rows())?;
    cpu.transpose(vt.view(), v.view_mut())?;
    Ok(Some((values, [u, v])))
}

/// The first `count` pairs of vectors of a square `a`.
///
/// The symmetric matrix `[0 a'; a 0]` has the eigenvalues `-s` and `s` for each singular value, and
/// the eigenvector `[v; -u]` for the first. No value is squared, so each is found to within
/// rounding of the greatest, as by LAPACK. The halves of two eigenvectors are orthogonal only to
/// within that error over the sum of their values. Making them so in falling order therefore moves
/// `a * v` by no more than rounding, and completes both bases where `a` lacks rank.
pub fn by_eigenvectors<B: Backend>(
    backend: &B,
    a: Ref<B>,
    count: usize,
) -> Result<Found<B::Matrix>> {
    let n = a.rows();
    let mut joint = backend.matrix(2 * n, 2 * n)?;
    backend.fill(0.0, joint.view_mut())?;
    backend.transpose(a, joint.view_mut().part(0..n, n..2 * n))?;
    backend.mirror(joint.view_mut())?;
    let Some(rising) = backend.syev(joint.view_mut(), count > 0)? else { return Ok(None) };
    let values = (0..n).map(|k| (rising[2 * n - 1 - k] - rising[k]) / 2.0).collect();
    let [u, v] = [(n..2 * n, -1.0), (0..n, 1.0)].map(|(rows, sign): (_, f64)| {
        let (mut half, mut basis) =
            (joint.view_mut().part(rows, 0..count), backend.matrix(n, count)?);
        let tau = backend.householder(half.view_mut())?;
        let lengths = backend.fetch(half.view().diagonal())?;
        let signs: Vec<f64> =
            lengths.values().iter().map(|length| sign * length.signum()).collect();
        backend.fill(1.0, basis.view_mut())?;
        backend.scale_columns(&signs, basis.view_mut())?;
        backend.reflect((half, false), &tau, basis.view_mut()).map(|()| basis)
    });
    Ok(Some((values, [u?, v?])))
}
