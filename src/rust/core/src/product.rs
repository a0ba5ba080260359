//! Matrix products, overlapped with their transfers and tiled to the memory there is.
//!
//! A tile of the result stays put while panels of the inner dimension stream through two buffers
//! per operand. The last panel is multiplied strip by strip, so that finished strips download
//! while later ones compute. On the CPU the operands are used where they lie, as a single panel.

use crate::dense::{Algebra, Backend, Held, Operand};
use crate::dispatch::{self, Cost, Operation, Work, on_backend};
use crate::matrix::{Target, is_na};
use crate::{Array, Error, Job, NA, Result, Source, ranges};
use std::ops::Range;

/// A matrix, and whether it stands for its transpose.
pub type Side<'a> = (Source<'a>, bool);

fn shape((source, transposed): Side) -> (usize, usize) {
    if transposed { (source.cols(), source.rows()) } else { source.shape() }
}

fn part<'a>((source, transposed): Side<'a>, rows: Range<usize>, cols: Range<usize>) -> Side<'a> {
    (if transposed { source.part(cols, rows) } else { source.part(rows, cols) }, transposed)
}

/// `a * b`, or `a * a'` without `b`.
pub fn product(job: &Job, a: Side, b: Option<Side>, single: bool, resident: bool) -> Result<Array> {
    let right = b.unwrap_or((a.0, !a.1));
    let ((m, k), n) = (shape(a), shape(right).1);
    assert_eq!(k, shape(right).0, "the inner dimensions differ");
    let flops = m as f64 * n as f64 * k as f64 * if b.is_some() { 2.0 } else { 1.0 };
    let inputs = [Some(a.0), b.map(|b| b.0)];
    let cost = Cost::new(Operation::Product, Work { blas: flops, ..Work::default() })
        .reading(inputs.iter().flatten())
        .writing(8.0 * m as f64 * n as f64, resident)
        .single(single);
    dispatch::run(job, cost, |place| {
        on_backend!(place, |backend| {
            let result = backend.output(m, n, resident)?;
            if !multiply(backend, a, b, result.target())?
                && let Array::Host(matrix) = &result
            {
                restore_missing(job, a, right, matrix.block())?;
            }
            Ok(result)
        })
    })
}

/// The sides of a tile of the result, and the depth of a panel.
struct Plan {
    rows: usize,
    cols: usize,
    depth: usize,
}

impl Plan {
    /// `copied` says which of the two operands and the result need memory of the backend's.
    fn new(
        backend: &impl Backend,
        [m, n, k]: [usize; 3],
        copied: [bool; 3],
        symmetric: bool,
    ) -> Result<Self> {
        /// Thinner panels leave the libraries short of their full rate.
        const GOOD_DEPTH: usize = 512;
        let [a, b, c] = copied.map(usize::from);
        let need = |plan: &Self| {
            let whole = plan.rows == m && plan.cols == n;
            let buffers = if whole && plan.depth == k { 1 } else { 2 };
            let (b, c) = if !symmetric {
                (b, c)
            } else if whole {
                (0, c)
            } else {
                (b, c + 1)
            };
            (a * plan.rows + b * plan.cols) * plan.depth * buffers + c * plan.rows * plan.cols
        };
        let travelling = (a * m).max(b * n);
        let depth = match backend.panel() {
            Some(panel) if travelling > 0 => (panel / 2 / travelling).max(GOOD_DEPTH) / 64 * 64,
            _ => k,
        };
        let mut plan = Self { rows: m, cols: n, depth: depth.min(k) };
        let room = backend.room(need(&plan))?;
        while need(&plan) > room {
            let side = plan.rows.max(plan.cols);
            if plan.depth > 1 && plan.depth >= side / 4 {
                plan.depth = plan.depth.div_ceil(2);
            } else if side == 1 {
                return Err(Error::DeviceMemory("the GPU has no free memory".into()));
            } else {
                let halve_rows = plan.rows > plan.cols;
                plan.rows = if halve_rows || symmetric { plan.rows.div_ceil(2) } else { plan.rows };
                plan.cols = if !halve_rows { plan.cols.div_ceil(2) } else { plan.cols };
            }
        }
        Ok(plan)
    }
}

/// The two buffers through which one operand's panels pass.
struct Feed<'a, B: Backend> {
    backend: &'a B,
    buffers: [Option<Held<'static, B>>; 2],
    len: usize,
}

impl<B: Backend> Feed<'_, B> {
    /// Makes a panel available, in buffer `turn` once the work before `free` is done.
    fn panel<'s>(
        &'s mut self,
        (source, transposed): Side<'s>,
        turn: usize,
        free: &B::Mark,
    ) -> Result<Operand<'s, B>> {
        if let Some(view) = self.backend.borrow(source) {
            return Ok((view, transposed));
        }
        let mut allocated = None;
        let buffer = match &mut self.buffers[turn] {
            Some(buffer) => buffer,
            empty => {
                let buffer = empty.insert(self.backend.matrix(self.len, 1)?);
                allocated = Some(self.backend.mark()?);
                buffer
            }
        };
        let view = buffer.view().reshape(source.rows(), source.cols());
        self.backend.load_after(allocated.as_ref().unwrap_or(free), source, view)?;
        Ok((view, transposed))
    }
}

/// Writes `a * b`, or `a * a'`, to `target`. Returns false if a result on the host may hold NaN.
pub(crate) fn multiply<B: Backend>(
    backend: &B,
    a: Side,
    b: Option<Side>,
    target: Target,
) -> Result<bool> {
    let (symmetric, b) = (b.is_none(), b.unwrap_or((a.0, !a.1)));
    let ((m, k), n) = (shape(a), shape(b).1);
    if m == 0 || n == 0 || k == 0 {
        let zeros = backend.stage(target)?;
        backend.fill(0.0, 0, zeros.view())?;
        return backend.store(zeros.view(), target).map(|()| true);
    }
    let in_place = backend.alias(target);
    let copied = [backend.borrow(a.0).is_none(), backend.borrow(b.0).is_none(), in_place.is_none()];
    let plan = Plan::new(backend, [m, n, k], copied, symmetric)?;
    if plan.rows < m || plan.cols < n {
        backend.job().note.set(Some("in tiles, to fit its memory"));
    }
    let feed = |side: usize| Feed { backend, buffers: [None, None], len: side * plan.depth };
    let (mut left, mut right) = (feed(plan.rows), feed(plan.cols));
    let tile = backend.matrix(if copied[2] { plan.rows } else { 0 }, plan.cols)?;
    let (mut free, mut turn, mut finite) = ([backend.mark()?, backend.mark()?], 0, true);

    let tiles = ranges(n, plan.cols)
        .flat_map(|cols| ranges(m, plan.rows).map(move |rows| (rows, cols.clone())));
    for (rows, cols) in tiles.filter(|(rows, cols)| !symmetric || rows.start <= cols.start) {
        let to = target.part(rows.clone(), cols.clone());
        let c = backend.alias(to).unwrap_or_else(|| tile.view().reshape(rows.len(), cols.len()));
        let width = match backend.panel() {
            Some(panel) if copied[2] => (panel / c.rows()).next_multiple_of(128).max(128),
            _ => c.cols(),
        };
        let mut finished = Vec::new();
        for inner in ranges(k, plan.depth) {
            let (beta, last) = (if inner.start == 0 { 0.0 } else { 1.0 }, inner.end == k);
            let x = left.panel(part(a, rows.clone(), inner.clone()), turn, &free[turn])?;
            if symmetric && rows == cols {
                backend.square(1.0, x, beta, c)?;
                if last {
                    backend.transpose(c, true, c)?;
                    finished.push((0..c.cols(), backend.mark()?));
                }
            } else {
                let (y, ty) = right.panel(part(b, inner, cols.clone()), turn, &free[turn])?;
                for strip in ranges(c.cols(), if last { width } else { c.cols() }) {
                    let y =
                        if ty { y.row_range(strip.clone()) } else { y.col_range(strip.clone()) };
                    backend.multiply(1.0, x, (y, ty), beta, c.col_range(strip.clone()))?;
                    finished.extend(last.then_some((strip, backend.mark()?)));
                }
            }
            free[turn] = backend.mark()?;
            turn = 1 - turn;
        }
        for (strip, mark) in finished {
            backend.store_after(&mark, c.col_range(strip.clone()), to.part(0..c.rows(), strip))?;
        }
        if matches!(to, Target::Host(_)) {
            finite &= !backend.one_norm(c)?.is_nan();
        }
        if symmetric && rows != cols {
            let opposite = target.part(cols.clone(), rows.clone());
            let mirror = backend.stage(opposite)?;
            backend.transpose(c, false, mirror.view())?;
            backend.store(mirror.view(), opposite)?;
        }
        backend.job().progress(cols.start * m + rows.end * cols.len(), m * n);
    }
    Ok(finite)
}

/// Makes NA of each NaN to which an NA contributed. Libraries and float32 may lose the difference.
fn restore_missing(job: &Job, a: Side, b: Side, result: gpurs_cuda::HostBlock) -> Result<()> {
    let rows_with_na = |(source, transposed): Side| -> Result<Vec<bool>> {
        let (source, mut found) =
            (source.on_host(job)?, job.filled(false, shape((source, transposed)).0)?);
        for col in 0..source.cols() {
            job.check()?;
            source.read(col, 0..source.rows(), |first, run| {
                for (row, _) in (first..).zip(run).filter(|(_, value)| is_na(**value)) {
                    found[if transposed { col } else { row }] = true;
                }
            });
        }
        Ok(found)
    };
    let (in_row, in_col) = (rows_with_na(a)?, rows_with_na((b.0, !b.1))?);
    job.each_run(result.shape(false), |col, rows| {
        // SAFETY: runs do not overlap.
        for (value, row) in unsafe { result.run_mut(col, rows.clone()) }.iter_mut().zip(rows) {
            if in_row[row] || in_col[col] {
                *value = NA;
            }
        }
    })
}
