//! Results, on the host or on a device.

use super::matrix::Matrix;
use super::resident::Resident;
use gpurs_array::{Owner, Real, ViewMut};
use gpurs_cuda::Out;
use std::ops::Range;

pub enum Array {
    Host(Matrix),
    Resident(Resident),
}

/// Where values are to be written.
pub enum Target<'a> {
    Host(ViewMut<'a>),
    Device(Out<'a>),
}

impl Array {
    /// A result that was not asked to be resident.
    pub(crate) fn into_host(self) -> Matrix {
        match self {
            Self::Host(matrix) => matrix,
            Self::Resident(_) => unreachable!("a result on the host was asked for"),
        }
    }

    pub(crate) fn target(&mut self) -> Target<'_> {
        match self {
            Self::Host(matrix) => matrix.target(),
            Self::Resident(resident) => Target::Device(resident.view_mut()),
        }
    }
}

impl Matrix {
    pub(crate) fn target(&mut self) -> Target<'_> {
        Target::Host(self.view_mut())
    }
}

impl<'a> Target<'a> {
    /// Its own memory if that is a device's and of the type `T`, and otherwise the target again.
    pub fn device_view<T: Real>(self) -> Result<Out<'a, T>, Self> {
        match self {
            Self::Host(_) => Err(self),
            Self::Device(view) => view.in_precision().map_err(Self::Device),
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Host(view) => view.shape(),
            Self::Device(view) => view.shape(),
        }
    }

    pub fn part(&mut self, rows: Range<usize>, cols: Range<usize>) -> Target<'_> {
        match self {
            Self::Host(view) => Target::Host(view.view_mut().part(rows, cols)),
            Self::Device(view) => Target::Device(view.view_mut().part(rows, cols)),
        }
    }

    /// The columns before `at`, and the others.
    pub fn split_cols(self, at: usize) -> (Self, Self) {
        match self {
            Self::Host(view) => <[_; 2]>::from(view.split_cols(at)).map(Self::Host).into(),
            Self::Device(view) => <[_; 2]>::from(view.split_cols(at)).map(Self::Device).into(),
        }
    }

    pub fn whole(&mut self) -> Target<'_> {
        let (rows, cols) = self.shape();
        self.part(0..rows, 0..cols)
    }
}
