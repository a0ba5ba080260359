//! All that R code can reach at one moment, so that any later change to it is seen.
//!
//! Variables are compared by their values' addresses, and objects by a digest of their contents.
//! Every object is kept alive, so its address means the same in this process and in its forks.

use crate::nodes::Field::{Attributes, Car, Cdr, Tag};
use crate::nodes::{Node, NodeSet, kind};
use crate::session::new_vector;
use extendr_api::prelude::*;
use extendr_ffi::{R_NilValue, Rf_install, SET_VECTOR_ELT, SEXPTYPE};
use gpurs_core::data::digest::{hash_memory, stir};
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
                Self::Scalar(kind, usize::from_ne_bytes(bytes.as_chunks().0[0]))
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
    let locks = if node.kind() == kind::ENVIRONMENT { node.locks() & 1 } else { 0 };
    let mut words = [node.0, node.get(Attributes).0 ^ locks as usize, 0, 0, 0];
    words[2..].iter_mut().zip(fields).for_each(|(word, &field)| *word = node.get(field).0);
    let seed = words.into_iter().fold(0, |seed, word| stir(seed, word as u64));
    hash_memory(seed, node.bytes())
}

/// What a snapshot leaves out.
pub struct Exemptions {
    /// Environments that are not looked into.
    pub environments: Vec<Node>,
    /// Another, and with it all that it encloses.
    pub enclosure: Node,
    /// An environment and a name.
    pub variables: Vec<[Node; 2]>,
}

struct Search {
    held: Vec<Node>,
    waiting: Vec<Node>,
    /// The names of two tables of methods that dispatch alone changes. S4 adds to the first, and S3
    /// evaluates the promises in the second.
    inherited: Node,
    registered: Node,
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
        let [uncounted, counted] =
            [held.len(), lazy.len()].map(|n| new_vector(SEXPTYPE::VECSXP, n));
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
        let [fetch, options] = [c"lazyLoadDBfetch", c".Options"].map(symbol);
        let routines = [c"native symbol", c"registered native symbol", c"DLLInfo", c"DLLHandle"];
        let routines = routines.map(symbol);
        let mut search = Search {
            held: [&self.exemptions.environments[..], &[self.exemptions.enclosure]].concat(),
            waiting: Vec::new(),
            inherited: symbol(c".AllMTable"),
            registered: symbol(c".__S3MethodsTable__."),
        };
        search.held.iter().for_each(|&node| _ = self.known.insert(node));
        for &root in roots.members() {
            if root == options {
                self.add_table(root, &mut search);
            } else if root.kind() == kind::SYMBOL {
                self.objects.push(root);
                self.follow(root, root.get(Cdr), &mut search);
            } else {
                search.waiting.push(root);
            }
        }
        while let Some(node) = search.waiting.pop() {
            if node.is_null() || node.kind() == kind::SYMBOL || !self.known.insert(node) {
                continue;
            }
            search.held.push(node);
            let mut may_change = true;
            match node.kind() {
                _ if node.is_altrep() => {}
                kind::ENVIRONMENT if node.get(Cdr) == self.exemptions.enclosure => continue,
                kind::ENVIRONMENT => {
                    search.waiting.push(node.get(Cdr));
                    self.add_table(node, &mut search);
                }
                kind::PAIR | kind::CALL | kind::DOTS | kind::CLOSURE | kind::PROMISE => {
                    let code = node.get(Cdr);
                    let is_fetch = node.kind() == kind::PROMISE
                        && code.kind() == kind::CALL
                        && code.get(Car) == fetch;
                    // Loading a package's object changes nothing, unless it has an environment. The
                    // promise's own environment keeps a table of those.
                    may_change = !is_fetch;
                    search.waiting.push(node.get(Tag));
                    search.waiting.extend(may_change.then_some(code));
                    search.waiting.extend(node.immediate_kind().is_none().then(|| node.get(Car)));
                }
                kind::BYTE_CODE => {
                    let holding = [kind::BYTE_CODE, kind::LIST, kind::CLOSURE, kind::ENVIRONMENT];
                    let constants = node.get(Cdr).members().iter();
                    search
                        .waiting
                        .extend(constants.filter(|constant| holding.contains(&constant.kind())));
                    may_change = false;
                }
                kind::POINTER => {
                    if !routines.contains(&node.get(Tag)) {
                        self.pointers.push(node);
                    }
                    self.add_table(node, &mut search);
                    search.waiting.extend((!is_hash_table(node)).then(|| node.get(Cdr)));
                }
                kind::WEAK_REFERENCE => {
                    search.waiting.extend(&node.members()[..2]);
                    may_change = false;
                }
                kind::S4 => {}
                _ => search.waiting.extend(node.members()),
            }
            search.waiting.push(node.get(Attributes));
            self.objects.extend(may_change.then_some(node));
        }
        // Some only name an object of R's, as a data.table's do.
        self.pointers.retain(|x| !x.get(Car).is_null() && !self.known.contains(x.get(Car)));
        search.held
    }

    fn add_table(&mut self, table: Node, search: &mut Search) {
        let start = self.bindings.len();
        self.bindings.extend(bindings_of(table, &self.exemptions));
        for place in start..self.bindings.len() {
            let Binding { name, value, .. } = self.bindings[place];
            search.waiting.push(name);
            match value {
                Value::Object(node) => self.follow(name, node, search),
                Value::Scalar(kind::TEXT, text) => search.held.push(Node(text)),
                Value::Scalar(..) => {}
            }
        }
        self.tables.push((table, start..self.bindings.len()));
    }

    /// Goes on to the `value` of a variable.
    fn follow(&mut self, name: Node, value: Node, search: &mut Search) {
        if name == search.inherited {
            return search.held.push(value);
        }
        let is_promised = name == search.registered && value.kind() == kind::PROMISE;
        let table = if is_promised { value.get(Car) } else { value };
        if name == search.registered && table.kind() == kind::ENVIRONMENT {
            for method in bindings_of(table, &self.exemptions) {
                if let Value::Object(promise) = method.value
                    && promise.kind() == kind::PROMISE
                    && self.known.insert(promise)
                {
                    search.held.push(promise);
                }
            }
        }
        search.waiting.push(value);
    }

    fn digest_now(&self) -> u64 {
        let ahead = self.objects.iter().cycle().skip(16);
        let digests = self.objects.iter().zip(ahead).map(|(&node, later)| {
            later.prefetch();
            digest_of(node)
        });
        digests.fold(0, u64::wrapping_add)
    }

    pub fn has_changed(&self) -> bool {
        let differs = |(table, part): &(Node, Range<usize>)| {
            let (before, now) =
                (&self.bindings[part.clone()], || bindings_of(*table, &self.exemptions));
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
