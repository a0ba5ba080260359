//! An array with its dimensions in another order, and parts of a matrix.

use crate::runtime::Job;
use gpurs_array::{Result, ViewMut, ranges};

/// Values are moved in squares of this side, so that both arrays are used a cache line at a time.
const SIDE: usize = 32;

/// The offsets of the cells of some dimensions from `first` on, given each one's length and stride.
fn offsets(axes: &[(usize, usize)], first: usize) -> impl Iterator<Item = usize> {
    (first..).map(move |mut index| {
        axes.iter().fold(0, |offset, &(len, stride)| {
            let place = index % len;
            index /= len;
            offset + place * stride
        })
    })
}

/// Dimension `k` of `out` is dimension `order[k]` of `x`, which has that `shape`.
pub fn permute<T: Copy + Send + Sync>(
    job: &Job,
    x: &[T],
    (shape, order): (&[usize], &[usize]),
    out: &mut [T],
) -> Result<()> {
    let axis = |&k: &usize| (shape[k], shape[..k].iter().product());
    let axes: Vec<(usize, usize)> = order.iter().map(axis).filter(|&(len, _)| len > 1).collect();
    // As a matrix, `out` has its columns begin with the dimension along which `x` is stored.
    let stored = axes.iter().position(|&(_, stride)| stride == 1).unwrap_or(0);
    let (down, across) = axes.split_at(stored.max(1).min(axes.len()));
    let rows: usize = down.iter().map(|&(len, _)| len).product();
    let out = ViewMut::new(out, rows, x.len() / rows);
    let (height, width) = job.tile_for(out.shape());
    let width = width.max(1).next_multiple_of(SIDE);
    job.each(out.tiles((height / 8, width)), |_, (first_row, first_col, part)| {
        let rows = part.rows();
        let mut columns = part.columns_mut().zip(offsets(across, first_col));
        if stored == 0 {
            columns.for_each(|(run, start)| run.copy_from_slice(&x[start + first_row..][..rows]));
            return Ok(());
        }
        let starts: Vec<usize> = offsets(down, first_row).take(rows).collect();
        loop {
            let mut strip: Vec<_> = columns.by_ref().take(SIDE).collect();
            if strip.is_empty() {
                return Ok(());
            }
            for rows in ranges(rows, SIDE) {
                for (run, start) in &mut strip {
                    let cells = run[rows.clone()].iter_mut().zip(&starts[rows.clone()]);
                    cells.for_each(|(out, row)| *out = x[*start + row]);
                }
            }
        }
    })
}

/// Some rows and columns of a matrix of that `height`, counted from one.
pub fn gather<T: Copy + Send + Sync>(
    job: &Job,
    (x, height): (&[T], usize),
    [rows, cols]: [&[i32]; 2],
    out: &mut [T],
) -> Result<()> {
    job.each_run(ViewMut::new(out, rows.len(), cols.len()), |col, first, run| {
        let column = &x[(cols[col] as usize - 1) * height..][..height];
        run.iter_mut().zip(&rows[first..]).for_each(|(out, &row)| *out = column[row as usize - 1]);
    })
}

/// The values below the diagonal of a matrix of order `n`, column by column.
pub fn lower_triangle(job: &Job, x: &[f64], n: usize, mut out: &mut [f64]) -> Result<()> {
    let runs = (0..n).map(|col| (col, out.split_off_mut(..n - col - 1).expect("a triangle")));
    job.map_items(runs, n, |_, _, (col, run)| {
        run.copy_from_slice(&x[*col * (n + 1) + 1..][..run.len()]);
        Ok(())
    })
    .map(drop)
}
