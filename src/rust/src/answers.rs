//! Brings an R object from a fork to its parent, by R's own serialisation.
//!
//! That would copy whatever the object shares. So what both processes have is sent as its address,
//! and a new vector that occurs twice is sent ahead, once.

use crate::jump;
use crate::nodes::Field::{Attributes, Car, Cdr, Tag};
use crate::nodes::{Node, NodeSet, kind};
use crate::snapshot::Snapshot;
use extendr_api::prelude::*;
use extendr_ffi::{
    R_CHAR, R_MakeExternalPtr, R_NilValue, Rf_allocVector, Rf_protect, Rf_unprotect,
    SET_VECTOR_ELT, SEXP, SEXPTYPE, STRING_ELT,
};
use gpurs_core::runtime::system::{Obstacle, give_up};
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};

/// Room for R's description of a stream, which begins with the address of our data.
type Stream = [usize; 64];
type Hook = unsafe extern "C" fn(SEXP, SEXP) -> SEXP;
type Transfer = unsafe extern "C" fn(*mut Stream, *mut u8, c_int);

const NATIVE_FORMAT: c_int = 2;

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn R_InitOutPStream(
        stream: *mut Stream,
        data: *mut c_void,
        format: c_int,
        version: c_int,
        of_text: *const c_void,
        of_bytes: Transfer,
        hook: Hook,
        for_hook: *const c_void,
    );
    fn R_InitInPStream(
        stream: *mut Stream,
        data: *mut c_void,
        format: c_int,
        of_text: *const c_void,
        of_bytes: Transfer,
        hook: Hook,
        for_hook: *const c_void,
    );
    fn R_Serialize(object: SEXP, stream: *mut Stream);
    fn R_Unserialize(stream: *mut Stream) -> SEXP;
    fn Rf_mkString(text: *const c_char) -> SEXP;
}

/// What an object is sent as: its address, or an odd number for its place among those sent ahead.
struct Keys<'a> {
    snapshot: &'a Snapshot,
    /// R asks only about environments and pointers, so a pointer stands in for anything else.
    stand_ins: HashMap<Node, usize>,
}

/// Whether an object is made of vectors alone, so that no copy of it can be told from it.
fn is_plain(node: Node) -> bool {
    let is_vector = node.kind() >= kind::LOGICAL && node.kind() <= kind::LIST;
    (node.is_null() || (is_vector && node.kind() != kind::DOTS))
        && node.members().iter().all(|&member| is_plain(member))
        && node.get(Attributes).cells().all(|cell| is_plain(cell.get(Car)))
}

/// The places within `value` that hold an object of the snapshot, or a large new one that recurs.
fn shared_slots(value: Node, snapshot: &Snapshot) -> Vec<*mut Node> {
    let (mut seen, mut again) = (NodeSet::default(), NodeSet::default());
    let (mut waiting, mut slots) = (vec![value], Vec::new());
    while let Some(node) = waiting.pop() {
        if node.is_null() || node.kind() == kind::SYMBOL || snapshot.contains(node) {
            continue;
        }
        if !seen.insert(node) {
            _ = node.bytes().len() >= 256 && is_plain(node) && again.insert(node);
            continue;
        }
        let (exchangeable, structural): (&[_], &[_]) = match node.kind() {
            _ if node.is_altrep() => (&[], &[]),
            kind::PAIR | kind::CALL | kind::DOTS => (&[Car], &[Cdr]),
            kind::CLOSURE | kind::PROMISE => (&[Car, Cdr], &[Tag]),
            kind::ENVIRONMENT => (&[], &[Car, Cdr, Tag]),
            _ => (&[], &[]),
        };
        let is_list = node.kind() != kind::WEAK_REFERENCE;
        let members = (0..node.members().len()).filter(|_| is_list).map(|k| node.member_slot(k));
        let fields = exchangeable.iter().skip(node.immediate_kind().is_some().into());
        for slot in fields.map(|&field| node.slot(field)).chain(members) {
            // SAFETY: the slot holds an object.
            let part = unsafe { *slot };
            waiting.push(part);
            slots.extend((!part.is_null() && part.kind() != kind::ENVIRONMENT).then_some(slot));
        }
        waiting.extend(structural.iter().chain([&Attributes]).map(|&field| node.get(field)));
    }
    // SAFETY: as above.
    slots.retain(|&slot| unsafe { snapshot.contains(*slot) || again.contains(*slot) });
    slots
}

/// For a fork, which an error of R's ends. So nothing here need survive a jump.
pub fn packed(value: &Robj, snapshot: &Snapshot) -> Vec<u8> {
    unsafe extern "C" fn append(stream: *mut Stream, start: *mut u8, len: c_int) {
        // SAFETY: the stream's data is the vector below, and R gives so many bytes.
        unsafe {
            let bytes = &mut *((*stream)[0] as *mut Vec<u8>);
            bytes.try_reserve(len as usize).unwrap_or_else(|_| give_up(Obstacle::Memory));
            bytes.extend_from_slice(std::slice::from_raw_parts(start, len as usize));
        }
    }
    unsafe extern "C" fn key_of(object: SEXP, keys: SEXP) -> SEXP {
        // SAFETY: R passes on what it was given for the hook, and the text ends in NUL.
        unsafe {
            let (node, keys) = (Node::of(object), &*keys.cast::<Keys>());
            let known = keys.snapshot.contains(node).then_some(node.0);
            match keys.stand_ins.get(&node).copied().or(known) {
                Some(key) => Rf_mkString(format!("{key}\0").as_ptr().cast()),
                None if node.kind() == kind::POINTER && node.get(Car).0 != 0 => {
                    give_up(Obstacle::Pointer)
                }
                None => R_NilValue,
            }
        }
    }
    let (mut bytes, mut stream) = (Vec::new(), [0; 64]);
    // SAFETY: a list protects each stand-in, and the snapshot or another list what it replaces. The
    // slots are put back, so the collector need not hear of them.
    unsafe {
        let slots = shared_slots(Node::of(value.get()), snapshot);
        let mut shared: Vec<Node> = slots.iter().map(|&slot| *slot).collect();
        let before = shared.clone();
        shared.sort_unstable_by_key(|&node| (snapshot.contains(node), node));
        shared.dedup();
        let count = shared.partition_point(|&node| !snapshot.contains(node));
        let [ahead, held] = [count, shared.len()]
            .map(|len| Rf_protect(Rf_allocVector(SEXPTYPE::VECSXP, len as isize)));
        let mut keys = Keys { snapshot, stand_ins: HashMap::new() };
        let mut stand_in_for = HashMap::new();
        for (place, &node) in shared.iter().enumerate() {
            let stand_in = R_MakeExternalPtr(std::ptr::null_mut(), R_NilValue, R_NilValue);
            SET_VECTOR_ELT(held, place as isize, stand_in);
            if place < count {
                SET_VECTOR_ELT(ahead, place as isize, node.sexp());
            }
            let key = if place < count { 2 * place + 1 } else { node.0 };
            keys.stand_ins.insert(Node::of(stand_in), key);
            stand_in_for.insert(node, Node::of(stand_in));
        }
        let (data, keys) = ((&raw mut bytes).cast(), (&raw const keys).cast());
        let no_text = std::ptr::null();
        R_InitOutPStream(&mut stream, data, NATIVE_FORMAT, 3, no_text, append, key_of, keys);
        R_Serialize(ahead, &mut stream);
        slots.iter().for_each(|&slot| *slot = stand_in_for[&*slot]);
        R_Serialize(value.get(), &mut stream);
        slots.iter().zip(before).for_each(|(&slot, node)| *slot = node);
        Rf_unprotect(2);
    }
    bytes
}

/// Gives `None` if R jumps.
///
/// # Safety
/// The bytes must be those that a fork has packed, with a snapshot that this process still has.
pub unsafe fn unpacked(bytes: &[u8]) -> Option<Robj> {
    unsafe extern "C" fn take(stream: *mut Stream, start: *mut u8, len: c_int) {
        // SAFETY: the stream's data is the address below, and R asks for no more than it wrote.
        unsafe {
            let next = &mut *((*stream)[0] as *mut *const u8);
            start.copy_from(*next, len as usize);
            *next = next.add(len as usize);
        }
    }
    unsafe extern "C" fn object_of(key: SEXP, ahead: SEXP) -> SEXP {
        // SAFETY: the key is one that `key_of` made.
        let digits = unsafe { CStr::from_ptr(R_CHAR(STRING_ELT(key, 0))) }.to_bytes();
        match digits.iter().fold(0, |number, digit| 10 * number + usize::from(digit - b'0')) {
            key if key % 2 == 1 => Node::of(ahead).members()[key / 2].sexp(),
            address => Node(address).sexp(),
        }
    }
    // SAFETY: see above. The result is protected before anything else is allocated.
    unsafe {
        let read = || {
            let (mut next, mut stream) = (bytes.as_ptr(), [0; 64]);
            let mut one = |ahead: SEXP| {
                let (data, no_text) = ((&raw mut next).cast(), std::ptr::null());
                let ahead = ahead.cast();
                R_InitInPStream(&mut stream, data, NATIVE_FORMAT, no_text, take, object_of, ahead);
                R_Unserialize(&mut stream)
            };
            let ahead = Rf_protect(one(R_NilValue));
            let value = one(ahead);
            Rf_unprotect(1);
            value
        };
        jump::catch(read).map(|value| Robj::from_sexp(value))
    }
}
