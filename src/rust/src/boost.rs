//! Entry points for boosted trees. R counts predictors, levels and a tree's nodes from one.

use crate::boundary::call;
use crate::convert::{integers, items, named, reals, record};
use crate::spill::Pieces;
use crate::step_control::field;
use crate::vectors::{copy_integers, copy_reals, raw_vector, vector};
use extendr_api::prelude::*;
use gpurs_core::Result;
use gpurs_core::ops::boost::{
    self, Binning, Branch, Layout, Node, Penalties, Predictor, Problem, Rule, Sample, Settings,
    Table,
};
use gpurs_core::runtime::Job;

/// The `cuts` of each column, and whether it `has_missing` values.
#[extendr]
fn native_boost_cuts(columns: Robj, weights: Robj, most_bins: usize) -> Robj {
    call(|job| {
        let columns: Vec<Pieces> = items(&columns).into_iter().map(Pieces::new).collect();
        let columns: Vec<_> = columns.iter().map(Pieces::column).collect();
        let binning = Binning::new(columns[0].rows(), reals(&weights), most_bins);
        let found = binning.cuts(job, &columns)?;
        let cuts = found.iter().map(|(cuts, _)| copy_reals(job, cuts.iter().copied()));
        Ok(record([
            ("cuts", List::from_values(cuts.collect::<Result<Vec<_>>>()?).into()),
            ("has_missing", copy_integers(job, found.iter().map(|one| one.1.into()))?),
        ]))
    })
}

/// The cuts of what `new_bins()` gives, and its layout.
fn layout(bins: &List) -> (Vec<Robj>, Layout) {
    let [cuts, has_missing, is_factor] =
        ["cuts", "has_missing", "is_factor"].map(|name| field(bins, name));
    let cuts = items(&cuts);
    let flags = integers(&has_missing).iter().zip(integers(&is_factor));
    let predictor = |(cuts, (&has_missing, &is_factor)): (&Robj, (&i32, &i32))| Predictor {
        bins: cuts.len() + 1,
        has_missing: has_missing != 0,
        is_factor: is_factor != 0,
    };
    let layout = Layout::new(cuts.iter().zip(flags).map(predictor).collect());
    (cuts, layout)
}

/// The table of some columns' codes.
#[extendr]
fn native_boost_table(columns: Robj, bins: List) -> Robj {
    call(|job| {
        let (cuts, layout) = layout(&bins);
        let columns: Vec<Pieces> = items(&columns).into_iter().map(Pieces::new).collect();
        let columns: Vec<_> = columns.iter().map(Pieces::column).collect();
        let len = columns[0].rows() * layout.width;
        let columns: Vec<_> = columns.iter().zip(cuts.iter().map(reals)).collect();
        raw_vector(job, len, |table| boost::encode(job, &layout, &columns, table))
    })
}

/// A list of a `table`, its `bins`, and the rows' `y`, `weights` and `offset`.
struct Held {
    layout: Layout,
    vectors: [Robj; 4],
}

impl Held {
    fn new(sample: &Robj) -> Self {
        let sample = sample.as_list().expect("a list");
        let (_, layout) = layout(&field(&sample, "bins").as_list().expect("a list"));
        Self {
            layout,
            vectors: ["table", "y", "weights", "offset"].map(|name| field(&sample, name)),
        }
    }

    fn sample(&self) -> Sample<'_> {
        let [bytes, y, weights, offset] = &self.vectors;
        let table =
            Table { layout: &self.layout, bytes: bytes.as_raw_slice().expect("a raw vector") };
        let [y, weights, offset] = [y, weights, offset].map(reals);
        let is_whole = |values: &&[f64]| values.is_empty() || values.len() == table.rows();
        assert!([y, weights, offset].iter().all(is_whole), "a value for each row was expected");
        Sample { table, y, weights, offset }
    }
}

fn settings(list: &List) -> Settings {
    let number = |name: &str| field(list, name).as_real().expect("a number");
    Settings {
        family: named(&field(list, "family")),
        has_intercept: number("intercept") != 0.0,
        rounds: number("nrounds") as usize,
        eta: number("eta"),
        max_depth: Some(number("max_depth") as usize)
            .filter(|&depth| depth > 0)
            .unwrap_or(usize::MAX),
        penalties: Penalties {
            min_child_weight: number("min_child_weight"),
            lambda: number("lambda"),
            alpha: number("alpha"),
            gamma: number("gamma"),
            max_delta_step: number("max_delta_step"),
        },
        subsample: number("subsample"),
        colsample_bytree: number("colsample_bytree"),
        seed: number("seed") as u32,
        patience: Some(number("patience") as usize).filter(|&rounds| rounds > 0),
    }
}

/// The nodes of all trees as columns, in which zero stands for what a node lacks. `sizes` has the
/// number of nodes in each tree, and `counts` that of the `levels` in each node.
fn from_trees(job: &Job, trees: &[Vec<Node>]) -> Result<Robj> {
    let mut nodes = job.vector(trees.iter().map(Vec::len).sum())?;
    nodes.extend(trees.iter().flatten());
    let of_branches = |part: fn(&Branch) -> usize| {
        copy_integers(job, nodes.iter().map(|node| node.branch.as_ref().map_or(0, part) as i32))
    };
    let of_nodes = |part: fn(&Node) -> f64| copy_reals(job, nodes.iter().map(|node| part(node)));
    let branches = nodes.iter().filter_map(|node| node.branch.as_ref());
    let mut levels = job.vector(branches.clone().map(|branch| branch.rule.levels().len()).sum())?;
    levels
        .extend(branches.flat_map(|branch| branch.rule.levels()).map(|&code| i32::from(code) + 1));
    Ok(record([
        ("sizes", copy_integers(job, trees.iter().map(|tree| tree.len() as i32))?),
        ("predictor", of_branches(|branch| branch.predictor + 1)?),
        ("left", of_branches(|branch| branch.left + 1)?),
        (
            "bin",
            of_branches(|branch| if let Rule::From { bin, .. } = branch.rule { bin } else { 0 })?,
        ),
        (
            "missing_right",
            of_branches(|branch| matches!(branch.rule, Rule::From { missing: true, .. }).into())?,
        ),
        ("counts", of_branches(|branch| branch.rule.levels().len())?),
        ("levels", copy_integers(job, levels.into_iter())?),
        ("value", of_nodes(|node| node.value)?),
        ("gain", of_nodes(|node| node.branch.as_ref().map_or(0.0, |branch| branch.gain))?),
        ("cover", of_nodes(|node| node.cover)?),
    ]))
}

/// The reverse, for a prediction.
fn to_trees(job: &Job, columns: &List) -> Result<Vec<Vec<Node>>> {
    let names = ["sizes", "predictor", "left", "bin", "missing_right", "counts", "levels"];
    let (whole, values) = (names.map(|name| field(columns, name)), field(columns, "value"));
    let [sizes, predictors, lefts, bins, missing, counts, mut levels] =
        whole.each_ref().map(integers);
    let place = |number: i32| (number as usize).wrapping_sub(1);
    let mut nodes = reals(&values).iter().enumerate().map(|(k, &value)| {
        let rule = match levels.split_off(..counts[k] as usize).unwrap_or_default() {
            [] => Rule::From { bin: bins[k] as usize, missing: missing[k] != 0 },
            own => Rule::Among(own.iter().map(|&code| place(code).min(0xffff) as u16).collect()),
        };
        let branch =
            Branch { predictor: place(predictors[k]), rule, left: place(lefts[k]), gain: 0.0 };
        Node { branch: (lefts[k] != 0).then_some(branch), value, cover: 0.0 }
    });
    job.require::<Node>(values.len(), 1)?;
    sizes.iter().map(|&size| job.listed(nodes.by_ref().take(size as usize))).collect()
}

/// `validation` may be `NULL`. The `losses` are in pairs.
#[extendr]
fn native_boost_fit(training: Robj, validation: Robj, parameters: List, keeps_rows: bool) -> Robj {
    call(|job| {
        let training = Held::new(&training);
        let validation = (!validation.is_null()).then(|| Held::new(&validation));
        let (training, validation) = (training.sample(), validation.as_ref().map(Held::sample));
        let fit = boost::fit(
            job,
            &Problem { training, validation, settings: settings(&parameters), keeps_rows },
        )?;
        Ok(record([
            ("intercept", fit.intercept.into()),
            ("nodes", from_trees(job, &fit.trees)?),
            ("losses", copy_reals(job, fit.losses.as_flattened().iter().copied())?),
            ("eta", fit.linear_predictors.map_or(Ok(().into()), |eta| vector(job, eta))?),
        ]))
    })
}

#[extendr]
fn native_boost_predict(sample: Robj, intercept: f64, nodes: List) -> Robj {
    call(|job| {
        let (held, trees) = (Held::new(&sample), to_trees(job, &nodes)?);
        vector(job, boost::predict(job, held.sample(), intercept, &trees)?)
    })
}

extendr_module! {
    mod boost;
    fn native_boost_cuts;
    fn native_boost_table;
    fn native_boost_fit;
    fn native_boost_predict;
}
