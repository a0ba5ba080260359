//! Puts long columns in another order. One scattered pass would miss the cache at every value. So
//! the values are first dealt to their blocks, and each block is then put in order within the
//! cache.

use crate::data::Source;
use crate::runtime::{GRAIN, Job, Worker};
use gpurs_array::{Result, ranges};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BLOCK: usize = if cfg!(test) { 16 } else { 1 << 16 };

/// Sets all of `out` from the place and the value that `item` gives for each index. Threads wait for
/// many cache lines at once, which suits a single column.
pub fn scatter(
    job: &Job,
    out: &mut [f64],
    item: impl Fn(usize) -> (usize, f64) + Sync,
) -> Result<()> {
    const { assert!(align_of::<AtomicU64>() == align_of::<f64>()) };
    // SAFETY: the types have one size and alignment, any bits are valid, and the borrow is exclusive.
    let out: &[AtomicU64] =
        unsafe { std::slice::from_raw_parts(out.as_mut_ptr().cast(), out.len()) };
    job.each(ranges(out.len(), GRAIN), |_, indices| {
        indices.map(&item).for_each(|(place, value)| out[place].store(value.to_bits(), Relaxed));
        Ok(())
    })
}

pub struct Permutation {
    /// For each row, where it is dealt to.
    dealt: Vec<u32>,
    /// For each such place, where in the block its value belongs.
    places: Vec<u16>,
}

impl Permutation {
    /// `order` has the row for each place.
    pub fn new(job: &Job, order: &[u32]) -> Result<Self> {
        let (mut dealt, mut places) = (job.filled(0, order.len())?, job.filled(0, order.len())?);
        job.paced(order.iter().zip(0..)).for_each(|(&row, place)| dealt[row as usize] = place);
        let mut next = job.listed(ranges(order.len(), BLOCK).map(|block| block.start))?;
        for place in job.paced(dealt.iter_mut()) {
            let next = &mut next[*place as usize / BLOCK];
            places[*next] = (*place as usize % BLOCK) as u16;
            *place = *next as u32;
            *next += 1;
        }
        job.check().map(|()| Self { dealt, places })
    }

    /// Writes a column of `x`, which is on the host.
    pub fn apply(&self, worker: &Worker, (x, col): (Source, usize), out: &mut [f64]) -> Result<()> {
        for rows in ranges(out.len(), 16 * BLOCK) {
            worker.check()?;
            x.read(col, rows, |first, run| {
                run.iter().zip(&self.dealt[first..]).for_each(|(&x, &at)| out[at as usize] = x);
            });
        }
        let mut copy = worker.vector(BLOCK.min(out.len()))?;
        for (block, places) in out.chunks_mut(BLOCK).zip(self.places.chunks(BLOCK)) {
            worker.check()?;
            block.clone_into(&mut copy);
            copy.iter().zip(places).for_each(|(&value, &place)| block[usize::from(place)] = value);
        }
        Ok(())
    }
}
