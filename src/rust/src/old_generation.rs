//! Keeps R's oldest objects listed in the order of their addresses.
//!
//! A full collection begins by following that list, which the one before has left in the order of
//! marking. With large packages loaded, that walk misses the cache at nearly every step, and takes
//! over half of the collection's time. Nothing else depends on the order. So a finaliser links the
//! same objects again after each full collection, from one pass over their pages.

use extendr_api::prelude::*;
use extendr_ffi::{
    R_MakeExternalPtr, R_NilValue, R_PreserveObject, R_ReleaseObject, Rf_allocVector, Rf_protect,
    Rf_unprotect, SET_VECTOR_ELT, SEXP, SEXPTYPE, VECTOR_ELT,
};
use std::cell::Cell;
use std::mem::offset_of;
use std::ptr::null_mut;

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn R_MakeWeakRef(key: SEXP, value: SEXP, then: SEXP, at_exit: i32) -> SEXP;
    fn R_MakeWeakRefC(key: SEXP, value: SEXP, then: extern "C" fn(SEXP), at_exit: i32) -> SEXP;
    fn R_RunWeakRefFinalizer(reference: SEXP);
}

/// The start of any object. A peg is one that only closes a ring.
#[repr(C)]
struct Link {
    header: u64,
    attributes: usize,
    next: *mut Link,
    previous: *mut Link,
}

#[repr(C)]
struct Peg(Link, [usize; 3]);

/// What R keeps for objects of one size. A pair has a member for each of the two old generations.
#[repr(C)]
struct Class {
    old: [*mut Link; 2],
    new: *mut Link,
    free: *mut Link,
    old_pegs: [Peg; 2],
    new_peg: Peg,
    /// Old objects that refer to younger ones are in these rings instead.
    changed: [*mut Link; 2],
    changed_pegs: [Peg; 2],
    old_counts: [u32; 2],
    capacity: u32,
    page_count: u32,
    /// A page has the address of the next, and then its objects.
    pages: *mut u8,
}

/// The sizes of the classes that have pages. Two more classes follow, the last for large vectors.
const SIZES: [usize; 6] = [56, 56, 64, 80, 112, 176];
const CLASSES: usize = 8;
/// The bits of a header that say that it is marked, and of the oldest generation.
const OLDEST: u64 = 1 << 24 | 1 << 28;

/// The members of a ring.
///
/// # Safety
/// The ring must not change meanwhile.
unsafe fn ring(peg: *mut Link) -> impl Iterator<Item = *mut Link> {
    // SAFETY: each member leads to another, or back to the peg.
    let after = move |link: &*mut Link| Some(unsafe { (**link).next }).filter(|&next| next != peg);
    std::iter::successors(after(&peg), after)
}

/// # Safety
/// Both must be objects or pegs.
unsafe fn join(first: *mut Link, second: *mut Link) {
    // SAFETY: see above.
    unsafe { ((*first).next, (*second).previous) = (second, first) };
}

/// R's classes, once their layout has been checked. Only R's thread has one, between collections.
#[derive(Clone, Copy)]
struct Heap(*mut Class);

impl Heap {
    /// A large vector that is `new` has been put just before the last class's peg.
    fn find(new: SEXP) -> Option<Self> {
        // SAFETY: every object has these words.
        let peg = unsafe { (*new.cast::<Link>()).next };
        let last = peg.wrapping_byte_sub(offset_of!(Class, new_peg)).cast::<Class>();
        let is_static = peg.addr().abs_diff((&raw const R_NilValue).addr()) < 1 << 22;
        let has_pegs = |class: *mut Class| {
            // SAFETY: this is among R's static data, as is the class after it.
            let class = unsafe { &*class };
            let is_at = |link: *mut Link, peg: &Peg| std::ptr::eq(link, &peg.0);
            is_at(class.new, &class.new_peg)
                && (0..2).all(|k| is_at(class.old[k], &class.old_pegs[k]))
                && (0..2).all(|k| is_at(class.changed[k], &class.changed_pegs[k]))
        };
        let heap = Self(last.wrapping_sub(CLASSES - 1));
        let adds_up = |class: usize| {
            let mut count = 0;
            let mut is_of_class = true;
            heap.each_oldest(class, |link| {
                count += 1;
                // SAFETY: the object is on a page of R's.
                is_of_class &= unsafe { (*link).header } >> 29 & 7 == class as u64;
            });
            is_of_class && count == heap.class(class).old_counts[1]
        };
        let is_known = size_of::<usize>() == 8
            && is_static
            && (0..CLASSES).all(|back| has_pegs(last.wrapping_sub(back)))
            && (0..SIZES.len()).all(|class| heap.has_whole_pages(class) && adds_up(class));
        is_known.then_some(heap)
    }

    fn class<'a>(self, class: usize) -> &'a Class {
        // SAFETY: there are so many, and callers do not keep this while they change its pegs.
        unsafe { &*self.0.add(class) }
    }

    fn objects_per_page(self, class: usize) -> usize {
        let Class { capacity, page_count, .. } = *self.class(class);
        capacity.checked_div(page_count).unwrap_or(0) as usize
    }

    /// Whether the objects of each class fill pages of one length, as they do if they have [`SIZES`].
    fn has_whole_pages(self, class: usize) -> bool {
        let count = self.objects_per_page(class);
        let shortest = self.objects_per_page(0) * SIZES[0];
        let fitting = shortest / SIZES[class]..=(shortest + SIZES[0]) / SIZES[class];
        count == 0 || fitting.contains(&count)
    }

    /// Visits the objects of the oldest generation, in the order of their addresses.
    fn each_oldest(self, class: usize, mut visit: impl FnMut(*mut Link)) {
        let existing = |page: *mut u8| Some(page).filter(|page| !page.is_null());
        // SAFETY: a page begins with the address of the next.
        let after = |page: &*mut u8| existing(unsafe { *page.cast() });
        let mut pages: Vec<_> =
            std::iter::successors(existing(self.class(class).pages), after).collect();
        pages.sort_unstable();
        let count = self.objects_per_page(class);
        for page in pages {
            for place in 0..count {
                let link = page.wrapping_add(8 + place * SIZES[class]).cast::<Link>();
                // SAFETY: a page has so many objects, whether or not they are in use.
                if unsafe { (*link).header } & OLDEST == OLDEST {
                    visit(link);
                }
            }
        }
    }

    fn sort(self) {
        for class in 0..SIZES.len() {
            let (old, changed) = (self.class(class).old[1], self.class(class).changed[1]);
            // SAFETY: each of those objects is in one of these two rings, and ends in the same.
            unsafe {
                let members: Vec<_> = ring(changed).collect();
                let mut last = old;
                self.each_oldest(class, |link| join(std::mem::replace(&mut last, link), link));
                join(last, old);
                last = changed;
                for link in members {
                    join((*link).previous, (*link).next);
                    join(std::mem::replace(&mut last, link), link);
                }
                join(last, changed);
            }
        }
    }

    /// Whether the first class begins with `count` objects in order.
    fn is_sorted(self, count: usize) -> bool {
        // SAFETY: nothing is changed.
        unsafe { ring(self.class(0).old[1]).take(count).is_sorted() }
    }
}

#[derive(Clone, Copy)]
struct Keeper {
    heap: Heap,
    /// A list of the weak reference that waits for a collection, and of its guard's key.
    held: SEXP,
    /// How many of the first class were sorted. Lesser collections add others at the end.
    sorted: u32,
}

thread_local! {
    static KEEPER: Cell<Option<Keeper>> = const { Cell::new(None) };
}

/// Sorts the objects if need be. R runs finalisers only now and then, so this also comes before an
/// allocation that may well bring on the next collection.
pub fn keep_sorted() {
    let Some(keeper) = KEEPER.get() else { return };
    let count = keeper.heap.class(0).old_counts[1];
    if !keeper.heap.is_sorted(256) || count > keeper.sorted + keeper.sorted / 4 {
        keeper.heap.sort();
        KEEPER.set(Some(Keeper { sorted: count, ..keeper }));
    }
}

extern "C" fn after_collection(_: SEXP) {
    keep_sorted();
    let Some(keeper) = KEEPER.get() else { return };
    // SAFETY: each new object is held before the next is made. R's errors pass no destructor.
    unsafe {
        let new_key = || R_MakeExternalPtr(null_mut(), R_NilValue, R_NilValue);
        let waiting = R_MakeWeakRefC(Rf_protect(new_key()), R_NilValue, after_collection, 0);
        SET_VECTOR_ELT(keeper.held, 0, waiting);
        // R may forget references that a finaliser makes, unless a later one is still alive.
        SET_VECTOR_ELT(keeper.held, 1, new_key());
        R_MakeWeakRef(VECTOR_ELT(keeper.held, 1), R_NilValue, R_NilValue, 0);
        Rf_unprotect(1);
    }
}

/// Starts or stops this. Says whether it is on, which it cannot be if R's layout is not known.
#[extendr]
fn native_sort_old_objects(is_on: bool) -> bool {
    // SAFETY: the list is preserved for as long as it is in `KEEPER`.
    unsafe {
        if let Some(keeper) = KEEPER.get().filter(|_| !is_on) {
            KEEPER.set(None);
            R_RunWeakRefFinalizer(VECTOR_ELT(keeper.held, 0));
            R_ReleaseObject(keeper.held);
        } else if is_on
            && KEEPER.get().is_none()
            && let Some(heap) = Heap::find(Rf_allocVector(SEXPTYPE::RAWSXP, 1000))
        {
            let held = Rf_allocVector(SEXPTYPE::VECSXP, 2);
            R_PreserveObject(held);
            KEEPER.set(Some(Keeper { heap, held, sorted: 0 }));
            after_collection(R_NilValue);
        }
    }
    KEEPER.get().is_some()
}

/// For tests: whether the whole list of the first class is in order. It is false while this is off.
#[extendr]
fn native_are_old_objects_sorted() -> bool {
    KEEPER.get().is_some_and(|keeper| keeper.heap.is_sorted(usize::MAX))
}

extendr_module! {
    mod old_generation;
    fn native_sort_old_objects;
    fn native_are_old_objects_sorted;
}
