//! Summaries of a table's rows that tell whether two computations gave the same ones.

use super::source::Values;
use super::spill::{BLOCK, Cell, of_code};
use crate::runtime::Job;
use gpurs_array::Result;

/// Digests are sums modulo two to this power, so that doubles can hold and add them exactly.
const BITS: u32 = 48;

const MISSING: u64 = u64::MAX;

/// Numbers, or the codes of some labels with the hash of each. A matrix has whole columns.
pub struct Column<'a> {
    pub values: Values<'a>,
    pub labels: Option<Vec<u64>>,
    /// Whether fractions count by the first half of their digits alone.
    pub is_rounded: bool,
}

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
fn mix(bits: u64) -> u64 {
    let product = u128::from(bits ^ 0x2545_f491_4f6c_dd1d) * u128::from(MULTIPLIER);
    (product >> 64) as u64 ^ product as u64
}

/// `None` is a missing label. Fits store these hashes, so they must never change.
pub fn hash_bytes(bytes: Option<&[u8]>) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.map_or(MISSING, |bytes| {
        bytes.chunks(8).fold(mix(bytes.len() as u64), |hash, bytes| mix(hash ^ word(bytes)))
    })
}

/// A quick step that is one to one, so a change of any one word changes a chain of them.
#[inline]
pub fn stir(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(MULTIPLIER).rotate_left(29)
}

/// A hash of exactly these bytes, about as quick as reading them. It is not for storing.
#[inline]
pub fn hash_memory(seed: u64, bytes: &[u8]) -> u64 {
    let ((blocks, rest), mut hash) = (bytes.as_chunks::<32>(), seed);
    if !blocks.is_empty() {
        let mut lanes = [0u64, 1, 2, 3];
        for block in blocks {
            for (lane, &word) in lanes.iter_mut().zip(block.as_chunks().0) {
                *lane = stir(*lane, u64::from_ne_bytes(word));
            }
        }
        hash = lanes.into_iter().fold(hash, |hash, lane| mix(hash ^ lane));
    }
    let (words, rest) = rest.as_chunks::<8>();
    let last = rest.iter().fold(bytes.len() as u64, |word, &byte| word << 8 | u64::from(byte));
    let words = words.iter().map(|&word| u64::from_ne_bytes(word));
    mix(stir(words.fold(hash, stir), last))
}

pub fn as_digest(sum: u64) -> f64 {
    (sum % (1 << BITS)) as f64
}

fn number_bits(value: f64) -> u64 {
    if value.is_nan() { MISSING } else { (value + 0.0).to_bits() }
}

fn rounded_bits(value: f64) -> u64 {
    let is_whole = value.is_nan() || value == (value as i64) as f64;
    if is_whole { number_bits(value) } else { (value.to_bits() + (1 << 25)) >> 26 << 26 }
}

/// Takes some cells into the hashes of their `rows`, and gives the sum of their own.
fn add_cells(cells: impl Iterator<Item = u64>, rows: &mut [u64]) -> u64 {
    rows.iter_mut().zip(cells).fold(0, |sum: u64, (row, cell)| {
        let hash = mix(cell);
        *row = row.rotate_left(23).wrapping_add(hash);
        sum.wrapping_add(hash)
    })
}

impl Column<'_> {
    fn add_to(&self, start: usize, rows: &mut [u64]) -> u64 {
        match (self.values, &self.labels) {
            (Values::Real(x), _) if self.is_rounded => {
                add_cells(x[start..].iter().map(|&x| rounded_bits(x)), rows)
            }
            (Values::Real(x), _) => add_cells(x[start..].iter().map(|&x| number_bits(x)), rows),
            (Values::Integer(x), None) => {
                add_cells(x[start..].iter().map(|&x| number_bits(f64::of_integer(x))), rows)
            }
            (Values::Integer(x), Some(labels)) => {
                add_cells(x[start..].iter().map(|&x| of_code(labels, x).unwrap_or(MISSING)), rows)
            }
        }
    }
}

/// A digest of each column, and then one of whole rows. None depends on the order of the rows or on
/// how numbers are stored, and those of two tables add up to those of their union.
pub fn digest_rows(job: &Job, columns: &[Column], rows: usize) -> Result<Vec<f64>> {
    let blocks: Vec<Vec<u64>> = job.map(rows.div_ceil(BLOCK), BLOCK * columns.len(), |block| {
        let hashes = &mut [0; BLOCK][..BLOCK.min(rows - block * BLOCK)];
        let of_column = |column: &Column| {
            let starts = (block * BLOCK..column.values.count()).step_by(rows);
            starts.map(|start| column.add_to(start, hashes)).fold(0, u64::wrapping_add)
        };
        let mut sums: Vec<u64> = columns.iter().map(of_column).collect();
        sums.push(hashes.iter().map(|&hash| mix(hash)).fold(0, u64::wrapping_add));
        sums
    })?;
    let total = |k: usize| blocks.iter().map(|sums| sums[k]).fold(0, u64::wrapping_add);
    Ok((0..=columns.len()).map(|k| as_digest(total(k))).collect())
}

/// The places of a least value, a greatest one and a missing one, if there are such.
pub fn notable_places(values: Values) -> [Option<usize>; 3] {
    fn of(values: impl Iterator<Item = f64>) -> [Option<usize>; 3] {
        let (mut least, mut most, mut places) = (f64::INFINITY, f64::NEG_INFINITY, [None; 3]);
        for (place, value) in values.enumerate() {
            if !(least..=most).contains(&value) {
                if value < least {
                    (least, places[0]) = (value, Some(place));
                }
                if value > most {
                    (most, places[1]) = (value, Some(place));
                }
                if value.is_nan() {
                    places[2] = Some(place);
                }
            }
        }
        places
    }
    match values {
        Values::Real(x) => of(x.iter().copied()),
        Values::Integer(x) => of(x.iter().copied().map(f64::of_integer)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_keep_their_values() {
        assert_eq!(as_digest(hash_bytes(Some(b"a stored hash"))), 56_861_151_107_624.0);
    }

    #[test]
    fn extremes_and_gaps_are_found() {
        let values = [2.0, f64::NAN, -1.0, 7.0, 7.0];
        assert_eq!(notable_places(Values::Real(&values)), [Some(2), Some(3), Some(1)]);
        assert_eq!(notable_places(Values::Integer(&[i32::MIN])), [None, None, Some(0)]);
    }
}
