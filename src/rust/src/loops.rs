//! What `R/loops-*.R` cannot do in R: tell at no cost which loops are worth timing, and keep the
//! snapshot and the batches of the round in progress.

use crate::answers::{packed, unpacked};
use crate::boundary::call;
use crate::convert::{items, named};
use crate::nodes::Field::{Cdr, Tag};
use crate::nodes::{Node, is_layout_known, kind};
use crate::sites::callable;
use crate::snapshot::{Exemptions, Snapshot};
use extendr_api::prelude::*;
use extendr_ffi::{R_BaseNamespace, R_EmptyEnv, R_GlobalEnv, Rf_xlength, SEXP};
use gpurs_core::runtime::system::{self, Obstacle, Tasks, give_up};
use gpurs_core::{Error, Named};
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn Rf_ScalarLogical(value: i32) -> SEXP;
    /// See `entrypoint.c`.
    fn gpurs_isolate(connections: SEXP, trap: extern "C" fn() -> !);
}

struct Round {
    snapshot: Snapshot,
    batches: Tasks,
}

/// When each piece of code last began a loop, and the length of that.
#[derive(Default)]
struct Sightings {
    last: HashMap<Node, (Instant, usize)>,
    /// When the loops timed so far will have been paid for.
    settled: Option<Instant>,
}

impl Sightings {
    /// A loop whose code began one as long a moment ago is brief. Timing a loop takes some tens of
    /// microseconds, so of the packages' loops only so many a second are timed.
    fn is_worth_timing(&mut self, code: Node, len: usize, is_users: impl Fn() -> bool) -> bool {
        const MOMENT: Duration = Duration::from_millis(150);
        const EACH: Duration = Duration::from_millis(5);
        let now = Instant::now();
        if self.last.len() > 1 << 14 {
            self.last.clear();
        }
        let before = self.last.insert(code, (now, len));
        let is_brief = before.is_some_and(|(then, most)| now - then < MOMENT && len <= 4 * most);
        if is_brief || is_users() {
            return !is_brief;
        }
        let settled = self.settled.map_or(now, |settled| settled.max(now)) + EACH;
        let is_affordable = settled < now + Duration::from_secs(5);
        self.settled = if is_affordable { Some(settled) } else { self.settled };
        is_affordable
    }
}

/// A package's closure has base R's namespace among its enclosures. A formula has none.
fn is_users(f: Node) -> bool {
    // SAFETY: R's constants are set.
    let ends = unsafe { [R_GlobalEnv, R_EmptyEnv, R_BaseNamespace] }.map(Node::of);
    let enclosure = |env: &Node| (!ends.contains(env)).then(|| env.get(Cdr));
    f.kind() != kind::CLOSURE
        || std::iter::successors(Some(f.get(Tag)), enclosure).last() != Some(ends[2])
}

thread_local! {
    /// R may be gone by the time that the thread ends.
    static ROUND: RefCell<ManuallyDrop<Option<Round>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
    static SIGHTINGS: RefCell<Sightings> = RefCell::default();
}

fn with_round<R>(work: impl FnOnce(&Round) -> R) -> R {
    ROUND.with_borrow(|round| work(round.as_ref().expect("a round")))
}

/// For `.Call(gate, f, x)`: whether to time a loop that calls `f` for the elements of `x`.
unsafe extern "C" fn gate(f: SEXP, x: SEXP) -> SEXP {
    let f = Node::of(f);
    let is_vector = (kind::LOGICAL..=kind::EXPRESSION).contains(&Node::of(x).kind());
    // SAFETY: a vector has a length.
    let len = if is_vector { unsafe { Rf_xlength(x) as usize } } else { 0 };
    let is_worth = len >= 3 && [kind::CLOSURE, kind::CALL].contains(&f.kind()) && {
        let code = f.get(Cdr);
        // Compiling keeps the expression, as the first constant.
        let constants = if code.kind() == kind::BYTE_CODE { code.get(Cdr).members() } else { &[] };
        let code = constants.first().copied().unwrap_or(code);
        !native_is_in_round()
            && SIGHTINGS
                .with_borrow_mut(|sightings| sightings.is_worth_timing(code, len, || is_users(f)))
    };
    // SAFETY: this gives one of R's constants.
    unsafe { Rf_ScalarLogical(is_worth.into()) }
}

/// A new gate, which stays shut where loops cannot be shared. See [`is_layout_known`] for the `sample`.
#[extendr]
fn native_loop_gate(sample: Robj) -> Robj {
    unsafe extern "C" fn shut(_: SEXP, _: SEXP) -> SEXP {
        // SAFETY: this gives one of R's constants.
        unsafe { Rf_ScalarLogical(0) }
    }
    SIGHTINGS.take();
    // SAFETY: only the address is taken.
    let is_open = system::CAN_CONFINE && is_layout_known(unsafe { sample.get() });
    callable(if is_open { gate } else { shut } as *mut _, &().into())
}

fn node(object: &Robj) -> Node {
    // SAFETY: only the address is taken.
    Node::of(unsafe { object.get() })
}

/// Takes a snapshot of what the `roots` reach, but for the [`Exemptions`]. Says whether the system
/// allowed it.
#[extendr]
fn native_begin_round(
    roots: Robj,
    environments: Robj,
    enclosure: Robj,
    variables: Robj,
    batches: usize,
) -> Robj {
    call(|_| {
        let Ok(batches) = Tasks::new(batches) else { return Ok(false.into()) };
        let pair = |pair: &Node| [pair.members()[0], pair.members()[1]];
        let exemptions = Exemptions {
            environments: node(&environments).members().to_vec(),
            enclosure: node(&enclosure),
            variables: node(&variables).members().iter().map(pair).collect(),
        };
        let snapshot = Snapshot::new(node(&roots), exemptions).ok_or_else(Error::interrupted)?;
        ROUND.with_borrow_mut(|round| **round = Some(Round { snapshot, batches }));
        Ok(true.into())
    })
}

#[extendr]
fn native_is_in_round() -> bool {
    ROUND.with_borrow(|round| round.is_some())
}

#[extendr]
fn native_end_round() {
    drop(ROUND.with_borrow_mut(|round| round.take()));
}

#[extendr]
fn native_has_changed() -> bool {
    with_round(|round| round.snapshot.has_changed())
}

/// For a fork: see [`system::confine`]. The paths are raw vectors. Any use of the `connections`,
/// or of the data behind the snapshot's pointers, ends it too.
#[extendr]
fn native_confine(folders: Robj, libraries: Robj, connections: Robj) {
    extern "C" fn trap() -> ! {
        give_up(Obstacle::Connection)
    }
    let paths = |list: &Robj| items(list).iter().map(|path| node(path).bytes()).collect::<Vec<_>>();
    with_round(|round| {
        // SAFETY: the R side gives a list of connections.
        unsafe { gpurs_isolate(connections.get(), trap) };
        round.snapshot.spoil_pointers();
        system::confine(&round.batches, &paths(&folders), &paths(&libraries));
    });
}

#[extendr]
fn native_give_up(obstacle: Robj) {
    give_up(named(&obstacle))
}

/// The names of the obstacles that these codes of forks stand for.
#[extendr]
fn native_obstacles(codes: &[i32]) -> Vec<String> {
    let obstacle = |&code: &i32| Obstacle::ALL.get(code as usize).unwrap_or(&Obstacle::Failure);
    codes.iter().map(|code| obstacle(code).name().into()).collect()
}

/// Takes a batch if it is free, and gives the process that has it.
#[extendr]
fn native_take_batch(batch: usize) -> i32 {
    with_round(|round| round.batches.take(batch - 1))
}

/// Zero if none is free.
#[extendr]
fn native_take_last_batch() -> i32 {
    with_round(|round| round.batches.take_last().map_or(0, |batch| batch as i32 + 1))
}

#[extendr]
fn native_answer(batch: usize, value: Robj) {
    with_round(|round| round.batches.answer(batch - 1, &packed(&value, &round.snapshot)))
        .unwrap_or_else(|_| give_up(Obstacle::Memory))
}

/// Waits some milliseconds for the answer to a batch, and says whether it has come.
#[extendr]
fn native_await_answer(batch: usize) -> bool {
    let has_come = || with_round(|round| round.batches.answer_len(batch - 1) > 0);
    (0..20).any(|_| has_come() || (std::thread::sleep(Duration::from_millis(1)), false).1)
}

#[extendr]
fn native_read_answer(batch: usize) -> Robj {
    call(|job| {
        let bytes = with_round(|round| {
            let mut bytes = job.filled(0, round.batches.answer_len(batch - 1))?;
            let is_read = round.batches.read(batch - 1, &mut bytes).is_ok();
            gpurs_core::Result::Ok(is_read.then_some(bytes))
        })?;
        // SAFETY: the round's forks have written the answers.
        bytes.map_or(Ok(().into()), |bytes| {
            unsafe { unpacked(&bytes) }.ok_or_else(Error::interrupted)
        })
    })
}

extendr_module! {
    mod loops;
    fn native_loop_gate;
    fn native_begin_round;
    fn native_is_in_round;
    fn native_end_round;
    fn native_has_changed;
    fn native_confine;
    fn native_give_up;
    fn native_obstacles;
    fn native_take_batch;
    fn native_take_last_batch;
    fn native_answer;
    fn native_await_answer;
    fn native_read_answer;
}
