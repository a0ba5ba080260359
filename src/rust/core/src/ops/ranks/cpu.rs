//! The two statistics of one pair of columns.

use super::table::{MISSING, MOST_EXACT_ROWS, Ranks};
use crate::ops::pairs::formula::rank_correlation;
use crate::runtime::{Extended, Worker, simd};
use gpurs_array::Result;

/// Some ranks, and the number of one of their columns.
pub type Column<'a> = (&'a Ranks, usize);

pub fn spearman(worker: &Worker, (x, i): Column, (y, j): Column) -> Result<f64> {
    let n = x.ranks.rows();
    let (mut of_x, mut of_y) = (worker.filled(0.0, n)?, worker.filled(0.0, n)?);
    let count = x.rank_shared(worker, i, y.ranks.column(j), |row, twice| of_x[row] = twice);
    y.rank_shared(worker, j, x.ranks.column(i), |row, twice| of_y[row] = twice);
    for rank in of_x.iter_mut().chain(&mut of_y) {
        *rank = if *rank > 0.0 { (*rank - count - 1.0) / 2.0 } else { 0.0 };
    }
    let (pairs, zero) = ([(&of_x, &of_y), (&of_x, &of_x), (&of_y, &of_y)], Extended::default());
    let mut sums = [zero; 3];
    if n <= MOST_EXACT_ROWS {
        sums = pairs.map(|(a, b)| Extended::of(simd::dot(a, b)));
    } else {
        Extended::add_moments(&mut sums, [&of_x, &of_y], [zero; 2]);
    }
    Ok(rank_correlation(sums, count - 1.0))
}

/// Concordant less discordant pairs of rows, and the pairs that each column does not tie, all counted
/// in both orders. Rows enter in the order of x, and a Fenwick tree counts their y.
pub fn concordance(worker: &Worker, (x, i): Column, (y, j): Column) -> Result<[f64; 3]> {
    let of_y = y.ranks.column(j);
    let (mut tree, mut equal) =
        (worker.filled(0u32, of_y.len() + 1)?, worker.filled(0u32, of_y.len())?);
    let (mut seen, mut score, mut untied_x, mut untied_y) = (0i64, 0i64, 0i64, 0i64);
    for run in x.ties(worker, i) {
        let ranks = || {
            worker
                .paced(run.iter())
                .map(|&row| of_y[row as usize])
                .filter(|&rank| rank != MISSING)
                .map(|rank| rank as usize)
        };
        for rank in ranks() {
            let (mut smaller, mut node) = (0, rank);
            while node > 0 {
                smaller += i64::from(tree[node]);
                node &= node - 1;
            }
            score += 2 * smaller + i64::from(equal[rank]) - seen;
            untied_x += seen;
        }
        for rank in ranks() {
            untied_y += seen - i64::from(equal[rank]);
            (equal[rank], seen) = (equal[rank] + 1, seen + 1);
            let mut node = rank + 1;
            while node < tree.len() {
                tree[node] += 1;
                node += node & node.wrapping_neg();
            }
        }
    }
    Ok([score, untied_x, untied_y].map(|count| 2.0 * count as f64))
}
