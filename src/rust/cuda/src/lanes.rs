//! Large transfers. A matrix is cut into parts, which threads move through their own lanes. So host
//! copies, page faults and the bus all work at once, beside whatever the card is computing.

use crate::argument::In;
use crate::context::{Context, Started};
use crate::lane::{Lane, SLOT_BYTES};
use crate::lock::lock;
use crate::startup::starting;
use gpurs_array::{Error, Result};
use std::sync::{Mutex, MutexGuard};

/// Below this, the calls that queue a part cost more than its copy.
const LEAST_PART_BYTES: usize = 512 << 10;
const MOST_LANES: usize = 16;

/// The shape of parts of at most `most` values: some of one column, or whole columns unless those
/// must stay `apart`.
pub(crate) fn part_shape(rows: usize, most: usize, apart: bool) -> (usize, usize) {
    let rows = rows.max(1);
    (rows.div_ceil(rows.div_ceil(most)), if apart { 1 } else { (most / rows).max(1) })
}

impl Started {
    /// The lanes, of which there are then enough for so many threads.
    pub(crate) fn lanes(&self, threads: usize) -> Result<MutexGuard<'_, Vec<Lane>>> {
        starting(|| {
            let mut lanes = lock(&self.lanes);
            while lanes.len() < threads.min(MOST_LANES) {
                lanes.push(Lane::new()?);
            }
            Ok(lanes)
        })
    }
}

impl Context<'_> {
    /// Whether the columns of a matrix are too far apart for one copy.
    pub(crate) fn is_beyond_pitch<T>(&self, matrix: In<T>) -> bool {
        !matrix.is_contiguous() && matrix.stride() * size_of::<T>() > self.card().most_pitch
    }

    pub(crate) fn parts_for<T>(&self, matrix: In<T>) -> (usize, usize) {
        let even = matrix.len() * size_of::<T>() / (2 * self.caller.threads().min(MOST_LANES));
        let most = even.clamp(LEAST_PART_BYTES, SLOT_BYTES) / size_of::<T>();
        part_shape(matrix.rows(), most, self.is_beyond_pitch(matrix))
    }

    /// Shares the parts among the lanes, and returns when the host's side is done. The card's later
    /// work waits for the copies that are still under way.
    pub(crate) fn in_lanes<Part>(
        &self,
        parts: impl ExactSizeIterator<Item = Part> + Send,
        work: impl Fn(&mut Lane, &mut dyn Iterator<Item = Part>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (started, used) =
            (self.started, self.caller.threads().min(MOST_LANES).min(parts.len()));
        // Neighbouring parts share a huge page, so a lane claims several at a time.
        let claim = (parts.len() / (4 * used)).clamp(1, 8);
        let mut lanes = started.lanes(used)?;
        let lanes: Vec<Mutex<&mut Lane>> = lanes[..used].iter_mut().map(Mutex::new).collect();
        let (parts, failure) = (Mutex::new(parts), Mutex::new(None));
        self.caller.broadcast(used, &|index, stopped| {
            let mut lane = lock(&lanes[index]);
            let mut claimed =
                std::iter::repeat_with(|| lock(&parts).by_ref().take(claim).collect())
                    .take_while(|parts: &Vec<Part>| !parts.is_empty())
                    .flatten()
                    .take_while(|_| !stopped())
                    .peekable();
            if claimed.peek().is_none() {
                return;
            }
            let worked = started.bind().and_then(|()| work(&mut lane, &mut claimed));
            if let Err(error) = worked.and(lane.come_before(started.stream)) {
                *lock(&failure) = Some(error);
            }
        });
        let interrupt = self.caller.stopped().then(Error::interrupted);
        lock(&failure).take().or(interrupt).map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::part_shape;

    #[test]
    fn parts_fit_a_slot_and_are_whole_columns_or_within_one() {
        for (rows, apart) in (1..40).flat_map(|rows| [(rows, false), (rows, true)]) {
            let (height, width) = part_shape(rows, 16, apart);
            assert!((1..=16).contains(&(height * width)), "{rows}");
            assert!(width == 1 || (height == rows && !apart), "{rows}");
        }
    }
}
