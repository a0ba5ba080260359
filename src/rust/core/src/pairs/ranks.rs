//! Kendall's and Spearman's correlations on the rows that each pair of columns shares.

use crate::dense::{Backend, Gpu};
use crate::dispatch::{self, Cost, Operation, Work};
use crate::dist::pair_count;
use crate::sort::{ordinal, sort};
use crate::{Error, Job, Matrix, Result, Source, ranges};
use gpurs_cuda::{DeviceMatrix, Grid, Kernels};

const MISSING: u32 = u32::MAX;

pub struct Ranks {
    /// The number of smaller values in the column, or `MISSING`.
    ranks: Matrix<u32>,
    /// The rows by rank, missing ones last.
    order: Matrix<u32>,
}

/// Calls `visit(row, the number of smaller values, the number of equal ones)` on the rows that
/// have a value, in its order.
pub fn each_rank(
    job: &Job,
    column: &[f64],
    mut visit: impl FnMut(u32, usize, usize),
) -> Result<()> {
    let known = column.iter().zip(0..column.len() as u32).filter(|(value, _)| !value.is_nan());
    let mut sorted = job.listed(known.map(|(&value, row)| (ordinal(value), row)))?;
    sort(job, &mut sorted)?;
    let mut smaller = 0;
    for tied in job.paced(sorted.chunk_by(|a, b| a.0 == b.0)) {
        job.paced(tied.iter()).for_each(|&(_, row)| visit(row, smaller, tied.len()));
        smaller += tied.len();
    }
    job.check()
}

impl Ranks {
    pub fn new(job: &Job, x: Source) -> Result<Self> {
        let ((n, p), x) = (x.shape(), x.on_host(job)?);
        let unset = || Ok::<_, Error>(Matrix::from_vec(job.filled(MISSING, n * p)?, n, p));
        let (ranks, order) = (unset()?, unset()?);
        let blocks = [ranks.block(), order.block()];
        job.try_map(p, 32 * n, |col| {
            let mut column = job.filled(0.0, n)?;
            x.fill(col, 0, &mut column);
            // SAFETY: each task has its own columns.
            let [ranks, order] = blocks.map(|block| unsafe { block.run_mut(col, 0..n) });
            let mut known = 0;
            each_rank(job, &column, |row, smaller, _| {
                (ranks[row as usize], order[known]) = (smaller as u32, row);
                known += 1;
            })?;
            let missing = (0..n as u32).filter(|&row| ranks[row as usize] == MISSING);
            order[known..].iter_mut().zip(missing).for_each(|(place, row)| *place = row);
            Ok(())
        })?;
        Ok(Self { ranks, order })
    }

    /// The runs of tied rows of a column, in order, until an interrupt.
    fn ties(&self, job: &Job, col: usize) -> impl Iterator<Item = &[u32]> {
        let (ranks, mut rest) = (self.ranks.column(col), self.order.column(col));
        job.paced(std::iter::from_fn(move || {
            let rank = Some(ranks[*rest.first()? as usize]).filter(|&rank| rank != MISSING)?;
            let tied =
                job.paced(rest.iter()).take_while(|&&row| ranks[row as usize] == rank).count();
            rest.split_off(..tied)
        }))
    }

    /// Calls `visit(row, twice its rank)` on the rows that `other` has too. Returns their number.
    fn rank_shared(
        &self,
        job: &Job,
        col: usize,
        other: &[u32],
        mut visit: impl FnMut(usize, f64),
    ) -> f64 {
        self.ties(job, col).fold(0.0, |seen, run| {
            let shared = || {
                job.paced(run.iter()).map(|&row| row as usize).filter(|&row| other[row] != MISSING)
            };
            let tied = shared().count() as f64;
            shared().for_each(|row| visit(row, 2.0 * seen + tied + 1.0));
            seen + tied
        })
    }
}

fn spearman(job: &Job, x: &Ranks, i: usize, y: &Ranks, j: usize) -> Result<f64> {
    let (mut of_x, mut sums) = (job.filled(0.0, x.ranks.rows())?, [0.0; 3]);
    let centre = 1.0 + x.rank_shared(job, i, y.ranks.column(j), |row, rank| of_x[row] = rank);
    y.rank_shared(job, j, x.ranks.column(i), |row, rank| {
        let (a, b) = (of_x[row] - centre, rank - centre);
        sums = [sums[0] + a * a, sums[1] + b * b, sums[2] + a * b];
    });
    Ok(sums[2] / (sums[0] * sums[1]).sqrt())
}

/// Tau-b in `n log n` steps: rows enter in the order of x, and a Fenwick tree counts their y.
fn kendall(job: &Job, x: &Ranks, i: usize, y: &Ranks, j: usize) -> Result<f64> {
    let of_y = y.ranks.column(j);
    let (mut tree, mut equal) = (job.filled(0u32, of_y.len() + 1)?, job.filled(0u32, of_y.len())?);
    let (mut seen, mut score, mut untied_x, mut untied_y) = (0i64, 0i64, 0i64, 0i64);
    for run in x.ties(job, i) {
        let ranks = || {
            job.paced(run.iter())
                .map(|&row| of_y[row as usize])
                .filter(|&rank| rank != MISSING)
                .map(|rank| rank as usize)
        };
        for rank in ranks() {
            let (mut smaller, mut node) = (0, rank);
            while node > 0 {
                smaller += i64::from(tree[node]);
                node &= node - 1;
            }
            score += 2 * smaller + i64::from(equal[rank]) - seen;
            untied_x += seen;
        }
        for rank in ranks() {
            untied_y += seen - i64::from(equal[rank]);
            (equal[rank], seen) = (equal[rank] + 1, seen + 1);
            let mut node = rank + 1;
            while node < tree.len() {
                tree[node] += 1;
                node += node & node.wrapping_neg();
            }
        }
    }
    Ok(score as f64 / (untied_x as f64 * untied_y as f64).sqrt())
}

fn send(gpu: &Gpu, matrix: &Matrix<u32>) -> Result<DeviceMatrix<u32>> {
    Ok(gpu.context.send(matrix.values())?.reshaped(matrix.rows(), matrix.cols()))
}

/// The card compares all pairs of rows instead, 32 to an instruction.
fn kendall_on_gpu(gpu: &Gpu, x: &Ranks, y: &Ranks, out: &Matrix) -> Result<()> {
    let (context, program) = (gpu.context, Kernels::Pairs.program::<f64>(0));
    let (ranks, (rows, cols)) =
        ([send(gpu, &x.ranks)?, send(gpu, &y.ranks)?], out.source().shape());
    let sums = gpu.allocate(rows, 3 * cols)?;
    gpu.fill(0.0, 0, sums.block())?;
    let [score, untied_x, untied_y] =
        [0, 1, 2].map(|k| sums.block().col_range(k * cols..(k + 1) * cols));
    let (total, most) =
        (pair_count(x.ranks.rows()).div_ceil(32), (1 << 34) / (rows * cols).max(1 << 18));
    for words in ranges(total, gpu.room((rows + cols) * most.min(total).max(1))? / (rows + cols)) {
        gpu.pause()?;
        gpu.job().progress(words.start, total);
        let bits = [context.matrix::<u64>(rows, words.len())?, context.matrix(cols, words.len())?];
        for (ranks, bits) in ranks.iter().zip(&bits) {
            context.launch(
                program,
                c"orderings",
                Grid::cells(bits.block()),
                &[&ranks.block(), &words.start, &bits.block()],
            )?;
        }
        let grid = Grid::blocks(rows.div_ceil(64), cols.div_ceil(64));
        context.launch(
            program,
            c"concordances",
            grid,
            &[&bits[0].block(), &bits[1].block(), &score, &untied_x, &untied_y],
        )?;
    }
    context.launch(program, c"tau", Grid::cells(score), &[&score, &untied_x, &untied_y])?;
    gpu.store(score, out.target())
}

fn spearman_on_gpu(gpu: &Gpu, x: &Ranks, y: &Ranks, out: &Matrix) -> Result<()> {
    let (n, program) = (x.ranks.rows(), Kernels::Pairs.program::<f64>(0));
    let [x_ranks, x_order, y_ranks, y_order] =
        [&x.ranks, &x.order, &y.ranks, &y.order].map(|part| send(gpu, part));
    let (x_ranks, x_order, y_ranks, y_order) = (x_ranks?, x_order?, y_ranks?, y_order?);
    let threads = (gpu.room(n * out.values().len().min(1 << 16))? / n).max(1);
    let scratch = gpu.context.matrix::<u32>(threads, n)?;
    for strip in ranges(out.cols(), 8 * threads / out.rows()) {
        gpu.job().progress(strip.start, out.cols());
        let values = gpu.allocate(out.rows(), strip.len())?;
        let [ranks, order] = [&y_ranks, &y_order].map(|part| part.block().col_range(strip.clone()));
        gpu.context.launch(
            program,
            c"spearman",
            Grid::over(threads),
            &[
                &x_ranks.block(),
                &x_order.block(),
                &ranks,
                &order,
                &scratch.block(),
                &values.block(),
            ],
        )?;
        gpu.store(values.block(), out.target().part(0..out.rows(), strip))?;
    }
    Ok(())
}

/// Writes Kendall's or Spearman's correlations. NaN marks a pair in which a column does not vary.
pub fn correlate(
    job: &Job,
    x: Source,
    y: Option<Source>,
    is_kendall: bool,
    out: &mut Matrix,
) -> Result<()> {
    let (n, pairs) = (x.rows() as f64, out.values().len() as f64);
    let (symmetric, bytes) = (y.is_none(), out.source().bytes());
    let (cpu, gpu) =
        if is_kendall { (30.0 * n * n.log2(), n * n / 4.0) } else { (80.0 * n, 400.0 * n) };
    let [cpu, gpu] = [cpu * pairs / if symmetric { 2.0 } else { 1.0 }, gpu * pairs.max(5e5)]
        .map(|loops| Work { loops, ..Work::default() });
    let (x, y) = (Ranks::new(job, x)?, y.map(|y| Ranks::new(job, y)).transpose()?);
    let y = y.as_ref().unwrap_or(&x);
    dispatch::run(
        job,
        Cost::new(Operation::Ranks, cpu).on_gpu(gpu).writing(bytes, false),
        |place| match place.gpu() {
            _ if out.values().is_empty() => Ok(()),
            Some(gpu) if is_kendall => kendall_on_gpu(&gpu, &x, y, out),
            Some(gpu) => spearman_on_gpu(&gpu, &x, y, out),
            None => {
                let (rows, statistic) = (out.rows(), if is_kendall { kendall } else { spearman });
                job.try_each_chunk(
                    out.values_mut(),
                    (1 << 14) / x.ranks.rows().max(1),
                    |start, values| {
                        job.progress(start, pairs as usize);
                        for (value, cell) in values
                            .iter_mut()
                            .zip(start..)
                            .filter(|(_, cell)| !symmetric || cell % rows <= cell / rows)
                        {
                            *value = statistic(job, &x, cell % rows, y, cell / rows)?;
                        }
                        Ok(())
                    },
                )?;
                if symmetric {
                    crate::dense::Cpu(job).transpose(out.block(), true, out.block())
                } else {
                    Ok(())
                }
            }
        },
    )
}
