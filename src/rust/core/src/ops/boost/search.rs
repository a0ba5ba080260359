//! Finds the places of a column's values among some rising numbers.

use crate::data::Values;
use gpurs_array::ranges;
use std::hint::select_unpredictable;
use std::ops::Range;

/// Calls `visit(row, value, rank)`, with the number of `marks` that are at most the value.
/// Several searches go side by side, so that none waits for its own last step.
#[inline(always)]
pub fn each_rank(
    marks: &[f64],
    values: Values,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, f64, usize),
) {
    const LANES: usize = 8;
    for block in ranges(rows.len(), LANES) {
        let (first, last) = (rows.start + block.start, rows.start + block.end - 1);
        let own: [f64; LANES] = std::array::from_fn(|lane| values.at(last.min(first + lane)));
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
