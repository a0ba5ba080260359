//! R's objects as they lie in memory. Reading them so runs no code and allocates nothing, whatever
//! they are. [`is_layout_known`] checks the layout against R's own accessors.

use extendr_ffi::{R_NilValue, SEXP};
use std::collections::HashMap;

/// The numbers of R's types.
pub mod kind {
    pub const SYMBOL: u64 = 1;
    pub const PAIR: u64 = 2;
    pub const CLOSURE: u64 = 3;
    pub const ENVIRONMENT: u64 = 4;
    pub const PROMISE: u64 = 5;
    pub const CALL: u64 = 6;
    pub const LOGICAL: u64 = 10;
    pub const INTEGER: u64 = 13;
    pub const DOUBLE: u64 = 14;
    pub const COMPLEX: u64 = 15;
    pub const TEXT: u64 = 16;
    pub const DOTS: u64 = 17;
    pub const LIST: u64 = 19;
    pub const EXPRESSION: u64 = 20;
    pub const BYTE_CODE: u64 = 21;
    pub const POINTER: u64 = 22;
    pub const WEAK_REFERENCE: u64 = 23;
    pub const RAW: u64 = 24;
    pub const S4: u64 = 25;
}

/// The words of a node. The last three are a closure's parameters, code and environment; an
/// environment's variables, enclosure and hash table; a promise's value, code and environment; a
/// pointer's address, protected value and tag; and a symbol's name and value.
#[derive(Clone, Copy)]
pub enum Field {
    Attributes = 1,
    Car = 4,
    Cdr = 5,
    Tag = 6,
}

/// An object that is alive. Whoever keeps one must see to that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Node(pub usize);

impl Node {
    pub fn of(object: SEXP) -> Self {
        Self(object.expose_provenance())
    }

    pub fn sexp(self) -> SEXP {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn is_null(self) -> bool {
        // SAFETY: R's constants are set.
        self.0 == 0 || self.sexp() == unsafe { R_NilValue }
    }

    fn word(self, place: usize) -> *mut usize {
        self.sexp().cast::<usize>().wrapping_add(place)
    }

    fn header(self) -> u64 {
        // SAFETY: every object begins so.
        unsafe { *self.word(0) as u64 }
    }

    /// Asks for its header and its first values.
    pub fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        for place in [0, 6] {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: any address will do.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.word(place).cast()) };
        }
    }

    pub fn kind(self) -> u64 {
        self.header() & 31
    }

    pub fn is_altrep(self) -> bool {
        self.header() >> 7 & 1 == 1
    }

    /// Whether a binding or an environment is locked, and whether a binding is active.
    pub fn locks(self) -> u64 {
        self.header() >> 22 & 3
    }

    /// The type of the number that a binding or a promise has in place of an object, if it has.
    pub fn immediate_kind(self) -> Option<u64> {
        Some(self.header() >> 48).filter(|&kind| kind != 0)
    }

    pub fn slot(self, field: Field) -> *mut Self {
        self.word(field as usize).cast()
    }

    /// Any object has attributes. A vector has none of the other fields.
    pub fn get(self, field: Field) -> Self {
        // SAFETY: see above.
        unsafe { *self.slot(field) }
    }

    /// The cells of a pairlist.
    pub fn cells(self) -> impl Iterator<Item = Self> {
        let is_cell = |cell: &Self| [kind::PAIR, kind::CALL, kind::DOTS].contains(&cell.kind());
        let next = move |cell: &Self| Some(cell.get(Field::Cdr)).filter(is_cell);
        std::iter::successors(Some(self).filter(is_cell), next)
    }

    /// The values of a vector. Anything else has none, nor has a vector that computes them.
    pub fn bytes<'a>(self) -> &'a [u8] {
        let width = match self.kind() {
            _ if self.is_altrep() => return &[],
            kind::RAW => 1,
            kind::LOGICAL | kind::INTEGER => 4,
            kind::DOUBLE | kind::TEXT | kind::LIST | kind::EXPRESSION | kind::WEAK_REFERENCE => 8,
            kind::COMPLEX => 16,
            _ => return &[],
        };
        // SAFETY: the length comes first, and the values after one more word.
        unsafe { std::slice::from_raw_parts(self.word(6).cast(), *self.word(4) * width) }
    }

    /// The members of a list, an expression or a weak reference.
    pub fn members<'a>(self) -> &'a [Self] {
        let is_list = [kind::LIST, kind::EXPRESSION, kind::WEAK_REFERENCE].contains(&self.kind());
        let len = if is_list { self.bytes().len() / 8 } else { 0 };
        // SAFETY: they are addresses.
        unsafe { std::slice::from_raw_parts(self.word(6).cast(), len) }
    }

    /// Where a list has a member.
    pub fn member_slot(self, place: usize) -> *mut Self {
        self.word(6 + place).cast()
    }
}

/// `list` is `list(pairlist(1:9), 2)`.
pub fn is_layout_known(list: SEXP) -> bool {
    use extendr_ffi::{CAR, REAL, VECTOR_ELT};
    // SAFETY: the caller gives such a list.
    let (pair, number) = unsafe { (VECTOR_ELT(list, 0), VECTOR_ELT(list, 1)) };
    let (range, values) = unsafe { (Node::of(CAR(pair)), REAL(number)) };
    size_of::<usize>() == 8
        && Node::of(list).members() == [pair, number].map(Node::of)
        && Node::of(pair).cells().map(|cell| cell.get(Field::Car)).eq([range])
        && Node::of(pair).immediate_kind().is_none()
        && range.is_altrep()
        && Node::of(number).bytes().as_ptr() == values.cast()
}

/// A bit for each 32 bytes of addresses, which no two objects share.
#[derive(Default)]
pub struct NodeSet {
    places: HashMap<usize, usize>,
    regions: Vec<[u64; 512]>,
    /// Spares most lookups in `places`.
    recent: Vec<(usize, usize)>,
}

impl NodeSet {
    fn split(node: Node) -> (usize, usize, u64) {
        (node.0 >> 20, node.0 >> 11 & 511, 1 << (node.0 >> 5 & 63))
    }

    /// Says whether it is new.
    pub fn insert(&mut self, node: Node) -> bool {
        const RECENT: usize = 4096;
        let (region, word, bit) = Self::split(node);
        self.recent.resize(RECENT, (usize::MAX, 0));
        let recent = &mut self.recent[region % RECENT];
        if recent.0 != region {
            *recent = (region, *self.places.entry(region).or_insert(self.regions.len()));
            self.regions.resize(self.places.len(), [0; 512]);
        }
        let word = &mut self.regions[recent.1][word];
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub fn contains(&self, node: Node) -> bool {
        let (region, word, bit) = Self::split(node);
        self.places.get(&region).is_some_and(|&place| self.regions[place][word] & bit != 0)
    }
}
