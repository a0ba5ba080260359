//! cuSOLVER on views: LU, QR and Cholesky, with their workspaces.

use crate::argument::Out;
use crate::context::Context;
use crate::library::Library;
use crate::precision::Precision;
use crate::routine::call;
use crate::status::Status;
use cudarc::cusolver::sys::{self, cusolverDnHandle_t as Handle, cusolverStatus_t};
use gpurs_array::{Error, Owner, Result};

impl Context<'_> {
    fn solver(&self) -> Result<Handle> {
        // SAFETY: the library is loaded, and the stream lives as long as the handle.
        self.handle(Library::Solver, |handle, stream| unsafe {
            call!(Solver, sys::cusolverDnCreate(handle))?;
            call!(Solver, sys::cusolverDnSetStream(*handle, stream.cast()))
        })
    }

    /// Asks `size` for the workspace, calls `run(handle, workspace, its size, info)` and returns
    /// `info`, which is 0 or the position of a failed pivot.
    fn factor<T>(
        &self,
        call: &'static str,
        size: impl FnOnce(Handle, &mut i32) -> Result<cusolverStatus_t>,
        run: impl FnOnce(Handle, *mut T, i32, *mut i32) -> Result<cusolverStatus_t>,
    ) -> Result<usize> {
        let (handle, mut len) = (self.solver()?, 0);
        size(handle, &mut len)?.check(call)?;
        let workspace = usize::try_from(len).map_err(|_| Error::device_shortage(call))?;
        let (mut info, mut workspace) =
            (self.send(&[0])?, self.workspace::<T>(workspace.max(1), 1)?);
        run(handle, workspace.view_mut().as_mut_ptr(), len, info.view_mut().as_mut_ptr())?
            .check(call)?;
        drop(workspace);
        let info = self.fetch(info.view())?[0];
        usize::try_from(info).map_err(|_| Error::fault(call, &format!("info = {info}")))
    }

    /// LU with partial pivoting. Returns the row swapped with each, and the first zero pivot.
    pub fn getrf<T: Precision>(&self, mut a: Out<T>) -> Result<(Vec<usize>, Option<usize>)> {
        let ([m, n, lda], at) = (a.dimensions(), a.as_mut_ptr());
        let mut pivots = self.matrix::<i32>(a.rows().min(a.cols()), 1)?;
        let swaps = pivots.view_mut().as_mut_ptr();
        // SAFETY: the matrix, the pivots and the workspace have the sizes that are passed.
        let info = self.factor(
            "LU factorisation",
            |handle, len| unsafe { Ok(T::ROUTINES.getrf_size.get()?(handle, m, n, at, lda, len)) },
            |handle, work, _, info| unsafe {
                Ok(T::ROUTINES.getrf.get()?(handle, m, n, at, lda, work, swaps, info))
            },
        )?;
        // A column of NaN has no largest entry, so its pivot is not to be trusted.
        let rows = self.fetch(pivots.view())?.into_iter().map(|row| row.clamp(1, m) as usize - 1);
        Ok((rows.collect(), info.checked_sub(1)))
    }

    /// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
    pub fn geqrf<T: Precision>(&self, mut a: Out<T>) -> Result<Vec<f64>> {
        let ([m, n, lda], at) = (a.dimensions(), a.as_mut_ptr());
        let mut tau = self.matrix::<T>(a.rows().min(a.cols()), 1)?;
        let scalars = tau.view_mut().as_mut_ptr();
        // SAFETY: the matrix, the scalars and the workspace have the sizes that are passed.
        self.factor(
            "QR factorisation",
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
        let info = self.factor(
            "Cholesky factorisation",
            |handle, len| unsafe {
                Ok(T::ROUTINES.potrf_size.get()?(handle, fill, n, at, lda, len))
            },
            |handle, work, len, info| unsafe {
                Ok(T::ROUTINES.potrf.get()?(handle, fill, n, at, lda, work, len, info))
            },
        )?;
        Ok(info.checked_sub(1))
    }
}
