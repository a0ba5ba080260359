//! The two precisions, and R's missing value.

use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Sub};

/// The NaN whose low word is 1954.
pub const NA: f64 = f64::from_bits(0x7ff8_0000_0000_07a2);

pub fn is_na(value: f64) -> bool {
    value.is_nan() && value.to_bits() as u32 == NA.to_bits() as u32
}

/// `f64` or `f32`.
///
/// # Safety
/// Zero bits must be the value zero, and a type that is not `SINGLE` must be `f64`.
pub unsafe trait Real:
    Copy
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + 'static
{
    const SINGLE: bool;
    const EPSILON: f64;
    const MIN_POSITIVE: Self;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
}

macro_rules! real {
    ($type:ident, $single:literal) => {
        // SAFETY: both are IEEE numbers, and only f32 is single.
        unsafe impl Real for $type {
            const SINGLE: bool = $single;
            const EPSILON: f64 = $type::EPSILON as f64;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $type::abs(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                $type::sqrt(self)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                $type::is_nan(self)
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                $type::is_finite(self)
            }
        }
    };
}

real!(f64, false);
real!(f32, true);
