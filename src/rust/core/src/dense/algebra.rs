//! Products, triangular solves and factorisations of any size.
//!
//! Each is one library call if that fits the backend's quantum. Otherwise it is halved
//! recursively, with a look for interrupts in between. The cuts depend on shapes alone, so a
//! repeated call gives the same bits.

use super::{Backend, Operand, Triangle, View};
use crate::Result;
use gpurs_cuda::Block;
use std::ops::Range;

/// Cuts fall on multiples of this, where the libraries are fastest.
const ALIGNMENT: usize = 64;

/// Work on fewer columns waits for memory, and takes as long as it would on this many.
const NARROW: usize = 32;

/// Reflections are applied to fewer columns one at a time.
pub(super) const FEW: usize = 4;

fn halves(len: usize) -> (Range<usize>, Range<usize>) {
    let cut = if len >= 4 * ALIGNMENT { (len / 2).next_multiple_of(ALIGNMENT) } else { len / 2 };
    (0..cut, cut..len)
}

/// Whether a library's 32-bit offsets reach every value of a block.
fn is_addressable<T, S>(block: Block<T, S>) -> bool {
    block.stride() * block.cols() <= i32::MAX as usize
}

fn volume(a: usize, b: usize, c: usize) -> f64 {
    a as f64 * b as f64 * c as f64
}

/// The rows and columns of an operand, counted after its transposition.
fn part<'a, B: Backend>(
    (view, transposed): Operand<'a, B>,
    rows: &Range<usize>,
    cols: &Range<usize>,
) -> Operand<'a, B> {
    let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
    (view.part(rows.clone(), cols.clone()), transposed)
}

pub trait Algebra: Backend {
    /// `c = alpha * a * b + beta * c`. The inner dimension must not be zero unless `beta` is 1.
    fn multiply(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        c: View<Self>,
    ) -> Result<()> {
        let ((m, k), n) = (a.0.shape(a.1), c.cols());
        if c.is_empty() || k == 0 {
            return Ok(());
        }
        if 2.0 * volume(m, n, k) <= self.quantum() {
            return self.gemm(alpha, a, b, beta, c);
        }
        let longest = m.max(n).max(k);
        let (first, second) = halves(longest);
        for (index, half) in [first, second].into_iter().enumerate() {
            let (rows, cols, inner, beta) = if longest == k {
                (0..m, 0..n, half, if index == 0 { beta } else { 1.0 })
            } else if longest == n {
                (0..m, half, 0..k, beta)
            } else {
                (half, 0..n, 0..k, beta)
            };
            let (a, b) = (part::<Self>(a, &rows, &inner), part::<Self>(b, &inner, &cols));
            self.multiply(alpha, a, b, beta, c.part(rows, cols))?;
            self.pause()?;
        }
        Ok(())
    }

    /// The upper triangle of `c = alpha * a * a' + beta * c`. The lower one may be overwritten.
    fn square(&self, alpha: f64, a: Operand<Self>, beta: f64, c: View<Self>) -> Result<()> {
        let (n, k) = a.0.shape(a.1);
        if n == 0 || k == 0 {
            return Ok(());
        }
        if volume(n, n, k) <= self.quantum() {
            return self.syrk(alpha, a, beta, c);
        }
        let (first, second) = halves(n.max(k));
        if k > n {
            self.square(alpha, part::<Self>(a, &(0..n), &first), beta, c)?;
            self.pause()?;
            return self.square(alpha, part::<Self>(a, &(0..n), &second), 1.0, c);
        }
        let (top, bottom) = (part::<Self>(a, &first, &(0..k)), part::<Self>(a, &second, &(0..k)));
        self.square(alpha, top, beta, c.part(first.clone(), first.clone()))?;
        self.multiply(alpha, top, (bottom.0, !bottom.1), beta, c.part(first, second.clone()))?;
        self.pause()?;
        self.square(alpha, bottom, beta, c.part(second.clone(), second))
    }

    /// Replaces `b` by the solution of `a * x = b` for a triangle of `a`.
    fn substitute(&self, triangle: Triangle, a: Operand<Self>, b: View<Self>) -> Result<()> {
        let (n, count) = b.shape(false);
        if b.is_empty() {
            return Ok(());
        }
        if volume(n, n, count) <= self.quantum() {
            return self.trsm(triangle, a, b);
        }
        let (mut first, mut second) = halves(n.max(count));
        if count > n {
            self.substitute(triangle, a, b.col_range(first))?;
            self.pause()?;
            return self.substitute(triangle, a, b.col_range(second));
        }
        if (triangle == Triangle::Upper) != a.1 {
            std::mem::swap(&mut first, &mut second);
        }
        let (known, rest) = (b.row_range(first.clone()), b.row_range(second.clone()));
        self.substitute(triangle, part::<Self>(a, &first, &first), known)?;
        self.multiply(-1.0, part::<Self>(a, &second, &first), (known, false), 1.0, rest)?;
        self.pause()?;
        self.substitute(triangle, part::<Self>(a, &second, &second), rest)
    }

    /// LU with partial pivoting, of a matrix that is not wide. Returns the row swapped with each,
    /// and the first pivot that is zero.
    fn lu(&self, a: View<Self>) -> Result<(Vec<usize>, Option<usize>)> {
        let (m, n) = a.shape(false);
        let flops = volume(m, n, n) - volume(n, n, n) / 3.0;
        if n == 1 || (flops <= self.quantum() && is_addressable(a)) {
            return self.getrf(a);
        }
        let (left, right) = halves(n);
        let (cut, below) = (left.end, left.end..m);
        let (mut swaps, zero) = self.lu(a.col_range(left.clone()))?;
        self.pause()?;
        self.swap_rows(&swaps, a.col_range(right.clone()))?;
        let (upper, lower) =
            (a.part(left.clone(), right.clone()), a.part(below.clone(), left.clone()));
        self.substitute(Triangle::UnitLower, (a.part(left.clone(), left), false), upper)?;
        let rest = a.part(below, right);
        self.multiply(-1.0, (lower, false), (upper, false), 1.0, rest)?;
        self.pause()?;
        let (later, later_zero) = self.lu(rest)?;
        self.swap_rows(&later, lower)?;
        swaps.extend(later.iter().map(|row| row + cut));
        Ok((swaps, zero.or(later_zero.map(|pivot| pivot + cut))))
    }

    /// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
    fn householder(&self, a: View<Self>) -> Result<Vec<f64>> {
        let ((m, n), k) = (a.shape(false), a.rows().min(a.cols()));
        if k == 0 {
            return Ok(Vec::new());
        }
        let is_short = 2.0 * volume(m, n, k) <= self.quantum()
            && 2.0 * volume(m.max(NARROW), n, NARROW) <= self.narrow_quantum();
        if n == 1 || (is_short && is_addressable(a)) {
            return self.geqrf(a);
        }
        let cut = match halves(k).0.end {
            _ if n > 2 * k || k == 1 => k,
            half if k > NARROW => half.next_multiple_of(NARROW),
            half => half,
        };
        let mut tau = self.householder(a.col_range(0..cut))?;
        self.pause()?;
        self.reflect((a.col_range(0..cut), true), &tau, a.col_range(cut..n))?;
        self.pause()?;
        tau.extend(self.householder(a.part(cut..m, cut..n))?);
        Ok(tau)
    }

    /// Multiplies `c` from the left by the Q of `householder`, or by its transpose.
    fn reflect(&self, (a, transposed): Operand<Self>, tau: &[f64], c: View<Self>) -> Result<()> {
        let ((m, count), k) = (c.shape(false), tau.len());
        if c.is_empty() || k == 0 {
            return Ok(());
        }
        let is_narrow = count < FEW || m < NARROW;
        let quantum = if is_narrow { self.narrow_quantum() } else { self.quantum() };
        if k.max(count) == 1 || 4.0 * volume(m.max(NARROW), k, count) <= quantum {
            return self.ormqr((a.col_range(0..k), transposed), tau, c);
        }
        let (first, second) = halves(k.max(count));
        for half in if transposed { [first, second] } else { [second, first] } {
            if count > k {
                self.reflect((a, transposed), tau, c.col_range(half))?;
            } else {
                let (rows, tau) = (half.start..m, &tau[half.clone()]);
                self.reflect((a.part(rows.clone(), half), transposed), tau, c.row_range(rows))?;
            }
            self.pause()?;
        }
        Ok(())
    }

    /// One panel of `reflect`, as `I - V T V'`. The inverse of `T` is the upper triangle of `V'V`
    /// with `1 / tau` on its diagonal, which `set_diagonal` puts there. `head` has the top rows of
    /// `V` in full and `tail` the others, and `inverse` and `along` are room to work in.
    fn reflect_panel(
        &self,
        ([head, tail], transposed): ([View<Self>; 2], bool),
        [inverse, along]: [View<Self>; 2],
        set_diagonal: impl FnOnce() -> Result<()>,
        c: View<Self>,
    ) -> Result<()> {
        let parts =
            [(head, c.row_range(0..head.rows())), (tail, c.row_range(head.rows()..c.rows()))];
        for ((v, c), beta) in parts.into_iter().zip([0.0, 1.0]) {
            self.square(1.0, (v, true), beta, inverse)?;
            self.multiply(1.0, (v, true), (c, false), beta, along)?;
        }
        set_diagonal()?;
        self.trsm(Triangle::Upper, (inverse, transposed), along)?;
        parts
            .into_iter()
            .try_for_each(|(v, c)| self.multiply(-1.0, (v, false), (along, false), 1.0, c))
    }

    /// Cholesky factor in the upper triangle. Returns the first pivot that is not positive.
    fn cholesky(&self, a: View<Self>) -> Result<Option<usize>> {
        let n = a.rows();
        if n == 0 {
            return Ok(None);
        }
        if n == 1 || (volume(n, n, n) / 3.0 <= self.quantum() && is_addressable(a)) {
            return self.potrf(a);
        }
        let (first, second) = halves(n);
        let (corner, edge) = (a.part(first.clone(), first.clone()), a.part(first, second.clone()));
        if let Some(pivot) = self.cholesky(corner)? {
            return Ok(Some(pivot));
        }
        let rest = a.part(second.clone(), second.clone());
        self.substitute(Triangle::Upper, (corner, true), edge)?;
        self.square(-1.0, (edge, true), 1.0, rest)?;
        self.pause()?;
        Ok(self.cholesky(rest)?.map(|pivot| pivot + second.start))
    }
}

impl<B: Backend> Algebra for B {}
