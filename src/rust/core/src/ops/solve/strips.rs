//! The last step of a solve, overlapped with the delivery of its result.

use crate::backend::{Algebra, Backend, Operand, Staged, Triangle};
use gpurs_array::{Result, ranges};

/// Solves for what is staged. Finished strips download while later ones are solved.
pub fn substitute_in_strips<B: Backend>(
    backend: &B,
    triangle: Triangle,
    a: Operand<B>,
    staged: &mut Staged<B>,
) -> Result<()> {
    let (mut solution, mut finished) = (staged.view_mut(), Vec::new());
    for strip in ranges(solution.cols(), backend.limits().strip_width(solution.shape())) {
        backend.substitute(triangle, a, solution.view_mut().col_range(strip.clone()))?;
        finished.push((strip, backend.mark()?));
    }
    staged.deliver(backend, finished)
}
