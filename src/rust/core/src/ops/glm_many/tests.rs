use super::{Detail, Fits, Preparation, Problem, Role, Start, fit};
use crate::data::Source;
use crate::ops::glm::{self, Column, Control, Family, Link, StepControl, Variance};
use crate::ops::testing::{Case, Plain, assert_close, case, naive_solve, plain, source};
use crate::runtime::Preference;
use gpurs_array::{Named, Owner};

const CONTROL: Control = Control { epsilon: 1e-8, most_iterations: 25, trace: false };

/// The design has an intercept, a column far from zero, and one that those two span.
struct Study {
    x: Plain,
    y: Plain,
    prior: Plain,
    offset: Plain,
    values: Plain,
    role: Role,
    family: Family,
}

impl Study {
    fn new(case: &Case) -> Self {
        let n = case.size(40..=600);
        let mut x = case.matrix(n, case.size(3..=7));
        x.column_mut(0).fill(1.0);
        x.column_mut(1).add_scalar_mut(1000.0);
        x.set_column(2, &x.column(1).add_scalar(-4.0));
        let mut values = case.integers(n, case.size(1..=40)).abs();
        values[case.size(0..=n - 1)] = f64::NAN;
        let (link, variance) = if case.flag() {
            (Link::Log, Variance::Poisson)
        } else {
            (Link::Identity, Variance::Constant)
        };
        Self {
            x,
            y: case.integers(n, 1).abs(),
            prior: case.integers(n, 1).abs(),
            offset: case.matrix(n, 1) / 10.0,
            values,
            role: Role::ALL[case.size(0..=2)],
            family: Family { link, lambda: 0.0, variance, theta: 0.0 },
        }
    }

    fn together(&self, case: &Case, values: Source) -> Fits {
        let problem = Problem {
            x: source(&self.x),
            has_intercept: true,
            values,
            rows: None,
            role: self.role,
            y: self.y.as_slice(),
            prior: self.prior.as_slice(),
            offset: self.offset.as_slice(),
            start: Start::Family,
            family: self.family,
            preparation: Preparation::Poisson,
            dispersion: None,
            control: CONTROL,
        };
        fit(case.job, &problem).unwrap()
    }

    /// The coefficients, their errors, and the deviance and iterations, by one fit's own QR.
    fn alone(&self, case: &Case, col: usize) -> [Plain; 3] {
        let rows: Vec<usize> =
            (0..self.x.nrows()).filter(|&row| !self.values[(row, col)].is_nan()).collect();
        let [mut x, mut y, mut prior, offset] =
            [&self.x, &self.y, &self.prior, &self.offset].map(|whole| whole.select_rows(&rows));
        let own = self.values.columns(col, 1).select_rows(&rows);
        match self.role {
            Role::Response => y = own,
            Role::Weights => prior.component_mul_assign(&own),
            Role::Predictor => {
                x = x.insert_column(self.x.ncols(), 0.0);
                x.set_column(self.x.ncols(), &own.column(0));
            }
        }
        let (job, eta) = (case.job, y.map(|y| self.family.predictor(y + 0.1)));
        let mut irls = glm::open(job, source(&x), None, false).unwrap();
        let columns = [Column::Y, Column::Prior, Column::Offset, Column::Eta];
        for (column, values) in columns.into_iter().zip([&y, &prior, &offset, &eta]) {
            irls.set(job, column, source(values)).unwrap();
        }
        let mut step_control = StepControl::new(CONTROL, None);
        irls.follow(job, source(&x), self.family, &mut step_control).unwrap();

        let factors = irls.decompose(job, source(&x), CONTROL.tolerance()).unwrap().0.factors;
        let (rank, mut get) = (factors.rank, |column| plain(&irls.get(job, column).unwrap()));
        let pearson = get(Column::RootWeight).component_mul(&get(Column::Residual)).map(|v| v * v);
        let df = prior.iter().filter(|&&prior| prior > 0.0).count() - rank;
        let r = factors.top.view().part(0..rank, 0..rank).matrix().upper_triangle();
        let inverse = naive_solve(&r, &Plain::identity(rank, rank));
        let mut errors = Plain::repeat(x.ncols(), 1, f64::NAN);
        for (row, &place) in inverse.row_iter().zip(&factors.pivot) {
            errors[place as usize] = (row.dot(&row) * pearson.sum() / df as f64).sqrt();
        }
        let ending =
            Plain::from_vec(2, 1, vec![step_control.deviance, step_control.iteration as f64]);
        [Plain::from_iterator(x.ncols(), 1, step_control.coefficients()), errors, ending]
    }
}

#[test]
fn each_fit_is_the_one_that_it_would_be_alone() {
    for seed in 0..24 {
        case(Preference::Cpu, 1 << 24, seed, |case| {
            let study = Study::new(case);
            let fits = study.together(case, source(&study.values));
            for col in [0, study.values.ncols() - 1] {
                let [coefficients, errors, ending] = study.alone(case, col);
                let found = [Detail::Deviance, Detail::Iterations]
                    .map(|detail| fits.details[(col, detail as usize)]);
                assert_close(
                    &plain(&fits.coefficients).columns(col, 1).into(),
                    &coefficients,
                    1e-9,
                );
                assert_close(&plain(&fits.errors).columns(col, 1).into(), &errors, 1e-9);
                assert_close(&Plain::from_column_slice(2, 1, &found), &ending, 1e-10);
            }
        });
    }
}

#[test]
fn the_size_of_a_batch_changes_no_bit_and_a_resident_matrix_is_never_fetched_whole() {
    for seed in 0..8 {
        let (study, whole) = case(Preference::Cpu, 1 << 24, seed, |case| {
            let study = Study::new(case);
            let fits = study.together(case, source(&study.values));
            (study, [fits.coefficients, fits.errors].map(|part| plain(&part)))
        });
        let job_bytes = 1 + 3000 * seed as usize;
        case(Preference::Cpu, 1 << 24, seed, |roomy| {
            let kept = roomy.on_device(&study.values);
            case(Preference::Cpu, job_bytes, seed, |case| {
                let fits = study.together(case, source(&study.values).preferring(Some(&kept)));
                assert_close(&plain(&fits.coefficients), &whole[0], 0.0);
                assert_close(&plain(&fits.errors), &whole[1], 0.0);
            });
            assert!(kept.downloaded().is_none());
        });
    }
}
