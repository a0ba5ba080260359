use super::{
    Column, Control, Ending, Event, Failure, Family, Formulas, Irls, Link, Next, Parent, Step,
    StepControl, Variance, Whole, open,
};
use crate::data::Source;
use crate::ops::testing::{
    Case, Plain, assert_close, case, everywhere, last, naive_fit, plain, source,
};
use crate::runtime::Preference;
use gpurs_array::{Kind, Named, Result};
use gpurs_cuda::fail_allocation;

const POISSON: Family =
    Family { link: Link::Log, lambda: 0.0, variance: Variance::Poisson, theta: 0.0 };
const ITERATIONS: usize = 3;

struct Problem {
    x: Plain,
    y: Plain,
    prior: Plain,
    offset: Plain,
}

impl Problem {
    fn new(case: &Case, n: usize) -> Self {
        let (y, prior) = (case.integers(n, 1).abs(), case.integers(n, 1).abs());
        Self { x: case.matrix(n, case.size(1..=4)), y, prior, offset: case.matrix(n, 1) }
    }

    /// The coefficients and the deviance after some iterations from a linear predictor of zero.
    fn naive(&self) -> (Plain, f64) {
        let (mut eta, mut beta) = (&self.y * 0.0, Plain::zeros(0, 0));
        for _ in 0..ITERATIONS {
            let mu = eta.map(f64::exp);
            let roots =
                Plain::from_diagonal(&self.prior.component_mul(&mu).map(f64::sqrt).column(0));
            let working = &eta - &self.offset + (&self.y - &mu).component_div(&mu);
            beta = naive_fit(&(&roots * &self.x), &(&roots * working));
            eta = &self.x * &beta + &self.offset;
        }
        let each = self.y.zip_map(&eta, |y, eta| y * (y.max(1.0).ln() - eta) - y + eta.exp());
        (beta, 2.0 * each.dot(&self.prior))
    }

    /// The same. With `given`, the family's values are computed here.
    fn iterate(
        &self,
        case: &Case,
        irls: &mut Irls,
        x: Source,
        given: bool,
    ) -> Result<(Plain, f64)> {
        let (job, zeros, mut beta) = (case.job, &self.y * 0.0, Plain::zeros(0, 0));
        let columns = [Column::Y, Column::Prior, Column::Offset, Column::Eta];
        for (column, values) in
            columns.into_iter().zip([&self.y, &self.prior, &self.offset, &zeros])
        {
            irls.set(job, column, source(values))?;
        }
        for _ in 0..ITERATIONS {
            let mu = plain(&irls.get(job, Column::Eta)?).map(f64::exp);
            let values = [source(&mu); 2];
            let formulas = if given { Formulas::Given(&values) } else { Formulas::Native(POISSON) };
            irls.step(job, Step::Evaluate, formulas)?;
            let informative = self.prior.iter().filter(|&&prior| prior > 0.0).count();
            let counts = irls.step(job, Step::Weigh, formulas)?;
            assert_eq!(counts, [informative as f64, 0.0]);
            beta = plain(&irls.solve(job, x, counts, 1e-11)?);
            irls.predict(job, x, beta.as_slice())?;
        }
        let (decomposed, _) = irls.decompose(job, x, 1e-11)?;
        assert_close(&plain(&decomposed.coefficients), &beta, 1e-9);
        Ok((beta, irls.step(job, Step::Evaluate, Formulas::Native(POISSON))?[0]))
    }

    fn check(&self, (beta, deviance): (Plain, f64)) {
        let expected = self.naive();
        assert_close(&beta, &expected.0, 1e-9);
        assert!((deviance / expected.1 - 1.0).abs() < 1e-9);
    }
}

#[test]
fn iterations_are_newtons_wherever_the_rows_are_kept() {
    let tiled = everywhere(40, 8000, |case| {
        let problem = Problem::new(case, case.size(30..=150));
        let mut irls = open(case.job, source(&problem.x), None, case.flag()).unwrap();
        problem.check(problem.iterate(case, &mut irls, source(&problem.x), case.flag()).unwrap());
    });
    assert!((10..40).contains(&tiled), "{tiled}");
}

#[test]
fn fits_take_their_columns_from_a_parent_that_stays_on_the_device() {
    everywhere(30, 8000, |case| {
        let mut problem = Problem::new(case, case.size(30..=150));
        let (whole, mut copy) = (case.matrix(problem.y.nrows(), 5), None);
        for columns in [&[4, 0, 2][..], &[1], &[0, 1, 2, 3, 4]] {
            problem.x =
                whole.select_columns(&columns.iter().map(|&col| col as usize).collect::<Vec<_>>());
            // Once it is there, the host's values are not read again.
            let stale = &whole * f64::from(copy.is_none());
            let (x, parent) =
                (source(&problem.x), Parent { x: source(&stale), columns, copy: &mut copy });
            let mut irls = open(case.job, x, Some(parent), false).unwrap();
            problem.check(problem.iterate(case, &mut irls, x, false).unwrap());
        }
        assert!(copy.is_some() || !last().on_gpu || case.job.settings.memory == 8000);
    });
}

#[test]
fn a_failure_in_any_step_restarts_the_fit_on_the_cpu() {
    let restarts = (1..200).filter(|&nth| {
        case(Preference::Auto, 1 << 16, 0, |case| {
            let (problem, fault) = (Problem::new(case, 40), nth % 2 == 0);
            let kept = case.on_device(&problem.x);
            let x = source(&problem.x).preferring(Some(&kept));
            fail_allocation(nth, fault);
            let mut irls = open(case.job, x, None, false).unwrap();
            let first = problem.iterate(case, &mut irls, x, false);
            let has_failed = fail_allocation(0, false) == 0;
            assert_eq!(last().on_gpu, !has_failed);
            let Err(error) = first else {
                problem.check(first.unwrap());
                return false;
            };
            assert_eq!((error.kind, error.message.is_empty()), (Kind::Restart, !fault));
            problem.check(problem.iterate(case, &mut irls, x, false).unwrap());
            true
        })
    });
    assert!((10..190).contains(&restarts.count()));
}

#[test]
fn a_whole_fit_outlives_a_failure_in_any_step_and_only_a_fault_warns() {
    let control = Control { epsilon: 0.0, most_iterations: ITERATIONS, trace: false };
    for nth in 1..200 {
        case(Preference::Auto, 1 << 16, 0, |case| {
            let (problem, fault) = (Problem::new(case, 40), nth % 2 == 0);
            let (kept, zeros) = (case.on_device(&problem.x), &problem.y * 0.0);
            let x = source(&problem.x).preferring(Some(&kept));
            let columns = &[
                (Column::Y, source(&problem.y)),
                (Column::Prior, source(&problem.prior)),
                (Column::Offset, source(&problem.offset)),
                (Column::Eta, source(&zeros)),
            ];
            let ending = Ending::Decomposition;
            let whole = Whole { x, columns, start: None, family: POISSON, control, ending };
            fail_allocation(nth, fault);
            let (step_control, fitted) =
                whole.fit(case.job, &mut open(case.job, x, None, false).unwrap());
            let has_failed = fail_allocation(0, false) == 0;
            let found = (last().on_gpu, case.job.take_warning().is_some());
            assert_eq!(found, (!has_failed, has_failed && fault));
            let (solution, _) = fitted.unwrap().decomposition.unwrap();
            problem.check((plain(&solution.coefficients), step_control.deviance));
        });
    }
}

#[test]
fn each_link_undoes_its_mean() {
    for &link in Link::ALL {
        let family = Family { link, lambda: 0.4, ..POISSON };
        for mu in [1e-9, 0.001, 0.25, 0.5, 0.75, 0.999] {
            let found = family.mean(family.predictor(mu));
            assert!((found / mu - 1.0).abs() < 1e-7, "{link:?} {mu} {found}");
        }
    }
    let probit = Family { link: Link::Probit, ..POISSON };
    assert!((probit.predictor(0.975) - 1.959_963_984_540_054).abs() < 1e-15);
    assert_eq!([0.0, 1.0].map(|mu| probit.predictor(mu)), [-f64::INFINITY, f64::INFINITY]);
    assert!(probit.predictor(1.5).is_nan());
}

#[test]
fn a_step_is_halved_for_each_fault_in_turn_and_not_without_end() {
    let control = Control { epsilon: 1e-8, most_iterations: 2, trace: false };
    let stepped = |start: Option<&[f64]>| {
        let mut step_control = StepControl::new(control, start);
        assert_eq!(step_control.evaluated(5.0, true), Ok(Next::Solve));
        step_control.solved(&[8.0, f64::NAN]);
        step_control
    };
    assert_eq!(stepped(None).evaluated(1.0, false), Err(Failure::FirstStep));

    let mut step_control = stepped(Some(&[0.0, 8.0]));
    let found =
        [f64::NAN, f64::INFINITY, 4.0].map(|deviance| step_control.evaluated(deviance, false));
    assert_eq!(found, [Ok(Next::Evaluate); 3]);
    assert_eq!(step_control.point, Some(vec![1.0, 7.0]));
    assert_eq!(step_control.evaluated(5.0, true), Ok(Next::Stop));
    assert!(
        step_control.converged
            && step_control.boundary
            && step_control.coefficients().last().unwrap().is_nan()
    );
    let events: Vec<Event> = step_control.events.iter().map(|event| event.0).collect();
    assert_eq!(events, [Event::Diverged, Event::OutOfBounds]);

    let mut step_control = stepped(Some(&[0.0, 0.0]));
    assert_eq!([(); 3].map(|()| step_control.evaluated(1.0, false))[2], Err(Failure::Halvings(2)));
}
