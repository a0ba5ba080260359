//! R's own routines for powers, special functions and distributions.
//!
//! Any thread may call them, as long as they do not warn. So each is kept to arguments at which it
//! cannot, and leaves the others to R.

use gpurs_core::is_na;
use gpurs_core::ops::arithmetic::{Routine, STORED_NA};

unsafe extern "C" {
    pub safe fn R_pow(base: f64, power: f64) -> f64;
    safe fn Rf_gammafn(x: f64) -> f64;
    safe fn Rf_lgammafn(x: f64) -> f64;
    safe fn Rf_digamma(x: f64) -> f64;
    safe fn Rf_trigamma(x: f64) -> f64;
    safe fn Rf_dnorm4(x: f64, mean: f64, sd: f64, log: i32) -> f64;
    safe fn Rf_pnorm5(x: f64, mean: f64, sd: f64, lower: i32, log: i32) -> f64;
    safe fn Rf_qnorm5(x: f64, mean: f64, sd: f64, lower: i32, log: i32) -> f64;
    safe fn Rf_plogis(x: f64, location: f64, scale: f64, lower: i32, log: i32) -> f64;
    fn Rf_bessel_k_ex(x: f64, order: f64, scaling: f64, work: *mut f64) -> f64;
    fn Rf_bessel_i_ex(x: f64, order: f64, scaling: f64, work: *mut f64) -> f64;
}

const HIGHEST_ORDER: usize = 20;

fn of_positive(x: f64, most: f64, f: extern "C" fn(f64) -> f64) -> Option<f64> {
    if x.is_nan() { Some(x) } else { (1e-100..most).contains(&x).then(|| f(x)) }
}

/// NA prevails over NaN among the arguments, and R warns of a NaN that the routine makes.
#[inline(always)]
fn of_several(arguments: [f64; 3], f: impl Fn(f64, f64, f64) -> Option<f64>) -> Option<f64> {
    let [a, b, c] = arguments;
    if a.is_nan() | b.is_nan() | c.is_nan() {
        return Some(if arguments.into_iter().any(is_na) { STORED_NA } else { f64::NAN });
    }
    f(a, b, c).filter(|value| !value.is_nan())
}

fn bessel(
    arguments: [f64; 3],
    f: unsafe extern "C" fn(f64, f64, f64, *mut f64) -> f64,
) -> Option<f64> {
    of_several(arguments, |x, order, scaling| {
        let is_tame = x == 0.0 || (1e-12..=1e5).contains(&x);
        let mut work = [0.0; HIGHEST_ORDER + 1];
        (is_tame && (0.0..=HIGHEST_ORDER as f64).contains(&order))
            // SAFETY: there is room for each order up to this one.
            .then(|| unsafe { f(x, order, scaling, work.as_mut_ptr()) })
    })
}

macro_rules! distribution {
    ($routine:ident, $($flag:literal),+) => {
        |x, a, b| of_several([x, a, b], |x, a, b| Some($routine(x, a, b, $($flag),+)))
    };
}

/// A distribution's name ends in its flags: whether the tail is the lower, and whether it is a
/// logarithm.
pub fn routine(name: &str) -> Option<Routine> {
    Some(match name {
        "^" => |x, y, _| (x != f64::NEG_INFINITY || y.abs() < 1e15).then(|| R_pow(x, y)),
        "gamma" => |x, _, _| of_positive(x, 170.0, Rf_gammafn),
        "lgamma" => |x, _, _| of_positive(x, 1e100, Rf_lgammafn),
        "digamma" => |x, _, _| of_positive(x, 1e100, Rf_digamma),
        "trigamma" => |x, _, _| of_positive(x, 1e100, Rf_trigamma),
        "besselK" => |x, order, scaling| bessel([x, order, scaling], Rf_bessel_k_ex),
        "besselI" => |x, order, scaling| bessel([x, order, scaling], Rf_bessel_i_ex),
        "dnorm FALSE" => distribution!(Rf_dnorm4, 0),
        "dnorm TRUE" => distribution!(Rf_dnorm4, 1),
        "pnorm TRUE FALSE" => distribution!(Rf_pnorm5, 1, 0),
        "pnorm TRUE TRUE" => distribution!(Rf_pnorm5, 1, 1),
        "pnorm FALSE FALSE" => distribution!(Rf_pnorm5, 0, 0),
        "pnorm FALSE TRUE" => distribution!(Rf_pnorm5, 0, 1),
        "qnorm TRUE FALSE" => distribution!(Rf_qnorm5, 1, 0),
        "qnorm FALSE FALSE" => distribution!(Rf_qnorm5, 0, 0),
        "plogis TRUE FALSE" => distribution!(Rf_plogis, 1, 0),
        "plogis TRUE TRUE" => distribution!(Rf_plogis, 1, 1),
        _ => return None,
    })
}
