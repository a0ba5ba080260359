use super::*;
use crate::ops::testing::{Case, Plain, assert_close, everywhere, on_cpu, plain, source};

struct Rows {
    starts: Option<Vec<f64>>,
    stops: Vec<f64>,
    events: Vec<f64>,
    strata: Vec<i32>,
    weights: Vec<f64>,
}

impl Rows {
    fn drawn(case: &Case, n: usize) -> Self {
        let (times, strata) = ([4, 30, 1000][case.size(0..=2)], case.size(1..=4));
        let stops: Vec<f64> = (0..n).map(|_| case.size(1..=times) as f64).collect();
        let before = |stop: &f64| (stop * case.uniform()).floor();
        Self {
            starts: case.flag().then(|| stops.iter().map(before).collect()),
            events: (0..n).map(|row| f64::from(row == 0 || case.uniform() < 0.7)).collect(),
            strata: (0..n).map(|_| case.size(1..=strata) as i32).collect(),
            weights: (0..n).map(|_| 0.5 + case.uniform()).collect(),
            stops,
        }
    }

    fn cohort(&self) -> Cohort<'_> {
        Cohort {
            starts: self.starts.as_deref(),
            stops: &self.stops,
            events: &self.events,
            strata: Some(&self.strata),
            weights: Some(&self.weights),
        }
    }

    /// The rows at risk when `death` dies, each with whether it dies then too.
    fn at_risk(&self, death: usize) -> Vec<(usize, bool)> {
        let time = self.stops[death];
        let rows = (0..self.stops.len()).filter(|&row| {
            let has_entered = self.starts.as_ref().is_none_or(|starts| starts[row] < time);
            self.strata[row] == self.strata[death] && has_entered && self.stops[row] >= time
        });
        rows.map(|row| (row, self.stops[row] == time && self.events[row] == 1.0)).collect()
    }

    fn deaths(&self) -> impl Iterator<Item = usize> {
        (0..self.stops.len()).filter(|&row| self.events[row] == 1.0)
    }

    /// The log-likelihood, score and information, with a term for each death.
    fn naive(&self, x: &Plain, eta: &[f64], ties: Ties) -> (f64, Plain, Plain) {
        let p = x.ncols();
        let (mut loglik, mut score, mut information) =
            (0.0, Plain::zeros(1, p), Plain::zeros(p, p));
        for death in self.deaths() {
            let set = self.at_risk(death);
            let tied: Vec<usize> = set.iter().filter(|of| of.1).map(|of| of.0).collect();
            let weight = tied.iter().map(|&row| self.weights[row]).sum::<f64>() / tied.len() as f64;
            let place = tied.iter().filter(|&&row| row <= death).count() as f64;
            let fraction = if ties == Ties::Efron { place / tied.len() as f64 } else { 1.0 };
            let shift = set.iter().map(|of| eta[of.0]).fold(f64::MIN, f64::max);
            let risk = |&(row, dies): &(usize, bool)| {
                self.weights[row] * (eta[row] - shift).exp() * if dies { fraction } else { 1.0 }
            };
            let total: f64 = set.iter().map(risk).sum();
            let mean =
                set.iter().fold(Plain::zeros(1, p), |sum, of| sum + x.rows(of.0, 1) * risk(of));
            let mean = mean / total;
            loglik += self.weights[death] * (eta[death] - shift) - weight * total.ln();
            score += x.rows(death, 1) * self.weights[death] - &mean * weight;
            for of in &set {
                let deviation = x.rows(of.0, 1) - &mean;
                information += deviation.tr_mul(&deviation) * (weight * risk(of) / total);
            }
        }
        (loglik, score, information)
    }
}

fn row_of(values: &[f64]) -> Plain {
    Plain::from_row_slice(1, values.len(), values)
}

#[test]
fn the_derivatives_are_the_naive_ones_however_far_apart_the_predictors() {
    let tiled = everywhere(30, 3000, |case| {
        let (n, p) = (case.size(2..=90), case.size(1..=6));
        let (rows, x) = (Rows::drawn(case, n), case.matrix(n, p));
        let ties = if case.flag() { Ties::Efron } else { Ties::Breslow };
        let eta = case.matrix(n, 1) * [1.0, 60.0, 3000.0][case.size(0..=2)];
        let model = Model::new(case.job, rows.cohort(), ties, (source(&x), &[])).unwrap().unwrap();
        let predictors = model.timeline.in_order(case.job, eta.as_slice()).unwrap();
        let hazard = model.hazard(case.job, &predictors).unwrap().unwrap();
        let (score, information) = trend(case.job, &model, &hazard, &vec![-2.0; n]).unwrap();
        let (loglik, naive_score, naive_information) = rows.naive(&x, eta.as_slice(), ties);
        assert_close(&row_of(&[hazard.loglik()]), &row_of(&[loglik]), 1e-12);
        let factors = row_of(&[1.0, -2.0]);
        assert_close(&row_of(&score), &factors.kronecker(&naive_score), 1e-11);
        let expected = factors.tr_mul(&factors).kronecker(&naive_information);
        assert_close(&plain(&information), &expected, 1e-11);
        let summed = scores(case.job, &model, &hazard, (Some(&vec![1; n]), true)).unwrap();
        assert_close(&plain(&summed), &naive_score, 1e-11);
    });
    assert!(tiled > 0);
}

#[test]
fn a_fit_ends_where_the_naive_score_is_zero_and_leaves_out_an_aliased_column() {
    everywhere(10, 3000, |case| {
        let (rows, mut x) = (Rows::drawn(case, 150), case.matrix(150, 4));
        x.set_column(2, &(x.column(0) - 2.0 * x.column(1)));
        let model = Model::new(case.job, rows.cohort(), Ties::Efron, (source(&x), &[]));
        let control =
            Control { most_iterations: 20, epsilon: 1e-13, tolerance: 1e-11, is_strict: false };
        let fit = fit(case.job, &model.unwrap().unwrap(), (&[0.0; 4], None), control);
        let fit = fit.unwrap().unwrap();
        let eta = &x * row_of(&fit.coefficients).transpose();
        let (_, score, information) = rows.naive(&x, eta.as_slice(), Ties::Efron);
        assert_close(&score, &Plain::zeros(1, 4), 1e-8);
        assert_eq!((fit.coefficients[2], fit.variance.column(2)), (0.0, &[0.0; 4][..]));
        assert_close(&(&information * plain(&fit.variance) * &information), &information, 1e-9);
    });
}

#[test]
fn the_concordance_is_that_of_all_pairs() {
    on_cpu(60, |case| {
        let n = case.size(20..=200);
        let rows = Rows::drawn(case, n);
        let x = if case.flag() { case.integers(n, 1) } else { case.matrix(n, 1) };
        let (mut counts, mut pairs) = ([0.0; 5], vec![[0.0; 2]; n]);
        for death in rows.deaths() {
            for (row, dies) in rows.at_risk(death).into_iter().filter(|of| of.0 != death) {
                let weight = rows.weights[death] * rows.weights[row];
                let sign = f64::from(x[row] > x[death]) - f64::from(x[row] < x[death]);
                if dies {
                    counts[3 + usize::from(sign == 0.0)] += weight / 2.0;
                    continue;
                }
                counts[[1, 2, 0][(sign + 1.0) as usize]] += weight;
                for of in [row, death] {
                    pairs[of] = [pairs[of][0] + weight * sign, pairs[of][1] + weight];
                }
            }
        }
        let timeline = Timeline::new(case.job, rows.cohort()).unwrap();
        let (found, changes) = concordance(case.job, &timeline, x.as_slice()).unwrap();
        let found = Plain::from_fn(1, 5, |_, k| found.iter().map(|of| of[k]).sum());
        assert_close(&found, &row_of(&counts), 1e-12);
        let all: f64 = counts[..3].iter().sum();
        let change =
            |[net, count]: [f64; 2]| (net - (counts[0] - counts[1]) / all * count) / all / 2.0;
        assert_close(&plain(&changes), &Plain::from_fn(n, 1, |row, _| change(pairs[row])), 1e-12);
    });
}
