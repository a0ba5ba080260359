//! The two statistics of one pair of columns.

use super::table::{MISSING, Ranks};
use crate::runtime::Worker;
use gpurs_array::Result;

pub fn spearman(worker: &Worker, x: &Ranks, i: usize, y: &Ranks, j: usize) -> Result<f64> {
    let (mut of_x, mut sums) = (worker.filled(0.0, x.ranks.rows())?, [0.0; 3]);
    let centre = 1.0 + x.rank_shared(worker, i, y.ranks.column(j), |row, rank| of_x[row] = rank);
    y.rank_shared(worker, j, x.ranks.column(i), |row, rank| {
        let (a, b) = (of_x[row] - centre, rank - centre);
        sums = [sums[0] + a * a, sums[1] + b * b, sums[2] + a * b];
    });
    Ok(sums[2] / (sums[0] * sums[1]).sqrt())
}

/// Tau-b in `n log n` steps: rows enter in the order of x, and a Fenwick tree counts their y.
pub fn kendall(worker: &Worker, x: &Ranks, i: usize, y: &Ranks, j: usize) -> Result<f64> {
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
    Ok(score as f64 / (untied_x as f64 * untied_y as f64).sqrt())
}
