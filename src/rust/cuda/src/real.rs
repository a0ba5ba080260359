//! The two precisions, and the library entry points that belong to each.

use cudarc::cublas::sys::{self as blas, cublasHandle_t, cublasOperation_t, cublasStatus_t};
use cudarc::cusolver::sys::{self as solver, cusolverDnHandle_t, cusolverStatus_t};
use std::ops::{Add, Div, Mul, Sub};

type Blas = cublasHandle_t;
type Op = cublasOperation_t;
type Fill = blas::cublasFillMode_t;
type Diag = blas::cublasDiagType_t;
type Side = blas::cublasSideMode_t;
type Done = cublasStatus_t;
type Solver = cusolverDnHandle_t;
type SolverFill = solver::cublasFillMode_t;
type Solved = cusolverStatus_t;

/// The cuBLAS and cuSOLVER routines of one precision, with their C signatures.
#[rustfmt::skip]
#[allow(clippy::type_complexity)]
pub struct Routines<T> {
    pub(crate) gemm: unsafe fn(Blas, Op, Op, i32, i32, i32, *const T, *const T, i32, *const T, i32, *const T, *mut T, i32) -> Done,
    pub(crate) gemv: unsafe fn(Blas, Op, i32, i32, *const T, *const T, i32, *const T, i32, *const T, *mut T, i32) -> Done,
    pub(crate) dot: unsafe fn(Blas, i32, *const T, i32, *const T, i32, *mut T) -> Done,
    pub(crate) syrk: unsafe fn(Blas, Fill, Op, i32, i32, *const T, *const T, i32, *const T, *mut T, i32) -> Done,
    pub(crate) trsm: unsafe fn(Blas, Side, Fill, Op, Diag, i32, i32, *const T, *const T, i32, *mut T, i32) -> Done,
    pub(crate) trsv: unsafe fn(Blas, Fill, Op, Diag, i32, *const T, i32, *mut T, i32) -> Done,
    pub(crate) getrf_size: unsafe fn(Solver, i32, i32, *mut T, i32, *mut i32) -> Solved,
    pub(crate) getrf: unsafe fn(Solver, i32, i32, *mut T, i32, *mut T, *mut i32, *mut i32) -> Solved,
    pub(crate) geqrf_size: unsafe fn(Solver, i32, i32, *mut T, i32, *mut i32) -> Solved,
    pub(crate) geqrf: unsafe fn(Solver, i32, i32, *mut T, i32, *mut T, *mut T, i32, *mut i32) -> Solved,
    pub(crate) potrf_size: unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut i32) -> Solved,
    pub(crate) potrf: unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut T, i32, *mut i32) -> Solved,
}

/// `f64` or `f32`.
pub trait Real:
    Copy
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + 'static
{
    const SINGLE: bool;
    const EPSILON: f64;
    const MIN_POSITIVE: Self;
    const ROUTINES: Routines<Self>;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
}

macro_rules! real {
    ($type:ident, $single:literal, $routines:expr) => {
        impl Real for $type {
            const SINGLE: bool = $single;
            const EPSILON: f64 = $type::EPSILON as f64;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;
            const ROUTINES: Routines<Self> = $routines;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $type::abs(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                $type::sqrt(self)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                $type::is_nan(self)
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                $type::is_finite(self)
            }
        }
    };
}

real!(
    f64,
    false,
    Routines {
        gemm: blas::cublasDgemm_v2,
        gemv: blas::cublasDgemv_v2,
        dot: blas::cublasDdot_v2,
        syrk: blas::cublasDsyrk_v2,
        trsm: blas::cublasDtrsm_v2,
        trsv: blas::cublasDtrsv_v2,
        getrf_size: solver::cusolverDnDgetrf_bufferSize,
        getrf: solver::cusolverDnDgetrf,
        geqrf_size: solver::cusolverDnDgeqrf_bufferSize,
        geqrf: solver::cusolverDnDgeqrf,
        potrf_size: solver::cusolverDnDpotrf_bufferSize,
        potrf: solver::cusolverDnDpotrf,
    }
);

real!(
    f32,
    true,
    Routines {
        gemm: blas::cublasSgemm_v2,
        gemv: blas::cublasSgemv_v2,
        dot: blas::cublasSdot_v2,
        syrk: blas::cublasSsyrk_v2,
        trsm: blas::cublasStrsm_v2,
        trsv: blas::cublasStrsv_v2,
        getrf_size: solver::cusolverDnSgetrf_bufferSize,
        getrf: solver::cusolverDnSgetrf,
        geqrf_size: solver::cusolverDnSgeqrf_bufferSize,
        geqrf: solver::cusolverDnSgeqrf,
        potrf_size: solver::cusolverDnSpotrf_bufferSize,
        potrf: solver::cusolverDnSpotrf,
    }
);
