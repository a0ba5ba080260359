//! Loads the libraries of the chosen toolkit, each by its full path and when it is first needed.

use crate::error::{Error, Result};
use crate::routine::call;
use crate::toolkit::{Platform, Toolkit, children, choose, installed};
use cudarc::{cublas, cusolver, cusparse, nvrtc};
use std::ffi::c_void;
use std::path::Path;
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

static LOADED: [OnceLock<Result<libloading::Library>>; 4] = [const { OnceLock::new() }; 4];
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

/// The toolkits in use. A process can hold only one version, so the first card that has one decides.
pub(crate) fn toolkits(platform: Platform) -> Result<&'static [Toolkit]> {
    static INSTALLED: OnceLock<Vec<Toolkit>> = OnceLock::new();
    static CHOSEN: OnceLock<Vec<Toolkit>> = OnceLock::new();
    let chosen = match CHOSEN.get() {
        Some(chosen) => chosen,
        None => {
            let chosen = choose(INSTALLED.get_or_init(|| starting(installed)), platform)?;
            CHOSEN.get_or_init(|| chosen)
        }
    };
    choose(&chosen[..1], platform).map(|_| &chosen[..])
}

impl Library {
    pub const ALL: [Self; 4] = [Self::Blas, Self::Solver, Self::Sparse, Self::Compiler];

    pub fn name(self) -> &'static str {
        ["cuBLAS", "cuSOLVER", "cuSPARSE", "NVRTC"][self as usize]
    }

    pub fn is_loaded(self) -> bool {
        matches!(LOADED[self as usize].get(), Some(Ok(_)))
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
    fn needs(self, major: i32) -> Vec<String> {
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

    /// The folders that have this library, and the file's name.
    fn homes(self, toolkits: &[Toolkit]) -> (impl Iterator<Item = &Path>, String) {
        let file = self.file(toolkits[0].major);
        let name = file.clone();
        let has_it = move |folder: &&Path| *folder == Path::new("") || folder.join(&name).exists();
        (folders(toolkits).filter(has_it), file)
    }

    pub fn load(self, platform: Platform) -> Result<()> {
        let toolkits = toolkits(platform)?;
        let (major, (mut homes, file)) = (toolkits[0].major, self.homes(toolkits));
        let open_in = |home: &Path| {
            for prefix in self.needs(major) {
                let nearest_first = std::iter::once(home).chain(folders(toolkits));
                let mut files = nearest_first.flat_map(|folder| children(folder, &prefix));
                std::mem::forget(files.find_map(|path| open(&path)));
            }
            open(&home.join(&file))
        };
        let missing = || {
            let name = self.name();
            Error::Unavailable(format!(
                "{name} was not found. Install the CUDA {major} toolkit, or set CUDA_HOME to its folder"
            ))
        };
        let loaded = LOADED[self as usize]
            .get_or_init(|| starting(|| homes.find_map(open_in).ok_or_else(missing)));
        loaded.as_ref().map(drop).map_err(Clone::clone)
    }

    pub(crate) fn symbol(self, name: &str) -> Result<*mut c_void> {
        let library = LOADED[self as usize].get().and_then(|loaded| loaded.as_ref().ok());
        // SAFETY: the symbol is taken as a bare address.
        let found = library.and_then(|library| unsafe { library.get::<*mut c_void>(name) }.ok());
        found.map(|address| *address).ok_or_else(|| {
            Error::Unavailable(format!("this {} lacks {name}. Install CUDA again", self.name()))
        })
    }

    /// Tells one build of the library from another, if possible without loading it.
    pub(crate) fn identity(self, platform: Platform) -> Result<String> {
        let toolkits = toolkits(platform)?;
        let (mut homes, file) = self.homes(toolkits);
        match homes.next().and_then(|home| file_identity(&home.join(file))) {
            Some(identity) => Ok(format!("{identity} {:?}", toolkits[0].minor)),
            None => self.version(platform).map(|version| format!("{version:?}")),
        }
    }

    /// The major and minor version, loading the library if need be.
    pub fn version(self, platform: Platform) -> Result<(i32, i32)> {
        self.load(platform)?;
        let (mut major, mut minor) = (0, 0);
        macro_rules! ask {
            ($library:ident, $package:ident, $routine:ident) => {{
                use $package::sys::{self, libraryPropertyType as Part};
                call!($library, sys::$routine(Part::MAJOR_VERSION, &mut major))?;
                call!($library, sys::$routine(Part::MINOR_VERSION, &mut minor))?;
            }};
        }
        // SAFETY: each call writes only the integers it is given.
        unsafe {
            match self {
                Self::Blas => ask!(Blas, cublas, cublasGetProperty),
                Self::Solver => ask!(Solver, cusolver, cusolverGetProperty),
                Self::Sparse => ask!(Sparse, cusparse, cusparseGetProperty),
                Self::Compiler => {
                    use nvrtc::sys;
                    call!(Compiler, sys::nvrtcVersion(&mut major, &mut minor))?;
                }
            }
        }
        // NVRTC's version is the toolkit's, which its files' names may not have told.
        if self == Self::Compiler && !platform.runs(major, Some(minor)) {
            return Err(platform.unsuited(&format!("{major}.{minor}")));
        }
        Ok((major, minor))
    }
}

fn folders(toolkits: &[Toolkit]) -> impl Iterator<Item = &Path> {
    toolkits.iter().flat_map(|toolkit| &toolkit.folders).map(AsRef::as_ref)
}

/// The name behind a file's links, which has the full version, and the file's size.
fn file_identity(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    Some(format!("{:?} {}", path.file_name()?, path.metadata().ok()?.len()))
}

pub(crate) fn open(path: &Path) -> Option<libloading::Library> {
    // SAFETY: only NVIDIA's libraries are named, and their initialisers need nothing from us.
    unsafe { libloading::Library::new(path.as_os_str()) }.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgraded_library_has_another_identity() {
        let folder = std::env::temp_dir().join(format!("gpurs-identity-{}", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        let link = folder.join("libnvrtc.so.12");
        let identities =
            [("12.6.85", "a"), ("12.8.93", "a"), ("12.8.93", "ab")].map(|(version, text)| {
                let file = folder.join(format!("libnvrtc.so.{version}"));
                std::fs::write(&file, text).unwrap();
                std::fs::remove_file(&link).ok();
                std::os::unix::fs::symlink(file, &link).unwrap();
                file_identity(&link).unwrap()
            });
        assert!(identities[0] != identities[1] && identities[1] != identities[2]);
        std::fs::remove_dir_all(folder).unwrap();
    }
}
