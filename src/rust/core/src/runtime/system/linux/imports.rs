//! The slots through which loaded libraries call the functions of others.

use crate::runtime::system::requests::Redirection;
use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PF_X, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Other C libraries and narrower addresses have other layouts.
pub const CAN_REDIRECT: bool = cfg!(all(target_env = "gnu", target_pointer_width = "64"));

// Tags of the dynamic section.
const CALL_RELOCATIONS_SIZE: usize = 2;
const NAMES: usize = 5;
const SYMBOLS: usize = 6;
const RELOCATIONS: usize = 7;
const RELOCATIONS_SIZE: usize = 8;
const CALL_RELOCATIONS: usize = 23;
const RELATIVE_COUNT: usize = 0x6fff_fff9;

#[repr(C)]
struct Relocation {
    offset: usize,
    /// The symbol's number is in the upper half.
    info: u64,
    addend: i64,
}

/// The program or a shared library, while the loader holds it.
struct Library<'a> {
    path: &'a CStr,
    base: usize,
    segments: &'a [Elf64_Phdr],
}

fn each_library(mut visit: impl FnMut(Library)) {
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library, and the data is the reference below.
        unsafe {
            let info = &*info;
            (*visit.cast::<&mut dyn FnMut(Library)>())(Library {
                path: CStr::from_ptr(info.dlpi_name),
                base: info.dlpi_addr as usize,
                segments: std::slice::from_raw_parts(info.dlpi_phdr.cast(), info.dlpi_phnum.into()),
            });
        }
        0
    }
    let mut visit: &mut dyn FnMut(Library) = &mut visit;
    if CAN_REDIRECT {
        // SAFETY: the closure outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    }
}

impl Library<'_> {
    /// The addresses of the segments of a kind that have all these flags.
    fn ranges(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let is_wanted = move |s: &&Elf64_Phdr| s.p_type == kind && s.p_flags & flags == flags;
        self.segments.iter().filter(is_wanted).map(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr as usize);
            start..start + segment.p_memsz as usize
        })
    }

    fn contains(&self, address: usize) -> bool {
        self.ranges(PT_LOAD, 0).any(|range| range.contains(&address))
    }

    fn is_ours(&self) -> bool {
        self.contains(calling_library as *const () as usize)
    }

    fn value(&self, tag: usize) -> Option<usize> {
        let section = self.ranges(PT_DYNAMIC, 0).next()?;
        // SAFETY: the section is an array of tags and values.
        let entries: &[[usize; 2]] =
            unsafe { std::slice::from_raw_parts(section.start as _, section.len() / 16) };
        let mut used = entries.iter().take_while(|entry| entry[0] != 0);
        used.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The loader adds the base to these, unless the section is read-only.
    fn address(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|at| if self.contains(at) { at } else { self.base + at })
    }

    fn relocations(&self, start: usize, size: usize) -> &[Relocation] {
        let count = self.value(size).unwrap_or(0) / size_of::<Relocation>();
        // SAFETY: the dynamic section gives the table and its size.
        self.address(start)
            .map_or(&[], |start| unsafe { std::slice::from_raw_parts(start as _, count) })
    }

    /// Each slot for a symbol that another library defines, or `with_own` that any does, and the
    /// start of its name.
    fn imports(&self, with_own: bool) -> impl Iterator<Item = (usize, *const libc::c_char)> {
        let (symbols, names) = (self.address(SYMBOLS), self.address(NAMES));
        let of_data = self.relocations(RELOCATIONS, RELOCATIONS_SIZE).iter();
        let all = (of_data.skip(self.value(RELATIVE_COUNT).unwrap_or(0)))
            .chain(self.relocations(CALL_RELOCATIONS, CALL_RELOCATIONS_SIZE));
        all.filter_map(move |relocation| {
            // SAFETY: a relocation names a symbol of the table.
            let symbol =
                unsafe { &*(symbols? as *const Elf64_Sym).add((relocation.info >> 32) as _) };
            let name = (names? + symbol.st_name as usize) as *const libc::c_char;
            ((with_own || symbol.st_shndx == 0) && relocation.addend == 0)
                .then_some((self.base + relocation.offset, name))
        })
    }

    /// Says whether the slot could be written.
    fn write(&self, slot: &AtomicUsize, address: usize) -> bool {
        // SAFETY: the call has no effects.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (at, page_of) = (slot.as_ptr().addr(), |address: usize| address / size * size);
        // The loader has made these pages read-only.
        let is_sealed = (self.ranges(PT_GNU_RELRO, 0))
            .any(|range| (page_of(range.start)..page_of(range.end)).contains(&at));
        // SAFETY: the page holds data, and stays readable.
        let allow = |access| unsafe { libc::mprotect(page_of(at) as _, size, access) == 0 };
        let is_writable = self.ranges(PT_LOAD, PF_W).any(|range| range.contains(&at))
            && (!is_sealed || allow(libc::PROT_READ | libc::PROT_WRITE));
        if is_writable {
            slot.store(address, Relaxed);
        }
        if is_sealed {
            allow(libc::PROT_READ);
        }
        is_writable
    }
}

/// Rewrites the slots of the libraries whose path has this `part`, and says how many. Our own
/// library is left alone, and without a `part` so are those that hold the functions. So is a slot
/// that leads to another function of the same name.
///
/// # Safety
/// Each pair of addresses must be functions that take the same arguments.
pub unsafe fn redirect(all: &[Redirection], part: &str) -> usize {
    // A slot that has not been used yet leads back into its own library, and from there to the
    // first definition. That is asked now, since the loader's locks must be taken in order.
    // SAFETY: the names end in NUL.
    let first = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).addr() };
    let is_first: Vec<bool> = all.iter().map(|one| first(one.name) == one.from).collect();
    let mut count = 0;
    each_library(|library| {
        let is_meant = library.path.to_string_lossy().contains(part);
        let is_holder = all.iter().any(|one| library.contains(one.from));
        if !is_meant || library.is_ours() || (is_holder && part.is_empty()) {
            return;
        }
        for (slot, name) in library.imports(!part.is_empty()) {
            // SAFETY: the name lies in the library's table of strings, and ends in NUL.
            let is_named = |one: &Redirection| unsafe {
                *name == *one.name.as_ptr() && CStr::from_ptr(name) == one.name
            };
            let Some(index) = all.iter().position(is_named) else { continue };
            // SAFETY: a function's slot is an aligned address, which calls only read.
            let slot = unsafe { AtomicUsize::from_ptr(slot as *mut usize) };
            let now = slot.load(Relaxed);
            if now == all[index].from || (is_first[index] && library.contains(now)) {
                count += usize::from(library.write(slot, all[index].to));
            }
        }
    });
    count
}

/// Has the code of the libraries at these `paths` fault if it runs, and that of a program that
/// only hosts R. Says whether all were found.
pub fn disable_code(paths: &[&[u8]]) -> bool {
    // SAFETY: the name ends in NUL, and the other call has no effects.
    let (interpreter, size) = unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        (libc::dlsym(libc::RTLD_DEFAULT, c"Rf_eval".as_ptr()).addr(), size)
    };
    let base_of = |path: &&[u8]| {
        let path = CString::new(*path).ok()?;
        // SAFETY: nothing is loaded, and a handle begins with its library's base.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            handle.cast::<usize>().as_ref().copied()
        }
    };
    let Some(bases) = paths.iter().map(base_of).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let mut is_done = true;
    each_library(|library| {
        let is_host = library.path.is_empty() && !library.contains(interpreter);
        if bases.contains(&library.base) || (is_host && !library.is_ours()) {
            for code in library.ranges(PT_LOAD, PF_X) {
                let start = code.start / size * size;
                // SAFETY: the pages stay readable.
                is_done &=
                    unsafe { libc::mprotect(start as _, code.end - start, libc::PROT_READ) } == 0;
            }
        }
    });
    is_done
}

/// The address of a function of the loaded library at `path`.
pub fn function_of(path: &str, name: &CStr) -> Option<usize> {
    let path = CString::new(path).ok()?;
    // SAFETY: both texts end in NUL, and nothing is loaded.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let address = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()).addr())?;
        libc::dlclose(library);
        (address != 0).then_some(address)
    }
}

/// The path of the library from which ours was called.
#[cfg(not(target_env = "gnu"))]
pub fn calling_library() -> Option<String> {
    None
}

#[cfg(target_env = "gnu")]
pub fn calling_library() -> Option<String> {
    let mut frames = [std::ptr::null_mut(); 8];
    // SAFETY: the call writes at most so many addresses.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let mut nearest = (count as usize, None);
    each_library(|library| {
        let depth = frames[..nearest.0].iter().position(|at| library.contains(at.addr()));
        if let Some(depth) = depth.filter(|_| !library.is_ours()) {
            nearest = (depth, Some(library.path.to_string_lossy().into_owned()));
        }
    });
    nearest.1
}
