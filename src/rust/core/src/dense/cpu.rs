//! The CPU backend: R's BLAS and LAPACK, and threads for everything else. It always uses float64,
//! since R's own libraries have no float32 routines.

use super::algebra::FEW;
use super::lapack::{self, int};
use super::{Algebra, Backend, Operand, Triangle, View, greatest};
use crate::matrix::Target;
use crate::threads::GRAIN;
use crate::{Array, Job, Matrix, Resident, Result, Source, available_threads, ranges, simd};
use gpurs_cuda::Host;

#[derive(Clone, Copy)]
pub struct Cpu<'a>(pub &'a Job<'a>);

fn letter(transposed: bool) -> u8 {
    if transposed { b'T' } else { b'N' }
}

fn position(info: i32) -> Option<usize> {
    usize::try_from(info).expect("LAPACK refused an argument").checked_sub(1)
}

impl Cpu<'_> {
    /// `ormqr` in matrix products. LAPACK's own makes a pass over the rows for each reflection.
    fn reflect_tall(
        &self,
        (a, transposed): Operand<Self>,
        tau: &[f64],
        c: View<Self>,
    ) -> Result<()> {
        let mut panels: Vec<_> = ranges(tau.len(), 32).collect();
        if !transposed {
            panels.reverse();
        }
        for panel in panels {
            let (k, tau) = (panel.len(), &tau[panel.clone()]);
            let mut head = self.fetch(a.part(panel.clone(), panel.clone()))?;
            for (col, &tau) in tau.iter().enumerate() {
                // A reflection whose scalar is zero does nothing, and becomes zero.
                head.column_mut(col)[..if tau == 0.0 { k } else { col }].fill(0.0);
                head[(col, col)] = f64::from(tau != 0.0);
            }
            let (inverse, along) = (self.allocate(k, k)?, self.allocate(k, c.cols())?);
            let set_diagonal = || {
                let reciprocals: Vec<f64> =
                    tau.iter().map(|&tau| if tau == 0.0 { 1.0 } else { 1.0 / tau }).collect();
                self.load(Matrix::from_vec(reciprocals, 1, k).source(), inverse.block().diagonal())
            };
            let v = [head.block(), a.part(panel.end..a.rows(), panel.clone())];
            let c = c.row_range(panel.start..c.rows());
            self.reflect_panel((v, transposed), [inverse.block(), along.block()], set_diagonal, c)?;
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

    fn quantum(&self) -> f64 {
        if lapack::is_tuned() { 1e10 * available_threads().min(32) as f64 } else { 1e9 }
    }

    fn narrow_quantum(&self) -> f64 {
        1.4e9
    }

    fn pause(&self) -> Result<()> {
        self.0.check()
    }

    fn mark(&self) -> Result<()> {
        Ok(())
    }

    fn panel(&self) -> Option<usize> {
        None
    }

    fn room(&self, wanted: usize) -> Result<usize> {
        Ok(wanted)
    }

    fn allocate(&self, rows: usize, cols: usize) -> Result<Matrix> {
        self.0.zeros(rows, cols)
    }

    fn view(matrix: &Matrix) -> View<'_, Self> {
        matrix.block()
    }

    fn output(&self, rows: usize, cols: usize, _resident: bool) -> Result<Array> {
        self.0.result(rows, cols).map(Array::Host)
    }

    fn keep(&self, _source: Source) -> Result<Option<Resident>> {
        Ok(None)
    }

    fn borrow<'a>(&self, source: Source<'a>) -> Option<View<'a, Self>> {
        source.host_block()
    }

    fn alias<'a>(&self, target: Target<'a>) -> Option<View<'a, Self>> {
        match target {
            Target::Host(block) => Some(block),
            Target::Device(_) => None,
        }
    }

    fn load_after(&self, (): &(), from: Source, to: View<Self>) -> Result<()> {
        assert_eq!(from.shape(), to.shape(false));
        let from = from.on_host(self.0)?;
        self.0.each_run(from.shape(), |col, rows| {
            // SAFETY: runs do not overlap.
            from.fill(col, rows.start, unsafe { to.run_mut(col, rows) });
        })
    }

    fn store_after(&self, (): &(), from: View<Self>, to: Target) -> Result<()> {
        let to = self.alias(to).expect("the CPU's results are on the host");
        if to.start() == from.start() {
            return Ok(());
        }
        self.0.each_run(to.shape(false), |col, rows| {
            // SAFETY: runs do not overlap, and the two matrices are distinct.
            unsafe { to.run_mut(col, rows.clone()).copy_from_slice(from.run(col, rows)) };
        })
    }

    fn fill(&self, diagonal: f64, shift: usize, to: View<Self>) -> Result<()> {
        self.0.each_run(to.shape(false), |col, rows| {
            // SAFETY: runs do not overlap.
            let run = unsafe { to.run_mut(col, rows.clone()) };
            run.fill(0.0);
            if rows.contains(&(col + shift)) {
                run[col + shift - rows.start] = diagonal;
            }
        })
    }

    fn transpose(&self, from: View<Self>, lower_only: bool, to: View<Self>) -> Result<()> {
        const SIDE: usize = 32;
        assert_eq!(from.shape(true), to.shape(false));
        let width = (GRAIN / to.rows().max(1)).max(SIDE);
        self.0.each(to.cols().div_ceil(width), |strip| {
            for rows in ranges(to.rows(), SIDE) {
                for col in strip * width..to.cols().min((strip + 1) * width) {
                    for row in rows.start.max(if lower_only { col + 1 } else { 0 })..rows.end {
                        // SAFETY: both cells are in bounds. Each strip writes its own columns, and
                        // in place only cells above the diagonal are read.
                        unsafe {
                            *to.start().add(row + col * to.stride()) =
                                *from.start().add(col + row * from.stride());
                        }
                    }
                }
            }
        })
    }

    fn scale_below(&self, factors: &[f64], a: View<Self>) -> Result<()> {
        self.0.each_run(a.shape(false), |col, rows| {
            // SAFETY: runs do not overlap.
            let run = unsafe { a.run_mut(col, rows.start.max(col + 1).min(rows.end)..rows.end) };
            match factors[col] {
                0.0 => run.fill(0.0),
                factor => run.iter_mut().for_each(|value| *value *= factor),
            }
        })
    }

    fn swap_rows(&self, swaps: &[usize], a: View<Self>) -> Result<()> {
        self.0.map(a.cols(), 4 * swaps.len(), |col| {
            // SAFETY: each task has its own column.
            let column = unsafe { a.run_mut(col, 0..a.rows()) };
            swaps.iter().enumerate().for_each(|(row, &other)| column.swap(row, other));
        })?;
        Ok(())
    }

    fn one_norm(&self, a: View<Self>) -> Result<f64> {
        // SAFETY: nothing writes the matrix meanwhile.
        let sum = |col| simd::sum_of(unsafe { a.run(col, 0..a.rows()) }, f64::abs);
        Ok(greatest(self.0.map(a.cols(), a.rows(), sum)?.into_iter()))
    }

    fn gemm(
        &self,
        alpha: f64,
        (a, ta): Operand<Self>,
        (b, tb): Operand<Self>,
        beta: f64,
        c: View<Self>,
    ) -> Result<()> {
        let (m, k) = a.shape(ta);
        assert!(c.rows() == m && b.shape(tb) == (k, c.cols()), "gemm: shapes differ");
        lapack::prepare(a.len() + b.len() + c.len())?;
        let (lda, ldb, ldc) = (&int(a.stride()), &int(b.stride()), &int(c.stride()));
        let (x, y, z) = (a.start(), b.start(), c.start());
        // SAFETY: the shapes agree.
        unsafe {
            if c.cols() == 1 {
                let (rows, cols, step) =
                    (&int(a.rows()), &int(a.cols()), if tb { ldb } else { &1 });
                lapack::dgemv_(&letter(ta), rows, cols, &alpha, x, lda, y, step, &beta, z, &1, 1);
            } else if m == 1 {
                let (rows, cols, step) =
                    (&int(b.rows()), &int(b.cols()), if ta { &1 } else { lda });
                lapack::dgemv_(&letter(!tb), rows, cols, &alpha, y, ldb, x, step, &beta, z, ldc, 1);
            } else {
                let (ta, tb, m, n, k) =
                    (&letter(ta), &letter(tb), &int(m), &int(c.cols()), &int(k));
                lapack::dgemm_(ta, tb, m, n, k, &alpha, x, lda, y, ldb, &beta, z, ldc, 1, 1);
            }
        }
        Ok(())
    }

    fn syrk(&self, alpha: f64, (a, ta): Operand<Self>, beta: f64, c: View<Self>) -> Result<()> {
        let (n, k) = a.shape(ta);
        assert!(c.shape(false) == (n, n), "syrk: shapes differ");
        lapack::prepare(a.len() + c.len())?;
        if lapack::syrk_skips_zeros() && !self.one_norm(a)?.is_finite() {
            return self.multiply(alpha, (a, ta), (a, !ta), beta, c);
        }
        let (ta, n, k, lda, ldc) =
            (&letter(ta), &int(n), &int(k), &int(a.stride()), &int(c.stride()));
        // SAFETY: the shapes agree.
        unsafe {
            lapack::dsyrk_(&b'U', ta, n, k, &alpha, a.start(), lda, &beta, c.start(), ldc, 1, 1)
        };
        Ok(())
    }

    fn trsm(&self, triangle: Triangle, (a, ta): Operand<Self>, b: View<Self>) -> Result<()> {
        assert!(a.shape(false) == (b.rows(), b.rows()), "trsm: shapes differ");
        lapack::prepare(a.len() + b.len())?;
        let (uplo, diag) =
            if triangle == Triangle::Upper { (&b'U', &b'N') } else { (&b'L', &b'U') };
        let (m, n, lda, ldb) = (&int(b.rows()), &int(b.cols()), &int(a.stride()), &int(b.stride()));
        let (ta, a, b) = (&letter(ta), a.start(), b.start());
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

    fn getrf(&self, a: View<Self>) -> Result<(Vec<usize>, Option<usize>)> {
        let (m, n, lda) = (int(a.rows()), int(a.cols()), int(a.stride()));
        let (mut swaps, mut info) = (vec![0; a.rows().min(a.cols())], 0);
        lapack::prepare(a.len())?;
        // SAFETY: there is a pivot for each step.
        unsafe { lapack::dgetrf_(&m, &n, a.start(), &lda, swaps.as_mut_ptr(), &mut info) };
        Ok((swaps.iter().map(|&row| row.clamp(1, m) as usize - 1).collect(), position(info)))
    }

    /// dgeqrt factors its panels recursively, which suits tall matrices far better than dgeqrf.
    fn geqrf(&self, a: View<Self>) -> Result<Vec<f64>> {
        let k = a.rows().min(a.cols());
        let width = k.min(if k < 512 { 32 } else { 96 });
        let (t, work) = (self.allocate(width, k)?, self.allocate(width, a.cols())?);
        let (m, n, nb, lda) = (&int(a.rows()), &int(a.cols()), &int(width), &int(a.stride()));
        let (factors, work) = (t.block().start(), work.block().start());
        lapack::prepare(a.len())?;
        // SAFETY: the two arrays have the sizes that dgeqrt documents.
        unsafe { lapack::dgeqrt_(m, n, nb, a.start(), lda, factors, nb, work, &mut 0) };
        Ok((0..k).map(|col| t[(col % width, col)]).collect())
    }

    fn ormqr(&self, (a, transposed): Operand<Self>, tau: &[f64], c: View<Self>) -> Result<()> {
        assert!(a.shape(false) == (c.rows(), tau.len()), "ormqr: shapes differ");
        if c.cols() >= FEW && c.len() >= 16 * GRAIN && c.rows() >= 16 * tau.len() {
            return self.reflect_tall((a, transposed), tau, c);
        }
        // The least workspace selects the unblocked form, which is faster for a few columns.
        let work = self.allocate(if c.cols() < 8 { c.cols() } else { 64 * (c.cols() + 65) }, 1)?;
        lapack::prepare(a.len() + c.len())?;
        let (m, n, k, len) = (&int(c.rows()), &int(c.cols()), &int(tau.len()), &int(work.rows()));
        let (ta, lda, ldc) = (&letter(transposed), &int(a.stride()), &int(c.stride()));
        let (a, tau, c, work) = (a.start(), tau.as_ptr(), c.start(), work.block().start());
        // SAFETY: the shapes agree, and `a` is a working matrix, whose diagonal may be borrowed.
        unsafe {
            lapack::dormqr_(&b'L', ta, m, n, k, a, lda, tau, c, ldc, work, len, &mut 0, 1, 1)
        };
        Ok(())
    }

    fn potrf(&self, a: View<Self>) -> Result<Option<usize>> {
        assert!(a.rows() == a.cols(), "potrf: not square");
        lapack::prepare(a.len())?;
        let mut info = 0;
        // SAFETY: the block is square.
        unsafe {
            lapack::dpotrf_(&b'U', &int(a.rows()), a.start(), &int(a.stride()), &mut info, 1)
        };
        Ok(position(info))
    }
}
