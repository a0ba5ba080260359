//! The entry point for many generalised linear models.

use crate::boundary::call;
use crate::convert::{Input, matrix, named, positions, reals, record};
use crate::sparse;
use crate::step_control::{control, family, field};
use extendr_api::prelude::*;
use gpurs_core::data::{Data, Source};
use gpurs_core::ops::glm_many::{self, Detail, Problem, Start};
use gpurs_core::{Error, Named};

/// `values` is a matrix or the slots of a sparse one. `fit_together()` describes `shared`.
#[extendr]
fn native_glm_many(x: Robj, values: Robj, parts: List, settings: Robj, shared: List) -> Robj {
    call(|job| {
        let (x, slots) = (Input::new(&x), values.as_list().map(sparse::parts));
        let (dense, columns);
        let values = match slots.as_deref().map(sparse::borrow) {
            Some(sparse) => {
                columns = sparse.columns(job)?;
                Source::new(Data::Products(&columns), sparse.rows, sparse.cols)
            }
            None => {
                dense = Input::new(&values);
                dense.source()
            }
        };
        let [y, prior, offset, eta, start, dispersion] =
            ["y", "prior", "offset", "eta", "start", "dispersion"].map(|name| field(&shared, name));
        let rows = positions(job, &field(&shared, "rows"))?;
        let problem = Problem {
            x: x.source(),
            has_intercept: field(&shared, "intercept").as_bool() == Some(true),
            values,
            rows: rows.as_deref(),
            role: named(&field(&shared, "role")),
            y: reals(&y),
            prior: reals(&prior),
            offset: reals(&offset),
            start: match (reals(&start), reals(&eta)) {
                ([], []) => Start::Family,
                ([], eta) => Start::Predictors(eta),
                (start, _) => Start::Coefficients(start),
            },
            family: family(&parts),
            preparation: named(&field(&parts, "preparation")),
            dispersion: Some(reals(&dispersion)[0]).filter(|value| !value.is_nan()),
            control: control(&settings),
        };
        let fits = glm_many::fit(job, &problem)?;
        let mut failures = vec![String::new(); fits.failures.len()];
        for (failure, number) in fits.failures {
            failures[number - 1] = Error::from(failure).message;
        }
        let names: Vec<&str> = Detail::ALL.iter().map(|detail| detail.name()).collect();
        Ok(record([
            ("coefficients", matrix(job, fits.coefficients)?),
            ("se", matrix(job, fits.errors)?),
            ("details", matrix(job, fits.details)?),
            ("detail_names", names.into()),
            ("failures", failures.into()),
        ]))
    })
}

extendr_module! {
    mod glm_many;
    fn native_glm_many;
}
