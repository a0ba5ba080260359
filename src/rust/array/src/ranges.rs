//! Cuts lengths and shapes into parts.

use std::ops::Range;

/// Consecutive ranges of at most `step` that cover `0..len`.
pub fn ranges(
    len: usize,
    step: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + DoubleEndedIterator + Clone {
    let step = step.clamp(1, len.max(1));
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// The rows and columns of tiles of at most `height` by `width` that cover a matrix, down each
/// column of tiles in turn.
pub fn tiles(
    (rows, cols): (usize, usize),
    (height, width): (usize, usize),
) -> impl ExactSizeIterator<Item = (Range<usize>, Range<usize>)> {
    let (height, width) = (height.clamp(1, rows.max(1)), width.clamp(1, cols.max(1)));
    let down = rows.div_ceil(height);
    (0..down * cols.div_ceil(width)).map(move |index| {
        let (row, col) = (index % down * height, index / down * width);
        (row..rows.min(row + height), col..cols.min(col + width))
    })
}
