//! cuSOLVER on views: LU, QR, Cholesky and reductions to a band, with their workspaces.

use crate::argument::Out;
use crate::context::{Context, Spent, Started};
use crate::library::Library;
use crate::precision::Precision;
use crate::routine::call;
use crate::status::Status;
use cudarc::cusolver::sys::{self, cusolverDnHandle_t as Handle, cusolverStatus_t};
use gpurs_array::{Error, Owner, Result};
use std::ptr::null_mut;

impl Started {
    pub(crate) fn solver(&self) -> Result<Handle> {
        let mut handle = null_mut();
        // SAFETY: the library is loaded, and the stream lives as long as the handle.
        self.handle(Library::Solver, || unsafe {
            call!(Solver, sys::cusolverDnCreate(&mut handle))?;
            call!(Solver, sys::cusolverDnSetStream(handle, self.stream.cast())).map(|()| handle)
        })
    }
}

/// The operations of LU on a matrix of this shape. QR takes twice as many.
pub fn lu_operations((rows, cols): (usize, usize)) -> f64 {
    let (short, long) = (rows.min(cols) as f64, rows.max(cols) as f64);
    short * short * (long - short / 3.0)
}

/// A bidiagonal matrix, or a symmetric tridiagonal one.
pub struct Band {
    pub diagonal: Vec<f64>,
    pub beside: Vec<f64>,
}

impl Context<'_> {
    /// Asks `size` for the values of a workspace, and calls `run(handle, workspace, its size, info)`
    /// with room for `pivots` integers after `info`. Returns `info`, which is 0 or the position of a
    /// failure, and those integers.
    fn factor<T>(
        &self,
        (call, operations): (&'static str, f64),
        pivots: usize,
        size: impl FnOnce(Handle, &mut i32) -> Result<cusolverStatus_t>,
        run: impl FnOnce(Handle, *mut T, i32, *mut i32) -> Result<cusolverStatus_t>,
    ) -> Result<(usize, Vec<i32>)> {
        let (handle, mut len) = (self.started.solver()?, 0);
        size(handle, &mut len)?.check(call)?;
        let values = usize::try_from(len).map_err(|_| Error::device_shortage(call))?;
        self.caller.count(Spent::Operations, operations);
        let mut found = self.matrix::<i32>(1 + pivots, 1)?;
        self.set_integers(0, found.view_mut())?;
        let mut workspace = self.workspace::<T>(values.max(1), 1)?;
        run(handle, workspace.view_mut().as_mut_ptr(), len, found.view_mut().as_mut_ptr())?
            .check(call)?;
        drop(workspace);
        let mut found = self.fetch(found.view())?;
        let info = found.remove(0);
        let failure = |_| Error::fault(call, &format!("info = {info}"));
        Ok((usize::try_from(info).map_err(failure)?, found))
    }

    /// LU with partial pivoting. Returns the row swapped with each, and the first zero pivot.
    pub fn getrf<T: Precision>(&self, mut a: Out<T>) -> Result<(Vec<usize>, Option<usize>)> {
        let ([m, n, lda], at) = (a.dimensions(), a.as_mut_ptr());
        // SAFETY: the matrix, the pivots and the workspace have the sizes that are passed.
        let (info, swaps) = self.factor(
            ("LU factorisation", lu_operations(a.shape())),
            a.rows().min(a.cols()),
            |handle, len| unsafe { Ok(T::ROUTINES.getrf_size.get()?(handle, m, n, at, lda, len)) },
            |handle, work, _, info| unsafe {
                Ok(T::ROUTINES.getrf.get()?(
                    handle,
                    m,
                    n,
                    at,
                    lda,
                    work,
                    info.wrapping_add(1),
                    info,
                ))
            },
        )?;
        // A column of NaN has no largest entry, so its pivot is not to be trusted.
        let rows = swaps.into_iter().map(|row| row.clamp(1, m) as usize - 1);
        Ok((rows.collect(), info.checked_sub(1)))
    }

    /// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
    pub fn geqrf<T: Precision>(&self, mut a: Out<T>) -> Result<Vec<f64>> {
        let ([m, n, lda], at) = (a.dimensions(), a.as_mut_ptr());
        let mut tau = self.matrix::<T>(a.rows().min(a.cols()), 1)?;
        let scalars = tau.view_mut().as_mut_ptr();
        // SAFETY: the matrix, the scalars and the workspace have the sizes that are passed.
        self.factor(
            ("QR factorisation", 2.0 * lu_operations(a.shape())),
            0,
            |handle, len| unsafe { Ok(T::ROUTINES.geqrf_size.get()?(handle, m, n, at, lda, len)) },
            |handle, work, len, info| unsafe {
                Ok(T::ROUTINES.geqrf.get()?(handle, m, n, at, lda, scalars, work, len, info))
            },
        )?;
        Ok(self.fetch(tau.view())?.into_iter().map(T::wide).collect())
    }

    /// Cholesky factor in the upper triangle. Returns the first pivot that is not positive.
    pub fn potrf<T: Precision>(&self, mut a: Out<T>) -> Result<Option<usize>> {
        assert!(a.rows() == a.cols(), "potrf: not square");
        let fill = sys::cublasFillMode_t::CUBLAS_FILL_MODE_UPPER;
        let ([n, _, lda], at) = (a.dimensions(), a.as_mut_ptr());
        // SAFETY: the matrix and the workspace have the sizes that are passed.
        let (info, _) = self.factor(
            ("Cholesky factorisation", lu_operations(a.shape()) / 2.0),
            0,
            |handle, len| unsafe {
                Ok(T::ROUTINES.potrf_size.get()?(handle, fill, n, at, lda, len))
            },
            |handle, work, len, info| unsafe {
                Ok(T::ROUTINES.potrf.get()?(handle, fill, n, at, lda, work, len, info))
            },
        )?;
        Ok(info.checked_sub(1))
    }

    /// Reduces the symmetric matrix in the lower triangle to three diagonals, in LAPACK's layout.
    /// Also gives the scalars of its reflections.
    pub fn sytrd<T: Precision>(&self, mut a: Out<T>) -> Result<(Band, Vec<f64>)> {
        let order = a.cols();
        assert!(a.rows() == order, "sytrd: not square");
        // The routine's offsets have 32 bits.
        if a.stride() * order > i32::MAX as usize {
            return Err(Error::device_shortage("a decomposition of so many values"));
        }
        let fill = sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
        let ([n, _, lda], at) = (a.dimensions(), a.as_mut_ptr());
        let mut parts = self.send(&vec![T::default(); 3 * order])?.reshaped(order, 3);
        let [d, e, tau] = [0, 1, 2].map(|part| parts.view_mut().col(part).as_mut_ptr());
        // SAFETY: the matrix, the results and the workspace have the sizes that are passed.
        self.factor(
            ("an eigendecomposition", 2.0 * lu_operations(a.shape())),
            0,
            |handle, len| unsafe {
                Ok(T::ROUTINES.sytrd_size.get()?(handle, fill, n, at, lda, d, e, tau, len))
            },
            |handle, work, len, info| unsafe {
                let sytrd = T::ROUTINES.sytrd.get()?;
                Ok(sytrd(handle, fill, n, at, lda, d, e, tau, work, len, info))
            },
        )?;
        let parts = self.fetch(parts.view())?;
        let part =
            |k: usize, len: usize| parts[k * order..][..len].iter().map(|v| v.wide()).collect();
        Ok((Band { diagonal: part(0, order), beside: part(1, order - 1) }, part(2, order - 1)))
    }
}
