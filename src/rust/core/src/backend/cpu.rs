//! The CPU backend: R's BLAS and LAPACK, and threads for everything else. It always uses float64,
//! since R's own libraries have no float32 routines.
//!
//! In place of the reference BLAS it has faer. LAPACK would still call the slow one, so a
//! factorisation is then halved until nearly all of its work is in our own products.

use super::algebra::{Algebra, FEW, reflection_panels};
use super::interface::{Backend, LEADING, Later, Limits, Operand, greatest};
use super::staging::Staging;
use super::{faer, householder, lapack, spectra};
use crate::data::{self, Matrix, Resident, Source, Target};
use crate::runtime::system::available_threads;
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{Host, Owner, Result, View, ViewMut};
use gpurs_cuda::{Band, Triangle, lu_operations};

#[derive(Clone, Copy)]
pub struct Cpu<'a>(pub &'a Job<'a>);

/// The side of a tile whose transpose stays in cache.
const SIDE: usize = 32;

fn letter(transposed: bool) -> u8 {
    if transposed { b'T' } else { b'N' }
}

fn position(info: i32) -> Option<usize> {
    usize::try_from(info).expect("LAPACK refused an argument").checked_sub(1)
}

fn transpose_strip(from: View, to: ViewMut) {
    for (row, _, tile) in to.tiles((SIDE, usize::MAX)) {
        let from = from.col_range(row..row + tile.rows());
        tile.matrix_mut().tr_copy_from(&from.matrix());
    }
}

impl Cpu<'_> {
    /// Whether a factorisation of this shape is too large for a LAPACK that faer is faster than.
    fn is_halved(&self, (rows, cols): (usize, usize)) -> bool {
        rows.min(cols) > if cfg!(test) { 1 } else { 8 }
            && faer::takes(self.0, lu_operations((rows, cols)) / 2.0)
    }

    /// Replaces an upper triangle `R` without a zero on its diagonal by that of the inverse of `R'R`.
    pub fn potri(&self, mut a: ViewMut) -> Result<()> {
        assert!(a.rows() == a.cols(), "potri: not square");
        lapack::prepare(a.len())?;
        let [n, _, lda] = a.dimensions();
        // SAFETY: the matrix is square.
        unsafe { lapack::dpotri_(&b'U', &n, a.as_mut_ptr(), &lda, &mut 0, 1) };
        Ok(())
    }

    /// `ormqr` in matrix products. LAPACK's own makes a pass over the rows for each reflection.
    fn reflect_in_panels(
        &self,
        (a, transposed): Operand<Self>,
        tau: &[f64],
        mut c: ViewMut,
    ) -> Result<()> {
        let width = if c.cols() >= 512 && self.0.uses_faer() { 96 } else { 32 };
        for panel in reflection_panels(tau.len(), width, transposed) {
            let (k, tau) = (panel.len(), &tau[panel.clone()]);
            let mut head = self.fetch(a.part(panel.clone(), panel.clone()))?;
            for (col, &tau) in tau.iter().enumerate() {
                // A reflection whose scalar is zero does nothing, and becomes zero.
                head.column_mut(col)[..if tau == 0.0 { k } else { col }].fill(0.0);
                head[(col, col)] = f64::from(tau != 0.0);
            }
            let (mut inverse, mut along) = (self.matrix(k, k)?, self.matrix(k, c.cols())?);
            let set_diagonal = |inverse: ViewMut| {
                let reciprocals = tau.iter().map(|&tau| if tau == 0.0 { 1.0 } else { 1.0 / tau });
                inverse.matrix_mut().set_partial_diagonal(reciprocals);
                Ok(())
            };
            let v = [head.view(), a.part(panel.end..a.rows(), panel.clone())];
            let (work, c) = ([inverse.view_mut(), along.view_mut()], c.view_mut());
            self.reflect_panel(
                (v, transposed),
                work,
                set_diagonal,
                c.row_range(panel.start..a.rows()),
            )?;
            self.pause()?;
        }
        Ok(())
    }
}

impl Backend for Cpu<'_> {
    type Real = f64;
    type Space = Host;
    type Matrix = Matrix;
    type Mark = ();
    type Double = Self;

    fn job(&self) -> &Job<'_> {
        self.0
    }

    fn double(&self) -> Self {
        *self
    }

    fn limits(&self) -> Limits {
        let quantum =
            if self.0.has_fast_algebra() { 1e10 * available_threads().min(32) as f64 } else { 1e9 };
        Limits { quantum, narrow_quantum: 1.4e9, panel: None, alignment: 64 }
    }

    fn emulates(&self, _shape: [usize; 3]) -> Result<bool> {
        Ok(false)
    }

    fn reduces_to_bands(&self) -> bool {
        self.0.uses_faer()
    }

    fn pause(&self) -> Result<()> {
        self.0.check()
    }

    fn mark(&self) -> Result<()> {
        Ok(())
    }

    fn device(&self) -> Option<usize> {
        None
    }

    fn room(&self, wanted: usize) -> Result<usize> {
        Ok(wanted)
    }

    fn matrix(&self, rows: usize, cols: usize) -> Result<Matrix> {
        self.0.zeros(rows, cols)
    }

    fn resident(&self, _rows: usize, _cols: usize) -> Result<Option<Resident>> {
        Ok(None)
    }

    fn sweep(&self) {}

    fn borrow<'a>(&self, source: Source<'a>) -> Option<View<'a>> {
        source.host_view()
    }

    fn alias<'a>(&self, target: Target<'a>) -> std::result::Result<ViewMut<'a>, Target<'a>> {
        match target {
            Target::Host(view) => {
                self.0.prepare_pages();
                Ok(view)
            }
            Target::Device(_) => Err(target),
        }
    }

    fn load_after(&self, (): &(), from: Source, to: ViewMut) -> Result<()> {
        from.write_to(self.0, to)
    }

    fn store_after(&self, (): &(), from: View, to: Target) -> Result<()> {
        let Target::Host(to) = to else { unreachable!("the CPU's results are on the host") };
        data::copy(self.0, from, to)
    }

    fn fill(&self, diagonal: f64, to: ViewMut) -> Result<()> {
        self.0.each_run(to, |col, first, run| {
            run.fill(0.0);
            if let Some(value) = col.checked_sub(first).and_then(|at| run.get_mut(at)) {
                *value = diagonal;
            }
        })
    }

    fn assign(&self, from: View, to: ViewMut) -> Result<()> {
        data::copy(self.0, from, to)
    }

    fn transpose(&self, from: View, to: ViewMut) -> Result<()> {
        assert_eq!(from.shape_if(true), to.shape());
        let strip = (to.rows(), (GRAIN / to.rows().max(1)).max(SIDE));
        self.0.each(to.tiles(strip), |_, (_, col, strip)| {
            transpose_strip(from.row_range(col..col + strip.cols()), strip);
            Ok(())
        })
    }

    fn mirror(&self, a: ViewMut) -> Result<()> {
        let (width, mut rest, mut strips) = ((GRAIN / a.rows().max(1)).max(SIDE), a, Vec::new());
        while !rest.is_empty() {
            let cut = width.min(rest.cols());
            let (left, right) = rest.split_cols(cut);
            let ((corner, below), beside);
            ((corner, below), (beside, rest)) = (left.split_rows(cut), right.split_rows(cut));
            strips.push((corner, beside, below));
        }
        self.0.each(strips.into_iter(), |_, (corner, beside, below)| {
            corner.matrix_mut().fill_lower_triangle_with_upper_triangle();
            transpose_strip(beside.view(), below);
            Ok(())
        })
    }

    fn scale_below(&self, factors: &[f64], a: ViewMut) -> Result<()> {
        self.0.each_run(a, |col, first, run| {
            let below = run.get_mut((col + 1).saturating_sub(first)..).unwrap_or_default();
            match factors[col] {
                0.0 => below.fill(0.0),
                factor => below.iter_mut().for_each(|value| *value *= factor),
            }
        })
    }

    fn scale_columns(&self, factors: &[f64], a: ViewMut) -> Result<()> {
        self.0.each_run(a, |col, _, run| run.iter_mut().for_each(|value| *value *= factors[col]))
    }

    fn unsign_zeros(&self, a: ViewMut) -> Result<()> {
        a.matrix_mut().add_scalar_mut(0.0);
        Ok(())
    }

    fn square_cells(&self, a: ViewMut) -> Result<()> {
        self.0.each_run(a, |_, _, run| run.iter_mut().for_each(|value| *value *= *value))
    }

    fn leading_signs(&self, a: View) -> Result<Vec<f64>> {
        self.0.map(a.cols(), 2 * a.rows(), |col| {
            let mut values = a.column(col).iter();
            let least = LEADING * greatest(values.clone().map(|value| value.abs()));
            values
                .find(|value| value.abs() >= least)
                .map_or(1.0, |&value| if value < 0.0 { -1.0 } else { 1.0 })
        })
    }

    fn swap_rows(&self, swaps: &[usize], a: ViewMut) -> Result<()> {
        let strip = (a.rows(), GRAIN / (4 * swaps.len()).max(1));
        self.0.each(a.tiles(strip), |_, (.., strip)| {
            for column in strip.columns_mut() {
                swaps.iter().enumerate().for_each(|(row, &other)| column.swap(row, other));
            }
            Ok(())
        })
    }

    fn one_norm_later(&self, a: View) -> Result<Later<'_>> {
        let sum = |col| simd::sum_of(a.column(col), f64::abs);
        let sums = self.0.map(a.cols(), a.rows(), sum)?;
        Ok(Box::new(|| Ok(greatest(sums.into_iter()))))
    }

    fn gemm(
        &self,
        alpha: f64,
        (a, ta): Operand<Self>,
        (b, tb): Operand<Self>,
        beta: f64,
        mut c: ViewMut,
    ) -> Result<()> {
        let (height, depth) = a.shape_if(ta);
        assert!(c.rows() == height && b.shape_if(tb) == (depth, c.cols()), "gemm: shapes differ");
        if faer::takes(self.0, 2.0 * c.len() as f64 * depth as f64) {
            return faer::gemm(self.0, alpha, (a, ta), (b, tb), beta, c);
        }
        lapack::prepare(a.len() + b.len() + c.len())?;
        let ([a_rows, a_cols, lda], [b_rows, b_cols, ldb], [m, n, ldc]) =
            (&a.dimensions(), &b.dimensions(), &c.dimensions());
        let (x, y, z) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: the shapes agree.
        unsafe {
            if *n == 1 {
                let (ta, step) = (&letter(ta), if tb { ldb } else { &1 });
                lapack::dgemv_(ta, a_rows, a_cols, &alpha, x, lda, y, step, &beta, z, &1, 1);
            } else if *m == 1 {
                let (tb, step) = (&letter(!tb), if ta { &1 } else { lda });
                lapack::dgemv_(tb, b_rows, b_cols, &alpha, y, ldb, x, step, &beta, z, ldc, 1);
            } else {
                let (ta, tb, k) = (&letter(ta), &letter(tb), if ta { a_rows } else { a_cols });
                lapack::dgemm_(ta, tb, m, n, k, &alpha, x, lda, y, ldb, &beta, z, ldc, 1, 1);
            }
        }
        Ok(())
    }

    fn syrk(&self, alpha: f64, (a, ta): Operand<Self>, beta: f64, mut c: ViewMut) -> Result<()> {
        let order = a.shape_if(ta).0;
        assert!(c.shape() == (order, order), "syrk: shapes differ");
        if faer::takes(self.0, a.len() as f64 * order as f64) {
            return faer::syrk(self.0, alpha, (a, ta), beta, c);
        }
        lapack::prepare(a.len() + c.len())?;
        if lapack::syrk_skips_zeros() && !self.one_norm(a)?.is_finite() {
            return self.multiply(alpha, (a, ta), (a, !ta), beta, c);
        }
        let ([rows, cols, lda], [n, _, ldc]) = (&a.dimensions(), &c.dimensions());
        let (ta, k, a, c) = (&letter(ta), if ta { rows } else { cols }, a.as_ptr(), c.as_mut_ptr());
        // SAFETY: the shapes agree.
        unsafe { lapack::dsyrk_(&b'U', ta, n, k, &alpha, a, lda, &beta, c, ldc, 1, 1) };
        Ok(())
    }

    fn trsm(&self, triangle: Triangle, (a, ta): Operand<Self>, mut b: ViewMut) -> Result<()> {
        assert!(a.shape() == (b.rows(), b.rows()), "trsm: shapes differ");
        if faer::takes(self.0, a.len() as f64 * b.cols() as f64) {
            return faer::trsm(self.0, triangle, (a, ta), b);
        }
        lapack::prepare(a.len() + b.len())?;
        let uplo = if triangle == Triangle::Upper { &b'U' } else { &b'L' };
        let diag = if triangle == Triangle::UnitLower { &b'U' } else { &b'N' };
        let ([.., lda], [m, n, ldb]) = (&a.dimensions(), &b.dimensions());
        let (ta, a, b) = (&letter(ta), a.as_ptr(), b.as_mut_ptr());
        // SAFETY: the shapes agree.
        unsafe {
            if *n == 1 {
                lapack::dtrsv_(uplo, ta, diag, m, a, lda, b, &1, 1, 1, 1);
            } else {
                lapack::dtrsm_(&b'L', uplo, ta, diag, m, n, &1.0, a, lda, b, ldb, 1, 1, 1, 1);
            }
        }
        Ok(())
    }

    fn getrf(&self, mut a: ViewMut) -> Result<(Vec<usize>, Option<usize>)> {
        if self.is_halved(a.shape()) {
            return self.lu_in_halves(a);
        }
        let [m, n, lda] = a.dimensions();
        let (mut swaps, mut info) = (vec![0; a.rows().min(a.cols())], 0);
        lapack::prepare(a.len())?;
        // SAFETY: there is a pivot for each step.
        unsafe { lapack::dgetrf_(&m, &n, a.as_mut_ptr(), &lda, swaps.as_mut_ptr(), &mut info) };
        Ok((swaps.iter().map(|&row| row.clamp(1, m) as usize - 1).collect(), position(info)))
    }

    /// dgeqrt factors its panels recursively, which suits tall matrices far better than dgeqrf.
    fn geqrf(&self, mut a: ViewMut) -> Result<Vec<f64>> {
        if householder::suits(a.shape()) {
            return householder::factor(self.0, a);
        }
        if self.is_halved(a.shape()) {
            return self.householder_in_halves(a);
        }
        let k = a.rows().min(a.cols());
        let width = k.min(if k < 512 { 32 } else { 96 });
        let (mut t, mut work) = (self.matrix(width, k)?, self.matrix(width, a.cols())?);
        let ([m, n, lda], nb) = (&a.dimensions(), &(width as i32));
        let (factors, work) = (t.values_mut().as_mut_ptr(), work.values_mut().as_mut_ptr());
        lapack::prepare(a.len())?;
        // SAFETY: the two arrays have the sizes that dgeqrt documents.
        unsafe { lapack::dgeqrt_(m, n, nb, a.as_mut_ptr(), lda, factors, nb, work, &mut 0) };
        Ok((0..k).map(|col| t[(col % width, col)]).collect())
    }

    fn ormqr(
        &self,
        (mut a, transposed): (ViewMut, bool),
        tau: &[f64],
        mut c: ViewMut,
    ) -> Result<()> {
        assert!(a.shape() == (c.rows(), tau.len()), "ormqr: shapes differ");
        let is_tall = c.len() >= 16 * GRAIN && c.rows() >= 16 * tau.len();
        if c.cols() >= FEW && (is_tall || faer::takes(self.0, c.len() as f64 * tau.len() as f64)) {
            return self.reflect_in_panels((a.view(), transposed), tau, c);
        }
        // The least workspace selects the unblocked form, which is faster for a few columns.
        let mut work =
            self.matrix(if c.cols() < 8 { c.cols() } else { 64 * (c.cols() + 65) }, 1)?;
        lapack::prepare(a.len() + c.len())?;
        let ([_, k, lda], [m, n, ldc], [len, ..]) =
            (&a.dimensions(), &c.dimensions(), &work.view().dimensions());
        let (ta, a, tau, c) = (&letter(transposed), a.as_mut_ptr(), tau.as_ptr(), c.as_mut_ptr());
        let work = work.values_mut().as_mut_ptr();
        // SAFETY: the shapes agree.
        unsafe {
            lapack::dormqr_(&b'L', ta, m, n, k, a, lda, tau, c, ldc, work, len, &mut 0, 1, 1)
        };
        Ok(())
    }

    fn potrf(&self, mut a: ViewMut) -> Result<Option<usize>> {
        assert!(a.rows() == a.cols(), "potrf: not square");
        if self.is_halved(a.shape()) {
            return self.cholesky_in_halves(a);
        }
        lapack::prepare(a.len())?;
        let ([n, _, lda], mut info) = (a.dimensions(), 0);
        // SAFETY: the matrix is square.
        unsafe { lapack::dpotrf_(&b'U', &n, a.as_mut_ptr(), &lda, &mut info, 1) };
        Ok(position(info))
    }

    fn sytrd(&self, a: ViewMut) -> Result<(Band, Vec<f64>)> {
        if self.0.uses_faer() { Ok(faer::sytrd(a)) } else { spectra::tridiagonalise(self.0, a) }
    }

    fn gebrd(&self, a: ViewMut) -> Result<(Band, [Vec<f64>; 2])> {
        if self.0.uses_faer() { Ok(faer::gebrd(a)) } else { spectra::bidiagonalise(self.0, a) }
    }
}
