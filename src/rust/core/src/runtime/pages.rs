//! The pages of results. The system provides each at its first write, which costs more than the
//! write. Asking for many at once is cheaper, and can be done ahead.
//!
//! Those of a small result are asked for at once, by helpers. A large one would keep the helpers
//! from the upload, so its pages wait until the card is computing.

use super::system::{Advice, advise};
use super::threads::{IdleTask, Wakeful, broadcast, leave_idle_tasks, take_idle_task};
use super::worker::Worker;
use gpurs_array::ranges;
use std::cell::RefCell;
use std::ops::Range;

const HUGE_PAGE: usize = 2 << 20;
/// Fewer bytes are not worth asking for.
const LEAST: usize = 128 << 10;
/// Threads that ask for neighbouring small pages hold each other up, so the pieces are not smaller.
const PIECE: usize = 256 << 10;
const MOST_SMALL: usize = 32 << 20;

/// The addresses of large results whose pages have not been asked for. The oldest is last.
#[derive(Default)]
pub(super) struct Pages(RefCell<Vec<Range<usize>>>);

/// The parts of a range that lie between multiples of `size`.
fn pieces(whole: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let first = whole.start / size * size;
    ranges(whole.end - first, size)
        .map(move |part| whole.start.max(first + part.start)..first + part.end)
}

pub(super) fn addresses<T>(values: &[T]) -> Range<usize> {
    values.as_ptr().addr()..values.as_ptr().addr() + size_of_val(values)
}

/// New memory in runs that share no huge page, each with the place where it starts.
pub(crate) fn runs(mut values: &mut [f64]) -> impl Iterator<Item = (usize, &mut [f64])> {
    let whole = addresses(values);
    advise(whole.clone(), Advice::HugePages);
    pieces(whole.clone(), HUGE_PAGE).map(move |piece| {
        let run = values.split_off_mut(..piece.len() / size_of::<f64>());
        ((piece.start - whole.start) / size_of::<f64>(), run.expect("a piece of the values"))
    })
}

/// Asks for the pages of values that this thread is about to write.
pub(crate) fn provide(values: &[f64]) {
    advise(addresses(values), Advice::Populate);
}

impl Pages {
    /// Takes note of memory that is soon to be written in full.
    pub(super) fn add(&self, threads: usize, addresses: Range<usize>) {
        let is_huge = advise(addresses.clone(), Advice::HugePages);
        if addresses.len() > MOST_SMALL {
            self.0.borrow_mut().insert(0, addresses);
        } else if addresses.len() >= LEAST {
            let size = if is_huge { HUGE_PAGE } else { PIECE };
            let idle_task = |part| -> IdleTask { Box::new(|| _ = advise(part, Advice::Populate)) };
            leave_idle_tasks(threads, pieces(addresses, size).map(idle_task));
        }
    }

    /// Works for a millisecond at most, and says whether there was anything to do.
    pub(super) fn provide_some(&self, caller: &Worker, threads: usize) -> bool {
        let Some(range) = self.0.borrow_mut().pop() else { return run_idle_task() };
        let parts: Vec<_> = pieces(range.clone(), 2 * HUGE_PAGE).take(threads).collect();
        broadcast(caller, parts.len(), Wakeful::ForTheCard, &|_, index| {
            _ = advise(parts[index].clone(), Advice::Populate)
        });
        let rest = parts[parts.len() - 1].end..range.end;
        self.0.borrow_mut().extend((!rest.is_empty()).then_some(rest));
        true
    }

    /// Whether the page at `address` belongs to a large result, and is still to be provided.
    pub(super) fn is_missing(&self, address: usize) -> bool {
        self.0.borrow().iter().any(|rest| rest.contains(&address))
    }
}

/// The results may be gone soon after their job.
impl Drop for Pages {
    fn drop(&mut self) {
        while take_idle_task().is_some() {}
    }
}

fn run_idle_task() -> bool {
    take_idle_task().map(|idle_task| idle_task()).is_some()
}

/// Comes before writing to small results.
pub(super) fn provide_small() {
    while run_idle_task() {}
}
