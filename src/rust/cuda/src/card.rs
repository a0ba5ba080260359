//! Asks the driver which cards there are. This creates no context.

use crate::loader::load_driver;
use crate::routine::driver;
use crate::startup::starting;
use crate::status::Status;
use crate::toolkit::Platform;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use gpurs_array::{Kind, Result};
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Debug, Clone)]
pub struct Card {
    pub name: String,
    pub bytes: usize,
    /// Compute capability as one number, such as 90.
    pub architecture: i32,
    pub processors: usize,
    pub clock_hertz: f64,
    pub bytes_per_second: f64,
    /// How many times faster float32 arithmetic is than float64.
    pub single_to_double: f64,
    pub(crate) handle: sys::CUdevice,
    pub(crate) has_pool: bool,
    /// Whether the blocks of a kernel can wait for each other.
    pub(crate) can_cooperate: bool,
    /// The most bytes between the columns of one strided copy.
    pub(crate) most_pitch: usize,
}

impl Card {
    /// Whether it has the integer tensor cores on which cuBLAS emulates float64.
    pub fn can_emulate(&self) -> bool {
        self.architecture >= 80
    }

    /// Whether that is sure to be faster for a large product.
    pub fn gains_by_emulating(&self) -> bool {
        self.can_emulate() && self.single_to_double >= 32.0
    }

    pub fn platform(&self) -> Result<Platform> {
        Ok(Platform { driver: driver_version()?.0, architecture: self.architecture })
    }
}

struct Driver {
    version: (i32, i32),
    cards: Vec<Card>,
}

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();

/// The first process that began to start CUDA, which does not survive a fork, or else zero.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(crate) fn claim() {
    OWNER.compare_exchange(0, std::process::id(), Relaxed, Relaxed).ok();
}

/// Whether [`cards`] answers at once.
pub fn is_probed() -> bool {
    DRIVER.get().is_some() || is_forked()
}

/// Whether CUDA was started by a parent of this process, and so cannot be used here.
pub fn is_forked() -> bool {
    let owner = OWNER.load(Relaxed);
    owner != 0 && !matches!(DRIVER.get(), Some(Err(_))) && owner != std::process::id()
}

pub fn cards() -> Result<&'static [Card]> {
    Ok(&driver()?.cards)
}

/// The newest CUDA version that the driver can run.
pub fn driver_version() -> Result<(i32, i32)> {
    Ok(driver()?.version)
}

fn driver() -> Result<&'static Driver> {
    if is_forked() {
        return Err(Kind::Unavailable.error("a forked process cannot use its parent's GPU"));
    }
    let probed = DRIVER.get().unwrap_or_else(|| {
        claim();
        starting(|| DRIVER.get_or_init(probe))
    });
    probed.as_ref().map_err(Clone::clone)
}

fn probe() -> Result<Driver> {
    let unavailable = |text: String| Err(Kind::Unavailable.error(text));
    if !load_driver() {
        return unavailable(
            "no NVIDIA driver was found. A GPU needs an NVIDIA card with driver 525 or later"
                .into(),
        );
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: the driver is loaded, and each call writes only the integer it is given.
    unsafe {
        match driver!(sys::cuInit(0)) {
            CUresult::CUDA_SUCCESS => {}
            CUresult::CUDA_ERROR_NO_DEVICE => {
                return unavailable(
                    "the driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES".into(),
                );
            }
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                return unavailable(
                    "the NVIDIA driver has too little memory to start. Raise `ulimit -v`".into(),
                );
            }
            status => {
                return unavailable(format!(
                    "the NVIDIA driver did not start ({status:?}). Check nvidia-smi"
                ));
            }
        }
        driver!(sys::cuDriverGetVersion(&mut version)).check("cuDriverGetVersion")?;
        driver!(sys::cuDeviceGetCount(&mut count)).check("cuDeviceGetCount")?;
    }
    let version = (version / 1000, version % 1000 / 10);
    if version.0 < 12 {
        return unavailable("the NVIDIA driver predates CUDA 12. Install 525 or later".into());
    }
    let cards = (0..count).map(describe).collect::<Result<_>>()?;
    Ok(Driver { version, cards })
}

fn describe(ordinal: i32) -> Result<Card> {
    let (mut handle, mut bytes, mut name) = (0, 0, [0u8; 256]);
    // SAFETY: the driver is initialised, and the name's last byte stays zero.
    unsafe {
        driver!(sys::cuDeviceGet(&mut handle, ordinal)).check("cuDeviceGet")?;
        driver!(sys::cuDeviceTotalMem_v2(&mut bytes, handle)).check("cuDeviceTotalMem")?;
        driver!(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))
            .check("cuDeviceGetName")?;
    }
    let get = |attribute: Attribute| -> Result<i32> {
        let mut value = 0;
        // SAFETY: the call writes only `value`.
        unsafe { driver!(sys::cuDeviceGetAttribute(&mut value, attribute, handle)) }
            .check("cuDeviceGetAttribute")?;
        Ok(value)
    };
    let memory_hertz = 1e3 * f64::from(get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?);
    let bus_bits = f64::from(get(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?);
    let ratio = get(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?;
    Ok(Card {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        bytes,
        architecture: 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        processors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        clock_hertz: 1e3 * f64::from(get(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?),
        bytes_per_second: 2.0 * memory_hertz * bus_bits / 8.0,
        single_to_double: f64::from(ratio),
        handle,
        has_pool: get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
        can_cooperate: get(Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
        most_pitch: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH)? as usize,
    })
}
