use super::{Function, Program, Rule, Step, Totals};
use crate::data::Values;
use crate::ops::scale::Statistic;
use crate::ops::testing::on_cpu;
use crate::runtime::Extended;
use gpurs_array::{NA, is_na};

fn all(values: &[f64]) -> Step<'_> {
    Step::Repeated { values: Values::Real(values), each: 1 }
}

fn apply(rule: Rule, [a, b]: [usize; 2], gives_integers: bool) -> Step<'static> {
    let function = Function::Rule(rule);
    Step::Apply { function, operands: [a, b, b], gives_integers, prevailing: None }
}

#[test]
fn operands_cover_the_cells_as_their_steps_say() {
    on_cpu(20, |case| {
        let (rows, cols) = (case.size(1..=700), case.size(1..=300));
        let (x, down, across) =
            (case.matrix(rows, cols), case.matrix(rows, 1), case.matrix(cols, 1));
        let program = Program::new(vec![
            Step::Overwritten,
            all(down.as_slice()),
            apply(Rule::Multiply, [0, 1], false),
            Step::Repeated { values: Values::Real(across.as_slice()), each: rows },
            apply(Rule::Subtract, [2, 3], false),
            Step::Diagonal { values: Values::Integer(&[3, 4]), rows },
            apply(Rule::Add, [4, 5], false),
        ]);
        let mut found = x.clone();
        program.write(case.job, found.as_mut_slice()).unwrap();
        let on_diagonal = |row: usize, col| if row == col { 3.0 + (row % 2) as f64 } else { 0.0 };
        let cell = |row, col, x: f64| x * down[row] - across[col] + on_diagonal(row, col);
        assert_eq!(found, x.map_with_location(cell));
    });
}

#[test]
fn exponentials_and_whole_powers_have_the_library_s_bits() {
    on_cpu(24, |case| {
        let spread = [1e-3, 1.0, 30.0, 760.0][case.size(0..=3)];
        let (x, exponent) = (case.matrix(200_000, 1) * spread, case.size(3..=32) as f64);
        let power = Function::power(|x, y, _| Some(x.powf(y)), exponent);
        let of_power = Step::Apply {
            function: power,
            operands: [0; 3],
            gives_integers: false,
            prevailing: None,
        };
        for (step, expected) in [
            (apply(Rule::Exp, [0, 0], false), x.map(f64::exp)),
            (of_power, x.map(|x| x.powf(exponent))),
        ] {
            let mut found = x.clone();
            Program::new(vec![all(x.as_slice()), step])
                .write(case.job, found.as_mut_slice())
                .unwrap();
            assert!(found == expected);
        }
    });
}

#[test]
fn an_integer_that_overflows_is_missing_and_warned_of() {
    on_cpu(1, |case| {
        let values = Values::Integer(&[-3, 50_000, i32::MIN]);
        let steps = vec![Step::Repeated { values, each: 1 }, apply(Rule::Multiply, [0, 0], true)];
        let (program, mut found) = (Program::new(steps), [0; 3]);
        program.write(case.job, &mut found).unwrap();
        assert_eq!(found, [9, i32::MIN, i32::MIN]);
        assert!(program.warnings().eq([1]));
    });
}

#[test]
fn totals_have_the_bits_of_adding_in_order() {
    on_cpu(30, |case| {
        let shapes = [(case.size(1..=900), case.size(1..=200)), (case.size(1..=300_000), 1)];
        let (shape, of_rows) = (shapes[case.size(0..=1)], case.flag());
        let mut x = case.matrix(shape.0, shape.1);
        x[case.size(0..=shape.0 * shape.1 - 1)] = NA;
        let (statistic, skips_gaps) = (Statistic::Sum, case.flag());
        let totals = Totals { shape, of_rows, statistic, skips_gaps, is_whole: false };
        let lines = if of_rows { x.transpose() } else { x.clone() };
        let (program, mut found) =
            (Program::new(vec![all(x.as_slice())]), vec![0.0; lines.ncols()]);
        totals.write(case.job, &program, &mut found).unwrap();
        for (line, found) in lines.column_iter().zip(found) {
            let kept = line.iter().filter(|value| !skips_gaps || !value.is_nan());
            let sum = kept.fold(Extended::default(), |sum, &value| sum + Extended::of(value));
            assert!(found == sum.narrowed() || (is_na(found) && is_na(sum.narrowed())));
        }
        assert!(!program.is_doubted());
    });
}
