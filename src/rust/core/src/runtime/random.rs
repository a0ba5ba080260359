//! Repeatable random values, for workloads and tests. They leave R's own generator alone.

/// The value at `index` of a stream of uniform numbers in `[0, 1)`, by the SplitMix64 mixer.
pub fn uniform(stream: u64, index: usize) -> f64 {
    let mut bits =
        (stream << 40).wrapping_add(index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
}

/// The same, with mean zero and variance one.
pub fn centred(stream: u64, index: usize) -> f64 {
    (uniform(stream, index) - 0.5) * 12f64.sqrt()
}
