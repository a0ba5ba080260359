//! Least squares by Householder QR: at once, in tiles, or in float32 with refinement.

use super::factor::factor;
use super::shortening::fits_at_once;
use super::system::{Details, Solution, System};
use super::{normal, tiled};
use crate::backend::{Algebra, Backend, Cpu, Staging, TOO_HARD_FOR_SINGLE, Triangle};
use gpurs_array::{Kind, NA, Owner, Real, Result};

pub fn solve<B: Backend>(
    backend: &B,
    system: System,
    tol: f64,
    mut details: Option<&mut Details>,
) -> Result<Solution> {
    // A float32 solution is refined against the float64 design, which is read several times.
    let refined = B::Real::SINGLE && system.y.cols() > 0;
    let copy = if refined { backend.keep(system.x)? } else { None };
    let system = System { x: system.x.preferring(copy.as_ref()), ..system };

    if !fits_at_once(backend, system.x.rows() * system.width())? {
        let double = backend.double();
        return tiled::solve(&double, system, details, &|short, details| {
            solve(&double, short, tol, details)
        });
    }
    let Some(mut solution) = in_core(backend, system, tol, details.as_deref_mut())? else {
        return solve(&backend.double(), system, tol, details);
    };
    if refined {
        let r = solution.factors.top.view().col_range(0..solution.factors.rank);
        let residuals = details.as_deref_mut().map(|details| &mut details.residuals);
        let settled = r.cols() == system.x.cols()
            && normal::refine(&backend.double(), system, r, &mut solution.coefficients, residuals)?;
        if !settled {
            backend.job().note.set(Some(TOO_HARD_FOR_SINGLE));
            return solve(&backend.double(), system, tol, details);
        }
    }
    Ok(solution)
}

fn in_core<B: Backend>(
    backend: &B,
    system: System,
    tol: f64,
    details: Option<&mut Details>,
) -> Result<Option<Solution>> {
    let (job, (n, p), m) = (backend.job(), system.x.shape(), system.y.cols());
    let (mut staged, mut scratch, mut outputs) = (None, None, None);
    let mut a = match details {
        Some(Details { qr, effects, residuals }) => {
            outputs = Some((effects, residuals));
            staged.insert(backend.stage(qr.target())?).view_mut()
        }
        None => scratch.insert(backend.matrix(n, p)?).view_mut(),
    };
    let Some(factors) = factor(backend, system.x, tol, a.view_mut())? else { return Ok(None) };
    let (rank, tau) = (factors.rank, &factors.tau[..]);

    // As in R, the reflections of aliased columns are not applied to the responses.
    let mut y = backend.copy(system.y)?;
    if m > 0 && !backend.one_norm(y.view())?.is_finite() {
        let error = Kind::Input.error("the response has missing or infinite values");
        return if B::Real::SINGLE { Ok(None) } else { Err(error) };
    }
    backend.reflect((a.view_mut(), true), &tau[..rank], y.view_mut())?;
    let mut estimates = backend.fetch(y.view().row_range(0..rank))?;
    let r = factors.top.view().part(0..rank, 0..rank);
    Cpu(job).substitute(Triangle::Upper, (r, false), estimates.view_mut())?;
    let mut coefficients = job.zeros(p, m)?;
    for response in 0..m {
        for (place, &col) in factors.pivot.iter().enumerate() {
            let estimate = estimates.column(response).get(place);
            coefficients[(col as usize, response)] = estimate.copied().unwrap_or(NA);
        }
    }

    if let Some((effects, residuals)) = outputs {
        backend.store(y.view(), effects.target())?;
        backend.fill(0.0, y.view_mut().row_range(0..rank))?;
        backend.reflect((a.view_mut(), false), &tau[..rank], y.view_mut())?;
        backend.store(y.view(), residuals.target())?;
        backend.scale_below(tau, a.col_range(0..tau.len()))?;
    }
    staged.map_or(Ok(()), |staged| staged.finish(backend))?;
    Ok(Some(Solution { qraux: factors.qraux(job, n)?, factors, coefficients }))
}
