//! Matrix products, overlapped with their transfers and tiled to the memory there is.
//!
//! A tile of the result stays put while panels of the inner dimension stream through two buffers
//! per operand. The last panel is multiplied strip by strip, so that finished strips download
//! while later ones compute. The CPU uses plain operands where they lie, as a single panel.

use crate::backend::{Algebra, Backend, Cpu, IN_TILES, Operand, Staging};
use crate::data::{Source, Target};
use gpurs_array::{Kind, Owner, Result, ranges, tiles};
use std::ops::Range;

/// A matrix, and whether it stands for its transpose.
pub type Side<'a> = (Source<'a>, bool);

pub fn shape((source, transposed): Side) -> (usize, usize) {
    if transposed { (source.cols(), source.rows()) } else { source.shape() }
}

fn part<'a>((source, transposed): Side<'a>, rows: Range<usize>, cols: Range<usize>) -> Side<'a> {
    (if transposed { source.part(cols, rows) } else { source.part(rows, cols) }, transposed)
}

pub fn right_side<'a>(a: Side<'a>, b: Option<Side<'a>>) -> Side<'a> {
    b.unwrap_or((a.0, !a.1))
}

/// The sides of a tile of the result, and the depth of a panel.
struct Plan {
    rows: usize,
    cols: usize,
    depth: usize,
}

impl Plan {
    /// The number of buffers for each operand's panels.
    fn buffers(&self, [m, n, k]: [usize; 3], copied: [bool; 3], symmetric: bool) -> [usize; 2] {
        let is_whole = (self.rows, self.cols) == (m, n);
        let count = if is_whole && self.depth == k { 1 } else { 2 };
        [copied[0], copied[1] && !(symmetric && is_whole)]
            .map(|is_used| count * usize::from(is_used))
    }

    /// `copied` says which of the two operands and the result need memory of the backend's.
    fn new(
        backend: &impl Backend,
        [m, n, k]: [usize; 3],
        copied: [bool; 3],
        symmetric: bool,
    ) -> Result<Self> {
        // Thinner panels leave the libraries short of their full rate.
        let (alignment, good_depth) = (backend.limits().alignment, 8 * backend.limits().alignment);
        let [a, b, c] = copied.map(usize::from);
        let need = |plan: &Self| {
            let [left, right] = plan.buffers([m, n, k], copied, symmetric);
            let mirrors = usize::from(symmetric && (plan.rows, plan.cols) != (m, n));
            (left * plan.rows + right * plan.cols) * plan.depth
                + (c + mirrors) * plan.rows * plan.cols
        };
        let travelling = (a * m).max(b * n);
        let depth = match backend.limits().panel {
            Some(panel) if travelling > 0 => {
                (panel / 2 / travelling).max(good_depth) / alignment * alignment
            }
            // The host copies little beside the result.
            None if travelling > 0 => {
                ((1 << 20) / travelling).max((m.min(n) / 8).min(good_depth)).max(1)
            }
            _ => k,
        };
        let mut plan = Self { rows: m, cols: n, depth: depth.min(k) };
        let room = backend.room(need(&plan))?;
        while need(&plan) > room {
            let side = plan.rows.max(plan.cols);
            if plan.depth > 1 && plan.depth >= side / 4 {
                plan.depth = plan.depth.div_ceil(2);
            } else if side == 1 {
                return Err(Kind::DeviceMemory.error("the GPU has no free memory"));
            } else {
                let halve_rows = plan.rows > plan.cols;
                plan.rows = if halve_rows || symmetric { plan.rows.div_ceil(2) } else { plan.rows };
                plan.cols = if !halve_rows { plan.cols.div_ceil(2) } else { plan.cols };
            }
        }
        Ok(plan)
    }
}

/// The buffers through which one operand's panels pass in turn.
struct Feed<'a, B: Backend> {
    backend: &'a B,
    buffers: Vec<B::Matrix>,
}

impl<'a, B: Backend> Feed<'a, B> {
    fn new(backend: &'a B, count: usize, len: usize) -> Result<Self> {
        let buffers = (0..count).map(|_| backend.matrix(len, 1)).collect::<Result<_>>()?;
        Ok(Self { backend, buffers })
    }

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
        let buffer = &mut self.buffers[turn];
        let to = buffer.view_mut().reshape(source.rows(), source.cols());
        self.backend.load_after(free, source, to)?;
        Ok((buffer.view().reshape(source.rows(), source.cols()), transposed))
    }
}

/// Writes `a * b`, or `a * a'`, to `target`. Returns false if a result on the host may hold NaN.
pub fn multiply<B: Backend>(
    backend: &B,
    a: Side,
    b: Option<Side>,
    mut target: Target,
) -> Result<bool> {
    let (symmetric, b) = (b.is_none(), right_side(a, b));
    let ((m, k), n) = (shape(a), shape(b).1);
    if m == 0 || n == 0 || k == 0 {
        let filled = match target {
            Target::Host(zeros) => Cpu(backend.job()).fill(0.0, zeros),
            Target::Device(_) => backend.write(target, |zeros| backend.fill(0.0, zeros)),
        };
        return filled.map(|()| true);
    }
    let (is_apart, is_on_host) =
        (backend.alias(target.whole()).is_err(), matches!(target, Target::Host(_)));
    let copied = [backend.borrow(a.0).is_none(), backend.borrow(b.0).is_none(), is_apart];
    let plan = Plan::new(backend, [m, n, k], copied, symmetric)?;
    if plan.rows < m || plan.cols < n {
        backend.job().note.set(Some(IN_TILES));
    }
    let [for_left, for_right] = plan.buffers([m, n, k], copied, symmetric);
    let mut left = Feed::new(backend, for_left, plan.rows * plan.depth)?;
    let mut right = Feed::new(backend, for_right, plan.cols * plan.depth)?;
    let (mut free, mut turn, mut finite) = ([backend.mark()?, backend.mark()?], 0, true);

    let is_needed =
        |(rows, cols): &(Range<usize>, Range<usize>)| !symmetric || rows.start <= cols.start;
    for (rows, cols) in tiles((m, n), (plan.rows, plan.cols)).filter(is_needed) {
        // A tile above the diagonal is mirrored into the columns before its own.
        let is_mirrored = symmetric && rows != cols;
        let (mut before, mut own) = target.whole().split_cols(cols.start);
        let mut tile = backend.stage(own.part(rows.clone(), 0..cols.len()))?;
        let (mut c, mut finished) = (tile.view_mut(), Vec::new());
        let width = if is_apart { backend.limits().strip_width(c.shape()) } else { c.cols() };
        for inner in ranges(k, plan.depth) {
            let (beta, last) = (if inner.start == 0 { 0.0 } else { 1.0 }, inner.end == k);
            let x = left.panel(part(a, rows.clone(), inner.clone()), turn, &free[turn])?;
            if symmetric && !is_mirrored {
                backend.square(1.0, x, beta, c.view_mut())?;
                if last {
                    backend.mirror(c.view_mut())?;
                    finished.push((0..c.cols(), backend.mark()?));
                }
            } else {
                let (y, ty) = right.panel(part(b, inner, cols.clone()), turn, &free[turn])?;
                for strip in ranges(c.cols(), if last { width } else { c.cols() }) {
                    let y =
                        if ty { y.row_range(strip.clone()) } else { y.col_range(strip.clone()) };
                    backend.multiply(
                        1.0,
                        x,
                        (y, ty),
                        beta,
                        c.view_mut().col_range(strip.clone()),
                    )?;
                    finished.extend(last.then_some((strip, backend.mark()?)));
                }
            }
            free[turn] = backend.mark()?;
            turn = 1 - turn;
        }
        let norm = is_on_host.then(|| backend.one_norm_later(c.view())).transpose()?;
        tile.deliver(backend, finished)?;
        finite &= !norm.map_or(Ok(0.0), |norm| norm())?.is_nan();
        let c = tile.view_mut();
        if is_mirrored {
            let opposite = before.part(cols.clone(), rows.clone());
            backend.write(opposite, |mirror| backend.transpose(c.view(), mirror))?;
        }
        backend.job().progress(cols.start * m + rows.end * cols.len(), m * n);
    }
    Ok(finite)
}
