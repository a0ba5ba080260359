//! A design whose columns several fits choose from. It crosses the bus once.

use crate::backend::{Backend, Staging};
use crate::data::{Resident, Source, Target};
use gpurs_array::{Owner, Result};

pub struct Parent<'a> {
    pub x: Source<'a>,
    /// Those of the fit at hand.
    pub columns: &'a [u32],
    /// Set by the first fit that runs on a device with room for it.
    pub copy: &'a mut Option<Resident>,
}

impl Parent<'_> {
    /// The fit's columns on the device, if the parent is there or can be beside `needed` values.
    pub(super) fn columns_on<B: Backend>(
        &mut self,
        backend: &B,
        needed: usize,
    ) -> Result<Option<Resident>> {
        if self.copy.is_none() && backend.has_room(self.x.rows() * self.x.cols() + needed)? {
            *self.copy = backend.keep(self.x)?;
        }
        let Some(copy) = self.copy.as_ref() else { return Ok(None) };
        let mut design = backend.resident(self.x.rows(), self.columns.len())?;
        if let Some(design) = &mut design {
            let from = self.x.preferring(Some(copy)).with_cols(self.columns);
            backend.set(Target::Device(design.view_mut()), from)?;
        }
        Ok(design)
    }
}
