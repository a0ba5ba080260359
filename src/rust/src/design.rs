//! The frame and the model matrix of a model whose variables are numbers, factors, flags and text.

use crate::boundary::call;
use crate::columns::copied_columns;
use crate::convert::{
    addresses, integers, items, matrix, reals, string_bytes, values_of, with_attribute,
};
use crate::vectors::copy_integers;
use extendr_api::prelude::*;
use gpurs_core::data::{Factor, Source, Values};
use gpurs_core::runtime::Job;
use gpurs_core::{Error, Result};

/// The classes that have no methods that a model frame would tell from R's own.
const ORDINARY: [&[&str]; 6] = [
    &["factor"],
    &["ordered", "factor"],
    &["AsIs"],
    &["poly", "matrix"],
    &["ns", "basis", "matrix"],
    &["bs", "basis", "matrix"],
];

/// What `model.frame()` calls the class of a variable, if it is an ordinary one of so many rows.
fn variable_class(x: &Robj, rows: usize) -> Option<String> {
    let class = x.class().map(Iterator::collect::<Vec<_>>);
    let rank = x.dim().map_or(0, |dim| dim.len());
    let is_known = class.as_ref().is_none_or(|class| ORDINARY.contains(&&class[..]));
    let is_vector = x.is_vector_atomic() && !x.is_empty() && x.get_attrib(tsp_symbol()).is_none();
    (is_known && is_vector && [0, 2].contains(&rank) && x.nrows() == rows).then_some(())?;
    match x.rtype() {
        Rtype::Integers if x.is_factor() => Some(class?[0].into()),
        Rtype::Logicals if rank == 0 && class.is_none() => Some("logical".into()),
        Rtype::Strings if rank == 0 && class.is_none() => Some("character".into()),
        Rtype::Integers | Rtype::Doubles if rank == 0 => Some("numeric".into()),
        Rtype::Integers | Rtype::Doubles => Some(format!("nmatrix.{}", x.ncols())),
        _ => None,
    }
}

fn has_gaps(x: &Robj) -> bool {
    if x.is_string() {
        // SAFETY: `x` keeps its strings alive.
        return addresses(x).iter().any(|&text| unsafe { string_bytes(text) }.is_none());
    }
    match values_of(x) {
        Values::Real(values) => values.iter().fold(false, |any, value| any | value.is_nan()),
        Values::Integer(values) => values.contains(&i32::MIN),
    }
}

fn has_unused_levels(x: &Robj) -> bool {
    let count = x.get_attrib(levels_symbol()).filter(|_| x.is_factor()).map_or(0, |all| all.len());
    let (mut is_used, mut left) = (vec![false; count], count);
    if count > 0
        && let Values::Integer(codes) = values_of(x)
    {
        for &code in codes {
            if let Some(is_used @ false) = is_used.get_mut((code as usize).wrapping_sub(1)) {
                (*is_used, left) = (true, left - 1);
                if left == 0 {
                    break;
                }
            }
        }
    }
    left > 0
}

/// A list of the variables' classes, whether any has gaps, and whether any has levels that no row
/// takes, and if it `copies`, a copy of variables that have no gaps.
/// `NULL` unless all are ordinary and have as many rows as the first.
#[extendr]
fn native_survey_variables(given: Robj, copies: bool) -> Robj {
    call(|job| {
        let variables = items(&given);
        let rows = if variables[0].is_vector_atomic() { variables[0].nrows() } else { 0 };
        let classes: Option<Vec<_>> = variables.iter().map(|x| variable_class(x, rows)).collect();
        let Some(classes) = classes else { return Ok(().into()) };
        let [gaps, unused] = [has_gaps, has_unused_levels].map(|has| variables.iter().any(has));
        let copy = if gaps || !copies { ().into() } else { copied_columns(job, &given)?.0 };
        Ok(List::from_values([classes.into(), gaps.into(), unused.into(), copy]).into())
    })
}

/// A column of a design: the things to multiply, and its name.
type Column<'a> = (Vec<Factor<'a>>, String);

/// Where a variable's columns get the ends of their names, or else their numbers.
fn suffixes(labels: &Robj, count: usize) -> Option<Vec<String>> {
    match labels.as_str_iter() {
        Some(labels) => {
            labels.map(|label| (label.is_ascii() && !label.is_na()).then(|| label.into())).collect()
        }
        None => Some((1..=count).map(|number| number.to_string()).collect()),
    }
}

fn column_names(x: &Robj) -> Robj {
    x.get_attrib(dimnames_symbol()).map_or(().into(), |names| items(&names).swap_remove(1))
}

/// A variable's columns. A factor has one for each level if it `is_full`, and else those of its
/// `contrasts`, which are against its first level unless they are given.
fn columns_of<'a>(
    (x, contrasts): (&'a Robj, &'a Robj),
    is_full: bool,
) -> Option<Vec<(Factor<'a>, String)>> {
    variable_class(x, x.is_vector_atomic().then(|| x.nrows())?)?;
    if !x.is_factor() {
        let (rows, cols) = (x.nrows(), x.ncols());
        let names = if cols == 1 { vec![String::new()] } else { suffixes(&column_names(x), cols)? };
        return Some(
            (0..cols)
                .map(|col| Factor::Numeric(values_of(x).column(rows, col)))
                .zip(names)
                .collect(),
        );
    }
    let Values::Integer(codes) = values_of(x) else { return None };
    if is_full || contrasts.is_null() {
        let names = suffixes(&x.get_attrib(levels_symbol())?, 0)?;
        let indicators = (1..).map(|code| Factor::Indicator { codes, code }).zip(names);
        return Some(indicators.skip(usize::from(!is_full)).collect());
    }
    let coded =
        reals(contrasts).chunks(contrasts.nrows()).map(|levels| Factor::Coded { codes, levels });
    Some(coded.zip(suffixes(&column_names(contrasts), contrasts.ncols())?).collect())
}

/// The columns of each term. `codings` has a column for each, with a row for each variable.
fn terms<'a>(
    job: &Job,
    variables: &[(&'a Robj, &'a Robj)],
    (codings, names): (&[i32], &[String]),
) -> Result<Option<Vec<Vec<Column<'a>>>>> {
    let mut terms = Vec::new();
    for coding in codings.chunks(variables.len()) {
        let mut columns: Vec<Column> = vec![Column::default()];
        for (k, &code) in coding.iter().enumerate().filter(|&(_, &code)| code > 0) {
            let Some(own) = columns_of(variables[k], code == 2) else { return Ok(None) };
            let mut products = job.vector(columns.len().saturating_mul(own.len()))?;
            for (factor, suffix) in &own {
                for (factors, name) in &columns {
                    let mark = if factors.is_empty() { "" } else { ":" };
                    products.push((
                        [factors, &[*factor][..]].concat(),
                        [name, mark, &names[k], suffix].concat(),
                    ));
                }
            }
            columns = products;
        }
        terms.push(columns);
    }
    Ok(Some(terms))
}

/// `NULL` if a name is not plain ASCII, or the design would have `most_cells` or more.
#[extendr]
fn native_design_matrix(
    variables: Robj,
    contrasts: Robj,
    codings: Robj,
    has_intercept: bool,
    row_names: Robj,
    most_cells: f64,
) -> Robj {
    call(|job| {
        let (variables, contrasts) = (items(&variables), items(&contrasts));
        let labels =
            codings.get_attrib(dimnames_symbol()).map(|names| items(&names).swap_remove(0));
        let Some(names) = labels.and_then(|labels| suffixes(&labels, 0)) else {
            return Ok(().into());
        };
        let variables: Vec<_> = variables.iter().zip(&contrasts).collect();
        let Some(terms) = terms(job, &variables, (integers(&codings), &names))? else {
            return Ok(().into());
        };
        let intercept = has_intercept.then(|| (0, (Vec::new(), "(Intercept)".into())));
        let numbered = (1..)
            .zip(terms)
            .flat_map(|(term, own)| own.into_iter().map(move |column| (term, column)));
        let (assign, columns): (Vec<i32>, Vec<Column>) =
            intercept.into_iter().chain(numbered).unzip();
        let (products, names): (Vec<_>, Vec<String>) = columns.into_iter().unzip();
        let design = Source::of_products(&products, row_names.len());
        if design.rows() as f64 * design.cols() as f64 >= most_cells {
            return Ok(().into());
        }
        let values = matrix(job, design.formed(job)?)?;
        let values = with_attribute(values, dimnames_symbol(), list!(row_names, names).into());
        Ok::<_, Error>(with_attribute(
            values,
            Symbol::from_string("assign"),
            copy_integers(job, assign.into_iter())?,
        ))
    })
}

extendr_module! {
    mod design;
    fn native_survey_variables;
    fn native_design_matrix;
}
