//! Tells the versions and builds of a library apart.

use crate::library::Library;
use crate::loader::toolkits;
use crate::routine::call;
use crate::toolkit::Platform;
use cudarc::{cublas, cusolver, cusparse, nvrtc};
use gpurs_array::Result;
use std::path::Path;

impl Library {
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

/// The name behind a file's links, which has the full version, and the file's size.
fn file_identity(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    Some(format!("{:?} {}", path.file_name()?, path.metadata().ok()?.len()))
}

#[cfg(all(test, unix))]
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
