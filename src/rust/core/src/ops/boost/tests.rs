use super::cpu::Host;
use super::rounds::{BATCH_SUMS, boost};
use super::{Binning, Layout, Predictor, Problem, Sample, Settings, TRIAL, Table, encode, predict};
use crate::data::Values;
use crate::data::spill::{Column, Home, Piece};
use crate::ops::testing::{Case, on_cpu};

/// Values with ties, gaps and outliers, in shares that differ from case to case.
fn column(case: &Case, rows: usize) -> Vec<f64> {
    let (steps, [gaps, zeros, rare]) =
        (2f64.powi(case.size(0..=12) as i32), [(); 3].map(|()| case.uniform().powi(3)));
    let value = |_| match [case.uniform(), case.uniform(), case.uniform()] {
        [share, ..] if share < gaps => f64::NAN,
        [_, share, _] if share < zeros => 0.0,
        [.., share] if share < rare / 20.0 => (1e4 * (case.uniform() - 0.5)).round(),
        _ => (steps * case.uniform()).round(),
    };
    (0..rows).map(value).collect()
}

/// The least value of each bin but the first, with each row written out as often as its weight.
fn naive_cuts(values: &[f64], weights: &[f64], bins: usize) -> Vec<f64> {
    let repeated = |(&value, &weight): (&f64, &f64)| std::iter::repeat_n(value, weight as usize);
    let mut all: Vec<f64> = values.iter().zip(weights).flat_map(repeated).collect();
    all.retain(|value| !value.is_nan());
    all.sort_by(f64::total_cmp);
    let mut leasts = all.clone();
    leasts.dedup();
    if leasts.len() > bins {
        leasts = (0..bins).map(|bin| all[bin * all.len() / bins]).collect();
        leasts.dedup();
    }
    leasts.into_iter().skip(1).collect()
}

#[test]
fn cuts_are_the_weighted_quantiles_however_they_are_found() {
    on_cpu(300, |case| {
        let (rows, bins) = (case.size(1..=3000), case.size(2..=40));
        let (values, is_weighted) = (column(case, rows), case.flag());
        let weight = |_| if is_weighted { 2f64.powi(case.size(0..=3) as i32) } else { 1.0 };
        let weights: Vec<f64> = (0..rows).map(weight).collect();
        let step = case.size(1..=rows);
        let mut binning = Binning::new(rows, if is_weighted { &weights } else { &[] }, bins);
        for most_sorted in [0, rows] {
            binning.most_sorted = most_sorted;
            let (cuts, has_missing) =
                binning.cuts(case.job, &[Column::new(pieces(&values, step))]).unwrap().remove(0);
            let rounded: Vec<f64> = cuts.iter().map(|&cut| f64::from(cut as f32)).collect();
            assert_eq!(rounded, naive_cuts(&values, &weights, bins));
            assert!(cuts.iter().all(|&cut| (cut.next_down() as f32) < cut as f32));
            assert_eq!(has_missing, values.iter().any(|value| value.is_nan()));
        }
    });
}

#[test]
fn codes_take_one_byte_where_that_suffices() {
    let predictor = |(bins, has_missing)| Predictor { bins, has_missing, is_factor: false };
    let layout =
        Layout::new([(256, false), (256, true), (255, true), (9000, false)].map(predictor).into());
    assert_eq!((layout.places, layout.width), (vec![4, 0, 5, 2], 8));
}

#[test]
fn small_batches_of_nodes_grow_the_same_trees() {
    on_cpu(12, |case| {
        let (job, rows) = (case.job, case.size(50..=600));
        let columns: Vec<Vec<f64>> = (0..case.size(1..=7)).map(|_| column(case, rows)).collect();
        let columns: Vec<_> = columns.iter().map(|values| Values::Real(values).into()).collect();
        let cuts = Binning::new(rows, &[], case.size(2..=400)).cuts(job, &columns).unwrap();
        let predictor = |(cuts, has_missing): &(Vec<f64>, bool)| Predictor {
            bins: cuts.len() + 1,
            has_missing: *has_missing,
            is_factor: case.flag(),
        };
        let layout = &Layout::new(cuts.iter().map(predictor).collect());
        let mut bytes = vec![0; rows * layout.width];
        let columns: Vec<_> =
            columns.iter().zip(&cuts).map(|(values, cuts)| (values, &cuts.0[..])).collect();
        encode(job, layout, &columns, &mut bytes).unwrap();
        let y = case.matrix(rows, 1);
        let training = Sample {
            table: Table { layout, bytes: &bytes },
            y: y.as_slice(),
            weights: &[],
            offset: &[],
        };
        let settings = Settings { max_depth: 12, rounds: 2, ..TRIAL };
        let problem = Problem { training, validation: None, settings, keeps_rows: true };
        let [whole, parts] =
            [BATCH_SUMS, 1].map(|sums| boost(job, &Host(job), &problem, sums).unwrap());
        let again = predict(job, training, parts.intercept, &parts.trees).unwrap();
        assert_eq!(whole.linear_predictors.unwrap().values(), again.values());
        assert_eq!(parts.linear_predictors.unwrap().values(), again.values());
    });
}

fn pieces(values: &[f64], step: usize) -> Vec<Piece<'_>> {
    let piece = |places| Piece { home: Home::Memory(Values::Real(values)), places, codes: None };
    gpurs_array::ranges(values.len(), step).map(piece).collect()
}
