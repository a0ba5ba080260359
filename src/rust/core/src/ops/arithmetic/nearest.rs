//! The exponential and whole powers in vectors, with the bits that the C library gives one at a
//! time.
//!
//! glibc documents its errors as a little over half a place. So it gives the nearest double unless
//! the true value lies close to the middle between two. These find the value to some sixty bits,
//! and leave those few cases to the library.

use crate::runtime::simd::places_where;
use crate::runtime::system::has_nearly_exact_mathematics;
use std::f64::consts::{LN_2, LOG2_E};

/// Adding this rounds to a whole number, which is then in the lowest bits.
pub const ROUNDER: f64 = (3u64 << 51) as f64;
/// The library's error beyond half a place and ours together are less than this share of a value.
const MARGIN: f64 = 0.025 * f64::EPSILON;
pub const HIGHEST_POWER: u32 = 32;
/// So many cells of each step stay in the nearest cache.
pub const BLOCK: usize = 256;

pub fn is_usable() -> bool {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma") {
        return false;
    }
    has_nearly_exact_mathematics()
}

/// The double nearest to `head + tail`, or NaN if that is a close call.
#[inline(always)]
fn nearest(head: f64, tail: f64) -> f64 {
    let (above, below) = (head + head.mul_add(MARGIN, tail), head + head.mul_add(-MARGIN, tail));
    if above == below { above } else { f64::NAN }
}

/// Adds a smaller number, and keeps what rounding takes off.
#[inline(always)]
fn add(sum: &mut f64, lost: &mut f64, term: f64) {
    let before = *sum;
    *sum += term;
    *lost += before - *sum + term;
}

#[inline(always)]
fn exp(x: f64) -> f64 {
    const SIXTH: [f64; 2] = [1.0 / 6.0, 9.251_858_538_542_97e-18];
    // The reciprocals of the factorials from 14 down to 4.
    const SERIES: [f64; 11] = {
        let (mut series, mut factorial, mut k) = ([0.0; 11], 6.0, 4);
        while k <= 14 {
            factorial *= k as f64;
            series[14 - k] = 1.0 / factorial;
            k += 1;
        }
        series
    };
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let twos = rounded - ROUNDER;
    let (r, r_lost) = (twos.mul_add(-LN_2, x), twos * -2.319_046_813_846_299_6e-17);
    let square = r * r;
    let (square_lost, cube) = (r.mul_add(r, -square), square * r);
    let (cube_lost, third) = (square_lost.mul_add(r, square.mul_add(r, -cube)), cube * SIXTH[0]);
    let third_lost =
        cube_lost.mul_add(SIXTH[0], cube.mul_add(SIXTH[1], cube.mul_add(SIXTH[0], -third)));
    let rest = square * square * SERIES[1..].iter().fold(SERIES[0], |sum, &c| sum.mul_add(r, c));
    let (mut sum, mut lost) = (1.0, square_lost.mul_add(0.5, third_lost));
    for term in [r, 0.5 * square, third] {
        add(&mut sum, &mut lost, term);
    }
    let value = nearest(sum, r_lost.mul_add(sum + rest, lost) + rest);
    let scale = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x.abs() < 700.0 { value * scale } else { f64::NAN }
}

/// Has the library set the cells that are NaN.
#[inline(always)]
fn complete(x: &[f64], out: &mut [f64], library: impl Fn(f64) -> f64) {
    for (x, out) in x.chunks(64).zip(out.chunks_mut(64)) {
        for k in places_where(out, f64::is_nan) {
            out[k] = library(x[k]);
        }
    }
}

#[inline(always)]
pub fn exponentials(x: &[f64], out: &mut [f64]) {
    // A closure might be compiled apart, without the vectors and fused multiply-add.
    for (out, &x) in out.iter_mut().zip(x) {
        *out = exp(x);
    }
    complete(x, out, |x| if x.is_nan() { x } else { x.exp() });
}

/// For a block at most, and a `power` from 2 to [`HIGHEST_POWER`].
#[inline(always)]
pub fn powers(x: &[f64], power: u32, out: &mut [f64], library: impl Fn(f64) -> f64) {
    let mut lost = [0.0; BLOCK];
    out.copy_from_slice(x);
    for bit in (0..power.ilog2()).rev() {
        for (out, lost) in out.iter_mut().zip(&mut lost) {
            let square = *out * *out;
            (*out, *lost) = (square, (2.0 * *out).mul_add(*lost, out.mul_add(*out, -square)));
        }
        if power >> bit & 1 == 1 {
            for ((out, lost), &x) in out.iter_mut().zip(&mut lost).zip(x) {
                let product = *out * x;
                (*out, *lost) = (product, lost.mul_add(x, out.mul_add(x, -product)));
            }
        }
    }
    for ((out, lost), &x) in out.iter_mut().zip(lost).zip(x) {
        let is_moderate = (out.abs() > 1e-100) & (out.abs() < 1e100);
        let otherwise = if x == 0.0 { 0.0 } else { f64::NAN };
        *out = if is_moderate { nearest(*out, lost) } else { otherwise };
    }
    complete(x, out, library);
}
