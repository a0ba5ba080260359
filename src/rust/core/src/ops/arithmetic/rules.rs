//! What each step does to a block of cells.
//!
//! Integers and logicals are doubles here, which hold them exactly. A function is the C library's,
//! so its bits are R's.

use super::nearest::{self, HIGHEST_POWER};
use gpurs_array::{is_na, named};

/// NA as R stores it, before arithmetic has made it quiet. A sum with NaN can tell the two apart.
pub const STORED_NA: f64 = f64::from_bits(0x7ff0_0000_0000_07a2);

named! {
    pub enum Rule {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Square = "square",
        Negative = "negative",
        /// Follows an operator that makes doubles of integers.
        Stored = "stored",
        Remainder = "%%",
        Quotient = "%/%",
        Equal = "==",
        Unequal = "!=",
        Less = "<",
        AtMost = "<=",
        Greater = ">",
        AtLeast = ">=",
        And = "&",
        Or = "|",
        Not = "!",
        Least = "pmin",
        Greatest = "pmax",
        IfElse = "ifelse",
        IsNa = "is.na",
        IsFinite = "is.finite",
        IsInfinite = "is.infinite",
        Abs = "abs",
        Sign = "sign",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceiling = "ceiling",
        Trunc = "trunc",
        Exp = "exp",
        Expm1 = "expm1",
        Log = "log",
        Log1p = "log1p",
        Log2 = "log2",
        Log10 = "log10",
        Cos = "cos",
        Sin = "sin",
        Tan = "tan",
        Acos = "acos",
        Asin = "asin",
        Atan = "atan",
        Cosh = "cosh",
        Sinh = "sinh",
        Tanh = "tanh",
        Acosh = "acosh",
        Asinh = "asinh",
        Atanh = "atanh",
    }
}

/// One of R's own routines. It gives `None` for arguments at which R might warn.
pub type Routine = fn(f64, f64, f64) -> Option<f64>;

#[derive(Clone, Copy)]
pub enum Function {
    Rule(Rule),
    /// The rule, but the first terms of its series for arguments up to this size.
    Series(Rule, f64),
    Routine(Routine),
    /// R's routine for powers, with a whole exponent for which it is all but exact.
    WholePower(Routine, u32),
}

/// What R would make of a block beyond its values.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Remark {
    None,
    /// It warns, of NaN or of an integer that overflows.
    Warning,
    /// Only R itself can say what it gives.
    Doubt,
}

// Rust has formulas of its own for these.
unsafe extern "C" {
    safe fn acosh(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

const LARGEST_INTEGER: f64 = i32::MAX as f64;

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

#[inline(always)]
fn map(a: &[f64], out: &mut [f64], f: impl Fn(f64) -> f64) -> Remark {
    out.iter_mut().zip(a).for_each(|(out, &a)| *out = f(a));
    Remark::None
}

#[inline(always)]
fn combine(a: &[f64], b: &[f64], out: &mut [f64], f: impl Fn(f64, f64) -> f64) -> Remark {
    out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = f(a, b));
    Remark::None
}

#[inline(always)]
fn compare(a: &[f64], b: &[f64], out: &mut [f64], holds: impl Fn(f64, f64) -> bool) -> Remark {
    combine(a, b, out, |a, b| if a.is_nan() | b.is_nan() { STORED_NA } else { truth(holds(a, b)) })
}

/// A function that leaves a missing value as it is, and warns if it makes one.
#[inline(always)]
fn mathematics(a: &[f64], out: &mut [f64], f: impl Fn(f64) -> f64) -> Remark {
    map(a, out, f);
    let mut has_made_nan = false;
    for (out, &a) in out.iter_mut().zip(a) {
        has_made_nan |= out.is_nan() & !a.is_nan();
        *out = if a.is_nan() { a } else { *out };
    }
    if has_made_nan { Remark::Warning } else { Remark::None }
}

#[inline(always)]
fn stored(x: f64) -> f64 {
    if is_na(x) { STORED_NA } else { x }
}

#[inline(always)]
fn in_base(a: &[f64], out: &mut [f64], logarithm: impl Fn(f64) -> f64) -> Remark {
    // On Windows, the C library takes a negative zero's for positive.
    let remark = mathematics(a, out, |x| logarithm(x + 0.0));
    out.iter_mut().for_each(|out| *out = stored(*out));
    remark
}

/// How R rounds the remainders of other numbers than integers varies with its version.
#[inline(always)]
fn divide_whole(a: &[f64], b: &[f64], out: &mut [f64], f: impl Fn(f64, f64) -> f64) -> Remark {
    let is_whole = |x: f64| (x == x.trunc()) & (x.abs() <= LARGEST_INTEGER);
    let is_plain = |(&a, &b): (&f64, &f64)| (is_whole(a) | a.is_nan()) & is_whole(b) & (b != 0.0);
    combine(a, b, out, |a, b| if a.is_nan() { a + b } else { f(a, b) + 0.0 });
    let is_sure = a.iter().zip(b).fold(true, |all, pair| all & is_plain(pair));
    if is_sure { Remark::None } else { Remark::Doubt }
}

/// Makes integers of the results of arithmetic on integers.
#[inline(always)]
pub fn narrow(values: &mut [f64]) -> Remark {
    let mut has_overflowed = false;
    for value in values {
        has_overflowed |= value.abs() > LARGEST_INTEGER;
        // An integer's zero has no sign.
        *value = if value.abs() <= LARGEST_INTEGER { *value + 0.0 } else { STORED_NA };
    }
    if has_overflowed { Remark::Warning } else { Remark::None }
}

/// Where both operands are missing, the result is the one that R's compiler happened to put first.
#[inline(always)]
pub fn keep_gaps(of: &[f64], other: &[f64], out: &mut [f64]) {
    for ((out, &of), &other) in out.iter_mut().zip(of).zip(other) {
        *out = if of.is_nan() & other.is_nan() { of + of } else { *out };
    }
}

impl Function {
    /// R's `routine` for powers, with one exponent for all cells. Some versions of R multiply
    /// instead of asking the library, which shows in one value of four.
    pub fn power(routine: Routine, exponent: f64) -> Self {
        let bases = (0..64).map(|k| 1.0 + f64::from(k) / 67.0);
        let is_library = |base: f64| routine(base, exponent, 0.0) == Some(base.powf(exponent));
        let is_whole = exponent.fract() == 0.0 && (3.0..=HIGHEST_POWER.into()).contains(&exponent);
        if is_whole && nearest::is_usable() && bases.into_iter().all(is_library) {
            Self::WholePower(routine, exponent as u32)
        } else {
            Self::Routine(routine)
        }
    }

    #[inline(always)]
    pub fn apply(self, [a, b, c]: [&[f64]; 3], out: &mut [f64]) -> Remark {
        match self {
            Self::Rule(rule) | Self::Series(rule, _) => {
                let remark = rule.apply([a, b, c], out);
                if let Self::Series(_, limit) = self {
                    rule.apply_series(a, limit, out);
                }
                remark
            }
            Self::WholePower(routine, power) => {
                let one = |x| routine(x, power.into(), 0.0).expect("a modest exponent");
                nearest::powers(a, power, out, one);
                Remark::None
            }
            Self::Routine(routine) => {
                for (out, ((&a, &b), &c)) in out.iter_mut().zip(a.iter().zip(b).zip(c)) {
                    let Some(value) = routine(a, b, c) else { return Remark::Doubt };
                    *out = value;
                }
                Remark::None
            }
        }
    }
}

impl Rule {
    /// For the exponential, the cosine and the functions that are `x` near zero.
    #[inline(always)]
    fn apply_series(self, a: &[f64], limit: f64, out: &mut [f64]) {
        for (out, &a) in out.iter_mut().zip(a) {
            let series = match self {
                Self::Exp => 1.0 + a,
                Self::Cos => 1.0 - a * a / 2.0,
                _ => a + 0.0,
            };
            *out = if a.abs() <= limit { series } else { *out };
        }
    }

    #[inline(always)]
    fn apply(self, [a, b, c]: [&[f64]; 3], out: &mut [f64]) -> Remark {
        let unless_missing =
            |a: f64, b: f64, value| if a.is_nan() | b.is_nan() { STORED_NA } else { value };
        let is_true = |x: f64| x.abs() > 0.0;
        match self {
            Self::Add => combine(a, b, out, |a, b| a + b),
            Self::Subtract => combine(a, b, out, |a, b| a - b),
            Self::Multiply => combine(a, b, out, |a, b| a * b),
            Self::Divide => combine(a, b, out, |a, b| a / b),
            Self::Square => map(a, out, |a| a * a),
            Self::Stored => map(a, out, stored),
            Self::Negative => map(a, out, |a| -a),
            Self::Remainder => divide_whole(a, b, out, |a, b| a - (a / b).floor() * b),
            Self::Quotient => divide_whole(a, b, out, |a, b| (a / b).floor()),
            Self::Equal => compare(a, b, out, |a, b| a == b),
            Self::Unequal => compare(a, b, out, |a, b| a != b),
            Self::Less => compare(a, b, out, |a, b| a < b),
            Self::AtMost => compare(a, b, out, |a, b| a <= b),
            Self::Greater => compare(a, b, out, |a, b| a > b),
            Self::AtLeast => compare(a, b, out, |a, b| a >= b),
            Self::And => combine(a, b, out, |a, b| {
                if (a == 0.0) | (b == 0.0) { 0.0 } else { unless_missing(a, b, 1.0) }
            }),
            Self::Or => combine(a, b, out, |a, b| {
                if is_true(a) | is_true(b) { 1.0 } else { unless_missing(a, b, 0.0) }
            }),
            Self::Not => map(a, out, |a| unless_missing(a, a, truth(a == 0.0))),
            Self::Least => combine(a, b, out, |a, b| if b.is_nan() | (b < a) { b } else { a }),
            Self::Greatest => combine(a, b, out, |a, b| if b.is_nan() | (b > a) { b } else { a }),
            Self::IfElse => {
                for (out, ((&test, &yes), &no)) in out.iter_mut().zip(a.iter().zip(b).zip(c)) {
                    *out = unless_missing(test, test, if test == 0.0 { no } else { yes });
                }
                Remark::None
            }
            Self::IsNa => map(a, out, |a| truth(a.is_nan())),
            Self::IsFinite => map(a, out, |a| truth(a.is_finite())),
            Self::IsInfinite => map(a, out, |a| truth(a.is_infinite())),
            Self::Abs => map(a, out, f64::abs),
            Self::Sign => mathematics(a, out, |a| truth(a > 0.0) - truth(a < 0.0)),
            Self::Sqrt => mathematics(a, out, f64::sqrt),
            Self::Floor => mathematics(a, out, f64::floor),
            Self::Ceiling => mathematics(a, out, f64::ceil),
            Self::Trunc => mathematics(a, out, f64::trunc),
            Self::Exp if nearest::is_usable() => {
                nearest::exponentials(a, out);
                Remark::None
            }
            Self::Exp => mathematics(a, out, f64::exp),
            Self::Expm1 => mathematics(a, out, f64::exp_m1),
            Self::Log => mathematics(a, out, f64::ln),
            Self::Log1p => mathematics(a, out, f64::ln_1p),
            Self::Log2 => in_base(a, out, f64::log2),
            Self::Log10 => in_base(a, out, f64::log10),
            Self::Cos => mathematics(a, out, f64::cos),
            Self::Sin => mathematics(a, out, f64::sin),
            Self::Tan => mathematics(a, out, f64::tan),
            Self::Acos => mathematics(a, out, f64::acos),
            Self::Asin => mathematics(a, out, f64::asin),
            Self::Atan => mathematics(a, out, f64::atan),
            Self::Cosh => mathematics(a, out, f64::cosh),
            Self::Sinh => mathematics(a, out, f64::sinh),
            Self::Tanh => mathematics(a, out, f64::tanh),
            Self::Acosh => mathematics(a, out, |a| acosh(a)),
            Self::Asinh => mathematics(a, out, |a| asinh(a)),
            Self::Atanh => mathematics(a, out, |a| atanh(a)),
        }
    }
}
