//! Eigenvalues and singular values from the LAPACK routines that R calls, with R's settings, so
//! that the vectors have R's signs. Each gives `None` if it does not converge.

use super::lapack;
use crate::data::{self, Matrix};
use crate::runtime::Job;
use gpurs_array::{Kind, Owner, Result, ViewMut};

/// Calls `routine(workspace, its size)`, which returns LAPACK's `info`, first to ask for the size
/// and then to do the work. Says whether it converged.
fn with_workspace(
    job: &Job,
    cells: usize,
    mut routine: impl FnMut(*mut f64, &i32) -> i32,
) -> Result<bool> {
    let mut size = 0.0;
    lapack::prepare(cells)?;
    routine(&mut size, &-1);
    let mut work = job.zeros::<f64>(size as usize, 1)?;
    lapack::prepare(cells)?;
    let info = routine(work.values_mut().as_mut_ptr(), &(size as i32));
    assert!(info >= 0, "LAPACK refused an argument");
    job.check().map(|()| info == 0)
}

/// See [`super::Backend::syev`].
pub fn eigen(job: &Job, mut a: ViewMut, vectors: bool) -> Result<Option<Vec<f64>>> {
    assert!(a.rows() == a.cols(), "syev: not square");
    let (order, [n, _, lda]) = (a.rows(), a.dimensions());
    let mut found = job.zeros(order, if vectors { order } else { 1 })?;
    let (mut values, mut integers) = (job.filled(0.0, order)?, job.filled(0, 12 * order)?);
    let (support, spare) = integers.split_at_mut(2 * order);
    let (task, spare_len) = (if vectors { &b'V' } else { &b'N' }, &(10 * n));
    let (at, w, z) = (a.as_mut_ptr(), values.as_mut_ptr(), found.values_mut().as_mut_ptr());
    let converged = with_workspace(job, order * order, |work, len| {
        let (support, spare, mut info) = (support.as_mut_ptr(), spare.as_mut_ptr(), 0);
        // SAFETY: every array has the size that dsyevr documents or asked for.
        #[rustfmt::skip]
        unsafe {
            lapack::dsyevr_(task, &b'A', &b'L', &n, at, &lda, &0.0, &0.0, &0, &0, &0.0, &mut 0, w, z, &n, support, work, len, spare, spare_len, &mut info, 1, 1, 1)
        };
        info
    })?;
    if vectors {
        data::copy(job, found.view(), a)?;
    }
    Ok(converged.then_some(values))
}

/// A matrix as `u * diag(values) * vt`.
pub struct Singular {
    pub values: Vec<f64>,
    pub u: Matrix,
    pub vt: Matrix,
}

/// It has at least so many left and right vectors, or none if none are wanted.
pub fn singular(job: &Job, mut a: Matrix, wanted: [usize; 2]) -> Result<Option<Singular>> {
    /// Beyond this order, the size of dgesdd's workspace overflows its 32-bit integers.
    const MOST_ORDER: usize = 23_000;
    let ((rows, cols), [m, n, lda]) = (a.shape(), a.view().dimensions());
    let order = rows.min(cols);
    let (task, left, right) = match wanted[0].max(wanted[1]) {
        0 => (b'N', 0, 0),
        most if most <= order => (b'S', order, order),
        _ => (b'A', rows, cols),
    };
    if order > MOST_ORDER && task != b'N' {
        let message = format!("LAPACK gives singular vectors up to an order of {MOST_ORDER}");
        return Err(Kind::Input.error(message));
    }
    let (mut u, mut vt) = (job.zeros(rows, left)?, job.zeros(right, cols)?);
    let (mut values, mut spare) = (job.filled(0.0, order)?, job.filled(0, 8 * order)?);
    let ([.., ldu], [.., ldvt]) = (u.view().dimensions(), vt.view().dimensions());
    let [at, u_at, vt_at] = [&mut a, &mut u, &mut vt].map(|x| x.values_mut().as_mut_ptr());
    let converged = with_workspace(job, rows * cols, |work, len| {
        let (s, spare, mut info) = (values.as_mut_ptr(), spare.as_mut_ptr(), 0);
        // SAFETY: every array has the size that dgesdd documents or asked for.
        #[rustfmt::skip]
        unsafe {
            lapack::dgesdd_(&task, &m, &n, at, &lda, s, u_at, &ldu, vt_at, &ldvt, work, len, spare, &mut info, 1)
        };
        info
    })?;
    Ok(converged.then_some(Singular { values, u, vt }))
}
