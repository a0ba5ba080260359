//! Eigenvalues and singular values from the LAPACK routines that R calls, with R's settings, so
//! that the vectors have R's signs. Each gives `None` if it does not converge.

use super::lapack;
use crate::data::Matrix;
use crate::runtime::{Job, Worker};
use gpurs_array::{Kind, Owner, Result, ViewMut};
use gpurs_cuda::Band;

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

/// The rising eigenvalues of the symmetric matrix in the lower triangle, and any `vectors`.
pub fn eigen(job: &Job, mut a: Matrix, vectors: bool) -> Result<Option<(Vec<f64>, Matrix)>> {
    let mut a = a.view_mut();
    assert!(a.rows() == a.cols(), "syevr: not square");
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
    Ok(converged.then_some((values, found)))
}

/// The rising eigenvalues of a tridiagonal matrix and their vectors, as `dsyevd` finds them.
pub fn divided(job: &Job, mut band: Band) -> Result<Option<(Vec<f64>, Matrix)>> {
    if !band.diagonal.iter().chain(&band.beside).all(|value| value.is_finite()) {
        return Ok(None);
    }
    let (order, n) = (band.diagonal.len(), band.diagonal.len() as i32);
    let (mut vectors, mut spare) = (job.zeros(order, order)?, job.filled(0, 3 + 5 * order)?);
    let [d, e, z] =
        [&mut band.diagonal[..], &mut band.beside, vectors.values_mut()].map(<[f64]>::as_mut_ptr);
    let converged = with_workspace(job, order * order, |work, len| {
        let (spare, mut info) = (spare.as_mut_ptr(), 0);
        // SAFETY: every array has the size that dstedc documents or asked for.
        unsafe {
            lapack::dstedc_(&b'I', &n, d, e, z, &n, work, len, spare, &(3 + 5 * n), &mut info, 1)
        };
        info
    })?;
    Ok(converged.then_some((band.diagonal, vectors)))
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

/// See [`super::Backend::sytrd`].
pub fn tridiagonalise(job: &Job, mut a: ViewMut) -> Result<(Band, Vec<f64>)> {
    assert!(a.rows() == a.cols(), "sytrd: not square");
    let (order, [n, _, lda], at) = (a.rows(), a.dimensions(), a.as_mut_ptr());
    let [mut diagonal, mut beside, mut tau] = [0, 1, 1].map(|less| vec![0.0; order - less]);
    let [d, e, scalars] = [&mut diagonal, &mut beside, &mut tau].map(|part| part.as_mut_ptr());
    with_workspace(job, a.len(), |work, len| {
        let mut info = 0;
        // SAFETY: every array has the size that dsytrd documents or asked for.
        unsafe { lapack::dsytrd_(&b'L', &n, at, &lda, d, e, scalars, work, len, &mut info, 1) };
        info
    })?;
    Ok((Band { diagonal, beside }, tau))
}

/// See [`super::Backend::gebrd`].
pub fn bidiagonalise(job: &Job, mut a: ViewMut) -> Result<(Band, [Vec<f64>; 2])> {
    assert!(a.rows() >= a.cols(), "gebrd: wide");
    let (order, [m, n, lda], at) = (a.cols(), a.dimensions(), a.as_mut_ptr());
    let mut parts = [0, 1, 0, 0].map(|less| vec![0.0; order - less]);
    let [d, e, q, p] = parts.each_mut().map(|part| part.as_mut_ptr());
    with_workspace(job, a.len(), |work, len| {
        let mut info = 0;
        // SAFETY: every array has the size that dgebrd documents or asked for.
        unsafe { lapack::dgebrd_(&m, &n, at, &lda, d, e, q, p, work, len, &mut info) };
        info
    })?;
    let [diagonal, beside, left, mut right] = parts;
    right.pop();
    Ok((Band { diagonal, beside }, [left, right]))
}

/// The order up to which LAPACK does not divide a band.
pub const MOST_LEAF: usize = 25;

/// The values of a small band, with its left and right vectors as columns.
type Leaf = Option<(Vec<f64>, [Vec<f64>; 2])>;

/// It has no left vectors.
pub fn small_tridiagonal(worker: &Worker, diagonal: &[f64], beside: &[f64]) -> Result<Leaf> {
    let (order, n, mut info) = (diagonal.len(), &(diagonal.len() as i32), 0);
    assert_eq!(beside.len() + 1, order);
    let mut parts = [diagonal.to_vec(), beside.to_vec(), vec![0.0; 2 * order]];
    let ([d, e, work], mut z) =
        (parts.each_mut().map(|part| part.as_mut_ptr()), worker.zeroed(order, order)?);
    // SAFETY: every array has the size that dsteqr documents.
    unsafe { lapack::dsteqr_(&b'I', n, d, e, z.as_mut_ptr(), n, work, &mut info, 1) };
    let ([values, ..], vectors) = (parts, [Vec::new(), z]);
    Ok((info == 0).then_some((values, vectors)))
}

/// An upper one. A last value `beside` the diagonal's end gives it another column, and with that a
/// value of zero whose left vector is one of the identity's.
pub fn small_bidiagonal(worker: &Worker, diagonal: &[f64], beside: &[f64]) -> Result<Leaf> {
    let (order, mut info) = (beside.len() + 1, 0);
    assert!((order - 1..=order).contains(&diagonal.len()));
    let (n, m) = (&(diagonal.len() as i32), &(order as i32));
    let mut parts = [[diagonal, &[0.0]].concat(), [beside, &[0.0]].concat(), vec![0.0; 4 * order]];
    let mut vectors = [worker.zeroed(order, order)?, worker.zeroed(order, order)?];
    let [d, e, work] = parts.each_mut().map(|part| part.as_mut_ptr());
    let [u, vt] = vectors.each_mut().map(|side| {
        side.iter_mut().step_by(order + 1).for_each(|value| *value = 1.0);
        side.as_mut_ptr()
    });
    // SAFETY: every array has at least the size that dlasdq documents.
    unsafe {
        lapack::dlasdq_(&b'U', &(m - n), n, m, n, &0, d, e, vt, m, u, m, u, m, work, &mut info, 1)
    };
    ViewMut::new(&mut vectors[1], order, order).matrix_mut().transpose_mut();
    let [mut values, ..] = parts;
    values.truncate(order);
    Ok((info == 0).then_some((values, vectors)))
}

/// Turns a lower bidiagonal matrix into an upper one. Returns the cosine and sine by which each row
/// was rotated with the next. Their signs depend on the version of LAPACK.
pub fn rotate_to_upper(Band { diagonal, beside }: &mut Band) -> Vec<[f64; 2]> {
    let rotate = |(k, beside): (usize, &mut f64)| {
        let (mut cosine, mut sine, corner) = (0.0, 0.0, diagonal[k]);
        // SAFETY: the routine takes numbers.
        unsafe { lapack::dlartg_(&corner, beside, &mut cosine, &mut sine, &mut diagonal[k]) };
        (*beside, diagonal[k + 1]) = (sine * diagonal[k + 1], cosine * diagonal[k + 1]);
        [cosine, sine]
    };
    beside.iter_mut().enumerate().map(rotate).collect()
}
