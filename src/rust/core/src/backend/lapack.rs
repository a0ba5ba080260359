//! The routines used from R's own BLAS and LAPACK.
//!
//! Fortran takes every argument by reference, and then the length of each character argument by
//! value. Leaving those lengths out can corrupt the stack.

use crate::runtime::MARGIN;
pub(crate) use crate::runtime::system::dgemm_;
use crate::runtime::system::{free_addresses, has_openblas};
use gpurs_array::{Error, Result, View};
use std::sync::OnceLock;

type Int<'a> = &'a i32;
type Letter<'a> = &'a u8;
type In = *const f64;
type Out = *mut f64;

// R links these. The tests have no R, and take the system's.
#[cfg_attr(test, link(name = "lapack"), link(name = "blas"))]
#[rustfmt::skip]
unsafe extern "C" {
    pub fn dgemv_(ta: Letter, m: Int, n: Int, alpha: &f64, a: In, lda: Int, x: In, incx: Int, beta: &f64, y: Out, incy: Int, _: usize);
    pub fn dsyrk_(uplo: Letter, ta: Letter, n: Int, k: Int, alpha: &f64, a: In, lda: Int, beta: &f64, c: Out, ldc: Int, _: usize, _: usize);
    pub fn dtrsm_(side: Letter, uplo: Letter, ta: Letter, diag: Letter, m: Int, n: Int, alpha: &f64, a: In, lda: Int, b: Out, ldb: Int, _: usize, _: usize, _: usize, _: usize);
    pub fn dtrsv_(uplo: Letter, ta: Letter, diag: Letter, n: Int, a: In, lda: Int, x: Out, incx: Int, _: usize, _: usize, _: usize);
    fn daxpy_(n: Int, alpha: &f64, x: In, incx: Int, y: Out, incy: Int);
    fn ddot_(n: Int, x: In, incx: Int, y: In, incy: Int) -> f64;
    fn dnrm2_(n: Int, x: In, incx: Int) -> f64;
    pub fn dlarfg_(n: Int, alpha: &mut f64, x: Out, incx: Int, tau: &mut f64);
    pub fn dgetrf_(m: Int, n: Int, a: Out, lda: Int, pivots: *mut i32, info: &mut i32);
    pub fn dpotrf_(uplo: Letter, n: Int, a: Out, lda: Int, info: &mut i32, _: usize);
    pub fn dpotri_(uplo: Letter, n: Int, a: Out, lda: Int, info: &mut i32, _: usize);
    pub fn dgeqrt_(m: Int, n: Int, nb: Int, a: Out, lda: Int, t: Out, ldt: Int, work: Out, info: &mut i32);
    pub fn dsyevr_(job: Letter, range: Letter, uplo: Letter, n: Int, a: Out, lda: Int, vl: &f64, vu: &f64, il: Int, iu: Int, abstol: &f64, found: &mut i32, w: Out, z: Out, ldz: Int, support: *mut i32, work: Out, lwork: Int, iwork: *mut i32, liwork: Int, info: &mut i32, _: usize, _: usize, _: usize);
    pub fn dgesdd_(job: Letter, m: Int, n: Int, a: Out, lda: Int, s: Out, u: Out, ldu: Int, vt: Out, ldvt: Int, work: Out, lwork: Int, iwork: *mut i32, info: &mut i32, _: usize);
    pub fn dsytrd_(uplo: Letter, n: Int, a: Out, lda: Int, d: Out, e: Out, tau: Out, work: Out, lwork: Int, info: &mut i32, _: usize);
    pub fn dgebrd_(m: Int, n: Int, a: Out, lda: Int, d: Out, e: Out, tauq: Out, taup: Out, work: Out, lwork: Int, info: &mut i32);
    pub fn dsteqr_(job: Letter, n: Int, d: Out, e: Out, z: Out, ldz: Int, work: Out, info: &mut i32, _: usize);
    pub fn dstedc_(job: Letter, n: Int, d: Out, e: Out, z: Out, ldz: Int, work: Out, lwork: Int, iwork: *mut i32, liwork: Int, info: &mut i32, _: usize);
    pub fn dlasdq_(uplo: Letter, sqre: Int, n: Int, ncvt: Int, nru: Int, ncc: Int, d: Out, e: Out, vt: Out, ldvt: Int, u: Out, ldu: Int, c: Out, ldc: Int, work: Out, info: &mut i32, _: usize);
    pub fn dlartg_(f: &f64, g: &f64, cosine: &mut f64, sine: &mut f64, r: &mut f64);
    pub fn dormqr_(side: Letter, ta: Letter, m: Int, n: Int, k: Int, a: Out, lda: Int, tau: In, c: Out, ldc: Int, work: Out, lwork: Int, info: &mut i32, _: usize, _: usize);
}

/// Comes before a routine that works on `cells` values. OpenBLAS takes a large buffer at its first
/// call and a small one in each threaded call, and hangs or ends the process if it cannot.
pub fn prepare(cells: usize) -> Result<()> {
    static STARTED: OnceLock<()> = OnceLock::new();
    let needed = match STARTED.get() {
        None if has_openblas() => MARGIN + (128 << 20),
        _ if cells < 1 << 10 => return Ok(()),
        _ => MARGIN / 2,
    };
    if free_addresses().is_some_and(|free| free < needed) {
        return Err(Error::host_shortage(needed));
    }
    // SAFETY: both matrices are one value.
    STARTED.get_or_init(|| unsafe {
        dtrsm_(&b'L', &b'U', &b'N', &b'N', &1, &1, &1.0, &1.0, &1, &mut 1.0, &1, 1, 1, 1, 1);
    });
    Ok(())
}

/// Whether `dsyrk` leaves out products with zero, as the reference BLAS does. It then loses the NaN
/// that zero makes of NaN and of infinity.
pub fn syrk_skips_zeros() -> bool {
    static SKIPS: OnceLock<bool> = OnceLock::new();
    *SKIPS.get_or_init(|| {
        let (a, mut c) = ([f64::NAN, 0.0], [0.0; 4]);
        // SAFETY: `a` is 2 by 1, and `c` is 2 by 2.
        unsafe {
            dsyrk_(&b'U', &b'N', &2, &1, &1.0, a.as_ptr(), &2, &0.0, c.as_mut_ptr(), &2, 1, 1)
        };
        !c[2].is_nan()
    })
}

/// The Euclidean length, without overflow or underflow.
pub fn norm(values: &[f64]) -> f64 {
    let [len, ..] = View::new(values, values.len(), 1).dimensions();
    // SAFETY: the routine reads `values.len()` values.
    unsafe { dnrm2_(&len, values.as_ptr(), &1) }
}

/// Applies a reflection in LINPACK's form to a short vector, with LINPACK's rounding.
pub fn reflect_vector(reflector: &[f64], values: &mut [f64]) {
    assert_eq!(reflector.len(), values.len());
    let (n, from, to) = (&(values.len() as i32), reflector.as_ptr(), values.as_mut_ptr());
    // SAFETY: both have that many values.
    unsafe { daxpy_(n, &(-ddot_(n, from, &1, to, &1) / reflector[0]), from, &1, to, &1) }
}
