//! NVIDIA's libraries, and the names of their files.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Blas,
    Solver,
    Sparse,
    Compiler,
}

/// A `libcuda.so` without the number may be a toolkit's stub.
pub(crate) const DRIVER_FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

fn versioned(name: &str, major: i32) -> String {
    if cfg!(windows) { format!("{name}64_{major}.dll") } else { format!("lib{name}.so.{major}") }
}

/// How the name of a file begins, if it goes on with the minor version.
pub(crate) fn before_minor(name: &str, major: i32) -> String {
    if cfg!(windows) { format!("{name}64_{major}") } else { format!("lib{name}.so.{major}.") }
}

impl Library {
    pub const ALL: [Self; 4] = [Self::Blas, Self::Solver, Self::Sparse, Self::Compiler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blas => "cuBLAS",
            Self::Solver => "cuSOLVER",
            Self::Sparse => "cuSPARSE",
            Self::Compiler => "NVRTC",
        }
    }

    /// The file's name in CUDA `major`.
    pub(crate) fn file(self, major: i32) -> String {
        match self {
            Self::Blas => versioned("cublas", major),
            Self::Solver => versioned("cusolver", major - 1),
            Self::Sparse => versioned("cusparse", 12),
            Self::Compiler if cfg!(windows) => format!("nvrtc64_{major}0_0.dll"),
            Self::Compiler => versioned("nvrtc", major),
        }
    }

    /// The prefixes of the files that it needs. Opened first, they satisfy its own look-up of them.
    pub(crate) fn needs(self, major: i32) -> Vec<String> {
        match self {
            Self::Blas => vec![versioned("cublasLt", major)],
            Self::Sparse if cfg!(windows) => vec![format!("nvJitLink_{major}")],
            Self::Sparse => vec![versioned("nvJitLink", major)],
            Self::Compiler => vec![before_minor("nvrtc-builtins", major)],
            Self::Solver => [Self::Blas, Self::Sparse]
                .into_iter()
                .flat_map(|library| library.needs(major).into_iter().chain([library.file(major)]))
                .collect(),
        }
    }
}
