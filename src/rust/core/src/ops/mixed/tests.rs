use super::terms::{inverted, lambdas, parameter_count, root};
use super::{Likelihood, Model, Problem, Random, Term, covariances, evaluate, search};
use crate::ops::glm::{Family, Link, Variance};
use crate::ops::testing::{Case, Plain, assert_close, everywhere, naive_solve, on_cpu, source};
use std::f64::consts::TAU;

struct Data {
    terms: Vec<Term>,
    z: Plain,
    x: Plain,
    y: Vec<f64>,
    weights: Vec<f64>,
    offset: Vec<f64>,
}

impl Data {
    /// Each term has a level at random in each row, or the one that goes with the first term's.
    fn new(case: &Case, rows: usize, levels: &[(usize, bool)]) -> Self {
        let term = |&(levels, _): &(usize, bool)| Term { size: case.size(1..=3), levels };
        let terms: Vec<Term> = levels.iter().map(term).collect();
        let mut z = Plain::zeros(rows, terms.iter().map(|term| term.size * term.levels).sum());
        for row in 0..rows {
            let (first, mut start) = (case.uniform(), 0);
            for (term, &(_, is_nested)) in terms.iter().zip(levels) {
                let level =
                    (if is_nested { first } else { case.uniform() } * term.levels as f64) as usize;
                for effect in 0..term.size {
                    let value = if effect == 0 { 1.0 } else { case.integers(1, 1)[0] / 4.0 };
                    z[(row, start + level * term.size + effect)] = value;
                }
                start += term.size * term.levels;
            }
        }
        let x = case.matrix(rows, case.size(0..=3));
        let y =
            (&z * case.matrix(z.ncols(), 1) + case.matrix(rows, 1)).map(|sum| (sum / 4.0).exp());
        let weights = (0..rows).map(|_| 0.5 + case.uniform()).collect();
        let offset = (0..rows).map(|_| 1.0 + case.uniform() / 8.0).collect();
        Self { terms, z, x, y: y.as_slice().into(), weights, offset }
    }

    fn random(case: &Case) -> Self {
        let shapes: [&[_]; 6] = [
            &[(20, true), (6, false)],
            &[(12, true)],
            &[(24, true), (6, true), (2, true)],
            &[(30, true), (14, false)],
            &[(40, true), (40, true), (25, false), (3, false)],
            &[(12, true), (12, false)],
        ];
        Self::new(case, case.size(60..=200), shapes[case.size(0..=5)])
    }

    fn model(&self, case: &Case, likelihood: Likelihood) -> Model {
        let (mut starts, mut effects, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in self.z.row_iter() {
            for (&value, effect) in row.iter().zip(0..).filter(|entry| *entry.0 != 0.0) {
                effects.push(effect);
                values.push(value);
            }
            starts.push(values.len() as i32);
        }
        let random =
            Random { terms: &self.terms, starts: &starts, effects: &effects, values: &values };
        let (y, weights, offset) = (&self.y, &self.weights, &self.offset);
        let problem = Problem { random, x: source(&self.x), y, weights, offset, likelihood };
        Model::new(case.job, &problem).unwrap().unwrap()
    }

    fn linear(&self, is_reml: bool) -> Likelihood<'static> {
        Likelihood::Linear { reml: if is_reml { self.x.ncols() } else { 0 } }
    }

    fn lambda(&self, theta: &[f64]) -> Plain {
        let (mut all, mut start) = (Plain::zeros(self.z.ncols(), self.z.ncols()), 0);
        for (term, lambda) in self.terms.iter().zip(lambdas(&self.terms, theta)) {
            for _ in 0..term.levels {
                all.view_mut((start, start), lambda.shape()).copy_from(&lambda);
                start += term.size;
            }
        }
        all
    }

    /// The criterion and the coefficients, from the covariance of the rows.
    fn marginal(&self, theta: &[f64], is_reml: bool) -> (f64, Plain) {
        let (rows, scaled) = (self.y.len(), &self.z * self.lambda(theta));
        let errors = Plain::from_fn(rows, rows, |i, j| f64::from(i == j) / self.weights[i]);
        let lower = root(&scaled * scaled.transpose() + errors);
        let y = inverted(&lower) * Plain::from_fn(rows, 1, |row, _| self.y[row] - self.offset[row]);
        let x = inverted(&lower) * &self.x;
        let coefficients = naive_solve(&x.tr_mul(&x), &x.tr_mul(&y));
        let residuals = y - &x * &coefficients;
        let determinant = |lower: &Plain| 2.0 * lower.diagonal().map(f64::ln).sum();
        let freedom = (rows - if is_reml { x.ncols() } else { 0 }) as f64;
        let of_fixed = if is_reml { determinant(&root(x.tr_mul(&x))) } else { 0.0 };
        let fit = freedom * (1.0 + (TAU * residuals.dot(&residuals) / freedom).ln());
        (determinant(&lower) + of_fixed + fit, coefficients)
    }
}

fn column(values: &[f64]) -> Plain {
    Plain::from_column_slice(values.len(), 1, values)
}

fn differences(at: &[f64], value: impl Fn(&[f64]) -> f64) -> Plain {
    Plain::from_fn(at.len(), 1, |moved, _| {
        let beside = |step: f64| {
            let mut near = at.to_vec();
            near[moved] += step;
            value(&near)
        };
        (beside(1e-6) - beside(-1e-6)) / 2e-6
    })
}

#[test]
fn the_linear_criterion_and_covariances_are_those_of_the_marginal_model() {
    let full = std::cell::Cell::new(0);
    everywhere(8, 1 << 24, |case| {
        let (data, is_reml) = (Data::random(case), case.flag());
        let model = data.model(case, data.linear(is_reml));
        full.set(full.get() + model.design.layout.full_columns.len());
        let theta = case.integers(parameter_count(&data.terms), 1) / 3.0;
        let found = evaluate(case.job, &model, theta.as_slice(), case.flag()).unwrap().unwrap();
        let (value, coefficients) = data.marginal(theta.as_slice(), is_reml);
        assert!((found.value - value).abs() < 1e-9, "{} is not {value}", found.value);
        assert_close(&column(&found.coefficients), &coefficients, 1e-10);

        let (lambda, count) = (data.lambda(theta.as_slice()), data.z.ncols());
        let scaled = Plain::from_diagonal(&column(&data.weights).column(0).map(f64::sqrt))
            * &data.z
            * &lambda;
        let half = inverted(&root(scaled.tr_mul(&scaled) + Plain::identity(count, count)))
            * lambda.transpose();
        let (all, mut blocks, mut start) = (half.tr_mul(&half), Vec::new(), 0);
        for size in data.terms.iter().flat_map(|term| std::iter::repeat_n(term.size, term.levels)) {
            blocks.extend(all.view((start, start), (size, size)).iter().copied());
            start += size;
        }
        let found = covariances(case.job, &model, theta.as_slice()).unwrap().unwrap();
        assert_close(&column(&found), &column(&blocks), 1e-10);
    });
    assert!(full.get() > 0);
}

#[test]
fn each_gradient_is_that_of_its_criterion() {
    let families = [
        (Link::Log, Variance::Poisson),
        (Link::Log, Variance::Gamma),
        (Link::Sqrt, Variance::NegativeBinomial),
        (Link::Log, Variance::Constant),
        (Link::Log, Variance::InverseGaussian),
        (Link::Logit, Variance::Binomial),
        (Link::Probit, Variance::Binomial),
        (Link::Cloglog, Variance::Binomial),
        (Link::Cauchit, Variance::Binomial),
    ];
    on_cpu(24, |case| {
        let (mut data, solves_fixed) = (Data::random(case), case.flag());
        let (mut len, start) = (parameter_count(&data.terms), vec![-0.5; data.y.len()]);
        let likelihood = match families.get(case.size(0..=families.len() + 2)) {
            Some(&(link, variance)) => {
                if variance == Variance::Binomial {
                    data.y.iter_mut().for_each(|y| *y /= 1.0 + *y);
                }
                len += if solves_fixed { 0 } else { data.x.ncols() };
                let family = Family { link, lambda: 0.0, variance, theta: 2.0 };
                Likelihood::Laplace {
                    family,
                    start: &start,
                    tolerance: 1e-3,
                    most_steps: 50,
                    solves_fixed,
                }
            }
            None => data.linear(case.flag()),
        };
        let (model, at) = (data.model(case, likelihood), case.matrix(len, 1) / 4.0);
        let fit = |at: &[f64], with_gradient| {
            evaluate(case.job, &model, at, with_gradient).unwrap().unwrap()
        };
        let expected = differences(at.as_slice(), |at| fit(at, false).value);
        assert_close(&column(&fit(at.as_slice(), true).gradient), &expected, 1e-6);
    });
}

#[test]
fn the_search_ends_at_a_minimum_with_its_hessian() {
    everywhere(2, 1 << 24, |case| {
        let data = Data::new(case, 120, &[(15, true), (12, false)]);
        let model = data.model(case, data.linear(case.flag()));
        let start = vec![0.0; parameter_count(&data.terms)];
        let found = search(case.job, &model, (&start, case.flag()), true).unwrap().unwrap();
        let fit = |at: &[f64], with_gradient| {
            evaluate(case.job, &model, at, with_gradient).unwrap().unwrap()
        };
        assert_close(
            &column(&found.spherical),
            &column(&fit(&found.parameters, false).spherical),
            1e-9,
        );
        for _ in 0..10 {
            let near = column(&found.parameters) + case.matrix(start.len(), 1) / 100.0;
            assert!(fit(near.as_slice(), false).value > found.value);
        }
        let first = differences(&found.parameters, |at| fit(at, true).gradient[0]);
        assert_close(&column(&found.hessian[..start.len()]), &first, 1e-3);
    });
}

#[test]
fn only_crossed_factors_form_a_dense_block() {
    on_cpu(2, |case| {
        let dense = |levels: &[(usize, bool)]| {
            let data = Data::new(case, 900, levels);
            let model = data.model(case, data.linear(true));
            model.design.layout.dense_levels().len() - data.x.ncols()
        };
        assert_eq!(dense(&[(300, true)]), 0);
        assert_eq!(dense(&[(300, true), (300, true), (60, true), (3, true)]), 0);
        assert!((10..=20).contains(&dense(&[(300, true), (20, false)])));
    });
}
