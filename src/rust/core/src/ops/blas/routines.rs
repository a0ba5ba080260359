//! The table of routines that gpurs stands in for: the arguments of each, about how many operations
//! it takes, and how it is decoded. A call that decodes to `None` goes to the original.
//!
//! `dgemv` is absent, since sending its matrix takes longer than multiplying it: see `held.rs`. So
//! are `dgeqp3` and `dpstrf`, whose pivots turn on last digits.

use super::interception::{intercept, is_ignored};
use super::operands::{Part, Stored, is_among, is_left, is_transposed};
use super::products::{General, OfTriangle};
use super::reflections::{Also, Householder, Reflection};
use super::spectra::{Method, Singular, Symmetric};
use super::systems::{Form, System, Wanted};
use crate::ops::spectral::MOST_SMALL_ORDER;
use crate::runtime::system::{self, Redirection};
use std::ffi::{CStr, c_char};

type Letter = *const c_char;
type Int = *const i32;
type In = *const f64;
type Out = *mut f64;
type IntOut = *mut i32;

/// A row is `name(arguments; those that are letters), operations, the call, what else to set`.
///
/// Fortran passes the length of each letter after the other arguments. Many callers in C leave those
/// out, so a stand-in declares none, and gives the original all.
macro_rules! routines {
    ($(
        $name:ident($($argument:ident: $type:ty),*; $($letter:ident),*),
        $operations:expr, $call:expr, $done:expr;
    )*) => {
        pub mod original {
            use super::*;

            #[allow(clashing_extern_declarations, reason = "these take pointers that may be null")]
            unsafe extern "C" {
                $(pub fn $name($($argument: $type,)* $(_: routines!(@length $letter),)*);)*
            }
        }

        $(pub unsafe extern "C" fn $name($($argument: $type),*) {
            // SAFETY: the caller keeps the routine's contract, by which each argument is decoded.
            unsafe {
                let original = move || original::$name($($argument,)* $(routines!(@one $letter),)*);
                let operations: f64 = $operations;
                if is_ignored(operations) {
                    original();
                } else if intercept((stringify!($name), operations), move || Some($call), &original) {
                    $done
                }
            }
        })*

        /// The symbol of each routine, its address and that of its stand-in.
        fn table() -> Vec<(&'static str, [usize; 2])> {
            vec![$((
                concat!(stringify!($name), "\0"),
                [original::$name as *const () as usize, $name as *const () as usize],
            )),*]
        }
    };
    (@length $letter:ident) => { usize };
    (@one $letter:ident) => { 1 };
}

fn volume(a: i32, b: i32, c: i32) -> f64 {
    f64::from(a) * f64::from(b) * f64::from(c)
}

/// The order of the square matrix that stands on one side of a matrix of this shape.
fn order_at(side: c_char, rows: i32, cols: i32) -> i32 {
    if is_left(side) == Some(true) { rows } else { cols }
}

/// A query has a size of -1.
fn has_workspace(size: i32, least: f64) -> Option<()> {
    (f64::from(size) >= least).then_some(())
}

/// The original makes a small decomposition, which then has R's bits.
fn is_large(order: i32) -> Option<()> {
    (order > if cfg!(test) { 1 } else { MOST_SMALL_ORDER as i32 }).then_some(())
}

/// With a factor of zero, a routine reads none of its matrices.
fn factor(alpha: f64) -> Option<f64> {
    alpha.is_normal().then_some(alpha)
}

/// A part of a square matrix.
unsafe fn square(a: In, order: i32, stride: i32, part: Option<Part>) -> Option<(Stored, Part)> {
    // SAFETY: the caller vouches for the memory.
    unsafe { Stored::new(a, (order, order), stride) }.zip(part)
}

unsafe fn column(start: In, len: i32) -> Option<Stored> {
    // SAFETY: the caller vouches for the memory.
    unsafe { Stored::new(start, (len, 1), len) }
}

const WHOLE: Option<Part> = Some(Part::Whole);

routines! {
    dgemm_(ta: Letter, tb: Letter, m: Int, n: Int, k: Int, alpha: In, a: In, lda: Int, b: In, ldb: Int, beta: In, c: Out, ldc: Int; ta, tb),
    2.0 * volume(*m, *n, *k),
    General::new(
        Stored::operand(*ta, a, (*m, *k), *lda)?,
        Some(Stored::operand(*tb, b, (*k, *n), *ldb)?),
        [factor(*alpha)?, *beta],
        (Stored::new(c, (*m, *n), *ldc)?, Part::Whole),
    ),
    {};

    dsyrk_(uplo: Letter, ta: Letter, n: Int, k: Int, alpha: In, a: In, lda: Int, beta: In, c: Out, ldc: Int; uplo, ta),
    volume(*n, *n, *k),
    General::new(
        Stored::operand(*ta, a, (*n, *k), *lda)?,
        None,
        [factor(*alpha)?, *beta],
        square(c, *n, *ldc, Part::half(*uplo))?,
    ),
    {};

    dsymm_(side: Letter, uplo: Letter, m: Int, n: Int, alpha: In, a: In, lda: Int, b: In, ldb: Int, beta: In, c: Out, ldc: Int; side, uplo),
    2.0 * volume(*m, *n, order_at(*side, *m, *n)),
    OfTriangle {
        a: square(a, order_at(*side, *m, *n), *lda, Part::half(*uplo))?,
        transposed: None,
        is_left: is_left(*side)?,
        b: Stored::new(b, (*m, *n), *ldb)?,
        scalars: [factor(*alpha)?, *beta],
        c: Stored::new(c, (*m, *n), *ldc)?,
    },
    {};

    dtrmm_(side: Letter, uplo: Letter, ta: Letter, diag: Letter, m: Int, n: Int, alpha: In, a: In, lda: Int, b: Out, ldb: Int; side, uplo, ta, diag),
    volume(*m, *n, order_at(*side, *m, *n)),
    OfTriangle {
        a: square(a, order_at(*side, *m, *n), *lda, Part::triangle(*uplo, *diag))?,
        transposed: Some(is_transposed(*ta)?),
        is_left: is_left(*side)?,
        b: Stored::new(b, (*m, *n), *ldb)?,
        scalars: [factor(*alpha)?, 0.0],
        c: Stored::new(b, (*m, *n), *ldb)?,
    },
    {};

    dtrsm_(side: Letter, uplo: Letter, ta: Letter, diag: Letter, m: Int, n: Int, alpha: In, a: In, lda: Int, b: Out, ldb: Int; side, uplo, ta, diag),
    volume(*m, *n, order_at(*side, *m, *n)),
    System::factored(
        Form::Triangular { transposed: is_transposed(*ta)? },
        square(a, order_at(*side, *m, *n), *lda, Part::triangle(*uplo, *diag))?,
        Wanted::Solution {
            b: Stored::new(b, (*m, *n), *ldb)?,
            is_left: is_left(*side)?,
            alpha: factor(*alpha)?,
        },
    ),
    {};

    dtrtrs_(uplo: Letter, ta: Letter, diag: Letter, n: Int, count: Int, a: In, lda: Int, b: Out, ldb: Int, info: IntOut; uplo, ta, diag),
    volume(*n, *n, *count),
    System::factored(
        Form::Triangular { transposed: is_transposed(*ta)? },
        square(a, *n, *lda, Part::triangle(*uplo, *diag))?,
        Wanted::solution(Stored::new(b, (*n, *count), *ldb)?),
    ),
    *info = 0;

    dtrtri_(uplo: Letter, diag: Letter, n: Int, a: Out, lda: Int, info: IntOut; uplo, diag),
    volume(*n, *n, *n) / 3.0,
    System::factored(
        Form::Triangular { transposed: false },
        square(a, *n, *lda, Part::triangle(*uplo, *diag))?,
        Wanted::Inverse,
    ),
    *info = 0;

    dpotrf_(uplo: Letter, n: Int, a: Out, lda: Int, info: IntOut; uplo),
    volume(*n, *n, *n) / 3.0,
    System::factoring(Form::Cholesky, square(a, *n, *lda, Part::half(*uplo))?, Wanted::Factor),
    *info = 0;

    dpotrs_(uplo: Letter, n: Int, count: Int, a: In, lda: Int, b: Out, ldb: Int, info: IntOut; uplo),
    2.0 * volume(*n, *n, *count),
    System::factored(
        Form::Cholesky,
        square(a, *n, *lda, Part::half(*uplo))?,
        Wanted::solution(Stored::new(b, (*n, *count), *ldb)?),
    ),
    *info = 0;

    dposv_(uplo: Letter, n: Int, count: Int, a: Out, lda: Int, b: Out, ldb: Int, info: IntOut; uplo),
    volume(*n, *n, *n) / 3.0 + 2.0 * volume(*n, *n, *count),
    System::factoring(
        Form::Cholesky,
        square(a, *n, *lda, Part::half(*uplo))?,
        Wanted::solution(Stored::new(b, (*n, *count), *ldb)?),
    ),
    *info = 0;

    dpotri_(uplo: Letter, n: Int, a: Out, lda: Int, info: IntOut; uplo),
    volume(*n, *n, *n) * 2.0 / 3.0,
    System::factored(Form::Cholesky, square(a, *n, *lda, Part::half(*uplo))?, Wanted::Inverse),
    *info = 0;

    dgetrf_(m: Int, n: Int, a: Out, lda: Int, pivots: IntOut, info: IntOut;),
    volume(*m, *n, (*m).min(*n)) * 2.0 / 3.0,
    System::factoring(Form::Lu(pivots), Stored::new(a, (*m, *n), *lda).zip(WHOLE)?, Wanted::Factor),
    *info = 0;

    dgetrs_(ta: Letter, n: Int, count: Int, a: In, lda: Int, pivots: IntOut, b: Out, ldb: Int, info: IntOut; ta),
    2.0 * volume(*n, *n, *count),
    System::factored(
        (!is_transposed(*ta)?).then_some(Form::Lu(pivots))?,
        square(a, *n, *lda, WHOLE)?,
        Wanted::solution(Stored::new(b, (*n, *count), *ldb)?),
    ),
    *info = 0;

    dgesv_(n: Int, count: Int, a: Out, lda: Int, pivots: IntOut, b: Out, ldb: Int, info: IntOut;),
    volume(*n, *n, *n) * 2.0 / 3.0 + 2.0 * volume(*n, *n, *count),
    System::factoring(
        Form::Lu(pivots),
        square(a, *n, *lda, WHOLE)?,
        Wanted::solution(Stored::new(b, (*n, *count), *ldb)?),
    ),
    *info = 0;

    dgetri_(n: Int, a: Out, lda: Int, pivots: IntOut, work: Out, size: Int, info: IntOut;),
    volume(*n, *n, *n) * 4.0 / 3.0,
    {
        has_workspace(*size, f64::from(*n))?;
        System::factored(Form::Lu(pivots), square(a, *n, *lda, WHOLE)?, Wanted::Inverse)
    },
    (*work, *info) = (f64::from(*size), 0);

    dgeqrf_(m: Int, n: Int, a: Out, lda: Int, tau: Out, work: Out, size: Int, info: IntOut;),
    2.0 * volume(*m, *n, (*m).min(*n)),
    {
        has_workspace(*size, f64::from(*n))?;
        Householder { a: Stored::new(a, (*m, *n), *lda)?, also: Also::Scalars(column(tau, (*m).min(*n))?) }
    },
    (*work, *info) = (f64::from(*size), 0);

    dgels_(ta: Letter, m: Int, n: Int, count: Int, a: Out, lda: Int, b: Out, ldb: Int, work: Out, size: Int, info: IntOut; ta),
    2.0 * volume(*m, *n, *n) + 4.0 * volume(*m, *n, *count),
    {
        is_among(*ta, b"N", b"").filter(|_| *m >= *n)?;
        has_workspace(*size, f64::from(*n) + f64::from((*n).max(*count)))?;
        let b = Stored::new(b, (*m, *count), *ldb)?;
        Householder { a: Stored::new(a, (*m, *n), *lda)?, also: Also::LeastSquares(b) }
    },
    (*work, *info) = (f64::from(*size), 0);

    dormqr_(side: Letter, ta: Letter, m: Int, n: Int, k: Int, a: In, lda: Int, tau: In, c: Out, ldc: Int, work: Out, size: Int, info: IntOut; side, ta),
    4.0 * volume(*m, *n, *k),
    {
        has_workspace(*size, f64::from(order_at(*side, *n, *m)))?;
        Reflection {
            a: Stored::new(a, (order_at(*side, *m, *n), *k), *lda).filter(|a| a.cols <= a.rows)?,
            tau: column(tau, *k)?,
            transposed: is_among(*ta, b"T", b"N")?,
            is_left: is_left(*side)?,
            c: Stored::new(c, (*m, *n), *ldc)?,
            is_identity: false,
        }
    },
    (*work, *info) = (f64::from(*size), 0);

    dorgqr_(m: Int, n: Int, k: Int, a: Out, lda: Int, tau: In, work: Out, size: Int, info: IntOut;),
    2.0 * volume(*m, *n, *k),
    {
        has_workspace(*size, f64::from(*n)).filter(|()| *k <= *n && *n <= *m)?;
        Reflection {
            a: Stored::new(a, (*m, *k), *lda)?,
            tau: column(tau, *k)?,
            transposed: false,
            is_left: true,
            c: Stored::new(a, (*m, *n), *lda)?,
            is_identity: true,
        }
    },
    (*work, *info) = (f64::from(*size), 0);

    dsyevr_(task: Letter, range: Letter, uplo: Letter, n: Int, a: Out, lda: Int, low: In, high: In, first: Int, last: Int, tolerance: In, found: IntOut, w: Out, z: Out, ldz: Int, support: IntOut, work: Out, size: Int, spare: IntOut, spare_size: Int, info: IntOut; task, range, uplo),
    4.0 * volume(*n, *n, *n),
    {
        is_large(*n).and(is_among(*range, b"A", b"")).filter(|_| *ldz > 0)?;
        has_workspace(*size, 26.0 * f64::from(*n))?;
        has_workspace(*spare_size, 10.0 * f64::from(*n))?;
        let vectors = match is_among(*task, b"V", b"N")? {
            true => Some((Stored::new(z, (*n, *n), *ldz)?, Method::Representations(support))),
            false => None,
        };
        Symmetric { a: square(a, *n, *lda, Part::half(*uplo))?, values: column(w, *n)?, vectors }
    },
    (*found, *work, *spare, *info) = (*n, f64::from(*size), *spare_size, 0);

    dsyevd_(task: Letter, uplo: Letter, n: Int, a: Out, lda: Int, w: Out, work: Out, size: Int, spare: IntOut, spare_size: Int, info: IntOut; task, uplo),
    4.0 * volume(*n, *n, *n),
    {
        let (order, has_vectors) = (f64::from(*n), is_large(*n).and(is_among(*task, b"V", b"N"))?);
        has_workspace(*size, 1.0 + order * if has_vectors { 6.0 + 2.0 * order } else { 2.0 })?;
        has_workspace(*spare_size, if has_vectors { 3.0 + 5.0 * order } else { 1.0 })?;
        let a = square(a, *n, *lda, Part::half(*uplo))?;
        Symmetric { a, values: column(w, *n)?, vectors: has_vectors.then_some((a.0, Method::Division)) }
    },
    (*work, *spare, *info) = (f64::from(*size), *spare_size, 0);

    dsyev_(task: Letter, uplo: Letter, n: Int, a: Out, lda: Int, w: Out, work: Out, size: Int, info: IntOut; task, uplo),
    4.0 * volume(*n, *n, *n),
    {
        // Its vectors have the signs of a method that gpurs does not follow.
        is_large(*n).and(is_among(*task, b"N", b""))?;
        has_workspace(*size, 3.0 * f64::from(*n) - 1.0)?;
        Symmetric { a: square(a, *n, *lda, Part::half(*uplo))?, values: column(w, *n)?, vectors: None }
    },
    (*work, *info) = (f64::from(*size), 0);

    dgesdd_(task: Letter, m: Int, n: Int, a: Out, lda: Int, s: Out, u: Out, ldu: Int, vt: Out, ldvt: Int, work: Out, size: Int, spare: IntOut, info: IntOut; task),
    8.0 * volume(*m, *n, (*m).min(*n)),
    {
        let (order, has_vectors) = ((*m).min(*n), is_among(*task, b"ASO", b"N")?);
        is_large(order).filter(|()| *ldu > 0 && *ldvt > 0)?;
        has_workspace(*size, volume(order, order, 3 * i32::from(has_vectors)) + volume(order, 7, 1))?;
        let a = Stored::new(a, (*m, *n), *lda)?;
        let left = |count| Stored::new(u, (*m, count), *ldu);
        let right = |count| Stored::new(vt, (count, *n), *ldvt);
        let vectors = match (is_among(*task, b"A", b"S"), *m >= *n) {
            _ if !has_vectors => None,
            (Some(true), _) => Some([left(*m)?, right(*n)?]),
            (Some(false), _) => Some([left(order)?, right(order)?]),
            (None, true) => Some([a, right(order)?]),
            (None, false) => Some([left(order)?, a]),
        };
        Singular { a, values: column(s, order)?, vectors }
    },
    (*work, *info) = (f64::from(*size), 0);
}

/// The names by which the routines are documented.
pub fn names() -> Vec<&'static str> {
    table().iter().map(|(symbol, _)| symbol.trim_end_matches(['_', '\0'])).collect()
}

/// Sends the loaded libraries' calls to the stand-ins, or back. Says how many slots it changed.
///
/// irlba keeps the originals, since its signs turn on their last digits.
pub fn redirect(is_on: bool) -> usize {
    system::watch_factorings(is_on);
    let redirect = |is_on: bool, part: &str| {
        let redirection = |(symbol, addresses): (&'static str, [usize; 2])| Redirection {
            name: CStr::from_bytes_with_nul(symbol.as_bytes()).expect("a symbol ends in NUL"),
            from: addresses[usize::from(!is_on)],
            to: addresses[usize::from(is_on)],
        };
        // SAFETY: a stand-in takes its routine's arguments, and ignores the lengths that follow.
        unsafe { system::redirect(&table().into_iter().map(redirection).collect::<Vec<_>>(), part) }
    };
    redirect(is_on, "") - redirect(false, "/irlba.")
}
