//! The Cholesky factor, or the minor at which there is none.

use crate::backend::{Algebra, Backend, Mut, Staging};
use crate::data::Source;
use gpurs_array::{Kind, Result};

pub fn factor<B: Backend>(backend: &B, a: Source, mut factor: Mut<B>) -> Result<()> {
    backend.load(a, factor.view_mut())?;
    let failed = backend.cholesky(factor.view_mut())?;
    let diagonal = backend.fetch(factor.view().diagonal())?;
    if let Some(pivot) = failed.or(diagonal.values().iter().position(|value| value.is_nan())) {
        let order = pivot + 1;
        let message = format!(
            "`x` is not positive definite: its leading minor of order {order} is not positive"
        );
        return Err(Kind::Singular.error(message).with("order", order as f64));
    }
    backend.keep_upper(factor)
}
