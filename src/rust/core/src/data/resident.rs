//! Matrices that stay on a device between calls.

use super::matrix::copy;
use super::transfer::download;
use crate::runtime::Job;
use gpurs_array::{Device, Owner, Result, View, ViewMut};
use gpurs_cuda::{Context, DeviceMatrix, In, Out};
use std::sync::OnceLock;

/// A float64 matrix in a device's memory.
pub trait Remote: Owner<f64, Device> + Sync {
    /// Tells the device that holds it from others.
    fn device(&self) -> usize;
    /// Reads a part of it, whichever device is in use.
    fn download(&self, job: &Job, part: In, to: ViewMut) -> Result<()>;
}

impl Remote for DeviceMatrix {
    fn device(&self) -> usize {
        self.card_id()
    }

    fn download(&self, job: &Job, part: In, to: ViewMut) -> Result<()> {
        let context = self.context(job)?;
        let stored = download(job, (&context, &context.mark()?), part, to, |value| value);
        if gpurs_cuda::is_started(job.settings.ordinal) {
            Context::open(job.settings.ordinal, job)?;
        }
        stored
    }
}

pub struct Resident {
    matrix: Box<dyn Remote>,
    /// Made when the host first needs the values, and kept until they change.
    host: OnceLock<Vec<f64>>,
}

impl Owner<f64, Device> for Resident {
    fn view(&self) -> In<'_> {
        self.matrix.view()
    }

    fn view_mut(&mut self) -> Out<'_> {
        self.host.take();
        self.matrix.view_mut()
    }
}

impl Resident {
    pub(crate) fn new(matrix: impl Remote + 'static) -> Self {
        Self { matrix: Box::new(matrix), host: OnceLock::new() }
    }

    pub(crate) fn device(&self) -> usize {
        self.matrix.device()
    }

    /// Sets `to` to as many values as it has, from the one at `first` on.
    pub fn download(&self, job: &Job, first: usize, to: ViewMut) -> Result<()> {
        let (cells, (rows, cols)) = (first..first + to.len(), to.shape());
        match self.downloaded() {
            Some(values) => copy(job, View::new(&values[cells], rows, cols), to),
            None => {
                let part = self.view().flat().row_range(cells).reshape(rows, cols);
                self.matrix.download(job, part, to)
            }
        }
    }

    pub fn downloaded(&self) -> Option<&[f64]> {
        self.host.get().map(Vec::as_slice)
    }

    pub fn host_copy(&self, job: &Job) -> Result<&[f64]> {
        if let Some(values) = self.downloaded() {
            return Ok(values);
        }
        let (rows, cols) = self.view().shape();
        let mut values = job.zeroed(rows, cols)?;
        self.download(job, 0, ViewMut::new(&mut values, rows, cols))?;
        Ok(self.host.get_or_init(|| values))
    }
}
