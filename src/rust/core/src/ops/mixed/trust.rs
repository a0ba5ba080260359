//! The step that minimises a quadratic within a radius.

use super::terms::Small;
use crate::backend::spectra::eigen;
use crate::data::Matrix;
use crate::runtime::Job;
use gpurs_array::{Kind, Owner, Result};
use nalgebra::DVector;

pub type Vector = DVector<f64>;

pub fn length(vector: &Vector) -> f64 {
    vector.dot(vector).sqrt()
}

/// The step, and the decrease that the quadratic promises for it.
pub fn step(job: &Job, hessian: &Small, gradient: &Vector, radius: f64) -> Result<(Vector, f64)> {
    let len = gradient.len();
    let (values, vectors) =
        eigen(job, Matrix::from_vec(hessian.as_slice().into(), len, len), true)?
            .ok_or_else(|| Kind::Internal.error("LAPACK found no eigenvalues of a Hessian"))?;
    let (values, vectors) = (Vector::from_vec(values), vectors.view().matrix().into_owned());
    let (slopes, lowest) = (vectors.tr_mul(gradient), values.imin());
    let damped = |shift: f64| -slopes.zip_map(&values, |slope, value| slope / (value + shift));
    let least = (-values[lowest]).max(0.0) * (1.0 + 1e-12) + 1e-12;
    let mut along = damped(least);
    if length(&along) > radius {
        let mut extra = [1e-14, length(&slopes) / radius];
        for _ in 0..30 {
            let middle = (extra[0] * extra[1]).sqrt();
            extra[usize::from(length(&damped(least + middle)) <= radius)] = middle;
        }
        along = damped(least + extra[1]);
    } else if values[lowest] < 0.0 {
        // At a saddle, the gradient does not show the way down.
        let spare = radius * radius - along.dot(&along) + along[lowest].powi(2);
        along[lowest] = spare.sqrt().copysign(along[lowest]);
    }
    let decrease = -slopes.dot(&along) - 0.5 * along.component_mul(&along).dot(&values);
    Ok((vectors * along, decrease))
}
