//! QR of a matrix that stays in the cache, or is narrow. A threaded BLAS spends longer on sharing out the many
//! small products of LAPACK's routine than on their arithmetic.
//!
//! Here a thread keeps a few columns from start to end. It applies each earlier panel's reflections
//! as soon as they are known, and then finds its own.

use super::lapack;
use crate::runtime::{Job, Worker, simd};
use gpurs_array::{Result, View, ViewMut};
use gpurs_cuda::lu_operations;
use std::sync::OnceLock;

pub const MOST_VALUES: usize = 1 << 18;
/// Fewer operations are not worth sharing.
const LEAST_SHARED: f64 = 2e5;
const PANEL: usize = 4;

/// Whether this is faster than LAPACK's routine. A narrow matrix has only small products.
pub fn suits((rows, cols): (usize, usize)) -> bool {
    rows * cols <= MOST_VALUES * if cols <= 96 { 16 } else { 1 }
}

/// Multiplies a column by `I - tau v v'`, where `v` is one followed by `tail`.
#[inline(always)]
fn reflect(tail: &[f64], tau: f64, column: &mut [f64]) {
    const LANES: usize = 16;
    let Some((head, rest)) = column.split_first_mut().filter(|_| tau != 0.0) else { return };
    let ((a, a_rest), (b, b_rest)) = (tail.as_chunks::<LANES>(), rest.as_chunks::<LANES>());
    let mut parts = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        parts = std::array::from_fn(|lane| parts[lane] + a[lane] * b[lane]);
    }
    // Seen through this, the sums stay in whole vectors until the loop has ended.
    let parts = std::hint::black_box(parts);
    let quarters: [f64; 4] =
        std::array::from_fn(|at| (parts[at] + parts[at + 4]) + (parts[at + 8] + parts[at + 12]));
    let along = tau * (*head + (quarters.iter().sum::<f64>() + simd::dot(a_rest, b_rest)));
    *head -= along;
    simd::add_multiple(rest, -along, tail);
}

/// Applies in order the reflections that are stored in `panel`, from row `first` down.
fn apply(panel: View, first: usize, tau: &[f64], mut others: ViewMut) {
    simd::vectorised(
        #[inline(always)]
        || {
            for (step, &tau) in tau.iter().enumerate() {
                let tail = &panel.column(step)[first + step + 1..];
                for column in others.view_mut().columns_mut() {
                    reflect(tail, tau, &mut column[first + step..]);
                }
            }
        },
    );
}

/// Finds the reflections of a panel whose diagonal begins in row `first`. Returns their scalars.
fn factor_panel(mut panel: ViewMut, first: usize) -> Vec<f64> {
    let mut tau = vec![0.0; panel.cols().min(panel.rows().saturating_sub(first))];
    for (step, tau) in tau.iter_mut().enumerate() {
        let (mut own, later) = panel.view_mut().split_cols(step).1.split_cols(1);
        let column = &mut own.view_mut().column_mut(0)[first + step..];
        let len = column.len() as i32;
        let (head, tail) = column.split_at_mut(1);
        // SAFETY: the routine takes the first value apart from the `len - 1` others.
        unsafe { lapack::dlarfg_(&len, &mut head[0], tail.as_mut_ptr(), &1, tau) };
        apply(own.view(), first + step, &[*tau], later);
    }
    tau
}

/// The same as [`factor`] on one thread, without the scalars. `lapack::prepare` must come first.
pub fn factor_alone(mut a: ViewMut) {
    for first in (0..a.cols()).step_by(PANEL) {
        let len = PANEL.min(a.cols() - first);
        let (mut panel, later) = a.view_mut().split_cols(first).1.split_cols(len);
        let tau = factor_panel(panel.view_mut(), first);
        apply(panel.view(), first, &tau, later);
    }
}

/// Householder QR in LAPACK's layout. Returns the reflectors' scalars.
pub fn factor(job: &Job, a: ViewMut) -> Result<Vec<f64>> {
    lapack::prepare(0)?;
    let (rows, is_shared) = (a.rows(), 2.0 * lu_operations(a.shape()) >= LEAST_SHARED);
    let count = rows.min(a.cols()).div_ceil(PANEL);
    let known: Vec<OnceLock<(ViewMut, Vec<f64>)>> = (0..count).map(|_| OnceLock::new()).collect();
    // Panels are taken in order, so each one that is waited for is in the hands of a thread.
    let task = |worker: &Worker, (_, first, mut panel)| {
        for (index, earlier) in known.iter().enumerate().take(first / PANEL) {
            let (vectors, tau) = loop {
                match earlier.get() {
                    Some(found) => break found,
                    None => worker.check().map(|()| std::thread::yield_now())?,
                }
            };
            apply(vectors.view(), index * PANEL, tau, ViewMut::view_mut(&mut panel));
        }
        if let Some(place) = known.get(first / PANEL) {
            let tau = factor_panel(ViewMut::view_mut(&mut panel), first);
            place.get_or_init(|| (panel, tau));
        }
        Ok(())
    };
    let mut panels = a.tiles((rows, PANEL));
    if is_shared {
        job.each(panels, task)?
    } else {
        panels.try_for_each(|panel| task(job, panel))?
    }
    Ok(known
        .iter()
        .flat_map(|panel| &panel.get().expect("all panels are done").1)
        .copied()
        .collect())
}
