//! Compiles the kernels with NVRTC, and keeps the machine code on disk.

use crate::cache::{cached, digest};
use crate::context::{card_numbered, is_started};
use crate::library::Library;
use crate::lock::lock;
use crate::program::{Key, Program};
use crate::routine::call;
use crate::startup::Lazy;
use crate::toolkit::Platform;
use cudarc::nvrtc::sys;
use gpurs_array::{Error, Result};
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, OnceLock};

/// Runs before each compilation, once NVRTC is loaded.
pub static BEFORE_COMPILING: OnceLock<fn()> = OnceLock::new();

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
    BEFORE_COMPILING.get().inspect(|prepare| prepare());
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

type Code = Arc<Lazy<Vec<u8>>>;

impl Program {
    /// Its machine code, from the cache in `folder` if a sound copy is there.
    pub(crate) fn machine_code(
        &self,
        platform: Platform,
        folder: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<Vec<u8>> {
        let build = || compile(self, platform);
        let find = || match folder() {
            Some(folder) => cached(&self.cache_file(platform, &folder)?, build),
            None => build(),
        };
        self.known_code(platform).get_or_make(find).cloned()
    }

    /// Whether a call on that card would have to wait for NVRTC. Before it has started, none can
    /// tell.
    pub fn awaits_compiling(
        &self,
        ordinal: usize,
        folder: impl FnOnce() -> Option<PathBuf>,
    ) -> bool {
        let platform = is_started(ordinal).then(|| card_numbered(ordinal).ok()?.platform().ok());
        platform.flatten().is_some_and(|platform| {
            let file = || self.cache_file(platform, &folder()?).ok();
            self.known_code(platform).get().is_none() && !file().is_some_and(|file| file.exists())
        })
    }

    fn known_code(&self, platform: Platform) -> Code {
        static KNOWN: Mutex<BTreeMap<(Key, i32), Code>> = Mutex::new(BTreeMap::new());
        lock(&KNOWN).entry((self.key.clone(), platform.architecture)).or_default().clone()
    }

    fn cache_file(&self, platform: Platform, folder: &Path) -> Result<PathBuf> {
        let (source, options) = (self.source(), options(platform.architecture));
        let key = digest((source, options, Library::Compiler.identity(platform)?));
        Ok(folder.join(format!("{key:016x}.cubin")))
    }
}
