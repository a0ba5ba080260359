//! Passes on the card. One matrix product gives the linear predictors of all the fits, a kernel
//! turns those into weights, and further products sum them against the basis. For the squares, the
//! other factor has a column for each pair of the basis's columns.

use super::basis::Basis;
use super::pass::{Layout, MARGIN, Pass, Passes, Points, SUMS, Sum, Wanted};
use super::problem::{Preparation, Problem, Role, Seen, Start, Survey};
use crate::backend::{Algebra, Backend, Gpu, IN_TILES, Staging};
use crate::data::{Source, Target};
use crate::ops::glm::{Column, Link, Variance, family_prelude};
use gpurs_array::{Owner, Result, ViewMut, ranges};
use gpurs_cuda::{Choice, DeviceMatrix, Grid, In, Out, kernels};
use std::ops::Range;

kernels! {
    pub struct Kernels<T> in ["family.cuh", "glm_many.cu"];
    fn widen(from: In<i32>, to: Out);
    fn survey(
        values: In, table: In, role: Choice<Role>, preparation: Choice<Preparation>, surveys: Out,
    );
    fn weigh(
        values: In, table: In, role: Choice<Role>, preparation: Choice<Preparation>,
        lambda: f64, theta: f64, fits: In<u32>, shifts: In, points: In, are_kept: bool,
        targets: Out, weights: Out, added: Out, sums: Out,
    );
    fn add_parts(sums: In, width: usize, has_added: bool, records: Out);
    fn pair_products(basis: In, pairs: Out);
}

impl Kernels<f64> {
    pub fn new(link: Link, variance: Variance) -> Self {
        let enums =
            family_prelude().choose_declared("LINK", link).choose_declared("VARIANCE", variance);
        let enums = enums.declare::<Role>().declare::<Preparation>();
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
        // Loading also takes integers or a list of rows, and a pass takes records, points and sums.
        let parts = Grid::down_columns((n, 1)).0;
        let each = 3 * n
            + added_rows
            + n.div_ceil(2)
            + layout.len(Wanted::Squares)
            + 2 * layout.width
            + 16 * parts;
        let wanted = most.min(CELLS / n).max(1);
        let fits = (gpu.room(wanted * each + n)?.saturating_sub(n) / each).max(1);
        if fits < wanted {
            gpu.job().note.set(Some(IN_TILES));
        }
        Ok(Self {
            kernels: Kernels::new(problem.family.link, problem.family.variance),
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

    /// Sets the batch's matrices at some points, and gives the sums of each part of the rows.
    fn weigh(
        &mut self,
        (fits, shifts): (In<u32>, In),
        points: Points,
        are_kept: bool,
    ) -> Result<DeviceMatrix> {
        let (gpu, problem, basis, count) =
            (&self.gpu, self.problem, self.basis.view(), fits.rows());
        let [mut targets, weights, added] = [&mut self.targets, &mut self.weights, &mut self.added]
            .map(|matrix| matrix.view_mut().col_range(0..count));
        let sent = gpu.send(points.map_or(&[][..], |points| points.flat().column(0)))?;
        match points {
            None => {}
            Some(_) if basis.cols() == 0 => gpu.fill(0.0, targets.view_mut())?,
            Some(points) => {
                let shared = sent.view().reshape(points.rows(), count).row_range(0..basis.cols());
                gpu.multiply(1.0, (basis, false), (shared, false), 0.0, targets.view_mut())?;
            }
        }
        let (parts, grid) = Grid::down_columns(targets.shape());
        let mut sums = gpu.matrix((SUMS + 2) * parts, count)?;
        self.kernels.weigh(
            &gpu.context,
            grid,
            self.values.view(),
            self.table.view(),
            problem.role.into(),
            problem.preparation.into(),
            problem.family.lambda,
            problem.family.theta,
            fits,
            shifts,
            sent.view(),
            are_kept,
            targets,
            weights,
            added,
            sums.view_mut(),
        )?;
        Ok(sums)
    }

    /// Sets the products within the basis, a tile of rows at a time.
    fn square(&mut self, mut squares: Out) -> Result<()> {
        let (gpu, basis) = (&self.gpu, self.basis.view());
        for rows in ranges(basis.rows(), self.pairs.view().rows()) {
            if rows.start > 0 {
                gpu.pause()?;
            }
            let mut pairs = self.pairs.view_mut().row_range(0..rows.len());
            let (part, beta) = (basis.row_range(rows.clone()), f64::from(rows.start > 0));
            let grid = Grid::cells(part.shape());
            self.kernels.pair_products(&gpu.context, grid, part, pairs.view_mut())?;
            let weights = self.weights.view().part(rows, 0..squares.cols());
            gpu.multiply(1.0, (pairs.view(), true), (weights, false), beta, squares.view_mut())?;
        }
        Ok(())
    }
}

impl Passes for OnCard<'_> {
    fn capacity(&self) -> usize {
        self.values.view().cols()
    }

    fn load(&mut self, cols: Range<usize>) -> Result<Vec<Survey>> {
        let (gpu, problem, count) = (&self.gpu, self.problem, cols.len());
        let mut values = self.values.view_mut().col_range(0..count);
        let source = problem.aligned(problem.values.col_range(cols));
        if let Some(integers) = source.integers() {
            // They cross the bus as they are, in half the time.
            let sent = gpu.send(integers)?;
            let (from, grid) =
                (sent.view().reshape(values.rows(), count), Grid::cells(values.shape()));
            self.kernels.widen(&gpu.context, grid, from, values.view_mut())?;
        } else {
            gpu.load(source, values.view_mut())?;
        }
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

    fn run(&mut self, pass: &Pass, found: ViewMut) -> Result<()> {
        let (gpu, layout, count) = (self.gpu, Layout::of(self.problem), pass.fits.len());
        let (fits, shifts) = (gpu.send(pass.fits)?, gpu.send(pass.shifts)?);
        let (fits, is_pearson) =
            ((fits.view(), shifts.view()), matches!(pass.wanted, Wanted::Pearson(_)));
        if let Wanted::Pearson(earlier) = pass.wanted {
            self.weigh(fits, earlier, false)?;
        }
        let sums = self.weigh(fits, pass.at, is_pearson)?;
        let mut records = gpu.matrix(found.rows(), count)?;
        let has_added = layout.width > layout.shared;
        let (grid, to) = (Grid::over(count), records.view_mut());
        self.kernels.add_parts(&gpu.context, grid, sums.view(), layout.width, has_added, to)?;
        if is_pearson {
            let (from, to) = (records.view().row_range(0..SUMS), found.row_range(0..SUMS));
            return gpu.store(from, Target::Host(to));
        }
        let edges = [(layout.width, &self.targets), (layout.shared, &self.added)];
        for (col, weighted) in edges.into_iter().take(1 + usize::from(has_added)) {
            let to = records.view_mut().row_range(layout.column(col)).row_range(0..layout.shared);
            let weighted = weighted.view().col_range(0..count);
            gpu.multiply(1.0, (self.basis.view(), true), (weighted, false), 0.0, to)?;
        }
        if matches!(pass.wanted, Wanted::Squares) {
            self.square(records.view_mut().row_range(layout.squares()))?;
        }
        gpu.store(records.view(), Target::Host(found))
    }
}
