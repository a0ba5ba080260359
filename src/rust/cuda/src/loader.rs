//! Loads the libraries of the chosen toolkit, each by its full path and when it is first needed.

use crate::library::{DRIVER_FILE, Library};
use crate::startup::starting;
use crate::toolkit::{Platform, Toolkit, children, choose, installed};
use gpurs_array::{Kind, Result};
use std::ffi::c_void;
use std::path::Path;
use std::sync::OnceLock;

static LOADED: [OnceLock<Result<libloading::Library>>; Library::ALL.len()] =
    [const { OnceLock::new() }; Library::ALL.len()];

/// The toolkits in use. A process can hold only one version, so the first card that has one
/// decides.
pub(crate) fn toolkits(platform: Platform) -> Result<&'static [Toolkit]> {
    static INSTALLED: OnceLock<Vec<Toolkit>> = OnceLock::new();
    static CHOSEN: OnceLock<Vec<Toolkit>> = OnceLock::new();
    let chosen = match CHOSEN.get() {
        Some(chosen) => chosen,
        None => {
            let chosen = choose(&starting(|| INSTALLED.get_or_init(installed))[..], platform)?;
            CHOSEN.get_or_init(|| chosen)
        }
    };
    choose(&chosen[..1], platform).map(|_| &chosen[..])
}

impl Library {
    pub fn is_loaded(self) -> bool {
        matches!(LOADED[self as usize].get(), Some(Ok(_)))
    }

    /// The folders that have this library, and the file's name.
    pub(crate) fn homes(self, toolkits: &[Toolkit]) -> (impl Iterator<Item = &Path>, String) {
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
            Kind::Unavailable.error(format!(
                "{name} was not found. Run gpuInstallCuda(), or set CUDA_HOME to the folder of a CUDA \
                 {major} toolkit"
            ))
        };
        let find = || homes.find_map(open_in).ok_or_else(missing);
        let loaded = starting(|| LOADED[self as usize].get_or_init(find));
        loaded.as_ref().map(drop).map_err(Clone::clone)
    }

    pub(crate) fn symbol(self, name: &str) -> Result<*mut c_void> {
        let library = LOADED[self as usize].get().and_then(|loaded| loaded.as_ref().ok());
        address(library, name).ok_or_else(|| {
            Kind::Unavailable
                .error(format!("this {} lacks {name}. Install CUDA again", self.name()))
        })
    }
}

fn address(library: Option<&libloading::Library>, name: &str) -> Option<*mut c_void> {
    // SAFETY: the symbol is taken as a bare address.
    unsafe { library?.get::<*mut c_void>(name) }.ok().map(|address| *address)
}

static DRIVER: OnceLock<Option<libloading::Library>> = OnceLock::new();

/// Says whether there is a driver.
pub(crate) fn load_driver() -> bool {
    DRIVER.get_or_init(|| open(Path::new(DRIVER_FILE))).is_some()
}

pub(crate) fn driver_symbol(name: &str) -> Result<*mut c_void> {
    address(DRIVER.get().and_then(Option::as_ref), name)
        .ok_or_else(|| Kind::Unavailable.error(format!("the NVIDIA driver lacks {name}")))
}

fn folders(toolkits: &[Toolkit]) -> impl Iterator<Item = &Path> {
    toolkits.iter().flat_map(|toolkit| &toolkit.folders).map(AsRef::as_ref)
}

fn open(path: &Path) -> Option<libloading::Library> {
    // SAFETY: only NVIDIA's libraries are named, and their initialisers need nothing from us.
    unsafe { libloading::Library::new(path.as_os_str()) }.ok()
}
