//! What a job needs from the interpreter that made the call.

use gpurs_array::named;
use std::any::Any;
use std::path::PathBuf;
use std::time::Duration;

/// It is only ever used from the calling thread.
pub trait Session {
    /// Shows progress and says whether the work must stop, as for an interrupt.
    fn poll(&self, elapsed: Duration, fraction: Option<f64>, status: &str) -> bool;
    /// A vector in the interpreter's memory, with its values not set.
    fn allocate(&self, len: usize) -> Option<Foreign>;
    /// Runs the garbage collector, over everything or over recent objects only.
    fn collect(&self, everything: bool);
    fn cache_folder(&self) -> Option<PathBuf>;
    /// What is stored for the card named, or for none, if there is anything.
    fn calibration(&self, card: &str) -> Option<Calibration>;
}

/// Corrections to the cost model, each under a name such as "Product gpu".
pub type Calibration = Vec<(String, Vec<f64>)>;

/// Doubles that the interpreter owns.
pub struct Foreign {
    pub(crate) owner: Box<dyn Any>,
    pub(crate) values: *mut [f64],
}

impl Foreign {
    /// # Safety
    /// `start` must address `len` values, used by nothing else, while `owner` lives.
    pub unsafe fn new(owner: Box<dyn Any>, start: *mut f64, len: usize) -> Self {
        Self { owner, values: std::ptr::slice_from_raw_parts_mut(start, len) }
    }
}

named! {
    pub enum Preference {
        Auto = "auto",
        Cpu = "cpu",
        Gpu = "gpu",
    }
}

named! {
    /// How a card multiplies matrices in float64.
    pub enum Float64 {
        Auto = "auto",
        Native = "native",
        Emulated = "emulated",
    }
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub device: Preference,
    pub float64: Float64,
    /// Which card to use.
    pub ordinal: usize,
    pub threads: usize,
    /// The most device memory to hold, in bytes.
    pub memory: usize,
}
