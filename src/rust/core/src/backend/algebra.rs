//! Products, triangular solves and factorisations of any size.
//!
//! Each is one library call if that fits the backend's quantum. Otherwise it is halved
//! recursively, with a look for interrupts in between. Halving leaves most of the arithmetic in
//! products, so it also goes on while those are emulated. The cuts depend on shapes alone, so a
//! repeated call gives the same bits.

use super::interface::{Backend, Mut, Operand, Ref};
use gpurs_array::{Result, View, ranges};
use gpurs_cuda::{EMULATION_BYTES, Triangle, emulation_bytes, lu_operations};
use std::ops::Range;

/// Work on fewer columns waits for memory, and takes as long as it would on this many.
const NARROW: usize = 32;

/// Reflections are applied to fewer columns one at a time.
pub const FEW: usize = 4;

/// Whether a library's 32-bit offsets reach every value of a view.
fn is_addressable<T, S>(view: View<T, S>) -> bool {
    view.stride() * view.cols() <= i32::MAX as usize
}

fn volume(a: usize, b: usize, c: usize) -> f64 {
    a as f64 * b as f64 * c as f64
}

/// The rows and columns of an operand, counted after its transposition.
fn part<'a, T, S>(
    (view, transposed): (View<'a, T, S>, bool),
    rows: &Range<usize>,
    cols: &Range<usize>,
) -> (View<'a, T, S>, bool) {
    let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
    (view.part(rows.clone(), cols.clone()), transposed)
}

/// Panels of `count` reflections, in the order in which Q or its transpose applies them.
pub fn reflection_panels(count: usize, width: usize, transposed: bool) -> Vec<Range<usize>> {
    if transposed { ranges(count, width).collect() } else { ranges(count, width).rev().collect() }
}

pub trait Algebra: Backend {
    fn halves(&self, len: usize) -> (Range<usize>, Range<usize>) {
        let alignment = self.limits().alignment;
        let cut =
            if len >= 4 * alignment { (len / 2).next_multiple_of(alignment) } else { len / 2 };
        (0..cut, cut..len)
    }

    /// Whether a triangle of this order is to be halved, for the sake of a product of this shape.
    fn is_cut_to_emulate(&self, order: usize, product: [usize; 3]) -> Result<bool> {
        Ok(order > 2 * self.limits().alignment && self.emulates(product)?)
    }

    /// `c = alpha * a * b + beta * c`. The inner dimension must not be zero unless `beta` is 1.
    fn multiply(
        &self,
        alpha: f64,
        a: Operand<Self>,
        b: Operand<Self>,
        beta: f64,
        mut c: Mut<Self>,
    ) -> Result<()> {
        let ((m, k), n) = (a.0.shape_if(a.1), c.cols());
        if c.is_empty() || k == 0 {
            return Ok(());
        }
        if 2.0 * volume(m, n, k) <= self.limits().quantum
            && (emulation_bytes([m, n, k]) <= EMULATION_BYTES || !self.emulates([m, n, k])?)
        {
            return self.gemm(alpha, a, b, beta, c);
        }
        let longest = m.max(n).max(k);
        let (first, second) = self.halves(longest);
        for (index, half) in [first, second].into_iter().enumerate() {
            let (rows, cols, inner, beta) = if longest == k {
                (0..m, 0..n, half, if index == 0 { beta } else { 1.0 })
            } else if longest == n {
                (0..m, half, 0..k, beta)
            } else {
                (half, 0..n, 0..k, beta)
            };
            let (a, b) = (part(a, &rows, &inner), part(b, &inner, &cols));
            self.multiply(alpha, a, b, beta, c.view_mut().part(rows, cols))?;
            self.pause()?;
        }
        Ok(())
    }

    /// The upper triangle of `c = alpha * a * a' + beta * c`. The lower one may be overwritten.
    fn square(&self, alpha: f64, a: Operand<Self>, beta: f64, mut c: Mut<Self>) -> Result<()> {
        let (n, k) = a.0.shape_if(a.1);
        if n == 0 || k == 0 {
            return Ok(());
        }
        let is_emulated = self.emulates([n, n, k])?;
        // Below this order, computing both triangles costs less than slicing the rows twice.
        if is_emulated && n <= 16 * self.limits().alignment {
            return self.multiply(alpha, a, (a.0, !a.1), beta, c);
        }
        if !is_emulated && volume(n, n, k) <= self.limits().quantum {
            return self.syrk(alpha, a, beta, c);
        }
        let is_deep = k > n && !is_emulated;
        let (first, second) = self.halves(if is_deep { k } else { n });
        if is_deep {
            self.square(alpha, part(a, &(0..n), &first), beta, c.view_mut())?;
            self.pause()?;
            return self.square(alpha, part(a, &(0..n), &second), 1.0, c);
        }
        let (top, bottom) = (part(a, &first, &(0..k)), part(a, &second, &(0..k)));
        let (left, right) = c.split_cols(first.end);
        let (edge, rest) = right.split_rows(first.end);
        self.square(alpha, top, beta, left.row_range(first))?;
        self.multiply(alpha, top, (bottom.0, !bottom.1), beta, edge)?;
        self.pause()?;
        self.square(alpha, bottom, beta, rest)
    }

    /// Replaces `b` by the solution of `a * x = b` for a triangle of `a`.
    fn substitute(&self, triangle: Triangle, a: Operand<Self>, b: Mut<Self>) -> Result<()> {
        let (n, count) = b.shape();
        if b.is_empty() {
            return Ok(());
        }
        let is_emulated = self.is_cut_to_emulate(n, [n / 2, count, n / 2])?;
        if !is_emulated && volume(n, n, count) <= self.limits().quantum {
            return self.trsm(triangle, a, b);
        }
        let is_wide = count > n && !is_emulated;
        let (mut first, mut second) = self.halves(if is_wide { count } else { n });
        if is_wide {
            let (left, right) = b.split_cols(first.end);
            self.substitute(triangle, a, left)?;
            self.pause()?;
            return self.substitute(triangle, a, right);
        }
        let (mut known, mut rest) = b.split_rows(first.end);
        if (triangle == Triangle::Upper) != a.1 {
            (first, second, known, rest) = (second, first, rest, known);
        }
        self.substitute(triangle, part(a, &first, &first), known.view_mut())?;
        self.multiply(-1.0, part(a, &second, &first), (known.view(), false), 1.0, rest.view_mut())?;
        self.pause()?;
        self.substitute(triangle, part(a, &second, &second), rest)
    }

    /// LU with partial pivoting. Returns the row swapped with each, and the first pivot that is zero.
    fn lu(&self, a: Mut<Self>) -> Result<(Vec<usize>, Option<usize>)> {
        let ((m, n), k) = (a.shape(), a.rows().min(a.cols()));
        let cut = self.halves(k).0.end;
        let is_short = lu_operations((m, n)) <= self.limits().quantum && is_addressable(a.view());
        if k == 1 || (is_short && !self.is_cut_to_emulate(k, [m - cut, n - cut, cut])?) {
            return self.getrf(a);
        }
        self.lu_in_halves(a)
    }

    fn lu_in_halves(&self, a: Mut<Self>) -> Result<(Vec<usize>, Option<usize>)> {
        let cut = self.halves(a.rows().min(a.cols())).0.end;
        let (mut left, mut right) = a.split_cols(cut);
        let (mut swaps, zero) = self.lu(left.view_mut())?;
        self.pause()?;
        self.swap_rows(&swaps, right.view_mut())?;
        let ((corner, lower), (mut upper, mut rest)) =
            (left.split_rows(cut), right.split_rows(cut));
        self.substitute(Triangle::UnitLower, (corner.view(), false), upper.view_mut())?;
        self.multiply(-1.0, (lower.view(), false), (upper.view(), false), 1.0, rest.view_mut())?;
        self.pause()?;
        let (later, later_zero) = self.lu(rest)?;
        self.swap_rows(&later, lower)?;
        swaps.extend(later.iter().map(|row| row + cut));
        Ok((swaps, zero.or(later_zero.map(|pivot| pivot + cut))))
    }

    /// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
    fn householder(&self, a: Mut<Self>) -> Result<Vec<f64>> {
        let ((m, n), k, limits) = (a.shape(), a.rows().min(a.cols()), self.limits());
        if k == 0 {
            return Ok(Vec::new());
        }
        let is_short = 2.0 * volume(m, n, k) <= limits.quantum
            && 2.0 * volume(m.max(NARROW), n, NARROW) <= limits.narrow_quantum
            && !self.is_cut_to_emulate(k, [m, n / 2, k / 2])?;
        if n == 1 || (is_short && is_addressable(a.view())) {
            return self.geqrf(a);
        }
        self.householder_in_halves(a)
    }

    fn householder_in_halves(&self, a: Mut<Self>) -> Result<Vec<f64>> {
        let ((m, n), k) = (a.shape(), a.rows().min(a.cols()));
        let cut = match self.halves(k).0.end {
            _ if n > 2 * k || k == 1 => k,
            half if k > NARROW => half.next_multiple_of(NARROW),
            half => half,
        };
        let (mut left, mut right) = a.split_cols(cut);
        let mut tau = self.householder(left.view_mut())?;
        self.pause()?;
        self.reflect((left, true), &tau, right.view_mut())?;
        self.pause()?;
        tau.extend(self.householder(right.row_range(cut..m))?);
        Ok(tau)
    }

    /// Multiplies `c` from the left by the Q of `householder`, or by its transpose. `a` ends as it
    /// was, but LAPACK borrows its diagonal meanwhile.
    fn reflect(
        &self,
        (mut a, transposed): (Mut<Self>, bool),
        tau: &[f64],
        mut c: Mut<Self>,
    ) -> Result<()> {
        let ((m, count), k, limits) = (c.shape(), tau.len(), self.limits());
        if c.is_empty() || k == 0 {
            return Ok(());
        }
        let is_narrow = count < FEW || m < NARROW;
        let quantum = if is_narrow { limits.narrow_quantum } else { limits.quantum };
        if k.max(count) == 1 || 4.0 * volume(m.max(NARROW), k, count) <= quantum {
            return self.ormqr((a.col_range(0..k), transposed), tau, c);
        }
        let (first, second) = self.halves(k.max(count));
        for half in if transposed { [first, second] } else { [second, first] } {
            let (a, c) = (a.view_mut(), c.view_mut());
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
        ([head, tail], transposed): ([Ref<Self>; 2], bool),
        [mut inverse, mut along]: [Mut<Self>; 2],
        set_diagonal: impl FnOnce(Mut<Self>) -> Result<()>,
        c: Mut<Self>,
    ) -> Result<()> {
        let (top, bottom) = c.split_rows(head.rows());
        let parts = [(head, top), (tail, bottom)];
        for ((v, c), beta) in parts.iter().zip([0.0, 1.0]) {
            self.square(1.0, (*v, true), beta, inverse.view_mut())?;
            self.multiply(1.0, (*v, true), (c.view(), false), beta, along.view_mut())?;
        }
        set_diagonal(inverse.view_mut())?;
        self.substitute(Triangle::Upper, (inverse.view(), transposed), along.view_mut())?;
        parts
            .into_iter()
            .try_for_each(|(v, c)| self.multiply(-1.0, (v, false), (along.view(), false), 1.0, c))
    }

    /// Cholesky factor in the upper triangle. Returns the first pivot that is not positive.
    fn cholesky(&self, a: Mut<Self>) -> Result<Option<usize>> {
        let n = a.rows();
        if n == 0 {
            return Ok(None);
        }
        let is_short = volume(n, n, n) / 3.0 <= self.limits().quantum && is_addressable(a.view());
        if n == 1 || (is_short && !self.is_cut_to_emulate(n, [n / 2; 3])?) {
            return self.potrf(a);
        }
        self.cholesky_in_halves(a)
    }

    fn cholesky_in_halves(&self, a: Mut<Self>) -> Result<Option<usize>> {
        let cut = self.halves(a.rows()).0.end;
        let (left, right) = a.split_cols(cut);
        let (mut corner, (mut edge, mut rest)) = (left.row_range(0..cut), right.split_rows(cut));
        if let Some(pivot) = self.cholesky(corner.view_mut())? {
            return Ok(Some(pivot));
        }
        self.substitute(Triangle::Upper, (corner.view(), true), edge.view_mut())?;
        self.square(-1.0, (edge.view(), true), 1.0, rest.view_mut())?;
        self.pause()?;
        Ok(self.cholesky(rest)?.map(|pivot| pivot + cut))
    }

    /// Clears what lies under the diagonal.
    fn keep_upper(&self, a: Mut<Self>) -> Result<()> {
        self.scale_below(&vec![0.0; a.cols()], a)
    }
}

impl<B: Backend> Algebra for B {}
