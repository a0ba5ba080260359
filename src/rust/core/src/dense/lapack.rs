//! The routines used from R's own BLAS and LAPACK.
//!
//! Fortran takes every argument by reference, and then the length of each character argument by
//! value. Leaving those lengths out can corrupt the stack.

use std::sync::OnceLock;

type Int<'a> = &'a i32;
type Letter<'a> = &'a u8;
type In = *const f64;
type Out = *mut f64;

#[rustfmt::skip]
unsafe extern "C" {
    pub fn dgemm_(ta: Letter, tb: Letter, m: Int, n: Int, k: Int, alpha: &f64, a: In, lda: Int, b: In, ldb: Int, beta: &f64, c: Out, ldc: Int, _: usize, _: usize);
    pub fn dgemv_(ta: Letter, m: Int, n: Int, alpha: &f64, a: In, lda: Int, x: In, incx: Int, beta: &f64, y: Out, incy: Int, _: usize);
    pub fn dsyrk_(uplo: Letter, ta: Letter, n: Int, k: Int, alpha: &f64, a: In, lda: Int, beta: &f64, c: Out, ldc: Int, _: usize, _: usize);
    pub fn dtrsm_(side: Letter, uplo: Letter, ta: Letter, diag: Letter, m: Int, n: Int, alpha: &f64, a: In, lda: Int, b: Out, ldb: Int, _: usize, _: usize, _: usize, _: usize);
    pub fn dtrsv_(uplo: Letter, ta: Letter, diag: Letter, n: Int, a: In, lda: Int, x: Out, incx: Int, _: usize, _: usize, _: usize);
    fn dnrm2_(n: Int, x: In, incx: Int) -> f64;
    pub fn dgetrf_(m: Int, n: Int, a: Out, lda: Int, pivots: *mut i32, info: &mut i32);
    pub fn dpotrf_(uplo: Letter, n: Int, a: Out, lda: Int, info: &mut i32, _: usize);
    pub fn dgeqrt_(m: Int, n: Int, nb: Int, a: Out, lda: Int, t: Out, ldt: Int, work: Out, info: &mut i32);
    pub fn dormqr_(side: Letter, ta: Letter, m: Int, n: Int, k: Int, a: Out, lda: Int, tau: In, c: Out, ldc: Int, work: Out, lwork: Int, info: &mut i32, _: usize, _: usize);
}

pub fn int(size: usize) -> i32 {
    i32::try_from(size).expect("a dimension exceeds 2^31 - 1")
}

/// The Euclidean length, without overflow or underflow.
pub fn norm(values: &[f64]) -> f64 {
    // SAFETY: the routine reads `values.len()` values.
    unsafe { dnrm2_(&int(values.len()), values.as_ptr(), &1) }
}

/// Whether the BLAS is a tuned one. R's reference BLAS is some fifty times slower.
pub fn is_tuned() -> bool {
    static TUNED: OnceLock<bool> = OnceLock::new();
    let marks = [
        c"openblas_get_config",
        c"MKL_Get_Max_Threads",
        c"bli_thread_get_num_threads",
        c"flexiblas_get_version",
        c"appleblas_dgeadd",
    ];
    // SAFETY: the names end in NUL, and the addresses are not used.
    let has = |name: &&std::ffi::CStr| unsafe {
        !libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).is_null()
    };
    *TUNED.get_or_init(|| marks.iter().any(has))
}
