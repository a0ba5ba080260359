//! Drives Lloyd's algorithm in `kmeans.cu`.

use super::outcome::{Clustering, Plan};
use crate::backend::{Backend, Gpu, Held, Staging};
use crate::data::Source;
use crate::runtime::dispatch::Work;
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{DeviceMatrix, Grid, In, Out, Prelude, Program, kernels};

/// The rows of one thread.
const OWN: usize = 4;

kernels! {
    struct Kernels<T> in ["kmeans.cu"];
    fn assign(x: In, centres: In, iteration: u32, labels: Out<u32>, last_moves: Out<u32>);
    fn average(
        points: In, labels: In<u32>, iteration: u32, last_moves: In<u32>, centres: Out,
        sizes: Out<u32>,
    );
    fn column_squares(x: In, squares: Out);
    fn add_squares(points: In, labels: In<u32>, centres: In, within: Out);
}

impl Kernels<f64> {
    fn new() -> Self {
        Self::with(Prelude::default().define("OWN", OWN))
    }
}

pub fn program() -> Program {
    Kernels::new().program
}

pub struct Rows<'a> {
    gpu: &'a Gpu<'a>,
    x: Held<'a, Gpu<'a>>,
    /// The rows as columns.
    points: DeviceMatrix<f64>,
}

impl<'a> Rows<'a> {
    pub fn new(gpu: &'a Gpu<'a>, x: Source<'a>) -> Result<Self> {
        let x = gpu.hold(x)?;
        Ok(Self { gpu, points: gpu.transposed(x.view())?, x })
    }

    /// The sum of squares about the means of the columns.
    pub fn total_squares(&self) -> Result<f64> {
        let (context, x) = (&self.gpu.context, self.x.view());
        let mut squares = self.gpu.matrix(x.cols(), 1)?;
        Kernels::new().column_squares(context, Grid::blocks(x.cols(), 1), x, squares.view_mut())?;
        Ok(context.fetch(squares.view())?.iter().sum())
    }

    /// The iterations and the clustering of each start.
    pub fn run(&self, starts: &[f64], plan: Plan) -> Result<Vec<(usize, Clustering)>> {
        let (gpu, context, job, kernels) =
            (self.gpu, &self.gpu.context, self.gpu.job(), Kernels::new());
        let (x, points, k) = (self.x.view(), self.points.view(), plan.k);
        let ((n, p), count) = (x.shape(), starts.len() / (k * x.cols()));
        let mut centres = gpu.matrix(p, k * count)?;
        gpu.load(Source::column(starts), centres.view_mut().flat())?;
        let (mut labels, mut sizes) = (context.matrix(n, count)?, context.matrix(k, count)?);
        let (mut moves, mut last_moves) =
            (job.filled(0, count)?, context.send(&job.filled(0u32, count)?)?);
        let (height, clusters) = (OWN * Grid::THREADS, Grid::blocks(k, count));
        let work = Work { loops: (3 * height * k * p) as f64, ..Work::default() };
        let most = (gpu.blocks_per_launch(work, false) / count).max(1) * height;
        for iteration in 1..=plan.most_iterations as u32 {
            job.progress(iteration as usize - 1, plan.most_iterations);
            for rows in ranges(n, most) {
                let grid = Grid::blocks(rows.len().div_ceil(height), count);
                let (part, labels) = (x.row_range(rows.clone()), labels.view_mut().row_range(rows));
                kernels.assign(
                    context,
                    grid,
                    part,
                    centres.view(),
                    iteration,
                    labels,
                    last_moves.view_mut(),
                )?;
                gpu.pause()?;
            }
            moves = context.fetch(last_moves.view())?;
            if !moves.contains(&iteration) {
                break;
            }
            kernels.average(
                context,
                clusters,
                points,
                labels.view(),
                iteration,
                last_moves.view(),
                centres.view_mut(),
                sizes.view_mut(),
            )?;
        }
        let mut within = gpu.matrix(k, count)?;
        kernels.add_squares(
            context,
            clusters,
            points,
            labels.view(),
            centres.view(),
            within.view_mut(),
        )?;
        let of_start = |(start, &last_move): (usize, &u32)| {
            let found = Clustering {
                labels: context.fetch(labels.view().col(start))?,
                centres: context.fetch(centres.view().col_range(start * k..(start + 1) * k))?,
                sizes: context.fetch(sizes.view().col(start))?,
                within: context.fetch(within.view().col(start))?,
            };
            Ok((last_move as usize + 1, found))
        };
        moves.iter().enumerate().map(of_start).collect()
    }
}
