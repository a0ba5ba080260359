//! The orders in which a BLAS adds up the terms of a product with a vector.

use gpurs_array::named;
use std::ops::Range;

/// The terms of a block of [`Order::Lanes`].
pub const BLOCK: usize = 2048;

named! {
    pub enum Order {
        /// Each product is rounded and then added: the reference BLAS, and sparse matrices.
        InTurn = "in turn",
        InTurnFused = "in turn, fused",
        /// Each four terms are summed apart, from the second: OpenBLAS's rows with AVX-512.
        Fours = "fours",
        /// Each four are summed apart, as two pairs: its rows with AVX2.
        Pairs = "pairs",
        /// Each block is summed apart, in four lanes: its columns.
        Lanes = "lanes",
    }
}

impl Order {
    /// Terms and results are taken so many at a time. What is left over has rules of its own.
    pub fn group(self) -> usize {
        if matches!(self, Self::InTurn | Self::InTurnFused) { 1 } else { 4 }
    }

    pub fn suits(self, is_transposed: bool) -> bool {
        self.group() == 1 || (self == Self::Lanes) == is_transposed
    }

    /// The sum of `a(at) * x[at]` over whole groups. See `matvec.cu`.
    pub fn sum(self, a: impl Fn(usize) -> f64, x: &[f64]) -> f64 {
        let fused = |sum: f64, at: usize| a(at).mul_add(x[at], sum);
        let block = |at: usize| match self {
            Self::Fours => [at + 1, at, at + 2, at + 3].into_iter().fold(0.0, fused),
            Self::Pairs | Self::Lanes => {
                let (lanes, len) = if self == Self::Pairs { (2, 4) } else { (4, BLOCK) };
                let end = x.len().min(at + len);
                let lane = |lane: usize| (at + lane..end).step_by(lanes).fold(0.0, fused);
                if lanes == 2 {
                    lane(0) + lane(1)
                } else {
                    (lane(0) + lane(2)) + (lane(1) + lane(3))
                }
            }
            _ => a(at) * x[at],
        };
        let starts = (0..x.len()).step_by(if self == Self::Lanes { BLOCK } else { self.group() });
        starts.fold(0.0, |sum, at| match self {
            Self::InTurnFused => fused(sum, at),
            _ => sum + block(at),
        })
    }

    /// For each of the `threads` that share so many `results` evenly, those in whole groups and
    /// those that are left over.
    pub fn shares(self, results: usize, threads: usize) -> Vec<[Range<usize>; 2]> {
        let mut end = 0;
        let share = |waiting: usize| {
            let (start, left) = (end, results - end);
            end += left.div_ceil(waiting).max(self.group()).min(left);
            let middle = end - (end - start) % self.group();
            [start..middle, middle..end]
        };
        (1..=threads).rev().map(share).collect()
    }
}
