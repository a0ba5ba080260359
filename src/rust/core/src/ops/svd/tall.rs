//! The decomposition through `x = Q R`: that of the small factor R, whose left vectors Q then
//! lengthens. One that is nearly square is reduced as it is. A wide matrix is read as its transpose.

use super::square::{Found, by_bidiagonal, by_lapack};
use crate::backend::{Algebra, Backend, Cpu, Mut, Staging};
use crate::data::{Array, Source};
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
    /// Whether R's LAPACK is to take the last step.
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
        let squares = if self.is_small { 2 } else { 5 } * order * order;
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
        let counts = [long.min(order), short];
        // The signs are R's only if the choice is LAPACK's.
        let (tau, found) = if rows < 11 * order / 6 {
            by_bidiagonal(backend, (packed.view_mut(), self.is_turned), counts)?
        } else {
            let (tau, mut r) =
                (backend.householder(packed.view_mut())?, backend.matrix(order, order)?);
            backend.assign(packed.view().row_range(0..order), r.view_mut())?;
            backend.keep_upper(r.view_mut())?;
            (tau, self.of_factor(backend, r, counts)?)
        };
        let Some((values, [left, right])) = found else { return Ok(None) };
        let [long_vectors, short_vectors] = [(rows, long), (order, short)]
            .map(|(len, count)| backend.output(len, count, resident && count > 0));
        let (mut long_vectors, mut short_vectors) = (long_vectors?, short_vectors?);
        backend.store(right.view(), short_vectors.target())?;
        backend.write(long_vectors.target(), |mut vectors| {
            // Vectors past the order are the remaining columns of Q.
            backend.fill(1.0, vectors.view_mut())?;
            backend.assign(left.view(), vectors.view_mut().part(0..order, 0..counts[0]))?;
            backend.reflect((packed.view_mut(), false), &tau, vectors)
        })?;
        Ok(Some((values, [long_vectors, short_vectors])))
    }

    /// For a wide matrix LAPACK decomposes the transposed factor, which decides the signs.
    fn of_factor<B: Backend>(
        self,
        backend: &B,
        mut r: B::Matrix,
        mut counts: [usize; 2],
    ) -> Result<Found<B::Matrix>> {
        if self.is_turned {
            r = backend.transposed(r.view())?;
            counts.reverse();
        }
        let mut found = if self.is_small || !backend.reduces_to_bands() {
            let factor = backend.fetch(r.view())?;
            drop(r);
            let Some((values, vectors)) = by_lapack(&Cpu(backend.job()), factor, counts)? else {
                return Ok(None);
            };
            let copy =
                |side: usize| backend.copy(vectors[side].source().col_range(0..counts[side]));
            (values, [copy(0)?, copy(1)?])
        } else {
            let (tau, found) = by_bidiagonal(backend, (r.view_mut(), false), counts)?;
            let Some((values, mut vectors)) = found else { return Ok(None) };
            backend.reflect((r.view_mut(), false), &tau, vectors[0].view_mut())?;
            (values, vectors)
        };
        if self.is_turned {
            found.1.reverse();
        }
        Ok(Some(found))
    }
}
