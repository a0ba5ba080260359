//! Arithmetic on slices, in the widest vectors that the processor has.

use nalgebra::{DVectorView, DVectorViewMut};

/// Runs `work` compiled for the widest vectors this processor has. `work` and all that it calls
/// must be `#[inline(always)]`. Rust never fuses or reorders arithmetic, so the bits are the same.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,fma,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2,fma,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the feature, which implies the other two.
            return unsafe { with_avx512(work) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features, and every such one counts bits.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// The sum of `term` over the values, in eight interleaved parts so that it vectorises.
#[inline(always)]
pub fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut parts = [0.0; 8];
    for chunk in chunks {
        parts.iter_mut().zip(chunk).for_each(|(part, &value)| *part += term(value));
    }
    parts.iter().sum::<f64>() + rest.iter().map(|&value| term(value)).sum::<f64>()
}

/// The sum of the products of two slices of one length, in four interleaved parts.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut parts = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        (0..4).for_each(|lane| parts[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).fold(parts.iter().sum(), |sum, (a, b)| sum + a * b)
}

/// The places among at most 64 values at which a rare condition holds. The test vectorises.
#[inline(always)]
pub fn places_where(values: &[f64], holds: impl Fn(f64) -> bool) -> SetBits {
    let flags = values.iter().enumerate().map(|(k, &value)| u64::from(holds(value)) << k);
    SetBits(flags.fold(0, |all, flag| all | flag))
}

pub struct SetBits(u64);

impl Iterator for SetBits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = std::num::NonZero::new(self.0)?.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(place)
    }
}

/// Adds `factor` times `from` to `to`, as far as both go.
#[inline(always)]
pub fn add_multiple(to: &mut [f64], factor: f64, from: &[f64]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to += factor * from;
    }
}

/// Writes converted values past the cache, which saves reading the memory that they replace.
#[inline(always)]
pub fn stream<T: Copy>(from: &[T], to: &mut [f64], convert: impl Fn(T) -> f64) {
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, the pairs are aligned, and the fence orders the
    // stores.
    let done = unsafe {
        use std::arch::x86_64::{__m128d, _mm_set_pd, _mm_sfence, _mm_stream_pd};
        let (head, pairs, _) = to.align_to_mut::<__m128d>();
        head.iter_mut().zip(from).for_each(|(to, &value)| *to = convert(value));
        for (to, two) in pairs.iter_mut().zip(from[head.len()..].chunks_exact(2)) {
            _mm_stream_pd(
                std::ptr::from_mut(to).cast(),
                _mm_set_pd(convert(two[1]), convert(two[0])),
            );
        }
        _mm_sfence();
        head.len() + 2 * pairs.len()
    };
    to[done..].iter_mut().zip(&from[done..]).for_each(|(to, &value)| *to = convert(value));
}

/// A slice as one of nalgebra's vectors.
pub fn vector(values: &[f64]) -> DVectorView<'_, f64> {
    DVectorView::from_slice(values, values.len())
}

pub fn vector_mut(values: &mut [f64]) -> DVectorViewMut<'_, f64> {
    let len = values.len();
    DVectorViewMut::from_slice(values, len)
}

/// Asks for the cache line of `value` ahead of its use.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
