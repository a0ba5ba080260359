//! The library entry points that belong to each precision.

use crate::argument::Argument;
use crate::routine::{Routine, routine};
use cudarc::cublas::sys::{self as blas, cublasHandle_t, cublasOperation_t, cublasStatus_t};
use cudarc::cusolver::sys::{self as solver, cusolverDnHandle_t, cusolverStatus_t};
use gpurs_array::Real;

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
    pub(crate) sytrd_size: Routine<unsafe fn(Solver, SolverFill, i32, *const T, i32, *const T, *const T, *const T, *mut i32) -> Solved>,
    pub(crate) sytrd: Routine<unsafe fn(Solver, SolverFill, i32, *mut T, i32, *mut T, *mut T, *mut T, *mut T, i32, *mut i32) -> Solved>,
}

/// A precision that CUDA's libraries and our kernels have.
pub trait Precision: Real + Argument {
    const ROUTINES: Routines<Self>;
}

impl Precision for f64 {
    const ROUTINES: Routines<Self> = Routines {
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
        sytrd_size: routine!(Solver, solver::cusolverDnDsytrd_bufferSize as _),
        sytrd: routine!(Solver, solver::cusolverDnDsytrd as _),
    };
}

impl Precision for f32 {
    const ROUTINES: Routines<Self> = Routines {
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
        sytrd_size: routine!(Solver, solver::cusolverDnSsytrd_bufferSize as _),
        sytrd: routine!(Solver, solver::cusolverDnSsytrd as _),
    };
}
