//! Finds CUDA's libraries at run time.
//!
//! cudarc opens libraries by name, on the loader's path alone. Opening one here by its full path
//! first makes that later look-up succeed, because the loader matches names against what is loaded.

use crate::error::{Error, Result, Status};
use cudarc::{cublas, cusolver, cusparse, nvrtc};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Blas,
    Solver,
    Sparse,
    Compiler,
}

static LOADED: [OnceLock<Result<()>>; 4] = [const { OnceLock::new() }; 4];
static STARTUP_NANOS: AtomicU64 = AtomicU64::new(0);

/// Seconds this process has spent starting CUDA, loading libraries and compiling kernels.
pub fn startup_seconds() -> f64 {
    STARTUP_NANOS.load(Ordering::Relaxed) as f64 * 1e-9
}

/// Runs `step` and counts its time, once, as start-up.
pub(crate) fn starting<R>(step: impl FnOnce() -> R) -> R {
    let (began, before) = (Instant::now(), STARTUP_NANOS.load(Ordering::Relaxed));
    let result = step();
    STARTUP_NANOS.store(before + began.elapsed().as_nanos() as u64, Ordering::Relaxed);
    result
}

impl Library {
    pub const ALL: [Self; 4] = [Self::Blas, Self::Solver, Self::Sparse, Self::Compiler];

    pub fn name(self) -> &'static str {
        ["cuBLAS", "cuSOLVER", "cuSPARSE", "NVRTC"][self as usize]
    }

    pub fn is_loaded(self) -> bool {
        matches!(LOADED[self as usize].get(), Some(Ok(())))
    }

    /// The file's name in CUDA `major`, and the prefixes of the files that it needs.
    fn files(self, major: i32) -> (String, Vec<String>) {
        let blas = [format!("libcublasLt.so.{major}"), format!("libcublas.so.{major}")];
        let sparse = [format!("libnvJitLink.so.{major}"), "libcusparse.so.12".into()];
        match self {
            Self::Blas => (blas[1].clone(), blas[..1].to_vec()),
            Self::Solver => (format!("libcusolver.so.{}", major - 1), [blas, sparse].concat()),
            Self::Sparse => (sparse[1].clone(), sparse[..1].to_vec()),
            Self::Compiler => {
                (format!("libnvrtc.so.{major}"), vec![format!("libnvrtc-builtins.so.{major}")])
            }
        }
    }

    /// Loads the newest version that a driver for CUDA `driver_major` can run.
    pub fn load(self, driver_major: i32) -> Result<()> {
        let find = || {
            let folders = folders(|name| env::var_os(name).map(PathBuf::from));
            if (12..=driver_major.min(13)).rev().any(|major| self.open(major, &folders)) {
                return Ok(());
            }
            Err(Error::Unavailable(format!(
                "{} was not found. Install the CUDA {} toolkit, or set CUDA_HOME to its folder",
                self.name(),
                driver_major.min(13)
            )))
        };
        LOADED[self as usize].get_or_init(|| starting(find)).clone()
    }

    fn open(self, major: i32, folders: &[PathBuf]) -> bool {
        let (file, needs) = self.files(major);
        if open(Path::new(&file)) {
            return true;
        }
        folders.iter().filter(|folder| folder.join(&file).exists()).any(|home| {
            for prefix in &needs {
                let nearest_first = std::iter::once(home).chain(folders);
                nearest_first.flat_map(|folder| children(folder, prefix)).any(|path| open(&path));
            }
            open(&home.join(&file))
        })
    }

    /// The major and minor version, loading the library if need be.
    pub fn version(self, driver_major: i32) -> Result<(i32, i32)> {
        self.load(driver_major)?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library is loaded, and each call writes only the integers it is given.
        unsafe {
            match self {
                Self::Blas => {
                    use cublas::sys::{cublasGetProperty as get, libraryPropertyType as Part};
                    get(Part::MAJOR_VERSION, &mut major).check("cublasGetProperty")?;
                    get(Part::MINOR_VERSION, &mut minor).check("cublasGetProperty")?;
                }
                Self::Solver => {
                    use cusolver::sys::{cusolverGetProperty as get, libraryPropertyType as Part};
                    get(Part::MAJOR_VERSION, &mut major).check("cusolverGetProperty")?;
                    get(Part::MINOR_VERSION, &mut minor).check("cusolverGetProperty")?;
                }
                Self::Sparse => {
                    use cusparse::sys::{cusparseGetProperty as get, libraryPropertyType as Part};
                    get(Part::MAJOR_VERSION, &mut major).check("cusparseGetProperty")?;
                    get(Part::MINOR_VERSION, &mut minor).check("cusparseGetProperty")?;
                }
                Self::Compiler => {
                    nvrtc::sys::nvrtcVersion(&mut major, &mut minor).check("nvrtcVersion")?;
                }
            }
        }
        Ok((major, minor))
    }
}

/// Opens a library for the life of the process.
pub(crate) fn open(path: &Path) -> bool {
    // SAFETY: only NVIDIA's libraries are named, and their initialisers need nothing from us.
    unsafe { libloading::Library::new(path.as_os_str()) }.map(std::mem::forget).is_ok()
}

/// The entries of `folder` whose names begin with `prefix`, in order.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

/// Where toolkits, conda environments and pip's `nvidia-*` packages keep their libraries.
fn folders(variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
    let mut roots: Vec<PathBuf> = named.into_iter().filter_map(&variable).collect();
    roots.extend(children(Path::new("/usr/local"), "cuda"));
    let programs = variable("PATH").unwrap_or_default();
    roots.extend(env::split_paths(&programs).filter_map(|bin| bin.parent().map(Path::to_owned)));
    roots.extend(variable("HOME").map(|home| home.join(".local")));

    let mut folders = Vec::new();
    for root in roots {
        folders.extend([root.join("lib64"), root.join("lib")]);
        let mut parts = children(&root.join("targets"), "");
        for python in children(&root.join("lib"), "python3") {
            parts.extend(children(&python.join("site-packages/nvidia"), ""));
            parts.extend(children(&python.join("dist-packages/nvidia"), ""));
        }
        folders.extend(parts.iter().map(|part| part.join("lib")));
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolkit_conda_and_pip_layouts_are_searched() {
        let root = env::temp_dir().join(format!("gpurs-loader-{}", std::process::id()));
        let layouts = [
            ("CUDA_HOME", "lib64"),
            ("CONDA_PREFIX", "targets/x86_64-linux/lib"),
            ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cublas/lib"),
            ("HOME", ".local/lib/python3.11/site-packages/nvidia/cu13/lib"),
        ];
        for (name, layout) in layouts {
            let expected = root.join(name).join(layout);
            std::fs::create_dir_all(&expected).unwrap();
            let found = folders(|asked| (asked == name).then(|| root.join(name)));
            assert!(found.contains(&expected), "{name}");
        }
        std::fs::remove_dir_all(root).unwrap();
    }
}
