//! The squared length of each row of Q's leading columns, without forming those or copying the
//! stored reflections.

use super::normal::gram;
use super::stored::Stored;
use super::system::System;
use crate::backend::{Algebra, Backend, Cpu, Mut, Staging, Triangle, reflection_panels};
use crate::data::{Matrix, Source};
use crate::ops::product::write_row_squares;
use gpurs_array::{Owner, Result, ranges};

/// The reflections that are applied at a time.
const PANEL: usize = 32;

/// Beyond the rank `most_compact`, the host is spared matrices of that order.
pub fn write<B: Backend>(
    backend: &B,
    q: Stored,
    most_compact: usize,
    result: &mut Matrix,
) -> Result<()> {
    let (cpu, copy) = (Cpu(backend.job()), backend.keep(q.columns())?);
    let (qr, (n, rank)) = (q.columns().preferring(copy.as_ref()), q.columns().shape());
    let width = width(backend, n, rank)?;
    match rank > most_compact && width > 0 {
        true => in_blocks(backend, (q, qr), width, result)?,
        false => compactly(backend, (q, qr), result)?,
    }
    match width {
        0 => refine(&cpu, (q, q.columns()), self::width(&cpu, n, rank)?, result.values_mut()),
        _ => refine(backend, (q, qr), width, result.values_mut()),
    }
}

/// The decomposition, and its stored columns where they are best read.
type Reflections<'a> = (Stored<'a>, Source<'a>);

/// How many whole columns of Q to hold at a time.
fn width(backend: &impl Backend, n: usize, rank: usize) -> Result<usize> {
    let wanted = (backend.limits().panel.map_or(1 << 22, |panel| 8 * panel) / n).clamp(1, rank);
    let beside = 2 * PANEL.min(rank) + 1;
    Ok((backend.room(2 * n * (wanted + beside))? / (2 * n)).saturating_sub(beside))
}

/// With the vectors as the columns of `U`, `Q = I - U S^-1 U'`, where `S` is the upper triangle of
/// `U'U` with the scalars on its diagonal. So the leading columns are `I + U M` for a small `M`, and
/// below the first rows `U` is the stored matrix itself.
fn compactly<B: Backend>(backend: &B, (q, qr): Reflections, result: &mut Matrix) -> Result<()> {
    let (job, cpu, (n, rank)) = (backend.job(), Cpu(backend.job()), qr.shape());
    let tail = qr.row_range(rank..n);
    let mut head = cpu.copy(q.columns().row_range(0..rank))?;
    let mut s = gram(backend, System { x: tail, y: Source::without_columns(n - rank) })?;
    for col in 0..rank {
        head.column_mut(col)[..col].fill(0.0);
        head[(col, col)] = q.scalar(col);
    }
    cpu.square(1.0, (head.view(), true), 1.0, s.view_mut())?;
    let mut m = job.zeros(rank, rank)?;
    cpu.transpose(head.view(), m.view_mut())?;
    for col in 0..rank {
        // An absent reflection gets a row of zeros in `M`.
        s[(col, col)] = -q.scalar(col);
        if q.scalar(col) == 0.0 {
            (col..rank).for_each(|at| s[(col, at)] = f64::from(at == col));
            (0..rank).for_each(|at| m[(col, at)] = 0.0);
        }
        s.column_mut(col)[..col].iter_mut().for_each(|value| *value = -*value);
    }
    cpu.substitute(Triangle::Upper, (s.view(), false), m.view_mut())?;

    let (ones, mut top) = (job.filled(1.0, rank)?, s);
    cpu.fill(1.0, top.view_mut())?;
    cpu.multiply(1.0, (head.view(), false), (m.view(), false), 1.0, top.view_mut())?;
    cpu.square_cells(top.view_mut())?;
    result.values_mut()[..rank].fill(0.0);
    top.source().add_product(job, &ones, &mut result.values_mut()[..rank])?;
    write_row_squares(backend, [tail, m.source()], &ones, result.target().part(rank..n, 0..1))
}

/// Multiplies `c` by the first `count` reflections, or by their transpose.
fn reflect<B: Backend>(
    backend: &B,
    (q, qr): Reflections,
    (count, transposed): (usize, bool),
    mut c: Mut<B>,
) -> Result<()> {
    let (cpu, n) = (Cpu(backend.job()), qr.rows());
    for panel in reflection_panels(count, PANEL, transposed) {
        let (k, scalars) = (panel.len(), panel.clone().map(|col| q.scalar(col)));
        let mut head = cpu.copy(q.columns().part(panel.clone(), panel.clone()))?;
        for (col, scalar) in scalars.clone().enumerate() {
            head.column_mut(col)[..col].fill(0.0);
            head[(col, col)] = scalar;
        }
        // A huge scalar makes an absent reflection do nothing.
        let scalars: Vec<f64> = scalars.map(|s| if s == 0.0 { 1e100 } else { s }).collect();
        let scalars = backend.copy(Source::column(&scalars))?;
        let (head, tail) = (backend.copy(head.source())?, qr.part(panel.end..n, panel.clone()));
        let (mut inverse, mut along) = (backend.matrix(k, k)?, backend.matrix(k, c.cols())?);
        backend.reflect_panel(
            ([head.view(), backend.hold(tail)?.view()], transposed),
            [inverse.view_mut(), along.view_mut()],
            |inverse| backend.assign(scalars.view().reshape(1, k), inverse.diagonal()),
            c.view_mut().row_range(panel.start..n),
        )?;
        backend.pause()?;
    }
    Ok(())
}

/// From `width` columns of Q at a time.
fn in_blocks<B: Backend>(
    backend: &B,
    reflections: Reflections,
    width: usize,
    result: &mut Matrix,
) -> Result<()> {
    let ((n, rank), job) = (reflections.1.shape(), backend.job());
    let ones = backend.copy(Source::column(&job.filled(1.0, width)?))?;
    let mut buffer = backend.matrix(n, width)?;
    backend.write(result.target(), |mut sums| {
        ranges(rank, width).try_for_each(|cols| {
            job.progress(cols.start, rank);
            let mut block = buffer.view_mut().col_range(0..cols.len());
            backend.fill(0.0, block.view_mut())?;
            backend.fill(1.0, block.view_mut().row_range(cols.clone()))?;
            reflect(backend, reflections, (cols.end, false), block.view_mut())?;
            backend.square_cells(block.view_mut())?;
            let (ones, beta) = (ones.view().row_range(0..cols.len()), f64::from(cols.start > 0));
            backend.multiply(1.0, (block.view(), false), (ones, false), beta, sums.view_mut())
        })
    })
}

/// A sum near one has lost how near it is. That is the squared length of the rest of Q's row.
fn refine<B: Backend>(
    backend: &B,
    reflections: Reflections,
    width: usize,
    leverages: &mut [f64],
) -> Result<()> {
    let ((n, rank), job) = (reflections.1.shape(), backend.job());
    let near: Vec<usize> = (0..n).filter(|&row| leverages[row] > 1.0 - 1e-7).collect();
    let mut buffer = backend.matrix(n, width.min(near.len()))?;
    for rows in near.chunks(width) {
        let mut block = buffer.view_mut().col_range(0..rows.len());
        backend.fill(0.0, block.view_mut())?;
        for (col, &row) in rows.iter().enumerate() {
            backend.fill(1.0, block.view_mut().part(row..row + 1, col..col + 1))?;
        }
        reflect(backend, reflections, (rank, true), block.view_mut())?;
        let mut rest = block.row_range(rank..n);
        backend.square_cells(rest.view_mut())?;
        for (col, &row) in rows.iter().enumerate() {
            job.check()?;
            leverages[row] =
                1.0 - if n > rank { backend.one_norm(rest.view().col(col))? } else { 0.0 };
        }
    }
    Ok(())
}
