//! cuBLAS on views. Every routine checks its shapes, so none reaches outside a view.

use crate::argument::{In, Out};
use crate::context::{Context, Spent, Started};
use crate::library::Library;
use crate::precision::Precision;
use crate::routine::call;
use crate::status::Status;
use cudarc::cublas::sys::{
    self, cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasOperation_t as Op,
};
use gpurs_array::Result;

/// The part of a square matrix that a triangular solve reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    Upper,
    Lower,
    /// Below the diagonal, with ones on it.
    UnitLower,
}

fn op(transposed: bool) -> Op {
    if transposed { Op::CUBLAS_OP_T } else { Op::CUBLAS_OP_N }
}

/// The rows and columns of the product of two operands, and its inner dimension.
pub(crate) fn product_shape<T>(a: (In<T>, bool), b: (In<T>, bool), c: In<T>) -> [usize; 3] {
    let (height, depth) = a.0.shape_if(a.1);
    assert!(c.rows() == height && b.0.shape_if(b.1) == (depth, c.cols()), "gemm: shapes differ");
    [height, c.cols(), depth]
}

pub fn product_operations([rows, cols, depth]: [usize; 3]) -> f64 {
    2.0 * rows as f64 * cols as f64 * depth as f64
}

/// Queues `c = alpha * a * b + beta * c` through cuBLAS's routine for matrices.
///
/// # Safety
/// The handle must be live, and [`product_shape`] must have passed the three views.
pub(crate) unsafe fn queue_gemm<T: Precision>(
    handle: sys::cublasHandle_t,
    [alpha, beta]: [T; 2],
    [(a, ta), (b, tb)]: [(In<T>, bool); 2],
    mut c: Out<T>,
) -> Result<sys::cublasStatus_t> {
    let ([rows, cols, lda], [.., ldb], [m, n, ldc]) =
        (a.dimensions(), b.dimensions(), c.dimensions());
    let (gemm, k) = (T::ROUTINES.gemm.get()?, if ta { rows } else { cols });
    let (x, y, z) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
    // SAFETY: the shapes agree, and the scalars are read before the call returns.
    Ok(unsafe { gemm(handle, op(ta), op(tb), m, n, k, &alpha, x, lda, y, ldb, &beta, z, ldc) })
}

impl Started {
    /// The library must have been loaded.
    pub(crate) fn new_blas_handle(&self) -> Result<sys::cublasHandle_t> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the stream lives as long as the handle.
        unsafe {
            call!(Blas, sys::cublasCreate_v2(&mut handle))?;
            call!(Blas, sys::cublasSetStream_v2(handle, self.stream.cast())).map(|()| handle)
        }
    }

    pub(crate) fn blas(&self) -> Result<sys::cublasHandle_t> {
        self.handle(Library::Blas, || self.new_blas_handle())
    }
}

impl Context<'_> {
    /// The handle, for a routine that does so many operations.
    fn blas(&self, operations: f64) -> Result<sys::cublasHandle_t> {
        self.caller.count(Spent::Operations, operations);
        self.started.blas()
    }

    /// `c = alpha * a * b + beta * c`, where each operand comes with whether it is transposed.
    pub fn gemm<T: Precision>(
        &self,
        alpha: f64,
        (a, ta): (In<T>, bool),
        (b, tb): (In<T>, bool),
        beta: f64,
        mut c: Out<T>,
    ) -> Result<()> {
        /// cuBLAS 13.6.0 adds wrongly to a longer vector, on compute capability 12.
        const LONGEST: usize = 3_145_680;
        let [rows, cols, depth] = product_shape((a, ta), (b, tb), c.view());
        if rows.min(cols) == 1 && c.len() > LONGEST && beta != 0.0 {
            return c.tiles((LONGEST, LONGEST)).try_for_each(|(row, col, c)| {
                let (rows, cols) = (row..row + c.rows(), col..col + c.cols());
                let a = if ta { a.col_range(rows) } else { a.row_range(rows) };
                let b = if tb { b.row_range(cols) } else { b.col_range(cols) };
                self.gemm(alpha, (a, ta), (b, tb), beta, c)
            });
        }
        let operations = product_operations([rows, cols, depth]);
        let is_inner_product = c.len() == 1 && alpha == 1.0 && beta == 0.0;
        let (handle, alpha, beta) = (self.blas(operations)?, T::of(alpha), T::of(beta));
        let ([rows, cols, lda], [.., ldb]) = (a.dimensions(), b.dimensions());
        let (k, step_a, step_b) =
            (if ta { rows } else { cols }, if ta { 1 } else { lda }, if tb { ldb } else { 1 });
        let (x, y, z) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: the shapes agree, and the scalars are read before the call returns.
        let status = unsafe {
            if is_inner_product {
                use sys::cublasPointerMode_t::{
                    CUBLAS_POINTER_MODE_DEVICE, CUBLAS_POINTER_MODE_HOST,
                };
                call!(Blas, sys::cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_DEVICE))?;
                let status = T::ROUTINES.dot.get()?(handle, k, x, step_a, y, step_b, z);
                call!(Blas, sys::cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_HOST))?;
                status
            } else if c.cols() == 1 {
                let gemv = T::ROUTINES.gemv.get()?;
                gemv(handle, op(ta), rows, cols, &alpha, x, lda, y, step_b, &beta, z, 1)
            } else {
                queue_gemm(handle, [alpha, beta], [(a, ta), (b, tb)], c)?
            }
        };
        status.check("a matrix product")
    }

    /// The upper triangle of `c = alpha * a * a' + beta * c`. The lower one may be overwritten.
    pub fn syrk<T: Precision>(
        &self,
        alpha: f64,
        (a, ta): (In<T>, bool),
        beta: f64,
        mut c: Out<T>,
    ) -> Result<()> {
        /// A narrower result has too few tiles to fill the card. gemm then splits the inner
        /// dimension, which syrk cannot.
        const LEAST_ORDER: usize = 1024;
        let order = a.shape_if(ta).0;
        if order < LEAST_ORDER {
            return self.gemm(alpha, (a, ta), (a, !ta), beta, c);
        }
        assert!(c.shape() == (order, order), "syrk: shapes differ");
        let (handle, alpha, beta) =
            (self.blas(order as f64 * a.len() as f64)?, T::of(alpha), T::of(beta));
        let ([rows, cols, lda], [n, _, ldc]) = (a.dimensions(), c.dimensions());
        let (fill, k) = (Fill::CUBLAS_FILL_MODE_UPPER, if ta { rows } else { cols });
        let (syrk, a, c) = (T::ROUTINES.syrk.get()?, a.as_ptr(), c.as_mut_ptr());
        // SAFETY: as in `gemm`.
        unsafe { syrk(handle, fill, op(ta), n, k, &alpha, a, lda, &beta, c, ldc) }
            .check("a symmetric product")
    }

    /// Replaces `b` by the solution of `a * x = b` for a triangle of `a`.
    pub fn trsm<T: Precision>(
        &self,
        triangle: Triangle,
        (a, ta): (In<T>, bool),
        mut b: Out<T>,
    ) -> Result<()> {
        assert!(a.shape() == (b.rows(), b.rows()), "trsm: shapes differ");
        let (fill, diag) = match triangle {
            Triangle::Upper => (Fill::CUBLAS_FILL_MODE_UPPER, Diag::CUBLAS_DIAG_NON_UNIT),
            Triangle::Lower => (Fill::CUBLAS_FILL_MODE_LOWER, Diag::CUBLAS_DIAG_NON_UNIT),
            Triangle::UnitLower => (Fill::CUBLAS_FILL_MODE_LOWER, Diag::CUBLAS_DIAG_UNIT),
        };
        let (handle, one, left) = (
            self.blas(a.len() as f64 * b.cols() as f64)?,
            T::of(1.0),
            sys::cublasSideMode_t::CUBLAS_SIDE_LEFT,
        );
        let ([.., lda], [m, n, ldb]) = (a.dimensions(), b.dimensions());
        let (a, b) = (a.as_ptr(), b.as_mut_ptr());
        // SAFETY: as in `gemm`.
        let status = unsafe {
            if n == 1 {
                T::ROUTINES.trsv.get()?(handle, fill, op(ta), diag, m, a, lda, b, 1)
            } else {
                let trsm = T::ROUTINES.trsm.get()?;
                trsm(handle, left, fill, op(ta), diag, m, n, &one, a, lda, b, ldb)
            }
        };
        status.check("a triangular solve")
    }
}
