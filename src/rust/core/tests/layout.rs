//! Reads the sources of every crate, and checks what their modules use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of the core. Each may use those after it.
const LAYERS: [&str; 5] = ["ops", "backend", "data", "csv", "runtime"];

type Module = Vec<String>;

fn sources(crate_folder: &str) -> BTreeMap<Module, String> {
    fn visit(folder: PathBuf, module: Module, found: &mut BTreeMap<Module, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let inner = [&module[..], std::slice::from_ref(&name)].concat();
            if path.is_dir() {
                visit(path, inner, found);
            } else if name != "tests" {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                let code = code.filter(|line| !line.trim_start().starts_with("//"));
                // In an inline module, `super` is the file's own.
                let code = code.filter(|line| !line.contains("    use super::"));
                let is_top = name == "mod" || name == "lib";
                found.insert(
                    if is_top { module.clone() } else { inner },
                    code.collect::<Vec<_>>().join("\n"),
                );
            }
        }
    }
    let mut found = BTreeMap::new();
    visit(Path::new(env!("CARGO_MANIFEST_DIR")).join(crate_folder), Module::new(), &mut found);
    found
}

/// The paths that begin at `text`: one, or one for each member of a list in braces.
fn paths(text: &str) -> Vec<Module> {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let (stem, rest) = text.split_at(text.find(|c| !is_in_path(c)).unwrap_or(text.len()));
    let members = rest.strip_prefix('{').filter(|_| stem.is_empty() || stem.ends_with("::"));
    let members = members.map_or("", |list| list.split('}').next().unwrap()).split(',');
    members
        .map(|member| format!("{stem}{}", member.trim()).split("::").map(String::from).collect())
        .collect()
}

/// For each module, its children and the modules that it names.
fn uses(sources: &BTreeMap<Module, String>) -> BTreeMap<&Module, BTreeSet<&Module>> {
    let of_module = |(module, code): (_, &String)| {
        let module: &Module = module;
        let parent = &module[..module.len().saturating_sub(1)];
        let named = [(" crate::", &[][..]), ("(crate::", &[][..]), (" super::", parent)]
            .into_iter()
            .flat_map(|(start, base)| {
                code.split(start).skip(1).flat_map(paths).map(move |path| [base, &path].concat())
            });
        let named = named.filter_map(|path| sources.keys().rfind(|known| path.starts_with(known)));
        let children = sources
            .keys()
            .filter(|other| other.split_last().is_some_and(|(_, above)| above == module));
        (module, named.chain(children).filter(|&other| other != module).collect())
    };
    sources.iter().map(of_module).collect()
}

#[test]
fn no_modules_need_each_other() {
    for folder in ["../array/src", "../cuda/src", "src", "../src"] {
        let sources = sources(folder);
        let mut left = uses(&sources);
        assert!(
            left.values().map(BTreeSet::len).sum::<usize>() > left.len(),
            "{folder} was not understood"
        );
        while let Some(&leaf) =
            left.keys().find(|&module| left[module].iter().all(|used| !left.contains_key(used)))
        {
            left.remove(leaf);
        }
        assert!(left.is_empty(), "in {folder}, a cycle is among {:?}", left.keys());
    }
}

#[test]
fn a_layer_uses_only_those_after_it() {
    let layer =
        |module: &Module| LAYERS.iter().position(|layer| *layer == module[0]).expect("a layer");
    for (module, used) in uses(&sources("src")).into_iter().filter(|(module, _)| !module.is_empty())
    {
        for other in used {
            assert!(layer(other) >= layer(module), "{module:?} uses {other:?}");
        }
    }
}

#[test]
fn every_profile_is_listed() {
    let sources = sources("src");
    let list = &sources[&vec!["ops".to_owned()]];
    let defined = sources.iter().flat_map(|(module, code)| {
        let names = code
            .lines()
            .filter_map(|line| line.strip_suffix(": Profile = Profile {")?.rsplit(' ').next());
        names.map(move |name| format!("&{}::{name},", module[1]))
    });
    let defined: Vec<String> = defined.collect();
    assert_eq!(defined.len(), list.matches("\n    &").count());
    assert_eq!(defined.iter().find(|entry| !list.contains(*entry)), None);
}

#[test]
fn only_one_module_of_the_core_knows_the_operating_system() {
    for (module, code) in sources("src").into_iter().chain(sources("../src")) {
        let knows = ["libc::", "std::os::", "target_os", "(unix)", "(windows)", "/proc/"]
            .iter()
            .any(|mark| code.contains(mark));
        assert!(!knows || module.starts_with(&["runtime".into(), "system".into()]), "{module:?}");
    }
}
