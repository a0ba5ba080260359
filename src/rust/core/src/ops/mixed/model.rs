//! A mixed model that is ready to be evaluated, and its search.

use super::criterion::{Evaluation, Request};
use super::design::{Design, Random};
use super::factor::Factor;
use super::laplace::Laplace;
use super::linear::{Linear, total_of};
use super::rows::Response;
use super::search::{Search, State};
use super::terms::{Small, Term, inverted, parameter_count, parameters, root};
use crate::backend::Backend;
use crate::data::Source;
use crate::ops::glm::Family;
use crate::runtime::Job;
use gpurs_array::{Kind, Result};

/// With fewer levels in a term, the criterion may well have a second minimum.
const FEW_LEVELS: usize = 50;
/// The seconds of an evaluation up to which that is looked for.
const CHEAP: f64 = 1e-3;

pub struct Problem<'a> {
    pub random: Random<'a>,
    pub x: Source<'a>,
    pub y: &'a [f64],
    pub weights: &'a [f64],
    pub offset: &'a [f64],
    pub likelihood: Likelihood<'a>,
}

pub enum Likelihood<'a> {
    Linear {
        /// The degrees of freedom that the restricted likelihood loses, or zero for the whole one.
        reml: usize,
    },
    Laplace {
        family: Family,
        /// The linear predictors at which the inner steps begin, without the offset.
        start: &'a [f64],
        tolerance: f64,
        most_steps: usize,
        /// Whether those steps find the fixed effects, which are otherwise parameters.
        solves_fixed: bool,
    },
}

enum Criterion {
    Linear(Linear),
    Laplace(Laplace),
}

pub struct Model {
    pub(super) design: Design,
    criterion: Criterion,
}

/// All is by the caller's parameters and effects.
pub struct Fit {
    pub parameters: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub hessian: Vec<f64>,
    pub evaluations: usize,
    pub spherical: Vec<f64>,
    pub determinant: f64,
    pub penalised: f64,
    /// A linear model's coefficients, and the upper factor of their information.
    pub coefficients: Vec<f64>,
    pub fixed_factor: Vec<f64>,
}

/// Refuses a dense block that the host cannot hold beside its factor.
fn admit(job: &Job, order: usize) -> Result<()> {
    job.require::<f64>(order, 2 * order).map(drop).map_err(|_| {
        let bytes = 16.0 * (order as f64).powi(2);
        let message = format!(
            "the crossed random effects form a dense block of {order} x {order}, which needs \
             {:.1} GB of memory, more than is free",
            bytes / 1e9
        );
        Kind::HostMemory.error(message).with("bytes", bytes).with("order", order as f64)
    })
}

impl Model {
    /// The inner error says why the method does not suit the model.
    pub fn new(job: &Job, problem: &Problem) -> Result<std::result::Result<Self, &'static str>> {
        let &Problem { random, x, y, weights, offset, .. } = problem;
        let solves_fixed =
            !matches!(problem.likelihood, Likelihood::Laplace { solves_fixed: false, .. });
        let design = match Design::new(job, (random, x), (weights, solves_fixed), |order| {
            admit(job, order)
        })? {
            Ok(design) => design,
            Err(reason) => return Ok(Err(reason)),
        };
        let criterion = match problem.likelihood {
            Likelihood::Linear { reml } => {
                Criterion::Linear(Linear::new(job, &design, [y, weights, offset], reml)?)
            }
            Likelihood::Laplace { family, start, tolerance, most_steps, .. } => {
                let copy = |values: &[f64]| job.listed(values.iter().copied());
                let response = Response { family, y: copy(y)?, prior: copy(weights)? };
                let start =
                    response.at(job, design.map_rows(job, |row| start[row] + offset[row])?)?;
                let (products, offset) =
                    (design.cross_products(job, &start.weights)?, copy(offset)?);
                Criterion::Laplace(Laplace {
                    response,
                    offset,
                    start,
                    products,
                    tolerance,
                    most_steps,
                })
            }
        };
        Ok(Ok(Self { design, criterion }))
    }

    /// About the seconds that two cores take for a linear criterion's value: by this method, and by
    /// a general sparse factor that is made from the rows.
    pub fn seconds(&self) -> [f64; 2] {
        let layout = &self.design.layout;
        let order = layout.dense_effects().len() as f64;
        let full = layout.full_columns.iter().map(|column| layout.fill.rows[column.0].len().pow(2));
        let (steps, dense) = (layout.steps as f64, order.powi(3) / 3.0);
        let blas = dense + layout.full_columns.len() as f64 * order * order;
        let general = 3.0 * self.design.steps() as f64 + steps + full.sum::<usize>() as f64;
        [5e-5 + steps / 2e9 + blas / 5e10, general / 1e9 + dense / 5e10]
    }

    pub fn is_linear(&self) -> bool {
        matches!(self.criterion, Criterion::Linear(_))
    }

    /// What the criterion has in place of minus twice the log-likelihood, at some deviance.
    pub fn likelihood(&self, deviance: f64) -> f64 {
        match &self.criterion {
            Criterion::Linear(_) => f64::NAN,
            Criterion::Laplace(laplace) => laplace.response.likelihood(deviance).0,
        }
    }

    /// The cross-products and their weights: those at the start, for a generalised model.
    pub(super) fn products(&self) -> (&[f64], &[f64]) {
        match &self.criterion {
            Criterion::Linear(linear) => (linear.products(), linear.weights()),
            Criterion::Laplace(laplace) => (&laplace.products, &laplace.start.weights),
        }
    }

    fn evaluate<B: Backend>(
        &self,
        factor: &mut Factor<B>,
        request: Request,
    ) -> Result<Option<Evaluation>> {
        match &self.criterion {
            Criterion::Linear(linear) => linear.evaluate(&self.design, factor, request),
            Criterion::Laplace(laplace) => laplace.evaluate(&self.design, factor, request),
        }
    }

    /// The matrix that takes the caller's parameters to the criterion's.
    fn map(&self, len: usize) -> Small {
        let (mut map, count) =
            (Small::identity(len, len), parameter_count(&self.design.layout.terms));
        if len > count {
            map.view_mut((count, count), self.design.x_root.shape())
                .tr_copy_from(&self.design.x_root);
        }
        map
    }

    fn mapped(&self, parameters: &[f64]) -> Vec<f64> {
        let given = Small::from_column_slice(parameters.len(), 1, parameters);
        (self.map(parameters.len()) * given).as_slice().into()
    }

    fn fit(&self, job: &Job, point: Evaluation, evaluations: usize) -> Result<Fit> {
        let (design, layout) = (&self.design, &self.design.layout);
        let (theta, fixed) = point.parameters.split_at(parameter_count(&layout.terms));
        let mut parameters = theta.to_vec();
        if !fixed.is_empty() {
            parameters.extend(design.coefficients(fixed));
        }
        let gradient = Small::from_column_slice(point.gradient.len(), 1, &point.gradient);
        let (coefficients, fixed_factor) = match (&self.criterion, point.fixed_factor) {
            (Criterion::Linear(linear), Some(factor)) => {
                let sums = linear.least_squares.iter().zip(&point.effects[layout.random..]);
                let sums: Vec<f64> = sums.map(|(first, rest)| first + rest).collect();
                (design.coefficients(&sums), (factor * design.x_root.transpose()).as_slice().into())
            }
            _ => Default::default(),
        };
        Ok(Fit {
            parameters,
            value: point.value,
            gradient: match gradient.is_empty() {
                true => Vec::new(),
                false => self.map(gradient.len()).tr_mul(&gradient).as_slice().into(),
            },
            hessian: Vec::new(),
            evaluations,
            spherical: job.listed(layout.place_of.iter().map(|&at| point.effects[at as usize]))?,
            determinant: point.determinant,
            penalised: point.penalised,
            coefficients,
            fixed_factor,
        })
    }

    /// The model at some parameters, or `None` if it has no criterion there.
    pub(super) fn at<B: Backend>(
        &self,
        backend: &B,
        parameters: &[f64],
        with_gradient: bool,
    ) -> Result<Option<Fit>> {
        let request = Request { parameters: &self.mapped(parameters), with_gradient, steps: None };
        let point = self.evaluate(&mut Factor::new(backend, &self.design.layout)?, request)?;
        point.map(|point| self.fit(backend.job(), point, 1)).transpose()
    }

    /// For each term, the inverse of its levels' mean cross-products.
    fn errors(&self) -> Vec<Small> {
        let (layout, products) = (&self.design.layout, self.products().0);
        let mut sums = layout.term_sums();
        for level in 0..layout.order.len() {
            let sum = sums[layout.term(level)].as_mut_slice();
            sum.iter_mut()
                .zip(layout.own_block(level, products))
                .for_each(|(to, value)| *to += value);
        }
        let inverse = |(mut sum, term): (Small, &Term)| {
            // A term's columns may be collinear, or zero.
            sum.set_diagonal(
                &sum.diagonal().map(|value| if value > 0.0 { value * (1.0 + 1e-10) } else { 1.0 }),
            );
            let inverse = inverted(&root(sum / term.levels as f64));
            inverse.tr_mul(&inverse)
        };
        sums.into_iter().zip(&layout.terms).map(inverse).collect()
    }

    /// The least criterion from `start`, or `None` if the search fails. Unless the start `is_near`,
    /// its parameters of the terms are not used.
    pub(super) fn search<B: Backend>(
        &self,
        backend: &B,
        (start, is_near): (&[f64], bool),
        wants_hessian: bool,
    ) -> Result<Option<Fit>> {
        let (job, layout, rows) = (backend.job(), &self.design.layout, self.design.rows() as f64);
        let (errors, mean_weight) = (self.errors(), total_of(self.products().1) / rows);
        // At a size of one, a term's effects matter as much to a row as its error does.
        let of_size = |size: f64| {
            let lambdas = errors.iter().zip(&layout.terms).map(|(errors, term)| {
                let of_row =
                    rows / term.levels as f64 * if self.is_linear() { 1.0 } else { mean_weight };
                root(errors * of_row) * size
            });
            parameters(&lambdas.collect::<Vec<_>>())
        };
        let has_fixed = start.len() > parameter_count(&layout.terms);
        let mut starts = vec![if is_near || has_fixed {
            (self.mapped(start), false)
        } else {
            (of_size(0.5), true)
        }];
        let is_cheap = self.seconds()[1] < CHEAP;
        if !has_fixed
            && is_cheap
            && layout.terms.iter().any(|term| term.levels < FEW_LEVELS * term.size)
        {
            starts.extend([(of_size(0.02), false), (of_size(2.0), false)]);
        }
        let fixed_error = match &self.criterion {
            Criterion::Linear(_) => 1.0,
            Criterion::Laplace(Laplace { response, start, .. }) => (total_of(&response.prior)
                / (rows * mean_weight * response.likelihood(start.deviance).1))
                .sqrt(),
        };
        let mut factor = Factor::new(backend, layout)?;
        let criterion = &mut |request: Request| self.evaluate(&mut factor, request);
        let noise = 1e-13 * rows + 1e-12;
        // That leaves an estimate about 1e-4 of its standard error away, or 3e-4 if steps are
        // costly.
        let tolerance = if self.seconds()[0] < 5.0 * CHEAP { 5e-9 } else { 1e-7 };
        let mut search = Search {
            job,
            layout,
            criterion,
            errors,
            fixed_error,
            noise,
            tolerance,
            wants_hessian,
            evaluations: 0,
        };
        let mut best: Option<State> = None;
        for (start, is_rough) in starts {
            let found = search.run(&start, is_rough)?;
            let least = best.as_ref().map_or(f64::MAX, |best| best.point.value - 1e-6);
            best = found.filter(|found| found.point.value < least).or(best);
        }
        let Some(State { point, basis, hessian, .. }) = best else { return Ok(None) };
        let units = inverted(&basis) * self.map(basis.nrows());
        let hessian = units.tr_mul(&hessian) * &units;
        let hessian = ((&hessian + hessian.transpose()) / 2.0).as_slice().into();
        Ok(Some(Fit { hessian, ..self.fit(job, point, search.evaluations)? }))
    }
}
