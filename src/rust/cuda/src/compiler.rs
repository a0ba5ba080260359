//! Compiles the kernels with NVRTC, and keeps the machine code on disk.

use crate::error::{Error, Result};
use crate::loader::Library;
use crate::real::Real;
use crate::routine::call;
use crate::toolkit::Platform;
use cudarc::nvrtc::sys;
use std::ffi::{CString, c_char};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::ptr::{null, null_mut};

macro_rules! source {
    ($($file:literal),*) => {
        concat!($(
            "#line 1 \"", $file, "\"\n",
            include_str!(concat!("../../../../inst/kernels/", $file))
        ),*)
    };
}

/// A file under `inst/kernels`. The sources are part of the library, so they always match it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernels {
    Matrix,
    Resident,
    Dist,
    Hclust,
    Nearest,
    Glm,
    Pairs,
    Sparse,
}

impl Kernels {
    const ALL: [Self; 8] = [
        Self::Matrix,
        Self::Resident,
        Self::Dist,
        Self::Hclust,
        Self::Nearest,
        Self::Glm,
        Self::Pairs,
        Self::Sparse,
    ];

    /// The source, how many values its `VARIANT` takes, and whether it has a float32 form.
    fn describe(self) -> (&'static str, u32, bool) {
        match self {
            Self::Matrix => (source!("common.cuh", "matrix.cu"), 1, true),
            Self::Resident => (source!("common.cuh", "resident.cu"), 1, false),
            Self::Dist => (source!("common.cuh", "metric.cuh", "dist.cu"), 12, true),
            Self::Hclust => (source!("common.cuh", "hclust.cu"), 1, true),
            Self::Nearest => (source!("common.cuh", "metric.cuh", "nearest.cu"), 13, false),
            Self::Glm => (source!("common.cuh", "glm.cu"), 1, false),
            Self::Pairs => (source!("common.cuh", "metric.cuh", "pairs.cu"), 1, false),
            Self::Sparse => (source!("common.cuh", "sparse.cu"), 1, false),
        }
    }

    pub fn program<T: Real>(self, variant: u32) -> Program {
        let (_, variants, has_single) = self.describe();
        assert!(variant < variants && (has_single || !T::SINGLE), "no such program");
        Program { kernels: self, single: T::SINGLE, variant }
    }
}

/// One file with `REAL` and `VARIANT` defined: the unit of compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    kernels: Kernels,
    single: bool,
    variant: u32,
}

impl Program {
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for kernels in Kernels::ALL {
            let (_, variants, has_single) = kernels.describe();
            for single in [false, true].into_iter().filter(|&single| has_single || !single) {
                all.extend((0..variants).map(|variant| Self { kernels, single, variant }));
            }
        }
        all
    }

    fn options(self, architecture: i32) -> [String; 5] {
        [
            format!("--gpu-architecture=sm_{architecture}"),
            format!("-DREAL={}", if self.single { "float" } else { "double" }),
            format!("-DVARIANT={}", self.variant),
            // Base R rounds after each product, and ties depend on it. Kernels fuse by name.
            "--fmad=false".into(),
            "--std=c++17".into(),
        ]
    }
}

/// Compiles to machine code: a driver older than the toolkit cannot load its PTX.
pub fn compile(program: Program, platform: Platform) -> Result<Vec<u8>> {
    Library::Compiler.version(platform)?;
    let text = |text: &str| CString::new(text).expect("sources and options hold no NUL");
    let source = text(program.kernels.describe().0);
    let options = program.options(platform.architecture).map(|option| text(&option));
    let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
    let mut handle = null_mut();
    // SAFETY: the source outlives the program.
    unsafe {
        call!(
            Compiler,
            sys::nvrtcCreateProgram(&mut handle, source.as_ptr(), null(), 0, null(), null())
        )?
    };
    // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC asked for.
    let build = || unsafe {
        let (count, mut size) = (options.len() as i32, 0);
        if let Err(error) =
            call!(Compiler, sys::nvrtcCompileProgram(handle, count, options.as_ptr()))
        {
            call!(Compiler, sys::nvrtcGetProgramLogSize(handle, &mut size))?;
            let mut log = vec![0u8; size.max(1)];
            call!(Compiler, sys::nvrtcGetProgramLog(handle, log.as_mut_ptr().cast()))?;
            let log = String::from_utf8_lossy(&log[..log.len() - 1]);
            return Err(match error {
                Error::Fault { call, status } => {
                    Error::Fault { call, status: format!("{status} {log}") }
                }
                other => other,
            });
        }
        call!(Compiler, sys::nvrtcGetCUBINSize(handle, &mut size))?;
        let mut code = vec![0u8; size];
        call!(Compiler, sys::nvrtcGetCUBIN(handle, code.as_mut_ptr().cast())).map(|()| code)
    };
    let result = build();
    // SAFETY: nothing uses the program after this.
    unsafe { call!(Compiler, sys::nvrtcDestroyProgram(&mut handle))? };
    result
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The machine code of a program, from the cache if a sound copy is there.
pub(crate) fn machine_code(
    program: Program,
    platform: Platform,
    folder: Option<&Path>,
) -> Result<Vec<u8>> {
    let build = || compile(program, platform);
    let Some(folder) = folder else { return build() };
    let (source, options) = (program.kernels.describe().0, program.options(platform.architecture));
    let key = digest((source, options, Library::Compiler.identity(platform)?));
    cached(&folder.join(format!("{key:016x}.cubin")), build)
}

/// A cache file is a digest followed by the code. A damaged or unwritable one only costs time.
fn cached(path: &Path, build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let stored = fs::read(path).unwrap_or_default();
    if let Some((check, code)) = stored.split_first_chunk()
        && u64::from_le_bytes(*check) == digest(code)
    {
        return Ok(code.to_vec());
    }
    let code = build()?;
    // Renaming is atomic, so processes that fill the cache together never see half a file.
    let draft = path.with_extension(std::process::id().to_string());
    let saved = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&draft, [&digest(&code[..]).to_le_bytes()[..], &code].concat()))
        .and_then(|()| fs::rename(&draft, path));
    if saved.is_err() {
        fs::remove_file(&draft).ok();
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_reused_repaired_and_optional() {
        let folder = std::env::temp_dir().join(format!("gpurs-cache-{}", std::process::id()));
        let path = folder.join("a.cubin");
        assert_eq!(cached(&path, || Ok(vec![1, 2, 3])).unwrap(), [1, 2, 3]);
        assert_eq!(cached(&path, || Ok(vec![9])).unwrap(), [1, 2, 3]);

        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() - 1]).unwrap();
        assert_eq!(cached(&path, || Ok(vec![4])).unwrap(), [4]);

        assert_eq!(cached(&path.join("below-a-file"), || Ok(vec![5])).unwrap(), [5]);
        fs::remove_dir_all(folder).unwrap();
    }
}
