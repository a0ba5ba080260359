//! Float64 products on integer tensor cores, through cuBLAS's fixed-point emulation.
//!
//! cuBLAS scales each row and column, and cuts the values into slices of eight bits. It looks at the
//! exponents on the card to see how many slices give every sum float64's accuracy. If that is too
//! many, or a value is not finite, it multiplies natively after all.

use crate::argument::{In, Out};
use crate::blas::{product_operations, product_shape, queue_gemm};
use crate::cache::{cached, digest};
use crate::card::Card;
use crate::context::{Context, Handle, Spent};
use crate::library::Library;
use crate::lock::lock;
use crate::precision::Precision;
use crate::routine::{call, driver};
use crate::status::Status;
use cudarc::cublas::sys::{self, cublasHandle_t, cublasStatus_t};
use cudarc::driver::sys as driver;
use gpurs_array::{Kind, Owner, Result};
use std::ffi::c_void;

/// Twelve slices, at which emulation is still several times faster where float64 is slow.
const MOST_BITS: i32 = 95;
/// With these, a sum of 2^16 terms is accurate beside the norms of its row and column.
const NORMWISE_BITS: i32 = 63;
/// The products whose bits are recorded before the record must be read.
const RECORD: usize = 1024;

// cudarc has no wrappers for these, or for a constant of theirs, in the version that it is built for.
const SET_MATH: &str = "cublasSetMathMode";
const FIXED_POINT_MATH: i32 = 8;
const SET_STRATEGY: &str = "cublasSetEmulationStrategy";
const EAGER: i32 = 2;
const SET_CONTROL: &str = "cublasSetFixedPointEmulationMantissaControl";
const SET_MOST_BITS: &str = "cublasSetFixedPointEmulationMaxMantissaBitCount";
const SET_RECORD: &str = "cublasSetFixedPointEmulationMantissaBitCountPointer";

/// What the error of each sum in a product must be small beside.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Accuracy {
    /// Its own terms, as in native arithmetic. Columns of zeros and ones often rule this out.
    #[default]
    Termwise,
    /// The norms of its row and its column.
    Normwise,
}

/// # Safety
/// `name` must be a routine of cuBLAS that takes a handle and a `V`.
unsafe fn set<V>(name: &'static str, handle: cublasHandle_t, value: V) -> Result<()> {
    type Setter<V> = unsafe extern "C" fn(cublasHandle_t, V) -> cublasStatus_t;
    let address = Library::Blas.symbol(name)?;
    // SAFETY: the caller answers for the signature.
    unsafe { std::mem::transmute::<*mut c_void, Setter<V>>(address)(handle, value) }.check(name)
}

/// NVIDIA's bound on the workspace of an emulated product: the slices of both operands and their
/// integer sums for every 8,192 terms, or before those the spans of the exponents.
pub fn emulation_bytes([rows, cols, depth]: [usize; 3]) -> usize {
    const SLICES: usize = (MOST_BITS as usize + 1) / 8;
    let [height, width] = [rows, cols].map(|side| side.next_multiple_of(1024));
    let slices = (depth.next_multiple_of(128) * SLICES + 4).saturating_mul(height + width);
    let sums = (height * width).saturating_mul(4 * SLICES).min(1 << 32) * depth.div_ceil(8192);
    let spans = (rows * cols + (rows + cols) * depth.div_ceil(64)).saturating_mul(4);
    (slices.saturating_add(sums).max(spans) / 4).saturating_mul(5).saturating_add(128 << 20)
}

impl Card {
    /// Fails, with the reason, unless float64 can be emulated here. This may load cuBLAS.
    pub fn check_emulation(&self) -> Result<()> {
        let unavailable = |why: &str| Err(Kind::Unavailable.error(why));
        if !self.can_emulate() {
            return unavailable("it needs a card of compute capability 8.0 or more");
        }
        if !Library::Blas.is_loaded() {
            Library::Blas.load(self.platform()?)?;
        }
        if Library::Blas.symbol(SET_RECORD).is_err() {
            return unavailable("it needs the cuBLAS of CUDA 13.0 update 2 or later");
        }
        Ok(())
    }
}

impl Context<'_> {
    fn emulator(&self) -> Result<&(Handle, driver::CUdeviceptr)> {
        self.started.emulator.get_or_make(|| {
            self.card().check_emulation()?;
            let (handle, mut record) = (self.started.new_blas_handle()?, 0);
            // SAFETY: both routines take an enum, and the allocation writes only `record`.
            unsafe {
                set(SET_MATH, handle, FIXED_POINT_MATH)?;
                set(SET_STRATEGY, handle, EAGER)?;
                driver!(driver::cuMemAlloc_v2(&mut record, RECORD * size_of::<i32>()))
                    .check("cuMemAlloc")?;
            }
            Ok((Handle(handle.cast()), record))
        })
    }

    /// As [`Context::gemm`], in float64. It is native if there is no room for the slices.
    pub fn emulated_gemm<T: Precision>(
        &self,
        accuracy: Accuracy,
        alpha: f64,
        a: (In<T>, bool),
        b: (In<T>, bool),
        beta: f64,
        c: Out<T>,
    ) -> Result<()> {
        let shape = product_shape(a, b, c.view());
        let (bytes, &(Handle(handle), record)) = (emulation_bytes(shape), self.emulator()?);
        let Some(mut workspace) = self.spare_workspace(bytes)? else {
            return self.gemm(alpha, a, b, beta, c);
        };
        if lock(&self.started.recorded_products).len() == RECORD {
            self.count_emulated()?;
        }
        let mut products = lock(&self.started.recorded_products);
        let (handle, entry) = (handle.cast(), record + (products.len() * size_of::<i32>()) as u64);
        let is_fixed = accuracy == Accuracy::Normwise && shape[2] <= 1 << 16;
        // SAFETY: the setters take these types, the entry is within the record, the shapes agree, and
        // the workspace is freed in the order of the stream.
        unsafe {
            self.set_integers(-1, Out::from_raw(entry as *mut i32, 1, 1))?;
            set(SET_CONTROL, handle, i32::from(is_fixed))?;
            set(SET_MOST_BITS, handle, if is_fixed { NORMWISE_BITS } else { MOST_BITS })?;
            set(SET_RECORD, handle, entry as *mut i32)?;
            let room = workspace.view_mut().as_mut_ptr().cast();
            call!(Blas, sys::cublasSetWorkspace_v2(handle, room, bytes))?;
            queue_gemm(handle, [alpha, beta].map(T::of), [a, b], c)?
                .check("an emulated matrix product")?;
        }
        self.caller.count(Spent::Operations, product_operations(shape));
        products.push(product_operations(shape));
        Ok(())
    }

    /// Waits for any products that were offered for emulation, and tells the caller of those that
    /// cuBLAS took.
    pub fn count_emulated(&self) -> Result<()> {
        let products = std::mem::take(&mut *lock(&self.started.recorded_products));
        if products.is_empty() {
            return Ok(());
        }
        // SAFETY: the record has an entry for each, and lives as long as the process.
        let record =
            unsafe { In::<i32>::from_raw(self.emulator()?.1 as *mut i32, products.len(), 1) };
        for (bits, operations) in self.fetch(record)?.into_iter().zip(products) {
            if (0..=MOST_BITS).contains(&bits) {
                self.caller.count(Spent::EmulatedOperations, operations);
            }
        }
        Ok(())
    }

    /// Forgets the products of a call that failed or that the user did not make.
    pub fn forget_emulated(&self) {
        lock(&self.started.recorded_products).clear();
    }

    /// The timings that `measure` gave when it first ran with this kind of card and this cuBLAS.
    /// Choices that rest on them are then the same in every process. `what` names the measurement.
    pub fn lasting_timings(
        &self,
        what: &str,
        measure: impl FnOnce() -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let Some(folder) = self.caller.cache_folder() else { return measure() };
        let key =
            digest((what, &self.card().name, Library::Blas.identity(self.card().platform()?)?));
        let encoded = || Ok(measure()?.into_iter().flat_map(f64::to_le_bytes).collect());
        let bytes = cached(&folder.join(format!("{key:016x}.timings")), encoded)?;
        Ok(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workspace_has_room_for_the_integer_sums() {
        // In units of 2^20 bytes: 96 of slices and 768 of sums, a quarter more, and 128.
        assert_eq!(emulation_bytes([4096, 4096, 1024]) >> 20, 1208);
        assert_eq!(emulation_bytes([100, 100, 3 * 8192]) >> 20, 1028);
    }
}
