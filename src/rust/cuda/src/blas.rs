//! cuBLAS on blocks. Every routine checks its shapes, so none reaches outside a block.

use crate::block::DeviceBlock;
use crate::context::Context;
use crate::error::{Result, Status};
use crate::loader::{Library, starting};
use crate::real::Real;
use crate::routine::call;
use cudarc::cublas::sys::{
    self, cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasOperation_t as Op,
};

/// Which factor of a packed LU, QR or Cholesky decomposition a block stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triangle {
    Upper,
    /// Below the diagonal, with ones on it.
    UnitLower,
}

/// A dimension. R's own are 32-bit too, though their products are not.
pub(crate) fn int(size: usize) -> i32 {
    i32::try_from(size).expect("a dimension exceeds 2^31 - 1")
}

fn op(transposed: bool) -> Op {
    if transposed { Op::CUBLAS_OP_T } else { Op::CUBLAS_OP_N }
}

impl Context<'_> {
    fn blas(&self) -> Result<sys::cublasHandle_t> {
        if let Some(&handle) = self.started.blas.get() {
            return Ok(handle);
        }
        starting(|| {
            self.load(Library::Blas)?;
            let mut handle = std::ptr::null_mut();
            // SAFETY: the library is loaded, and the stream lives as long as the handle.
            unsafe {
                call!(Blas, sys::cublasCreate_v2(&mut handle))?;
                call!(Blas, sys::cublasSetStream_v2(handle, self.started.stream.cast()))?;
            }
            Ok(*self.started.blas.get_or_init(|| handle))
        })
    }

    /// `c = alpha * a * b + beta * c`, where each operand comes with whether it is transposed.
    pub fn gemm<T: Real>(
        &self,
        alpha: f64,
        (a, ta): (DeviceBlock<T>, bool),
        (b, tb): (DeviceBlock<T>, bool),
        beta: f64,
        c: DeviceBlock<T>,
    ) -> Result<()> {
        let (m, k) = a.shape(ta);
        assert!(c.rows() == m && b.shape(tb) == (k, c.cols()), "gemm: shapes differ");
        let is_inner_product = c.len() == 1 && alpha == 1.0 && beta == 0.0;
        let (handle, alpha, beta) = (self.blas()?, T::of(alpha), T::of(beta));
        let (lda, ldb, ldc) = (int(a.stride()), int(b.stride()), int(c.stride()));
        let (x, y, z) = (a.start(), b.start(), c.start());
        // SAFETY: the shapes agree, and the scalars are read before the call returns.
        let status = unsafe {
            if is_inner_product {
                use sys::cublasPointerMode_t::{
                    CUBLAS_POINTER_MODE_DEVICE, CUBLAS_POINTER_MODE_HOST,
                };
                let (step_a, step_b) = (if ta { 1 } else { lda }, if tb { ldb } else { 1 });
                call!(Blas, sys::cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_DEVICE))?;
                let status = T::ROUTINES.dot.get()?(handle, int(k), x, step_a, y, step_b, z);
                call!(Blas, sys::cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_HOST))?;
                status
            } else if c.cols() == 1 {
                let (rows, cols, step) = (int(a.rows()), int(a.cols()), if tb { ldb } else { 1 });
                T::ROUTINES.gemv.get()?(
                    handle,
                    op(ta),
                    rows,
                    cols,
                    &alpha,
                    x,
                    lda,
                    y,
                    step,
                    &beta,
                    z,
                    1,
                )
            } else {
                let (m, n, k, gemm) = (int(m), int(c.cols()), int(k), T::ROUTINES.gemm.get()?);
                gemm(handle, op(ta), op(tb), m, n, k, &alpha, x, lda, y, ldb, &beta, z, ldc)
            }
        };
        status.check("a matrix product")
    }

    /// The upper triangle of `c = alpha * a * a' + beta * c`. The lower one may be overwritten.
    pub fn syrk<T: Real>(
        &self,
        alpha: f64,
        (a, ta): (DeviceBlock<T>, bool),
        beta: f64,
        c: DeviceBlock<T>,
    ) -> Result<()> {
        /// A narrower result has too few tiles to fill the card. gemm then splits the inner
        /// dimension, which syrk cannot.
        const LEAST_ORDER: usize = 1024;
        let (n, k) = a.shape(ta);
        if n < LEAST_ORDER {
            return self.gemm(alpha, (a, ta), (a, !ta), beta, c);
        }
        assert!(c.shape(false) == (n, n), "syrk: shapes differ");
        let (handle, alpha, beta) = (self.blas()?, T::of(alpha), T::of(beta));
        let (fill, lda, ldc) = (Fill::CUBLAS_FILL_MODE_UPPER, int(a.stride()), int(c.stride()));
        let (n, k, syrk) = (int(n), int(k), T::ROUTINES.syrk.get()?);
        // SAFETY: as in `gemm`.
        unsafe { syrk(handle, fill, op(ta), n, k, &alpha, a.start(), lda, &beta, c.start(), ldc) }
            .check("a symmetric product")
    }

    /// Replaces `b` by the solution of `a * x = b` for a triangle of `a`.
    pub fn trsm<T: Real>(
        &self,
        triangle: Triangle,
        (a, ta): (DeviceBlock<T>, bool),
        b: DeviceBlock<T>,
    ) -> Result<()> {
        assert!(a.shape(false) == (b.rows(), b.rows()), "trsm: shapes differ");
        let (fill, diag) = match triangle {
            Triangle::Upper => (Fill::CUBLAS_FILL_MODE_UPPER, Diag::CUBLAS_DIAG_NON_UNIT),
            Triangle::UnitLower => (Fill::CUBLAS_FILL_MODE_LOWER, Diag::CUBLAS_DIAG_UNIT),
        };
        let (handle, one, left) =
            (self.blas()?, T::of(1.0), sys::cublasSideMode_t::CUBLAS_SIDE_LEFT);
        let (m, n, lda, ldb) = (int(b.rows()), int(b.cols()), int(a.stride()), int(b.stride()));
        let (a, b) = (a.start(), b.start());
        // SAFETY: as in `gemm`.
        let status = unsafe {
            if n == 1 {
                T::ROUTINES.trsv.get()?(handle, fill, op(ta), diag, m, a, lda, b, 1)
            } else {
                T::ROUTINES.trsm.get()?(
                    handle,
                    left,
                    fill,
                    op(ta),
                    diag,
                    m,
                    n,
                    &one,
                    a,
                    lda,
                    b,
                    ldb,
                )
            }
        };
        status.check("a triangular solve")
    }
}
