//! Brings inputs to a backend and results from it, without a copy where that is possible.

use super::interface::{Backend, Mut, Ref};
use crate::data::{Array, Matrix, Resident, Source, Target};
use gpurs_array::{Owner, Result};
use std::ops::Range;

/// The note of an operation that did not fit the device at once.
pub const IN_TILES: &str = "in tiles, to fit its memory";

/// The note of one that float32 could not do.
pub const TOO_HARD_FOR_SINGLE: &str = "in float64, as it is too ill-conditioned for float32";

/// An input in a backend's memory.
pub enum Held<'a, B: Backend> {
    Borrowed(Ref<'a, B>),
    Copied(B::Matrix),
}

impl<B: Backend> Held<'_, B> {
    pub fn view(&self) -> Ref<'_, B> {
        match self {
            Self::Borrowed(view) => *view,
            Self::Copied(matrix) => matrix.view(),
        }
    }
}

/// Room to compute what belongs in a target.
pub enum Staged<'a, B: Backend> {
    InPlace(Mut<'a, B>),
    Apart(B::Matrix, Target<'a>),
}

impl<B: Backend> Staged<'_, B> {
    pub fn view_mut(&mut self) -> Mut<'_, B> {
        match self {
            Self::InPlace(view) => view.view_mut(),
            Self::Apart(matrix, _) => matrix.view_mut(),
        }
    }

    /// Delivers strips of columns, each once the work before its mark is done.
    pub fn deliver(&mut self, backend: &B, strips: Vec<(Range<usize>, B::Mark)>) -> Result<()> {
        let Self::Apart(matrix, target) = self else { return Ok(()) };
        strips.into_iter().try_for_each(|(cols, mark)| {
            let from = matrix.view().col_range(cols.clone());
            backend.store_after(&mark, from, target.part(0..from.rows(), cols))
        })
    }

    /// Delivers all of it.
    pub fn finish(self, backend: &B) -> Result<()> {
        let Self::Apart(matrix, target) = self else { return Ok(()) };
        backend.store(matrix.view(), target)
    }
}

pub trait Staging: Backend {
    fn load(&self, from: Source, to: Mut<Self>) -> Result<()> {
        self.load_after(&self.mark()?, from, to)
    }

    fn store(&self, from: Ref<Self>, to: Target) -> Result<()> {
        self.store_after(&self.mark()?, from, to)
    }

    /// A working copy of the source.
    fn copy(&self, source: Source) -> Result<Self::Matrix> {
        let mut copy = self.matrix(source.rows(), source.cols())?;
        self.load(source, copy.view_mut())?;
        Ok(copy)
    }

    fn transposed(&self, x: Ref<Self>) -> Result<Self::Matrix> {
        let mut turned = self.matrix(x.cols(), x.rows())?;
        self.transpose(x, turned.view_mut()).map(|()| turned)
    }

    fn hold<'a>(&self, source: Source<'a>) -> Result<Held<'a, Self>> {
        self.borrow(source)
            .map_or_else(|| self.copy(source).map(Held::Copied), |view| Ok(Held::Borrowed(view)))
    }

    fn stage<'a>(&self, target: Target<'a>) -> Result<Staged<'a, Self>> {
        let (rows, cols) = target.shape();
        Ok(match self.alias(target) {
            Ok(view) => Staged::InPlace(view),
            Err(target) => Staged::Apart(self.matrix(rows, cols)?, target),
        })
    }

    /// Sets all of `target` by `compute`.
    fn write(&self, target: Target, compute: impl FnOnce(Mut<Self>) -> Result<()>) -> Result<()> {
        let mut staged = self.stage(target)?;
        compute(staged.view_mut())?;
        staged.finish(self)
    }

    /// Sets all of `target` to the source, in float64. Values go to the device only if it has one
    /// of the two.
    fn set(&self, target: Target, from: Source) -> Result<()> {
        let is_here = self.device().is_some_and(|device| from.on_device(device).is_some());
        match (target, self.double()) {
            (Target::Host(to), _) if !is_here => from.write_to(self.job(), to),
            (target, double) => double.write(target, |to| double.load(from, to)),
        }
    }

    /// A working copy on the host.
    fn fetch(&self, from: Ref<Self>) -> Result<Matrix> {
        let mut copy = self.job().zeros(from.rows(), from.cols())?;
        self.store(from, copy.target())?;
        Ok(copy)
    }

    /// The same, to be returned to the user.
    fn fetch_result(&self, from: Ref<Self>) -> Result<Matrix> {
        let mut copy = self.job().result(from.rows(), from.cols())?;
        self.store(from, copy.target())?;
        Ok(copy)
    }

    /// Whether there is room for so many float64 values.
    fn has_room(&self, values: usize) -> Result<bool> {
        Ok(self.double().room(values)? == values)
    }

    /// A result, which stays on the device if `resident` is set and there is one with room.
    fn output(&self, rows: usize, cols: usize, resident: bool) -> Result<Array> {
        if resident && self.has_room(rows * cols)? {
            self.sweep();
            if let Some(resident) = self.resident(rows, cols)? {
                return Ok(Array::Resident(resident));
            }
        }
        self.job().result(rows, cols).map(Array::Host)
    }

    /// The source as such a result.
    fn deliver(&self, source: Source, resident: bool) -> Result<Array> {
        let is_empty = source.rows() * source.cols() == 0;
        let mut result = self.output(source.rows(), source.cols(), resident && !is_empty)?;
        self.set(result.target(), source).map(|()| result)
    }

    /// A copy on the device of the source's whole data, if that saves uploads and leaves room.
    fn keep(&self, source: Source) -> Result<Option<Resident>> {
        let whole = source.unpicked();
        let is_away = self.device().is_some_and(|device| whole.on_device(device).is_none());
        if !is_away || !self.has_room(whole.rows() * whole.cols() * 3 / 2)? {
            return Ok(None);
        }
        let mut copy = self.resident(whole.rows(), whole.cols())?;
        if let Some(copy) = &mut copy {
            self.set(Target::Device(copy.view_mut()), whole)?;
        }
        Ok(copy)
    }
}

impl<B: Backend> Staging for B {}
