//! Passes on the card. One matrix product gives the linear predictors of all the fits, a kernel
//! turns those into weights, and further products sum them against the basis. For the squares, the
//! other factor has a column for each pair of the basis's columns.

use super::basis::Basis;
use super::pass::{Layout, MARGIN, Pass, Passes, Points, SUMS, Sum, Wanted};
use super::problem::{Preparation, Problem, Role, Seen, Start, Survey};
use crate::backend::{Algebra, Backend, Gpu, IN_TILES, Staging};
use crate::data::{Matrix, Source};
use crate::ops::glm::{Column, Family, Link, Variance, family_prelude};
use gpurs_array::{Owner, Result, ranges};
use gpurs_cuda::{Choice, DeviceMatrix, Grid, In, Out, kernels};
use std::ops::Range;

kernels! {
    pub struct Kernels<T> in ["family.cuh", "glm_many.cu"];
    fn survey(
        values: In, table: In, role: Choice<Role>, preparation: Choice<Preparation>, surveys: Out,
    );
    fn weigh(
        values: In, table: In, role: Choice<Role>, preparation: Choice<Preparation>,
        link: Choice<Link>, lambda: f64, variance: Choice<Variance>, theta: f64,
        fits: In<u32>, shifts: In, points: In, is_pearson: bool, earlier: In,
        targets: Out, weights: Out, added: Out, sums: Out,
    );
    fn add_parts(sums: In, width: usize, has_added: bool, records: Out);
    fn pair_products(basis: In, pairs: Out);
}

impl Kernels<f64> {
    pub fn new() -> Self {
        let enums = family_prelude().declare::<Role>().declare::<Preparation>();
        let enums = enums.declare::<Seen>().declare::<Sum>();
        Self::with(enums.define("SUMS", SUMS).define("MARGIN", format_args!("{MARGIN:e}")))
    }
}

/// The most values in each of a batch's matrices, and in a tile of pairs.
const CELLS: usize = 1 << 26;

pub struct OnCard<'a> {
    gpu: Gpu<'a>,
    problem: &'a Problem<'a>,
    kernels: Kernels<f64>,
    basis: DeviceMatrix,
    /// What the fits share of each row. It has the starting linear predictor only if that is given.
    table: DeviceMatrix,
    pairs: DeviceMatrix,
    /// These have room for a column of each fit.
    values: DeviceMatrix,
    targets: DeviceMatrix,
    weights: DeviceMatrix,
    added: DeviceMatrix,
}

impl<'a> OnCard<'a> {
    /// A batch has `most` fits, or as many as there is room for.
    pub fn new(gpu: Gpu<'a>, problem: &'a Problem, basis: &Basis, most: usize) -> Result<Self> {
        let (n, layout) = (problem.x.rows(), Layout::of(problem));
        let mut columns = gpu.copy(problem.x)?;
        for (col, replacement) in basis.replaced().rev() {
            let (before, rest) = columns.view_mut().split_cols(col);
            let taken = gpu.send(&replacement.taken)?;
            gpu.multiply(-1.0, (before.view(), false), (taken.view(), false), 1.0, rest.col(0))?;
        }
        let mut shared = vec![
            (Column::Y, problem.y),
            (Column::Prior, problem.prior),
            (Column::Offset, problem.offset),
        ];
        if let Start::Predictors(eta) = problem.start {
            shared.push((Column::Eta, eta));
        }
        let mut table = gpu.matrix(n, shared.len())?;
        for (column, values) in shared.into_iter().filter(|(_, values)| !values.is_empty()) {
            gpu.load(Source::column(values), table.view_mut().col(column as usize))?;
        }

        let count = layout.squares().len().max(1);
        let height = (gpu.room(4 * (n * count).min(CELLS / 2))? / 4 / count).max(1);
        let pairs = gpu.matrix(height, layout.squares().len())?;
        let added_rows = if problem.role == Role::Predictor { n } else { 0 };
        // A pass also takes records, points and partial sums, and picking rows takes their list.
        let parts = Grid::down_columns((n, 1)).0;
        let each = 3 * n + added_rows + layout.len(Wanted::Squares) + 2 * layout.width + 16 * parts;
        let wanted = most.min(CELLS / n).max(1);
        let fits = (gpu.room(wanted * each + n)?.saturating_sub(n) / each).max(1);
        if fits < wanted {
            gpu.job().note.set(Some(IN_TILES));
        }
        Ok(Self {
            kernels: Kernels::new(),
            basis: columns,
            table,
            pairs,
            values: gpu.matrix(n, fits)?,
            targets: gpu.matrix(n, fits)?,
            weights: gpu.matrix(n, fits)?,
            added: gpu.matrix(added_rows, fits)?,
            gpu,
            problem,
        })
    }
}

/// Sets `eta` to the basis's part of the linear predictors. Returns the points, if there are any.
fn predict(gpu: &Gpu, basis: In, points: Points, eta: Out) -> Result<DeviceMatrix> {
    let Some(points) = points else { return gpu.matrix(0, 0) };
    let sent = gpu.send(points.flat().column(0))?;
    let shared = sent.view().reshape(points.rows(), points.cols()).row_range(0..basis.cols());
    match basis.cols() {
        0 => gpu.fill(0.0, eta)?,
        _ => gpu.multiply(1.0, (basis, false), (shared, false), 0.0, eta)?,
    }
    Ok(sent)
}

impl Passes for OnCard<'_> {
    fn capacity(&self) -> usize {
        self.values.view().cols()
    }

    fn load(&mut self, cols: Range<usize>) -> Result<Vec<Survey>> {
        let (gpu, problem, count) = (&self.gpu, self.problem, cols.len());
        let mut values = self.values.view_mut().col_range(0..count);
        gpu.load(problem.aligned(problem.values.col_range(cols)), values.view_mut())?;
        let mut surveys = gpu.matrix(size_of::<Survey>() / size_of::<f64>(), count)?;
        self.kernels.survey(
            &gpu.context,
            Grid::blocks(1, count.min(1 << 15)),
            values.view(),
            self.table.view(),
            problem.role.into(),
            problem.preparation.into(),
            surveys.view_mut(),
        )?;
        gpu.job().listed(gpu.fetch(surveys.view())?.values().as_chunks().0.iter().copied())
    }

    fn run(&mut self, pass: &Pass) -> Result<Matrix> {
        let (gpu, problem, basis) = (&self.gpu, self.problem, self.basis.view());
        let (layout, n, count) = (Layout::of(problem), basis.rows(), pass.fits.len());
        let [mut targets, mut weights, mut added] =
            [&mut self.targets, &mut self.weights, &mut self.added]
                .map(|matrix| matrix.view_mut().col_range(0..count));
        let (fits, shifts) = (gpu.send(pass.fits)?, gpu.send(pass.shifts)?);
        let (is_pearson, earlier) = if let Wanted::Pearson(earlier) = pass.wanted {
            (true, earlier)
        } else {
            (false, None)
        };
        let points = predict(gpu, basis, pass.at, targets.view_mut())?;
        let earlier = predict(gpu, basis, earlier, weights.view_mut())?;
        let (parts, grid) = Grid::down_columns((n, count));
        let mut sums = gpu.matrix((SUMS + 2) * parts, count)?;
        let Family { link, lambda, variance, theta } = problem.family;
        self.kernels.weigh(
            &gpu.context,
            grid,
            self.values.view(),
            self.table.view(),
            problem.role.into(),
            problem.preparation.into(),
            link.into(),
            lambda,
            variance.into(),
            theta,
            fits.view(),
            shifts.view(),
            points.view(),
            is_pearson,
            earlier.view(),
            targets.view_mut(),
            weights.view_mut(),
            added.view_mut(),
            sums.view_mut(),
        )?;

        let mut records = gpu.matrix(layout.len(pass.wanted), count)?;
        let (grid, has_added) = (Grid::over(count), !added.is_empty());
        self.kernels.add_parts(
            &gpu.context,
            grid,
            sums.view(),
            layout.width,
            has_added,
            records.view_mut(),
        )?;
        if is_pearson {
            return gpu.fetch(records.view().row_range(0..SUMS));
        }
        let edges = [(layout.width, targets.view()), (layout.shared, added.view())];
        for (col, weighted) in edges.into_iter().filter(|(_, weighted)| !weighted.is_empty()) {
            let products = records.view_mut().row_range(layout.column(col));
            let products = products.row_range(0..layout.shared);
            gpu.multiply(1.0, (basis, true), (weighted, false), 0.0, products)?;
        }
        if matches!(pass.wanted, Wanted::Squares) {
            for rows in ranges(n, self.pairs.view().rows()) {
                let mut pairs = self.pairs.view_mut().row_range(0..rows.len());
                let (part, beta) = (basis.row_range(rows.clone()), f64::from(rows.start > 0));
                let grid = Grid::cells(part.shape());
                self.kernels.pair_products(&gpu.context, grid, part, pairs.view_mut())?;
                let squares = records.view_mut().row_range(layout.squares());
                let weights = weights.view().row_range(rows);
                gpu.multiply(1.0, (pairs.view(), true), (weights, false), beta, squares)?;
                gpu.pause()?;
            }
        }
        gpu.fetch(records.view())
    }
}
