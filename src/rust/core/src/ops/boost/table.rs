//! Rows of predictors, with each value replaced by the number of its bin.

use super::search::each_rank;
use crate::data::spill::Column;
use crate::runtime::{GRAIN, Job};
use gpurs_array::Result;

/// A predictor's codes are its bins from zero, and then one for a missing value.
#[derive(Clone, Copy)]
pub struct Predictor {
    pub bins: usize,
    /// Whether the table has room for that last code.
    pub has_missing: bool,
    pub is_factor: bool,
}

impl Predictor {
    pub fn codes(self) -> usize {
        self.bins + usize::from(self.has_missing)
    }

    pub fn is_wide(self) -> bool {
        self.codes() > 256
    }

    pub fn mask(self) -> u32 {
        if self.is_wide() { 0xffff } else { 0xff }
    }
}

/// A row is a whole number of little-endian words of four bytes. Codes of two bytes come first, so
/// that none lies in two words.
pub struct Layout {
    pub predictors: Vec<Predictor>,
    /// The first byte of each predictor.
    pub places: Vec<usize>,
    /// The bytes of a row.
    pub width: usize,
}

impl Layout {
    pub fn new(predictors: Vec<Predictor>) -> Self {
        assert!(predictors.iter().all(|one| one.bins < 1 << 16), "too many bins");
        let mut next = [2 * predictors.iter().filter(|one| one.is_wide()).count(), 0];
        let place = |one: &Predictor| {
            let kind = usize::from(one.is_wide());
            next[kind] += 1 + kind;
            next[kind] - 1 - kind
        };
        let places = predictors.iter().map(place).collect();
        Self { predictors, places, width: next[0].next_multiple_of(4).max(4) }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub layout: &'a Layout,
    pub bytes: &'a [u8],
}

impl Table<'_> {
    pub fn rows(self) -> usize {
        self.bytes.len() / self.layout.width
    }
}

/// Writes the codes of some rows. A value's bin is the number of its column's `cuts` that it
/// reaches.
pub fn encode(
    job: &Job,
    layout: &Layout,
    columns: &[(&Column, &[f64])],
    table: &mut [u8],
) -> Result<()> {
    let width = layout.width;
    job.try_each_chunk(table, (GRAIN / width).max(64) * width, |_, start, rows| {
        rows.fill(0);
        for (((values, cuts), predictor), &place) in
            columns.iter().zip(&layout.predictors).zip(&layout.places)
        {
            let first = start / width;
            each_rank(cuts, values, first..first + rows.len() / width, |row, value, rank| {
                let code = if value.is_nan() { predictor.bins } else { rank };
                assert!(code < predictor.codes(), "a value has no code");
                let at = (row - first) * width + place;
                rows[at] = code as u8;
                if predictor.is_wide() {
                    rows[at + 1] = (code >> 8) as u8;
                }
            })?;
        }
        Ok(())
    })
}
