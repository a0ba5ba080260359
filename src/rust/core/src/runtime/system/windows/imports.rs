//! The slots through which loaded libraries call the functions of others.

use crate::runtime::system::requests::Redirection;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A loaded library, by its first address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
struct Library(usize);

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetCurrentProcess() -> usize;
    fn K32EnumProcessModules(process: usize, all: *mut Library, room: u32, bytes: &mut u32) -> i32;
    fn GetModuleHandleExW(flags: u32, address: usize, found: &mut Library) -> i32;
    fn GetModuleFileNameW(library: Library, path: *mut u16, room: u32) -> u32;
    fn GetProcAddress(library: Library, name: *const c_char) -> *mut c_void;
    fn FreeLibrary(library: Library) -> i32;
    fn VirtualProtect(start: usize, len: usize, access: u32, before: &mut u32) -> i32;
    fn RtlCaptureStackBackTrace(skip: u32, most: u32, frames: *mut usize, hash: *mut u32) -> u16;
}

// Flags of `GetModuleHandleExW`.
const UNCOUNTED: u32 = 2;
const BY_ADDRESS: u32 = 4;

/// No other thread can unload a library while it is visited.
fn each_library(mut visit: impl FnMut(Library)) {
    let (mut all, mut bytes) = (vec![Library(0); 4096], 0);
    // SAFETY: the call writes at most the bytes that it is told of.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            all.as_mut_ptr(),
            size_of_val(&all[..]) as u32,
            &mut bytes,
        )
    };
    all.truncate(bytes as usize / size_of::<Library>());
    for library in all.into_iter().filter_map(|listed| Library::holding(listed.0, BY_ADDRESS)) {
        visit(library);
        // SAFETY: this gives back the count that was taken.
        unsafe { FreeLibrary(library) };
    }
}

impl Library {
    fn holding(address: usize, flags: u32) -> Option<Self> {
        let mut found = Self(0);
        // SAFETY: any address will do.
        (unsafe { GetModuleHandleExW(flags, address, &mut found) } != 0).then_some(found)
    }

    fn at(address: usize) -> Option<Self> {
        Self::holding(address, BY_ADDRESS | UNCOUNTED)
    }

    fn is_ours(self) -> bool {
        Self::at((calling_library as *const ()).addr()) == Some(self)
    }

    /// With slashes, as R writes it.
    fn path(self) -> String {
        let mut path = vec![0; 1024];
        // SAFETY: the call writes at most so many characters.
        let len = unsafe { GetModuleFileNameW(self, path.as_mut_ptr(), path.len() as u32) };
        String::from_utf16_lossy(&path[..len as usize]).replace('\\', "/")
    }

    /// # Safety
    /// The library must have such a value at this offset.
    unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: see above.
        unsafe { ((self.0 + offset) as *const T).read_unaligned() }
    }

    /// Each slot that is filled by name, with that name.
    fn imports<'a>(self) -> Vec<(usize, &'a CStr)> {
        const WIDE_IMAGE: u16 = 0x20b;
        let mut found = Vec::new();
        // SAFETY: the offsets are those of the PE format, whose tables each end in zeros.
        unsafe {
            let header = self.read::<u32>(0x3c) as usize + 24;
            let is_wide = self.read::<u16>(header) == WIDE_IMAGE;
            let table = if is_wide { self.read::<u32>(header + 120) as usize } else { 0 };
            let descriptors =
                (0..).map(|k| self.read::<[u32; 5]>(table + 20 * k).map(|x| x as usize));
            let descriptors = descriptors.take_while(|entry| table != 0 && entry[3] != 0);
            for [names, .., slots] in descriptors.filter(|entry| entry[0] != 0) {
                let entries = (0..).map(|k| (8 * k, self.read::<isize>(names + 8 * k)));
                // The others are imported by number.
                let named = entries.take_while(|entry| entry.1 != 0).filter(|entry| entry.1 > 0);
                found.extend(named.map(|(offset, name)| {
                    (self.0 + slots + offset, CStr::from_ptr((self.0 + name as usize + 2) as _))
                }));
            }
        }
        found
    }
}

/// What the linker gives as another library's function is a jump through one of our own slots.
fn destination(function: usize) -> usize {
    // SAFETY: a function has at least an instruction, and such a jump leads to a slot.
    unsafe {
        let code = Library(function);
        if code.read::<[u8; 2]>(0) != [0xff, 0x25] {
            return function;
        }
        *((function + 6).wrapping_add_signed(code.read::<i32>(2) as isize) as *const usize)
    }
}

/// Says whether the slot could be written.
fn write(slot: &AtomicUsize, address: usize) -> bool {
    // A table of slots may share its page with code.
    const ANY_ACCESS: u32 = 0x40;
    let (at, mut before) = (slot.as_ptr().addr(), 0);
    // SAFETY: the page loses no right, and then has its own again.
    unsafe {
        let is_writable = VirtualProtect(at, size_of::<usize>(), ANY_ACCESS, &mut before) != 0;
        if is_writable {
            slot.store(address, Relaxed);
            VirtualProtect(at, size_of::<usize>(), before, &mut 0);
        }
        is_writable
    }
}

/// Rewrites the slots of the libraries whose path has this `part`, and says how many. Our own
/// library is left alone, and without a `part` so are those that hold the functions.
///
/// # Safety
/// Each pair of addresses must be functions that take the same arguments.
pub unsafe fn redirect(all: &[Redirection], part: &str) -> usize {
    let ends: Vec<[usize; 2]> = all.iter().map(|one| [one.from, one.to].map(destination)).collect();
    let holders: Vec<_> = ends.iter().map(|[from, _]| Library::at(*from)).collect();
    let mut count = 0;
    each_library(|library| {
        let is_meant = match part {
            "" => !holders.contains(&Some(library)),
            _ => library.path().contains(part),
        };
        for (slot, name) in if is_meant && !library.is_ours() { library.imports() } else { vec![] }
        {
            let Some(index) = all.iter().position(|one| one.name == name) else { continue };
            // SAFETY: a function's slot is an aligned address, which calls only read.
            let slot = unsafe { AtomicUsize::from_ptr(slot as *mut usize) };
            if slot.load(Relaxed) == ends[index][0] {
                count += usize::from(write(slot, ends[index][1]));
            }
        }
    });
    count
}

/// The address of a function that a loaded library has, or null.
pub fn address(name: &CStr) -> *mut c_void {
    let mut found = null_mut::<c_void>();
    each_library(|library| {
        if found.is_null() {
            // SAFETY: the library is loaded, and the name ends in NUL.
            found = unsafe { GetProcAddress(library, name.as_ptr()) };
        }
    });
    found
}

/// The path of the library from which ours was called.
pub fn calling_library() -> Option<String> {
    let mut frames = [0; 8];
    // SAFETY: the call writes at most so many addresses.
    let count = unsafe { RtlCaptureStackBackTrace(0, 8, frames.as_mut_ptr(), null_mut()) };
    let mut libraries = frames[..count.into()].iter().filter_map(|&frame| Library::at(frame));
    libraries.find(|library| !library.is_ours()).map(Library::path)
}
