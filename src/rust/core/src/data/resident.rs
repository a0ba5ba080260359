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
    /// Reads it, whichever device is in use.
    fn download(&self, job: &Job, to: ViewMut) -> Result<()>;
}

impl Remote for DeviceMatrix {
    fn device(&self) -> usize {
        self.card_id()
    }

    fn download(&self, job: &Job, to: ViewMut) -> Result<()> {
        let context = self.context(job)?;
        let stored = download(job, (&context, &context.mark()?), self.view(), to, |value| value);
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

    pub fn download(&self, job: &Job, to: ViewMut) -> Result<()> {
        match self.downloaded() {
            Some(values) => copy(job, View::new(values, to.rows(), to.cols()), to),
            None => self.matrix.download(job, to),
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
        self.download(job, ViewMut::new(&mut values, rows, cols))?;
        Ok(self.host.get_or_init(|| values))
    }
}
