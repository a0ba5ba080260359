//! Stands a short matrix in for one of more rows than the card holds.
//!
//! Each tile of rows is factored, `Q R`, and replaced by its R. That is an orthogonal change of
//! coordinates, so the short matrix has the same rank, pivots, coefficients and singular values. The
//! first rows, one for each reflection to come, are left as they are. Householder vectors depend on
//! the other rows only through such a change, so the signs are the same too, and multiplying by each
//! tile's Q turns the short matrix's vectors, effects and residuals into those of the whole.

use crate::backend::{Algebra, Backend, IN_TILES, Mut, Staging};
use crate::data::Matrix;
use gpurs_array::{Error, Owner, Result, ranges};
use std::ops::Range;

/// Copies some rows of a matrix to a backend.
pub type Rows<'a, B> = &'a dyn Fn(Range<usize>, Mut<B>) -> Result<()>;

pub struct Shortening<'a, B: Backend> {
    backend: &'a B,
    load: Rows<'a, B>,
    shape: (usize, usize),
    head: usize,
    /// Each tile's rows in the whole matrix, and in the short one.
    tiles: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a, B: Backend> Shortening<'a, B> {
    /// Keeps `head` rows as they are, and leaves room for `spare` more columns of a tile.
    pub fn new(
        backend: &'a B,
        load: Rows<'a, B>,
        (n, width): (usize, usize),
        head: usize,
        spare: usize,
    ) -> Result<Self> {
        let per_row = 3 * (width + spare);
        let height = (backend.room(n * per_row)?.min(i32::MAX as usize) / per_row).min(n);
        if height < 2 * width || n < 4 * width {
            let error = Error::device_shortage(&format!("a QR decomposition of {head} columns"));
            return Err(error.with("columns", head as f64));
        }
        backend.job().note.set(Some(IN_TILES));
        let mut tiles: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        for rows in ranges(n - head, height) {
            let start = tiles.last().map_or(head, |(_, short)| short.end);
            tiles.push((rows.start + head..rows.end + head, start..start + rows.len().min(width)));
        }
        Ok(Self { backend, load, shape: (n, width), head, tiles })
    }

    fn factor(&self, rows: &Range<usize>) -> Result<(B::Matrix, Vec<f64>)> {
        self.backend.job().progress(rows.start, self.shape.0);
        let mut tile = self.backend.matrix(rows.len(), self.shape.1)?;
        (self.load)(rows.clone(), tile.view_mut())?;
        let tau = self.backend.householder(tile.view_mut())?;
        Ok((tile, tau))
    }

    pub fn short(&self) -> Result<Matrix> {
        let (backend, head, width) = (self.backend, self.head, self.shape.1);
        let height = self.tiles.last().map_or(head, |(_, short)| short.end);
        let mut stack = backend.job().zeros(height, width)?;
        backend.write(stack.target().part(0..head, 0..width), |to| (self.load)(0..head, to))?;
        for (rows, short) in &self.tiles {
            let mut tile = self.factor(rows)?.0;
            let mut r = tile.view_mut().row_range(0..short.len());
            backend.keep_upper(r.view_mut())?;
            backend.store(r.view(), stack.target().part(short.clone(), 0..width))?;
        }
        Ok(stack)
    }

    /// Sets the second of each pair to the columns for which those of the first stand.
    pub fn expand(&self, parts: &mut [(&Matrix, &mut Matrix)]) -> Result<()> {
        let (backend, head) = (self.backend, 0..self.head);
        for (from, to) in parts.iter_mut() {
            let to = to.view_mut().row_range(head.clone());
            from.source().row_range(head.clone()).write_to(backend.job(), to)?;
        }
        // Factoring a tile again costs less than storing its reflectors and fetching them back.
        for (rows, short) in &self.tiles {
            let (mut tile, tau) = self.factor(rows)?;
            for (from, to) in parts.iter_mut() {
                backend.write(to.target().part(rows.clone(), 0..from.cols()), |mut expanded| {
                    backend.fill(0.0, expanded.view_mut())?;
                    let top = expanded.view_mut().row_range(0..short.len());
                    backend.load(from.source().row_range(short.clone()), top)?;
                    backend.reflect((tile.view_mut(), false), &tau, expanded)
                })?;
            }
        }
        Ok(())
    }
}

/// Whether a matrix of so many values can be factored at once. The libraries' workspaces need a
/// share of the memory, and their 32-bit indices limit a single call.
pub fn fits_at_once(backend: &impl Backend, values: usize) -> Result<bool> {
    let is_addressable = backend.limits().panel.is_none() || values <= i32::MAX as usize;
    Ok(backend.room(values / 4 * 5 + 5)? / 5 * 4 + 4 >= values && is_addressable)
}
