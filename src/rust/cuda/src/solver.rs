//! cuSOLVER on blocks: LU, QR and Cholesky, with their workspaces.

use crate::blas::int;
use crate::block::DeviceBlock;
use crate::context::Context;
use crate::error::{Error, Result, Status};
use crate::loader::{Library, starting};
use crate::real::Real;
use crate::routine::call;
use cudarc::cusolver::sys::{self, cusolverDnHandle_t as Handle, cusolverStatus_t};

impl Context<'_> {
    fn solver(&self) -> Result<Handle> {
        if let Some(&handle) = self.started.solver.get() {
            return Ok(handle);
        }
        starting(|| {
            self.load(Library::Solver)?;
            let mut handle = std::ptr::null_mut();
            // SAFETY: the library is loaded, and the stream lives as long as the handle.
            unsafe {
                call!(Solver, sys::cusolverDnCreate(&mut handle))?;
                call!(Solver, sys::cusolverDnSetStream(handle, self.started.stream.cast()))?;
            }
            Ok(*self.started.solver.get_or_init(|| handle))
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
        let workspace = usize::try_from(len).map_err(|_| Error::Memory(call.into()))?;
        let (info, workspace) = (self.send(&[0])?, self.workspace::<T>(workspace.max(1), 1)?);
        run(handle, workspace.block().start(), len, info.block().start())?.check(call)?;
        drop(workspace);
        let info = self.fetch(info.block())?[0];
        usize::try_from(info).map_err(|_| Error::Fault { call, status: format!("info = {info}") })
    }

    /// LU with partial pivoting. Returns the row swapped with each, and the first zero pivot.
    pub fn getrf<T: Real>(&self, a: DeviceBlock<T>) -> Result<(Vec<usize>, Option<usize>)> {
        let (m, n, at, lda) = (int(a.rows()), int(a.cols()), a.start(), int(a.stride()));
        let pivots = self.matrix::<i32>(a.rows().min(a.cols()), 1)?;
        let swaps = pivots.block().start();
        // SAFETY: the block, the pivots and the workspace have the sizes that are passed.
        let info = self.factor(
            "LU factorisation",
            |handle, len| unsafe { Ok(T::ROUTINES.getrf_size.get()?(handle, m, n, at, lda, len)) },
            |handle, work, _, info| unsafe {
                Ok(T::ROUTINES.getrf.get()?(handle, m, n, at, lda, work, swaps, info))
            },
        )?;
        // A column of NaN has no largest entry, so its pivot is not to be trusted.
        let rows = self.fetch(pivots.block())?.into_iter().map(|row| row.clamp(1, m) as usize - 1);
        Ok((rows.collect(), info.checked_sub(1)))
    }

    /// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
    pub fn geqrf<T: Real>(&self, a: DeviceBlock<T>) -> Result<Vec<f64>> {
        let (m, n, at, lda) = (int(a.rows()), int(a.cols()), a.start(), int(a.stride()));
        let tau = self.matrix::<T>(a.rows().min(a.cols()), 1)?;
        // SAFETY: the block, the scalars and the workspace have the sizes that are passed.
        self.factor(
            "QR factorisation",
            |handle, len| unsafe { Ok(T::ROUTINES.geqrf_size.get()?(handle, m, n, at, lda, len)) },
            |handle, work, len, info| unsafe {
                Ok(T::ROUTINES.geqrf.get()?(
                    handle,
                    m,
                    n,
                    at,
                    lda,
                    tau.block().start(),
                    work,
                    len,
                    info,
                ))
            },
        )?;
        Ok(self.fetch(tau.block())?.into_iter().map(T::wide).collect())
    }

    /// Cholesky factor in the upper triangle. Returns the first pivot that is not positive.
    pub fn potrf<T: Real>(&self, a: DeviceBlock<T>) -> Result<Option<usize>> {
        assert!(a.rows() == a.cols(), "potrf: not square");
        let fill = sys::cublasFillMode_t::CUBLAS_FILL_MODE_UPPER;
        let (n, at, lda) = (int(a.rows()), a.start(), int(a.stride()));
        // SAFETY: the block and the workspace have the sizes that are passed.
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
