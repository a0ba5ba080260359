//! Every way an operation can fail.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Input(String),
    /// Bad input at some rows or columns, for which `{1}`, `{2}` stand in the text. The caller
    /// knows their names.
    #[error("{0}")]
    InputAt(&'static str, Vec<usize>),
    #[error("{0}")]
    Singular(String),
    #[error("{0}")]
    HostMemory(String),
    #[error("{0}")]
    DeviceMemory(String),
    /// There is no usable GPU.
    #[error("{0}")]
    Unavailable(String),
    /// There is a GPU and there is CUDA, but the one cannot run the other.
    #[error("{0}")]
    Unsuited(String),
    /// A GPU that should have worked did not.
    #[error("{0}")]
    Fault(String),
    /// A panic.
    #[error("an internal error occurred in gpurs: {0}")]
    Internal(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gpurs_cuda::Error> for Error {
    fn from(error: gpurs_cuda::Error) -> Self {
        use gpurs_cuda::Error as Cuda;
        match error {
            Cuda::Unavailable(reason) => Self::Unavailable(reason),
            Cuda::Unsuited(reason) => Self::Unsuited(reason),
            Cuda::HostMemory(bytes) => crate::shortage(bytes),
            Cuda::Memory(_) => Self::DeviceMemory(error.to_string()),
            Cuda::Fault { .. } => Self::Fault(error.to_string()),
            Cuda::Interrupted => Self::Interrupted,
        }
    }
}
