//! The exponential and the logarithm without calls or branches, so that loops of them vectorise.
//! Each is within one place of the system's.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// The leading digits of ln 2, whose product with an exponent is exact, and all the others.
const LN_2_HEAD: f64 = f64::from_bits(LN_2.to_bits() >> 20 << 20);
const LN_2_TAIL: f64 = LN_2 - LN_2_HEAD + 2.319_046_813_846_299_6e-17;

/// Adding this rounds to a whole number, which is then in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
const BIAS: f64 = 1023.0;

/// A polynomial whose coefficients rise in degree, as two chains that do not wait for each other.
#[inline(always)]
fn polynomial<const PAIRS: usize>(coefficients: &[[f64; 2]; PAIRS], x: f64) -> f64 {
    let [mut even, mut odd] = coefficients[PAIRS - 1];
    for pair in (0..PAIRS - 1).rev() {
        even = even * (x * x) + coefficients[pair][0];
        odd = odd * (x * x) + coefficients[pair][1];
    }
    even + x * odd
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// The reciprocals of 2! to 13!.
    const SERIES: [[f64; 2]; 6] = {
        let (mut series, mut factorial, mut k) = ([[0.0; 2]; 6], 1.0, 0);
        while k < 12 {
            factorial *= (k + 2) as f64;
            series[k / 2][k % 2] = 1.0 / factorial;
            k += 1;
        }
        series
    };
    let x = x.clamp(-746.0, 710.0);
    let exponent = (x * LOG2_E + ROUNDER) - ROUNDER;
    let rest = (x - exponent * LN_2_HEAD) - exponent * LN_2_TAIL;
    let power_of_two = |whole: f64| f64::from_bits((whole + (ROUNDER + BIAS)).to_bits() << 52);
    // In two factors, the result overflows and underflows where it should.
    let half = (0.5 * exponent + ROUNDER) - ROUNDER;
    (1.0 + (rest + rest * rest * polynomial(&SERIES, rest)))
        * power_of_two(half)
        * power_of_two(exponent - half)
}

/// With `s = (m - 1) / (m + 1)`, the logarithm of `m` is `2 (s + s^3 / 3 + s^5 / 5 + ...)`.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const SERIES: [[f64; 2]; 5] = {
        let (mut series, mut k) = ([[0.0; 2]; 5], 0);
        while k < 10 {
            series[k / 2][k % 2] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        series
    };
    const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
    let (normal, lift) =
        if x < f64::MIN_POSITIVE { (x * (1u64 << 54) as f64, 54.0) } else { (x, 0.0) };
    // The mantissa is taken from 1 / sqrt(2) up to sqrt(2).
    let bits = normal.to_bits().wrapping_add(1f64.to_bits() - LEAST);
    let exponent = f64::from_bits(ROUNDER.to_bits() | bits >> 52) - (ROUNDER + BIAS) - lift;
    let excess = f64::from_bits((bits << 12 >> 12) + LEAST) - 1.0;
    let s = excess / (2.0 + excess);
    let less = s * (excess - s * s * polynomial(&SERIES, s * s)) - exponent * LN_2_TAIL;
    let value = exponent * LN_2_HEAD + (excess - less);
    let special = if x < 0.0 { f64::NAN } else { x };
    let special = if x == 0.0 { f64::NEG_INFINITY } else { special };
    if (x > 0.0) & (x < f64::INFINITY) { value } else { special }
}

#[cfg(test)]
mod tests {
    use super::{exp, ln};
    use crate::runtime::random::uniform;

    #[test]
    fn both_are_within_one_place_of_the_systems_at_every_size_and_sign() {
        let ends = [0.0, 1.0, 5e-324, 709.78, 709.79, 745.1, 745.2, f64::MAX, f64::INFINITY];
        let drawn = (0..200_000).flat_map(|k| {
            let share = uniform(1, k);
            [2.0 * share, 750.0 * share, 2f64.powf(2100.0 * share - 1076.0)]
        });
        for x in drawn.chain(ends).chain([f64::NAN]).flat_map(|x| [x, -x]) {
            for (found, expected) in [(exp(x), x.exp()), (ln(x), x.ln())] {
                let is_near = found.to_bits().abs_diff(expected.to_bits()) <= 1;
                assert!(is_near || (found.is_nan() && expected.is_nan()), "{x}: {found}");
            }
        }
        assert_eq!((exp(0.0), ln(1.0)), (1.0, 0.0));
    }
}
