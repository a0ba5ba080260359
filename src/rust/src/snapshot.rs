//! All that R code can reach at one moment, so that any later change to it is seen.
//!
//! Variables are compared by their values' addresses, and objects by a digest of their contents.
//! Every object is kept alive, so its address means the same in this process and in its forks.

use crate::nodes::Field::{Attributes, Car, Cdr, Tag};
use crate::nodes::{Node, NodeSet, kind};
use crate::session::new_vector;
use extendr_api::prelude::*;
use extendr_ffi::{R_NilValue, Rf_install, SET_VECTOR_ELT, SEXPTYPE};
use std::ffi::CStr;
use std::ops::Range;

fn symbol(name: &CStr) -> Node {
    // SAFETY: the name ends in NUL. R has made these symbols already, so nothing is allocated.
    Node::of(unsafe { Rf_install(name.as_ptr()) })
}

/// A bare scalar counts by its value, since R moves those in and out of objects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Scalar(u64, usize),
    Object(Node),
}

impl Value {
    fn of(cell: Node) -> Self {
        let node = cell.get(Car);
        if let Some(kind) = cell.immediate_kind() {
            return Self::Scalar(kind, if kind == kind::DOUBLE { node.0 } else { node.0 << 32 });
        }
        match (node.kind(), node.bytes()) {
            _ if !node.get(Attributes).is_null() => Self::Object(node),
            (kind @ (kind::LOGICAL | kind::INTEGER), &[a, b, c, d]) => {
                Self::Scalar(kind, (u32::from_ne_bytes([a, b, c, d]) as usize) << 32)
            }
            (kind @ (kind::DOUBLE | kind::TEXT), bytes) if bytes.len() == 8 => {
                Self::Scalar(kind, word(bytes) as usize)
            }
            _ => Self::Object(node),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Binding {
    name: Node,
    locks: u64,
    value: Value,
}

fn word(bytes: &[u8]) -> u64 {
    let mut whole = [0; 8];
    whole[..bytes.len()].copy_from_slice(bytes);
    u64::from_ne_bytes(whole)
}

/// Each step is one to one, so a change of any one word changes the result.
fn mix(digest: u64, word: u64) -> u64 {
    (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// What may change in an object without any variable changing.
fn digest_of(node: Node) -> u64 {
    let fields: &[_] = match node.kind() {
        _ if node.is_altrep() => &[],
        kind::PAIR | kind::CALL | kind::DOTS => &[Car, Cdr, Tag],
        // Compiling changes a closure's code.
        kind::CLOSURE => &[Tag],
        kind::ENVIRONMENT | kind::SYMBOL => &[Cdr],
        kind::PROMISE => &[Car],
        _ => &[],
    };
    let mut lanes = [node.get(Attributes).0 as u64, node.bytes().len() as u64, 0, 0];
    let (blocks, rest) = node.bytes().as_chunks::<32>();
    for block in blocks {
        lanes = std::array::from_fn(|k| mix(lanes[k], word(&block[8 * k..][..8])));
    }
    let locks = if node.kind() == kind::ENVIRONMENT { node.locks() & 1 } else { 0 };
    let fields = fields.iter().map(|&field| node.get(field).0 as u64);
    lanes.into_iter().chain(rest.chunks(8).map(word)).chain(fields).fold(locks, mix)
}

/// What a snapshot leaves out.
pub struct Exemptions {
    /// Environments that are not looked into, nor are those that the first encloses.
    pub environments: Vec<Node>,
    /// An environment and a name.
    pub variables: Vec<[Node; 2]>,
}

pub struct Snapshot {
    exemptions: Exemptions,
    known: NodeSet,
    /// Environments, hash tables and the options, each with its part of `bindings`.
    tables: Vec<(Node, Range<usize>)>,
    bindings: Vec<Binding>,
    objects: Vec<Node>,
    digest: u64,
    /// The external pointers that lead to data of some library.
    pointers: Vec<Node>,
    /// Lists that keep all alive. The second counts as a reference, so R copies a vector that
    /// computes its values before changing it.
    holders: [Robj; 2],
}

impl Snapshot {
    /// `roots` is a list. A symbol in it stands for its value in base R. Gives `None` if R has no
    /// memory for it.
    pub fn new(roots: Node, exemptions: Exemptions) -> Option<Self> {
        let mut snapshot = Self {
            exemptions,
            known: NodeSet::default(),
            tables: Vec::new(),
            bindings: Vec::new(),
            objects: Vec::new(),
            digest: 0,
            pointers: Vec::new(),
            holders: [().into(), ().into()],
        };
        let held = snapshot.explore(roots);
        snapshot.digest = snapshot.digest_now();
        let lazy: Vec<Node> = snapshot.objects.iter().copied().filter(|x| x.is_altrep()).collect();
        let [uncounted, counted] = [held.len(), lazy.len()].map(|n| new_vector(SEXPTYPE::VECSXP, n));
        let [uncounted, counted] = [uncounted?, counted?];
        // SAFETY: the lists have these lengths, and are younger than all that is put in them.
        unsafe {
            Node::of(uncounted.get()).member_slot(0).copy_from(held.as_ptr(), held.len());
            for (place, node) in lazy.iter().enumerate() {
                SET_VECTOR_ELT(counted.get(), place as isize, node.sexp());
            }
        }
        snapshot.holders = [uncounted, counted];
        Some(snapshot)
    }

    /// Notes all that can be reached, and gives it.
    fn explore(&mut self, roots: Node) -> Vec<Node> {
        let [fetch, options, inherited] = [c"lazyLoadDBfetch", c".Options", c".AllMTable"].map(symbol);
        let routines = [c"native symbol", c"registered native symbol", c"DLLInfo", c"DLLHandle"];
        let routines = routines.map(symbol);
        let (mut held, mut waiting) = (self.exemptions.environments.clone(), Vec::new());
        held.iter().for_each(|&node| _ = self.known.insert(node));
        for &root in roots.members() {
            if root == options {
                self.add_table(root, &mut held, &mut waiting, inherited);
            } else if root.kind() == kind::SYMBOL {
                self.objects.push(root);
                waiting.push(root.get(Cdr));
            } else {
                waiting.push(root);
            }
        }
        while let Some(node) = waiting.pop() {
            if node.is_null() || node.kind() == kind::SYMBOL || !self.known.insert(node) {
                continue;
            }
            held.push(node);
            let mut may_change = true;
            match node.kind() {
                _ if node.is_altrep() => {}
                kind::ENVIRONMENT if node.get(Cdr) == self.exemptions.environments[0] => continue,
                kind::ENVIRONMENT => {
                    waiting.push(node.get(Cdr));
                    self.add_table(node, &mut held, &mut waiting, inherited);
                }
                kind::PAIR | kind::CALL | kind::DOTS | kind::CLOSURE | kind::PROMISE => {
                    let code = node.get(Cdr);
                    let is_fetch = node.kind() == kind::PROMISE
                        && code.kind() == kind::CALL
                        && code.get(Car) == fetch;
                    // Loading a package's object changes nothing, unless it has an environment. The
                    // last argument keeps a table of those.
                    may_change = !is_fetch;
                    let hook = || code.cells().last().map_or(code, |cell| cell.get(Car));
                    waiting.extend([node.get(Tag), if is_fetch { hook() } else { code }]);
                    waiting.extend(node.immediate_kind().is_none().then(|| node.get(Car)));
                }
                kind::BYTE_CODE => {
                    let holding = [kind::BYTE_CODE, kind::LIST, kind::CLOSURE, kind::ENVIRONMENT];
                    let constants = node.get(Cdr).members().iter();
                    waiting.extend(constants.filter(|constant| holding.contains(&constant.kind())));
                    may_change = false;
                }
                kind::POINTER => {
                    if !routines.contains(&node.get(Tag)) {
                        self.pointers.push(node);
                    }
                    self.add_table(node, &mut held, &mut waiting, inherited);
                    waiting.extend((!is_hash_table(node)).then(|| node.get(Cdr)));
                }
                kind::WEAK_REFERENCE => {
                    waiting.extend(&node.members()[..2]);
                    may_change = false;
                }
                kind::S4 => {}
                _ => waiting.extend(node.members()),
            }
            waiting.push(node.get(Attributes));
            self.objects.extend(may_change.then_some(node));
        }
        // Some only name an object of R's, as a data.table's do.
        self.pointers.retain(|x| !x.get(Car).is_null() && !self.known.contains(x.get(Car)));
        held
    }

    /// S4 notes the methods that it has chosen in the variable `inherited`, which is left out.
    fn add_table(
        &mut self,
        table: Node,
        held: &mut Vec<Node>,
        waiting: &mut Vec<Node>,
        inherited: Node,
    ) {
        let start = self.bindings.len();
        self.bindings.extend(bindings_of(table, &self.exemptions));
        for binding in &self.bindings[start..] {
            waiting.push(binding.name);
            match binding.value {
                Value::Object(node) if binding.name == inherited => held.push(node),
                Value::Object(node) => waiting.push(node),
                Value::Scalar(kind::TEXT, text) => held.push(Node(text)),
                Value::Scalar(..) => {}
            }
        }
        self.tables.push((table, start..self.bindings.len()));
    }

    fn digest_now(&self) -> u64 {
        self.objects.iter().map(|&node| digest_of(node)).fold(0, mix)
    }

    pub fn has_changed(&self) -> bool {
        let differs = |(table, part): &(Node, Range<usize>)| {
            let (before, now) = (&self.bindings[part.clone()], || bindings_of(*table, &self.exemptions));
            let sorted = |mut bindings: Vec<Binding>| {
                bindings.sort_unstable();
                bindings
            };
            !now().eq(before.iter().copied()) && sorted(now().collect()) != sorted(before.to_vec())
        };
        self.tables.iter().any(differs) || self.digest_now() != self.digest
    }

    pub fn contains(&self, node: Node) -> bool {
        self.known.contains(node)
    }

    /// Has any use of the data behind a pointer end the process, which must be a fork.
    pub fn spoil_pointers(&self) {
        /// No process can have memory here.
        const NOWHERE: Node = Node(1 << 62);
        // SAFETY: the field holds an address that R does not look at.
        self.pointers.iter().for_each(|pointer| unsafe { *pointer.slot(Car) = NOWHERE });
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        // SAFETY: the second holder is a list, or NULL.
        unsafe {
            let counted = self.holders[1].get();
            for place in 0..Node::of(counted).members().len() {
                SET_VECTOR_ELT(counted, place as isize, R_NilValue);
            }
        }
    }
}

/// R's hash tables are pointers that protect a list of buckets.
fn is_hash_table(pointer: Node) -> bool {
    let buckets = pointer.get(Cdr);
    let is_bucket = |bucket: &Node| bucket.is_null() || bucket.kind() == kind::PAIR;
    buckets.kind() == kind::LIST && buckets.members().iter().all(is_bucket)
}

fn bindings_of(table: Node, exemptions: &Exemptions) -> impl Iterator<Item = Binding> {
    let (chain, buckets) = match table.kind() {
        kind::ENVIRONMENT => (Some(table.get(Car)), table.get(Tag).members()),
        kind::POINTER if is_hash_table(table) => (None, table.get(Cdr).members()),
        kind::POINTER => (None, &[][..]),
        _ => (Some(table.get(Cdr)), &[][..]),
    };
    let has_exemptions = exemptions.variables.iter().any(|[home, _]| *home == table);
    (chain.into_iter().chain(buckets.iter().copied()).flat_map(Node::cells))
        .map(|cell| Binding { name: cell.get(Tag), locks: cell.locks(), value: Value::of(cell) })
        .filter(move |binding| {
            !has_exemptions || !exemptions.variables.contains(&[table, binding.name])
        })
}
