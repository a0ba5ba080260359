//! Turns CUDA's status codes into errors.

use cudarc::cublas::sys::cublasStatus_t;
use cudarc::cusolver::sys::cusolverStatus_t;
use cudarc::cusparse::sys::cusparseStatus_t;
use cudarc::driver::sys::CUresult;
use cudarc::nvrtc::sys::nvrtcResult;
use gpurs_array::{Error, Result};
use std::fmt::Debug;

/// A status code of one of the CUDA libraries.
pub(crate) trait Status: Copy + Debug + PartialEq {
    const SUCCESS: Self;
    const NO_MEMORY: Self;

    fn check(self, call: &'static str) -> Result<()> {
        if self == Self::SUCCESS {
            Ok(())
        } else if self == Self::NO_MEMORY {
            Err(Error::device_shortage(call))
        } else {
            Err(Error::fault(call, &format!("{self:?}")))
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
