//! NVIDIA's libraries, and the names of their files.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Blas,
    Solver,
    Sparse,
    Compiler,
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
            Self::Blas => format!("libcublas.so.{major}"),
            Self::Solver => format!("libcusolver.so.{}", major - 1),
            Self::Sparse => "libcusparse.so.12".into(),
            Self::Compiler => format!("libnvrtc.so.{major}"),
        }
    }

    /// The prefixes of the files that it needs. Opened first, they satisfy its own look-up of them.
    pub(crate) fn needs(self, major: i32) -> Vec<String> {
        match self {
            Self::Blas => vec![format!("libcublasLt.so.{major}")],
            Self::Sparse => vec![format!("libnvJitLink.so.{major}")],
            Self::Compiler => vec![format!("libnvrtc-builtins.so.{major}")],
            Self::Solver => [Self::Blas, Self::Sparse]
                .into_iter()
                .flat_map(|library| library.needs(major).into_iter().chain([library.file(major)]))
                .collect(),
        }
    }
}
