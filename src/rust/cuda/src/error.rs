//! Failures of the CUDA layer, and the conversion of CUDA's status codes into them.

use cudarc::cublas::sys::cublasStatus_t;
use cudarc::cusolver::sys::cusolverStatus_t;
use cudarc::cusparse::sys::cusparseStatus_t;
use cudarc::driver::sys::CUresult;
use cudarc::nvrtc::sys::nvrtcResult;
use std::fmt::Debug;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A driver, card or library is missing. The text gives the cure.
    #[error("{0}")]
    Unavailable(String),
    /// The CUDA that is installed cannot run the card. The text gives the cure.
    #[error("{0}")]
    Unsuited(String),
    #[error("the host has no room for {0} bytes")]
    HostMemory(usize),
    #[error("the GPU has too little free memory for {0}")]
    Memory(String),
    #[error("the GPU failed in {call}: {status}")]
    Fault { call: &'static str, status: String },
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// A status code of one of the CUDA libraries.
pub(crate) trait Status: Copy + Debug + PartialEq {
    const SUCCESS: Self;
    const NO_MEMORY: Self;

    fn check(self, call: &'static str) -> Result<()> {
        if self == Self::SUCCESS {
            Ok(())
        } else if self == Self::NO_MEMORY {
            Err(Error::Memory(call.into()))
        } else {
            Err(Error::Fault { call, status: format!("{self:?}") })
        }
    }
}

impl Status for CUresult {
    const SUCCESS: Self = Self::CUDA_SUCCESS;
    const NO_MEMORY: Self = Self::CUDA_ERROR_OUT_OF_MEMORY;
}

impl Status for cublasStatus_t {
    const SUCCESS: Self = Self::CUBLAS_STATUS_SUCCESS;
    const NO_MEMORY: Self = Self::CUBLAS_STATUS_ALLOC_FAILED;
}

impl Status for cusolverStatus_t {
    const SUCCESS: Self = Self::CUSOLVER_STATUS_SUCCESS;
    const NO_MEMORY: Self = Self::CUSOLVER_STATUS_ALLOC_FAILED;
}

impl Status for cusparseStatus_t {
    const SUCCESS: Self = Self::CUSPARSE_STATUS_SUCCESS;
    const NO_MEMORY: Self = Self::CUSPARSE_STATUS_ALLOC_FAILED;
}

impl Status for nvrtcResult {
    const SUCCESS: Self = Self::NVRTC_SUCCESS;
    const NO_MEMORY: Self = Self::NVRTC_ERROR_OUT_OF_MEMORY;
}
