//! Entry points for fused arithmetic. `R/fusion-terms.R` describes the steps.

use crate::boundary::call;
use crate::convert::{items, named, values_at};
use crate::special::routine;
use crate::vectors::{SHALLOW_DUPLICATE_ATTRIB, integer_vector, real_vector};
use extendr_api::prelude::*;
use extendr_ffi::{REAL, Rf_setAttrib, SET_VECTOR_ELT, SEXPTYPE, VECTOR_ELT};
use gpurs_core::Named;
use gpurs_core::data::Values;
use gpurs_core::ops::arithmetic::{Function, Program, Rule, Step, Totals};
use gpurs_core::runtime::system::quieten_blas;

fn function(name: &str) -> Option<Function> {
    routine(name).map(Function::Routine).or_else(|| Rule::from_name(name).map(Function::Rule))
}

/// The value of an operand that has the same for all cells.
fn scalar(step: &Step) -> Option<f64> {
    match *step {
        Step::Repeated { values: Values::Real(&[value]), .. } => Some(value),
        Step::Repeated { values: Values::Integer(&[value]), .. } => Some(value.into()),
        _ => None,
    }
}

/// `overwritten` is the number of the step whose values make room for the result, or zero.
fn program(described: &[Vec<Robj>], overwritten: usize) -> Program<'_> {
    let (mut steps, mut waiting) = (Vec::new(), Vec::new());
    for (place, parts) in described.iter().enumerate() {
        let number = |k: usize| parts[k].as_real().expect("a number") as usize;
        steps.push(if let Some(name) = parts[0].as_str() {
            let taken = waiting.split_off(waiting.len() - number(1));
            let function = match (function(name), steps.last().and_then(scalar)) {
                (Some(Function::Routine(power)), Some(by)) if name == "^" => {
                    Function::power(power, by)
                }
                (Some(Function::Rule(rule)), _) if parts[5].is_real() => {
                    Function::Series(rule, parts[5].as_real().expect("a limit"))
                }
                (function, _) => function.expect("a known function"),
            };
            let operands = [0, 1, 2].map(|k| taken[k.min(taken.len() - 1)]);
            let (gives_integers, prevailing) = (number(2) > 0, number(3).checked_sub(1));
            Step::Apply { function, operands, gives_integers, prevailing }
        } else if place + 1 == overwritten {
            Step::Overwritten
        } else if number(2) > 0 {
            Step::Diagonal { values: values_at(&parts[0], 0), rows: number(2) }
        } else {
            Step::Repeated { values: values_at(&parts[0], 0), each: number(1) }
        });
        waiting.push(place);
    }
    Program::new(steps)
}

/// Gives a new result these attributes and no others, in place.
#[extendr]
fn native_relabel(values: Robj, attributes: List) -> Robj {
    // SAFETY: all are protected, and the R side gives attributes that suit the values.
    unsafe {
        SHALLOW_DUPLICATE_ATTRIB(values.get(), Robj::from(0).get());
        for (name, value) in attributes.iter() {
            Rf_setAttrib(values.get(), Symbol::from_string(name).get(), value.get());
        }
    }
    values
}

/// Puts the values into the list `holder`, so that nothing else refers to them. Gives the numbers
/// of the steps that warn, or `NULL` if R must do the work.
fn deliver(program: &Program, values: Robj, attributes: List, holder: Robj) -> Robj {
    if program.is_doubted() {
        return ().into();
    }
    // SAFETY: both are protected.
    unsafe { SET_VECTOR_ELT(holder.get(), 0, native_relabel(values, attributes).get()) };
    program.warnings().map(|step| step as i32 + 1).collect_robj()
}

#[extendr]
fn native_is_fusable(name: &str) -> bool {
    function(name).is_some()
}

/// The first `len` cells, as a vector of that `kind`.
#[extendr]
fn native_cells(
    steps: Robj,
    len: f64,
    kind: &str,
    overwritten: i32,
    attributes: List,
    holder: Robj,
) -> Robj {
    call(|job| {
        let steps: Vec<_> = items(&steps).iter().map(items).collect();
        let (program, len) = (program(&steps, overwritten as usize), len as usize);
        let values = match kind {
            // SAFETY: the R side names only a vector of so many doubles that nothing else uses.
            _ if overwritten > 0 => unsafe {
                let own = native_take(steps[overwritten as usize - 1][0].clone());
                program.write(job, std::slice::from_raw_parts_mut(REAL(own.get()), len))?;
                own
            },
            "double" => real_vector(job, len, |out| program.write(job, out))?,
            "integer" => integer_vector(job, SEXPTYPE::INTSXP, len, |out| program.write(job, out))?,
            _ => integer_vector(job, SEXPTYPE::LGLSXP, len, |out| program.write(job, out))?,
        };
        Ok(deliver(&program, values, attributes, holder))
    })
}

/// `flags` has `of_rows`, `skips_gaps` and `is_whole`.
#[extendr]
fn native_totals(
    steps: Robj,
    shape: &[f64],
    statistic: Robj,
    flags: &[Rbool],
    attributes: List,
    holder: Robj,
) -> Robj {
    call(|job| {
        let steps: Vec<_> = items(&steps).iter().map(items).collect();
        let (program, shape) = (program(&steps, 0), (shape[0] as usize, shape[1] as usize));
        let [of_rows, skips_gaps, is_whole] = [0, 1, 2].map(|k| flags[k].is_true());
        let totals = Totals { shape, of_rows, statistic: named(&statistic), skips_gaps, is_whole };
        let lines = if of_rows { shape.0 } else { shape.1 };
        let values = real_vector(job, lines, |out| totals.write(job, &program, out))?;
        Ok(deliver(&program, values, attributes, holder))
    })
}

#[extendr]
fn native_quieten_blas(is_quiet: bool) -> bool {
    quieten_blas(is_quiet)
}

/// Takes the value out of a `holder`.
#[extendr]
fn native_take(holder: Robj) -> Robj {
    // SAFETY: the R side gives a list, and the value is protected before it is taken out.
    unsafe {
        let value = Robj::from_sexp(VECTOR_ELT(holder.get(), 0));
        SET_VECTOR_ELT(holder.get(), 0, extendr_ffi::R_NilValue);
        value
    }
}

extendr_module! {
    mod arithmetic;
    fn native_relabel;
    fn native_is_fusable;
    fn native_cells;
    fn native_totals;
    fn native_quieten_blas;
    fn native_take;
}
