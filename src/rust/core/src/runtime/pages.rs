//! The pages of results. The system provides each at its first write, which costs more than the
//! write. Asking for many at once is cheaper, and can be done ahead.
//!
//! Those of a small result are asked for at once, by helpers. A large one would keep the helpers from
//! the upload, so its pages wait until the card is computing.

use super::system::{Advice, advise};
use super::threads::{Errand, Wakeful, broadcast, leave_errands, take_errand};
use super::worker::Worker;
use gpurs_array::ranges;
use std::cell::RefCell;
use std::ops::Range;

const HUGE_PAGE: usize = 2 << 20;
/// Fewer bytes are not worth asking for.
const LEAST: usize = 128 << 10;
/// Threads that ask for neighbouring small pages hold each other up, so the shares are not smaller.
const SHARE: usize = 256 << 10;
const MOST_SMALL: usize = 32 << 20;

/// The addresses of large results whose pages have not been asked for. The oldest is last.
#[derive(Default)]
pub(super) struct Pages(RefCell<Vec<Range<usize>>>);

/// The parts of a range that lie between multiples of `size`.
fn shares(whole: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let first = whole.start / size * size;
    ranges(whole.end - first, size)
        .map(move |part| whole.start.max(first + part.start)..first + part.end)
}

pub(super) fn addresses(values: &[f64]) -> Range<usize> {
    values.as_ptr().addr()..values.as_ptr().addr() + size_of_val(values)
}

/// New memory in runs that share no huge page, each with the place where it starts.
pub(crate) fn runs(mut values: &mut [f64]) -> impl Iterator<Item = (usize, &mut [f64])> {
    let whole = addresses(values);
    advise(whole.clone(), Advice::HugePages);
    shares(whole.clone(), HUGE_PAGE).map(move |share| {
        let run = values.split_off_mut(..share.len() / size_of::<f64>());
        ((share.start - whole.start) / size_of::<f64>(), run.expect("a share of the values"))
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
            let size = if is_huge { HUGE_PAGE } else { SHARE };
            let errand = |part| -> Errand { Box::new(|| _ = advise(part, Advice::Populate)) };
            leave_errands(threads, shares(addresses, size).map(errand));
        }
    }

    /// Works for a millisecond at most, and says whether there was anything to do.
    pub(super) fn provide_some(&self, caller: &Worker, threads: usize) -> bool {
        let Some(range) = self.0.borrow_mut().pop() else { return run_errand() };
        let parts: Vec<_> = shares(range.clone(), 2 * HUGE_PAGE).take(threads).collect();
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
        while take_errand().is_some() {}
    }
}

fn run_errand() -> bool {
    take_errand().map(|errand| errand()).is_some()
}

/// Comes before writing to small results.
pub(super) fn provide_small() {
    while run_errand() {}
}
