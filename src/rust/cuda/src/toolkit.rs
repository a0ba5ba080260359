//! Finds the installations of CUDA, and chooses those that the driver and the card can run.
//!
//! Only file names are read. Nothing is loaded until it has been chosen.

use crate::library::{Library, before_minor};
use gpurs_array::{Error, Kind, Result};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Where `gpuInstallCuda()` puts a folder for each version.
pub static FETCHED: OnceLock<PathBuf> = OnceLock::new();

const MAJORS: [i32; 2] = [13, 12];
/// The libraries whose names tell their major version, and which most work needs.
const CHIEF: [Library; 3] = [Library::Blas, Library::Solver, Library::Compiler];

/// The libraries of one major version in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Toolkit {
    pub(crate) major: i32,
    /// Unknown if no file's name tells it.
    pub(crate) minor: Option<i32>,
    pub(crate) libraries: Vec<Library>,
    pub(crate) folders: Vec<PathBuf>,
}

/// What CUDA has to run on.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    /// The newest major version that the driver can run.
    pub driver: i32,
    /// The card's compute capability as one number, such as 90.
    pub architecture: i32,
}

impl Platform {
    /// The first version of CUDA that has code for the card, and the last major version.
    fn versions(self) -> ((i32, i32), i32) {
        match self.architecture {
            ..50 => ((0, 0), 11),
            50..75 => ((12, 0), 12),
            104..110 => ((13, 4), 13),
            88 | 110 | 122.. => ((13, 0), 13),
            75..100 => ((12, 0), 13),
            103 | 121 => ((12, 9), 13),
            _ => ((12, 8), 13),
        }
    }

    /// A minor version that is not known gets the benefit of the doubt.
    pub fn runs(self, major: i32, minor: Option<i32>) -> bool {
        let (first, last) = self.versions();
        (major, minor.unwrap_or(i32::MAX)) >= first && major <= last.min(self.driver)
    }

    pub(crate) fn unsuited(self, found: &str) -> Error {
        let (((major, minor), last), card) = (self.versions(), self.architecture);
        let cure = if last < 12 {
            "It is too old for gpurs".into()
        } else if major > self.driver {
            format!("Install CUDA {major} and a driver for it")
        } else if last.min(self.driver) == major {
            format!("Install CUDA {major}.{minor} or a later {major}.x, or set CUDA_HOME to one")
        } else {
            format!("Install CUDA {major}.{minor} or later, or set CUDA_HOME to one")
        };
        Kind::Unsuited.error(format!(
            "CUDA {found} cannot run on a card of compute capability {}.{} with a driver for CUDA \
             {}. {cure}",
            card / 10,
            card % 10,
            self.driver
        ))
    }
}

/// The toolkits to take libraries from, in the order of `found`. They have one major version: the
/// first that is complete, or else the first.
pub(crate) fn choose(found: &[Toolkit], platform: Platform) -> Result<Vec<Toolkit>> {
    let usable = found.iter().filter(|toolkit| platform.runs(toolkit.major, toolkit.minor));
    let of_major = |major: i32| usable.clone().filter(move |toolkit| toolkit.major == major);
    let is_complete = |toolkit: &&Toolkit| {
        CHIEF.iter().all(|part| of_major(toolkit.major).any(|other| other.libraries.contains(part)))
    };
    if let Some(first) = usable.clone().find(is_complete).or(usable.clone().next()) {
        return Ok(of_major(first.major).cloned().collect());
    }
    let mut names: Vec<String> = found
        .iter()
        .map(|Toolkit { major, minor, .. }| {
            minor.map_or(major.to_string(), |minor| format!("{major}.{minor}"))
        })
        .collect();
    names.sort();
    names.dedup();
    Err(platform.unsuited(&names.join(" and ")))
}

/// The entries of `folder` whose names begin with `prefix`, in order.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

/// Where a toolkit, a conda environment or pip's `nvidia-*` packages keep their libraries.
fn folders_under(root: PathBuf) -> Vec<PathBuf> {
    if cfg!(windows) {
        let mut parts = children(&root.join("Lib/site-packages/nvidia"), "");
        parts.extend([root.join("Library"), root]);
        let ends = ["bin", "bin/x64", "bin/x86_64"];
        return parts.iter().flat_map(|part| ends.map(|end| part.join(end))).collect();
    }
    let mut parts = children(&root.join("targets"), "");
    for python in children(&root.join("lib"), "python3") {
        parts.extend(children(&python.join("site-packages/nvidia"), ""));
        parts.extend(children(&python.join("dist-packages/nvidia"), ""));
    }
    let own = [root.join("lib64"), root.join("lib")];
    own.into_iter().chain(parts.iter().map(|part| part.join("lib"))).collect()
}

/// The folders of NVIDIA's libraries in the dynamic loader's cache, which lists their paths.
fn cached_folders(cache: &[u8]) -> Vec<PathBuf> {
    let paths = cache.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok());
    let mut folders: Vec<PathBuf> = paths
        .filter(|path| {
            path.starts_with('/') && (path.contains("/libcu") || path.contains("/libnv"))
        })
        .filter_map(|path| Some(Path::new(path).parent()?.to_owned()))
        .collect();
    folders.sort();
    folders.dedup();
    folders
}

/// The folders of each place to look in. What the user has named comes before the system's own.
fn places(variable: impl Fn(&str) -> Option<PathBuf>, loader_cache: &[u8]) -> Vec<Vec<PathBuf>> {
    let listed = |name: &str| -> Vec<PathBuf> {
        env::split_paths(&variable(name).unwrap_or_default())
            .filter(|path| path.is_absolute())
            .collect()
    };
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(&variable);
    let others = ["CONDA_PREFIX", "VIRTUAL_ENV"]
        .into_iter()
        .filter_map(&variable)
        .chain(children(Path::new("/usr/local"), "cuda"))
        .chain(listed("PATH").into_iter().filter_map(|bin| bin.parent().map(Path::to_owned)))
        .chain(variable("HOME").map(|home| home.join(".local")));
    let fetched =
        MAJORS.map(|major| Vec::from_iter(FETCHED.get().map(|all| all.join(major.to_string()))));
    let searched = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
    let system = [listed(searched), cached_folders(loader_cache)];
    named.map(folders_under).chain(fetched).chain(system).chain(others.map(folders_under)).collect()
}

fn toolkit_in(place: &[PathBuf], major: i32) -> Option<Toolkit> {
    let has = |folder: &Path, library: Library, major| folder.join(library.file(major)).exists();
    let is_of = |folder: &Path, major| CHIEF.iter().any(|&library| has(folder, library, major));
    let own: Vec<&PathBuf> = place.iter().filter(|folder| is_of(folder, major)).collect();
    let libraries: Vec<Library> = CHIEF
        .into_iter()
        .filter(|&part| own.iter().any(|folder| has(folder, part, major)))
        .collect();
    let minor = ["nvrtc-builtins", "nvrtc", "cublas"].iter().find_map(|name| {
        let prefix = before_minor(name, major);
        let file = own.iter().find_map(|folder| children(folder, &prefix).pop())?;
        file.file_name()?.to_str()?[prefix.len()..].split('.').next()?.parse().ok()
    });
    // cuSPARSE has one name in both versions, so a folder of the other version must be left out.
    let is_foreign = |folder: &PathBuf| {
        !own.contains(&folder) && MAJORS.iter().any(|&other| is_of(folder, other))
    };
    (!libraries.is_empty()).then(|| {
        let folders = place.iter().filter(|folder| !is_foreign(folder)).cloned().collect();
        Toolkit { major, minor, libraries, folders }
    })
}

fn toolkits_in(places: &[Vec<PathBuf>]) -> Vec<Toolkit> {
    places.iter().flat_map(|place| MAJORS.map(|major| toolkit_in(place, major))).flatten().collect()
}

/// The toolkits of this machine. If none is seen, the dynamic loader may still know of one.
pub(crate) fn installed() -> Vec<Toolkit> {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let found = toolkits_in(&places(|name| env::var_os(name).map(PathBuf::from), &cache));
    let unseen = |major| Toolkit {
        major,
        minor: None,
        libraries: Vec::new(),
        folders: vec![PathBuf::new()],
    };
    if found.is_empty() { MAJORS.map(unseen).into() } else { found }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn toolkit(&(major, minor): &(i32, i32)) -> Toolkit {
        Toolkit { major, minor: Some(minor), libraries: CHIEF.into(), folders: Vec::new() }
    }

    fn versions(toolkits: &[Toolkit]) -> Vec<(i32, i32)> {
        toolkits.iter().map(|toolkit| (toolkit.major, toolkit.minor.unwrap_or(-1))).collect()
    }

    #[test]
    fn the_first_toolkit_that_the_card_and_driver_run_is_chosen() {
        type Versions = &'static [(i32, i32)];
        type Choice = std::result::Result<Versions, &'static str>;
        let table: [(&str, i32, i32, Versions, Choice); 17] = [
            ("H100", 90, 13, &[(13, 0), (12, 6)], Ok(&[(13, 0)])),
            ("H100", 90, 13, &[(12, 4), (13, 0), (12, 6)], Ok(&[(12, 4), (12, 6)])),
            ("H100", 90, 12, &[(13, 0), (12, 6)], Ok(&[(12, 6)])),
            ("H100", 90, 14, &[(13, 1)], Ok(&[(13, 1)])),
            ("A10G", 86, 12, &[(13, 0)], Err("CUDA 12.0 or a later 12.x")),
            ("T4", 75, 13, &[(13, 0), (12, 0)], Ok(&[(13, 0)])),
            ("V100", 70, 13, &[(13, 0), (12, 6)], Ok(&[(12, 6)])),
            (
                "V100",
                70,
                13,
                &[(13, 0)],
                Err("CUDA 13.0 cannot run on a card of compute capability 7.0"),
            ),
            ("P100", 60, 13, &[(13, 0), (12, 9)], Ok(&[(12, 9)])),
            ("K80", 37, 12, &[(12, 0)], Err("too old")),
            ("B200", 100, 13, &[(12, 6), (12, 8)], Ok(&[(12, 8)])),
            ("RTX 5090", 120, 13, &[(12, 6), (13, 0)], Ok(&[(13, 0)])),
            ("RTX 5090", 120, 13, &[(12, 6)], Err("CUDA 12.8 or later")),
            ("B300", 103, 12, &[(12, 8), (13, 0)], Err("CUDA 12.9 or a later 12.x")),
            ("Rubin", 107, 13, &[(12, 8), (13, 3)], Err("CUDA 13.4 or a later 13.x")),
            ("Rubin", 107, 13, &[(13, 0), (13, 4)], Ok(&[(13, 4)])),
            ("Thor", 110, 12, &[(12, 9)], Err("CUDA 13 and a driver")),
        ];
        for (card, architecture, driver, found, expected) in table {
            let found: Vec<Toolkit> = found.iter().map(toolkit).collect();
            match (choose(&found, Platform { driver, architecture }), expected) {
                (Ok(chosen), Ok(expected)) => assert_eq!(versions(&chosen), expected, "{card}"),
                (Err(Error { kind: Kind::Unsuited, message, .. }), Err(cure)) => {
                    assert!(message.contains(cure), "{message}")
                }
                (other, _) => panic!("{card}: {other:?}"),
            }
        }
    }

    #[test]
    fn a_complete_version_comes_before_part_of_another() {
        let part = Toolkit { libraries: vec![Library::Compiler], ..toolkit(&(13, 0)) };
        let platform = Platform { driver: 13, architecture: 90 };
        let chosen = |found: &[Toolkit]| versions(&choose(found, platform).unwrap());
        assert_eq!(chosen(&[part.clone(), toolkit(&(12, 6))]), [(12, 6)]);
        assert_eq!(chosen(&[part]), [(13, 0)]);
    }

    #[test]
    #[cfg(windows)]
    fn toolkit_conda_and_pip_layouts_are_searched_with_cuda_path_first() {
        let root = env::temp_dir().join(format!("gpurs-loader-{}", std::process::id()));
        let layouts = [
            ("CUDA_PATH", "bin/x64", 13, 1),
            ("PATH", "", 12, 2),
            ("CONDA_PREFIX", "Library/bin", 12, 4),
            ("VIRTUAL_ENV", "Lib/site-packages/nvidia/cu13/bin/x86_64", 13, 0),
        ];
        for (name, layout, major, minor) in layouts {
            let folder = root.join(name).join(layout);
            std::fs::create_dir_all(&folder).unwrap();
            for file in
                [format!("nvrtc64_{major}0_0.dll"), format!("nvrtc-builtins64_{major}{minor}.dll")]
            {
                std::fs::write(folder.join(file), "").unwrap();
            }
        }
        let found = toolkits_in(&places(|name| Some(root.join(name)), &[]));
        assert_eq!(versions(&found), layouts.map(|layout| (layout.2, layout.3)));
        std::fs::remove_dir_all(root).unwrap();
    }

    #[test]
    #[cfg(unix)]
    fn toolkit_conda_and_pip_layouts_are_searched_with_cuda_home_first() {
        let root = env::temp_dir().join(format!("gpurs-loader-{}", std::process::id()));
        let layouts = [
            ("CUDA_HOME", "lib64", 12, 1),
            ("LD_LIBRARY_PATH", "", 13, 2),
            ("cached", "", 12, 3),
            ("CONDA_PREFIX", "targets/x86_64-linux/lib", 12, 4),
            ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib", 12, 5),
            ("HOME", ".local/lib/python3.11/site-packages/nvidia/cu13/lib", 13, 6),
        ];
        for (name, layout, major, minor) in layouts {
            let folder = root.join(name).join(layout);
            std::fs::create_dir_all(&folder).unwrap();
            for file in
                [format!("libnvrtc.so.{major}"), format!("libnvrtc-builtins.so.{major}.{minor}")]
            {
                std::fs::write(folder.join(file), "").unwrap();
            }
        }
        let cache = format!("libnvrtc.so.12\0{}/cached/libnvrtc.so.12\0", root.display());
        let mut found = toolkits_in(&places(|name| Some(root.join(name)), cache.as_bytes()));
        found.retain(|toolkit| toolkit.folders[0].starts_with(&root));
        assert_eq!(versions(&found), layouts.map(|layout| (layout.2, layout.3)));
        std::fs::remove_dir_all(root).unwrap();
    }
}
