//! The iterative step: by LAPACK, or on a device through a bidiagonal matrix.

use crate::backend::spectra::{Singular, rotate_to_upper, singular};
use crate::backend::{Algebra, Backend, Cpu, Mut, Staging};
use crate::data::Matrix;
use crate::ops::spectral::{BandSpectrum, Panel, Side};
use gpurs_array::{Owner, Result};

/// Singular values, with left and right vectors as columns. `None` if they do not converge.
pub type Found<M> = Option<(Vec<f64>, [M; 2])>;

/// Gives at least the vectors that are wanted.
pub fn by_lapack(cpu: &Cpu, a: Matrix, wanted: [usize; 2]) -> Result<Found<Matrix>> {
    if !cpu.one_norm(a.view())?.is_finite() && !a.source().is_finite(cpu.job())? {
        return Ok(None);
    }
    let Some(Singular { values, u, vt }) = singular(cpu.job(), a, wanted)? else { return Ok(None) };
    Ok(Some((values, [u, cpu.transposed(vt.view())?])))
}

/// So many left and right vectors of `a`, which is not wide. The left ones are short: they have yet
/// to be reflected by what `a` then holds, with the scalars that are returned first.
///
/// If `a` is the transpose of a wide matrix, LAPACK would have had a lower bidiagonal one, and have
/// rotated that into an upper one.
pub fn by_bidiagonal<B: Backend>(
    backend: &B,
    (mut a, is_turned): (Mut<B>, bool),
    counts: [usize; 2],
) -> Result<(Vec<f64>, Found<B::Matrix>)> {
    let n = a.cols();
    let (mut band, [tau, right_tau]) = backend.gebrd(a.view_mut())?;
    let rotations = is_turned.then(|| rotate_to_upper(&mut band));
    let Some(found) = BandSpectrum::of_bidiagonal(backend.job(), band)? else {
        return Ok((tau, None));
    };
    let vectors = |side: Side, count: usize| {
        let mut vectors = backend.matrix(n, count)?;
        found.write(backend, side, vectors.view_mut()).map(|()| vectors)
    };
    let sides = if is_turned { [Side::Right, Side::Left] } else { [Side::Left, Side::Right] };
    let (left, mut right) = (vectors(sides[0], counts[0])?, vectors(sides[1], counts[1])?);
    if counts[1] > 0 {
        if let Some(rotations) = rotations {
            right = rotated_back(backend, &rotations, right)?;
        }
        let mut reflections = backend.transposed(a.view().part(0..n - 1, 1..n))?;
        let below = right.view_mut().row_range(1..n);
        backend.reflect((reflections.view_mut(), false), &right_tau, below)?;
    }
    Ok((tau, Some((found.values, [left, right]))))
}

/// Undoes rotations of neighbouring rows, as one product.
fn rotated_back<B: Backend>(
    backend: &B,
    rotations: &[[f64; 2]],
    x: B::Matrix,
) -> Result<B::Matrix> {
    let (n, count) = x.view().shape();
    let undoing = Panel::new(backend.job(), n)?.generate(backend, (n, n), |col, column| {
        column[col] = 1.0;
        for (k, &[cosine, sine]) in rotations.iter().enumerate().take(col + 1).rev() {
            let (upper, lower) = (column[k], column[k + 1]);
            (column[k], column[k + 1]) =
                (cosine * upper - sine * lower, sine * upper + cosine * lower);
            if k < col && column[k].abs() < 1e-30 {
                break;
            }
        }
    })?;
    let mut rotated = backend.matrix(n, count)?;
    backend.multiply(1.0, (undoing.view(), false), (x.view(), false), 0.0, rotated.view_mut())?;
    Ok(rotated)
}
