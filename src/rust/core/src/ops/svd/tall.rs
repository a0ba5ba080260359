//! The decomposition through `x = Q R`: that of the small factor R, whose left vectors Q then
//! lengthens. A wide matrix is read as its transpose.

use super::square::{Found, by_eigenvectors, by_lapack};
use crate::backend::{Algebra, Backend, Cpu, Mut, Ref, Staging};
use crate::data::{Array, Matrix, Source};
use crate::ops::qr::shortening::{Rows, Shortening, fits_at_once};
use crate::ops::spectral::is_in_range;
use gpurs_array::{Owner, Real, Result, ranges};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Tall {
    pub rows: usize,
    pub order: usize,
    /// How many long vectors, and how many short ones.
    pub wanted: [usize; 2],
    /// Whether it is the transpose of the user's matrix.
    pub is_turned: bool,
    /// Whether R's LAPACK is to decide the signs.
    pub is_small: bool,
}

/// Copies some columns of `x` as the rows of `to`, in panels so that little more room is needed.
fn load_turned<B: Backend>(backend: &B, x: Source, mut to: Mut<B>) -> Result<()> {
    for cols in ranges(x.cols(), x.cols().div_ceil(8)) {
        let panel = backend.hold(x.col_range(cols.clone()))?;
        backend.transpose(panel.view(), to.view_mut().row_range(cols))?;
    }
    Ok(())
}

impl Tall {
    /// Gives the long vectors first.
    pub fn decompose<B: Backend>(
        self,
        backend: &B,
        x: Source,
        resident: bool,
    ) -> Result<Found<Array>> {
        let load = |rows: Range<usize>, to: Mut<B>| match self.is_turned {
            true => load_turned(backend, x.col_range(rows), to),
            false => backend.load(x.row_range(rows), to),
        };
        self.of_rows(backend, &load, resident)
    }

    fn of_rows<B: Backend>(
        self,
        backend: &B,
        load: Rows<B>,
        resident: bool,
    ) -> Result<Found<Array>> {
        let (Self { rows, order, wanted: [long, _], .. }, job) = (self, backend.job());
        // A resident result is in float64, beside the one that is worked in.
        let long_room = long * if B::Real::SINGLE && resident { 3 } else { 1 };
        let squares = if self.is_small { 2 } else { 7 } * order * order;
        let needed = rows * (order + long_room) + squares;
        if rows < 4 * order || long > order || fits_at_once(backend, needed)? {
            return self.at_once(backend, load, resident);
        }
        let shortening = Shortening::new(backend, load, (rows, order), order, 0)?;
        let stack = shortening.short()?;
        let load = |rows, to: Mut<B>| backend.load(stack.source().row_range(rows), to);
        let Some((values, [Array::Host(reduced), short])) =
            Self { rows: stack.rows(), ..self }.of_rows(backend, &load, false)?
        else {
            return Ok(None);
        };
        let mut whole = job.result(rows, long)?;
        if long > 0 {
            shortening.expand(&mut [(&reduced, &mut whole)])?;
        }
        Ok(Some((values, [Array::Host(whole), short])))
    }

    fn at_once<B: Backend>(
        self,
        backend: &B,
        load: Rows<B>,
        resident: bool,
    ) -> Result<Found<Array>> {
        let Self { rows, order, wanted: [long, short], .. } = self;
        let mut packed = backend.matrix(rows, order)?;
        load(0..rows, packed.view_mut())?;
        if !is_in_range(backend, packed.view())? {
            return Ok(None);
        }
        let tau = backend.householder(packed.view_mut())?;
        let (mut r, count) = (backend.matrix(order, order)?, long.max(short).min(order));
        backend.assign(packed.view().row_range(0..order), r.view_mut())?;
        backend.keep_upper(r.view_mut())?;
        let Some((values, [mut left, mut right])) = self.of_factor(backend, r.view(), count)?
        else {
            return Ok(None);
        };
        drop(r);
        if !self.is_small {
            let signs = backend.leading_signs(right.view())?;
            backend.scale_columns(&signs, left.view_mut())?;
            backend.scale_columns(&signs, right.view_mut())?;
        }
        let [long_vectors, short_vectors] = [(rows, long), (order, short)]
            .map(|(len, count)| backend.output(len, count, resident && count > 0));
        let (mut long_vectors, mut short_vectors) = (long_vectors?, short_vectors?);
        backend.store(right.view().col_range(0..short), short_vectors.target())?;
        backend.write(long_vectors.target(), |mut vectors| {
            // Vectors past the order are the remaining columns of Q.
            let known = long.min(order);
            backend.fill(1.0, vectors.view_mut())?;
            backend.assign(
                left.view().col_range(0..known),
                vectors.view_mut().part(0..order, 0..known),
            )?;
            backend.reflect((packed.view_mut(), false), &tau, vectors)
        })?;
        Ok(Some((values, [long_vectors, short_vectors])))
    }

    fn of_factor<B: Backend>(
        self,
        backend: &B,
        r: Ref<B>,
        count: usize,
    ) -> Result<Found<B::Matrix>> {
        if !self.is_small && backend.device().is_some() {
            return by_eigenvectors(backend, r, count);
        }
        // For a wide matrix LAPACK decomposes the transposed factor, which decides the signs.
        let (cpu, mut factor) = (Cpu(backend.job()), backend.fetch(r)?);
        if self.is_turned {
            factor.view_mut().matrix_mut().transpose_mut();
        }
        let Some((values, mut vectors)) = by_lapack(&cpu, factor, [count; 2])? else {
            return Ok(None);
        };
        if self.is_turned {
            vectors.reverse();
        }
        let [left, right] =
            vectors.map(|side: Matrix| backend.copy(side.source().col_range(0..count)));
        Ok(Some((values, [left?, right?])))
    }
}
