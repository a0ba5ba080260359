//! The two precisions, and the library entry points that belong to each.

use crate::routine::{Routine, routine};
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
    pub(crate) gemm: Routine<unsafe fn(Blas, Op, Op, i32, i32, i32, *const T, *const T, i32, *const T, i32, *const T, *mut T, i32) -> Done>,
    pub(crate) gemv: Routine<unsafe fn(Blas, Op, i32, i32, *const T, *const T, i32, *const T, i32, *const T, *mut T, i32) -> Done>,
    pub(crate) dot: Routine<unsafe fn(Blas, i32, *const T, i32, *const T, i32, *mut T) -> Done>,
    pub(crate) syrk: Routine<unsafe fn(Blas, Fill, Op, i32, i32, *const T, *const T, i32, *const T, *mut T, i32) -> Done>,
    pub(crate) trsm: Routine<unsafe fn(Blas, Side, Fill, Op, Diag, i32, i32, *const T, *const T, i32, *mut T, i32) -> Done>,
    pub(crate) trsv: Routine<unsafe fn(Blas, Fill, Op, Diag, i32, *const T, i32, *mut T, i32) -> Done>,
    pub(crate) getrf_size: Routine<unsafe fn(Solver, i32, i32, *mut T, i32, *mut i32) -> Solved>,
    pub(crate) getrf: Routine<unsafe fn(Solver, i32, i32, *mut T, i32, *mut T, *mut i32, *mut i32) -> Solved>,
    pub(crate) geqrf_size: Routine<unsafe fn(Solver, i32, i32, *mut T, i32, *mut i32) -> Solved>,
    pub(crate) geqrf: Routine<unsafe fn(Solver, i32, i32, *mut T, i32, *mut T, *mut T, i32, *mut i32) -> Solved>,
    pub(crate) potrf_size: Routine<unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut i32) -> Solved>,
    pub(crate) potrf: Routine<unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut T, i32, *mut i32) -> Solved>,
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
        gemm: routine!(Blas, blas::cublasDgemm_v2 as _),
        gemv: routine!(Blas, blas::cublasDgemv_v2 as _),
        dot: routine!(Blas, blas::cublasDdot_v2 as _),
        syrk: routine!(Blas, blas::cublasDsyrk_v2 as _),
        trsm: routine!(Blas, blas::cublasDtrsm_v2 as _),
        trsv: routine!(Blas, blas::cublasDtrsv_v2 as _),
        getrf_size: routine!(Solver, solver::cusolverDnDgetrf_bufferSize as _),
        getrf: routine!(Solver, solver::cusolverDnDgetrf as _),
        geqrf_size: routine!(Solver, solver::cusolverDnDgeqrf_bufferSize as _),
        geqrf: routine!(Solver, solver::cusolverDnDgeqrf as _),
        potrf_size: routine!(Solver, solver::cusolverDnDpotrf_bufferSize as _),
        potrf: routine!(Solver, solver::cusolverDnDpotrf as _),
    }
);

real!(
    f32,
    true,
    Routines {
        gemm: routine!(Blas, blas::cublasSgemm_v2 as _),
        gemv: routine!(Blas, blas::cublasSgemv_v2 as _),
        dot: routine!(Blas, blas::cublasSdot_v2 as _),
        syrk: routine!(Blas, blas::cublasSsyrk_v2 as _),
        trsm: routine!(Blas, blas::cublasStrsm_v2 as _),
        trsv: routine!(Blas, blas::cublasStrsv_v2 as _),
        getrf_size: routine!(Solver, solver::cusolverDnSgetrf_bufferSize as _),
        getrf: routine!(Solver, solver::cusolverDnSgetrf as _),
        geqrf_size: routine!(Solver, solver::cusolverDnSgeqrf_bufferSize as _),
        geqrf: routine!(Solver, solver::cusolverDnSgeqrf as _),
        potrf_size: routine!(Solver, solver::cusolverDnSpotrf_bufferSize as _),
        potrf: routine!(Solver, solver::cusolverDnSpotrf as _),
    }
);
