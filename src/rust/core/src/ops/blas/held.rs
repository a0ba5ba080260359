//! A matrix that a library is about to multiply by many vectors, and that will not change meanwhile.
//!
//! Its products keep their bits.

use super::interception::with_job;
use crate::backend::{Backend, Cpu, lapack};
use crate::ops::matvec::{self, Held};
use crate::ops::sparse::Stored;
use crate::runtime::Job;
use crate::runtime::system::{self, Redirection, quieten_blas};
use gpurs_array::Result;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// irlba's product of a sparse matrix with a vector: a letter, the shape, the matrix, `x` and `y`.
type SparseProduct = unsafe extern "C" fn(c_char, i32, i32, *mut c_void, *const f64, *mut f64);

const SPARSE_NAME: &CStr = c"dsdmult";
static SPARSE_ORIGINAL: AtomicUsize = AtomicUsize::new(0);

struct State {
    a: Stored<'static>,
    /// What the library passes for the matrix. For a sparse one, its first call tells.
    address: Option<usize>,
    /// It is given up after a failure.
    held: Option<Held>,
    library: String,
    spared: usize,
    was_quiet: bool,
}

thread_local! {
    /// It is taken out while a product uses it.
    static STATE: Cell<Option<Box<State>>> = const { Cell::new(None) };
}

/// Makes a product with the matrix at `address`, which is dense if it has a `shape`.
///
/// # Safety
/// The vectors must suit that matrix.
unsafe fn multiply(
    (address, shape): (usize, Option<(usize, usize)>),
    letter: c_char,
    (x, y): (*const f64, *mut f64),
    original: &dyn Fn(*mut f64),
) {
    let Ok(Some(mut state)) = STATE.try_with(Cell::take) else { return original(y) };
    let is_held = shape == matches!(state.a, Stored::Dense(_)).then(|| state.a.shape())
        && *state.address.get_or_insert(address) == address;
    let is_transposed = !b"nN".contains(&(letter as u8));
    let (rows, cols) = state.a.shape();
    let (results, terms) = if is_transposed { (cols, rows) } else { (rows, cols) };
    let outcome = state.held.as_mut().filter(|_| is_held).and_then(|held| {
        // SAFETY: the caller vouches for the vectors.
        let (x, y) = unsafe {
            (std::slice::from_raw_parts(x, terms), std::slice::from_raw_parts_mut(y, results))
        };
        let original = |y: &mut [f64]| original(y.as_mut_ptr());
        with_job("dgemv", |job| held.multiply(job, (state.a, is_transposed), x, &original, y))
    });
    state.spared += usize::from(outcome == Some(true));
    state.held.take_if(|_| is_held && outcome.is_none());
    STATE.set(Some(state));
    if outcome.is_none() {
        original(y);
    }
}

#[allow(clippy::too_many_arguments, reason = "they are the routine's")]
unsafe extern "C" fn dense_product(
    ta: &u8,
    m: &i32,
    n: &i32,
    alpha: &f64,
    a: *const f64,
    lda: &i32,
    x: *const f64,
    incx: &i32,
    beta: &f64,
    y: *mut f64,
    incy: &i32,
) {
    // SAFETY: the caller keeps the routine's contract.
    unsafe {
        let original = |y| lapack::dgemv_(ta, m, n, alpha, a, lda, x, incx, beta, y, incy, 1);
        if (*alpha, *beta, *incx, *incy, *lda) != (1.0, 0.0, 1, 1, *m) {
            return original(y);
        }
        multiply((a.addr(), Some((*m as usize, *n as usize))), *ta as c_char, (x, y), &original);
    }
}

unsafe extern "C" fn sparse_product(
    letter: c_char,
    m: i32,
    n: i32,
    a: *mut c_void,
    x: *const f64,
    y: *mut f64,
) {
    // SAFETY: the address was found under the routine's name, and the caller keeps its contract.
    unsafe {
        let routine = std::mem::transmute::<usize, SparseProduct>(SPARSE_ORIGINAL.load(Relaxed));
        multiply((a.addr(), None), letter, (x, y), &|y| routine(letter, m, n, a, x, y));
    }
}

/// Sends the library's products with such a matrix to us, or back. Says whether it has any.
fn redirect(library: &str, a: Stored, is_on: bool) -> bool {
    let (name, addresses) = match a {
        Stored::Dense(_) => {
            (c"dgemv_", [lapack::dgemv_ as *const (), dense_product as *const ()].map(|f| f.addr()))
        }
        Stored::Sparse(..) => {
            let Some(original) = system::function_of(library, SPARSE_NAME) else { return false };
            SPARSE_ORIGINAL.store(original, Relaxed);
            (SPARSE_NAME, [original, (sparse_product as SparseProduct as *const ()).addr()])
        }
    };
    let [from, to] = [!is_on, is_on].map(|side| addresses[usize::from(side)]);
    // SAFETY: a stand-in takes its routine's arguments.
    unsafe { system::redirect(&[Redirection { name, from, to }], library) > 0 }
}

/// Takes over about so many `products` of the library at this path, if that is of any use. Says
/// whether it is.
///
/// # Safety
/// The matrix must lie on the host, unchanged, until [`release`].
pub unsafe fn hold(
    job: &Job,
    a: Stored,
    library: &str,
    products: usize,
    uses_cpu: bool,
) -> Result<bool> {
    release();
    let held = matvec::hold(job, a, products, uses_cpu)?;
    let address = match a {
        Stored::Dense(a) => Some(Cpu(job).borrow(a).expect("plain values").as_ptr().addr()),
        Stored::Sparse(..) => None,
    };
    if held.is_idle() || !redirect(library, a, true) {
        return Ok(false);
    }
    // SAFETY: the caller vouches for the matrix.
    let a = unsafe { std::mem::transmute::<Stored, Stored<'static>>(a) };
    // Our own threads share a sparse product on the host.
    let was_quiet = quieten_blas(held.is_on_host());
    let library = library.into();
    STATE.set(Some(Box::new(State {
        a,
        address,
        held: Some(held),
        library,
        spared: 0,
        was_quiet,
    })));
    Ok(true)
}

/// Lets go of the matrix, and says how many products the original was spared.
pub fn release() -> usize {
    let Some(state) = STATE.take() else { return 0 };
    redirect(&state.library, state.a, false);
    quieten_blas(state.was_quiet);
    state.spared
}
