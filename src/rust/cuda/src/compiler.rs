//! Compiles the kernels with NVRTC, and keeps the machine code on disk.

use crate::library::Library;
use crate::program::Program;
use crate::routine::call;
use crate::toolkit::Platform;
use cudarc::nvrtc::sys;
use gpurs_array::{Error, Result};
use std::ffi::{CString, c_char};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::ptr::{null, null_mut};

fn options(architecture: i32) -> [String; 3] {
    [
        format!("--gpu-architecture=sm_{architecture}"),
        // Base R rounds after each product, and ties depend on it. Kernels fuse by name.
        "--fmad=false".into(),
        "--std=c++17".into(),
    ]
}

/// Compiles to machine code: a driver older than the toolkit cannot load its PTX.
pub fn compile(program: &Program, platform: Platform) -> Result<Vec<u8>> {
    Library::Compiler.version(platform)?;
    let text = |text: &str| CString::new(text).expect("sources and options hold no NUL");
    let source = text(&program.source());
    let options = options(platform.architecture).map(|option| text(&option));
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
            return Err(Error { message: format!("{} {log}", error.message), ..error });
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
    program: &Program,
    platform: Platform,
    folder: Option<&Path>,
) -> Result<Vec<u8>> {
    let build = || compile(program, platform);
    let Some(folder) = folder else { return build() };
    let (source, options) = (program.source(), options(platform.architecture));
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
