//! Finds the places of a column's values among some rising numbers.

use crate::data::spill::{BLOCK, Column};
use gpurs_array::{Result, ranges};
use std::hint::select_unpredictable;
use std::ops::Range;

/// Calls `visit(row, value, rank)`, with the number of `marks` that are at most the value.
#[inline(always)]
pub fn each_rank(
    marks: &[f64],
    column: &Column,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, f64, usize),
) -> Result<()> {
    let mut values = [0.0; BLOCK];
    for first in rows.clone().step_by(BLOCK) {
        let values = &mut values[..BLOCK.min(rows.end - first)];
        column.read(first, values)?;
        search(marks, values, |place, value, rank| visit(first + place, value, rank));
    }
    Ok(())
}

/// Several searches go side by side, so that none waits for its own last step.
#[inline(always)]
fn search(marks: &[f64], values: &[f64], mut visit: impl FnMut(usize, f64, usize)) {
    const LANES: usize = 8;
    for block in ranges(values.len(), LANES) {
        let (first, last) = (block.start, block.end - 1);
        let own: [f64; LANES] = std::array::from_fn(|lane| values[last.min(first + lane)]);
        let (mut rank, mut open) = ([0; LANES], marks.len());
        while open > 0 {
            let step = open.div_ceil(2);
            for (rank, value) in rank.iter_mut().zip(own) {
                // SAFETY: `rank + open` is never more than the number of marks.
                let mark = unsafe { *marks.get_unchecked(*rank + step - 1) };
                *rank = select_unpredictable(mark <= value, *rank + step, *rank);
            }
            open -= step;
        }
        (0..block.len()).for_each(|lane| visit(first + lane, own[lane], rank[lane]));
    }
}
