//! The one path between host and device memory.
//!
//! A matrix is cut into parts, which threads move through their own lanes. So host copies, page
//! faults and the bus all work at once, beside whatever the card is computing.

use crate::argument::{In, Out};
use crate::context::Context;
use crate::lane::{Lane, SLOT_BYTES};
use crate::lock::lock;
use crate::memory::DeviceMatrix;
use crate::startup::starting;
use gpurs_array::{Error, Owner, Result, ViewMut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Below this, waking another thread costs more than the copy it would take over.
const LEAST_PART_BYTES: usize = 512 << 10;
const MOST_LANES: usize = 16;

static MOVED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that this process has moved across the bus, in either direction.
pub fn bytes_moved() -> usize {
    MOVED.load(Relaxed)
}

/// The shape of parts of at most `most` values: some of one column, or whole columns unless those
/// must stay `apart`.
fn part_shape(rows: usize, most: usize, apart: bool) -> (usize, usize) {
    let rows = rows.max(1);
    (rows.div_ceil(rows.div_ceil(most)), if apart { 1 } else { (most / rows).max(1) })
}

impl Context<'_> {
    fn most_lanes(&self) -> usize {
        self.caller.threads().min(MOST_LANES)
    }

    fn parts_for<T>(&self, matrix: In<T>) -> (usize, usize) {
        let share = matrix.len() * size_of::<T>() / (2 * self.most_lanes());
        let most = share.clamp(LEAST_PART_BYTES, SLOT_BYTES) / size_of::<T>();
        part_shape(matrix.rows(), most, matrix.stride() * size_of::<T>() > self.card().most_pitch)
    }

    /// Shares the parts among the lanes, and returns when every copy has ended.
    fn in_lanes<Part>(
        &self,
        parts: impl ExactSizeIterator<Item = Part> + Send,
        work: impl Fn(&mut Lane, &mut dyn Iterator<Item = Part>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (started, used) = (self.started, self.most_lanes().min(parts.len()));
        if used == 0 {
            return Ok(());
        }
        // Neighbouring parts share a huge page, so a lane claims several at a time.
        let claim = (parts.len() / (4 * used)).clamp(1, 8);
        let mut lanes = lock(&started.lanes);
        while lanes.len() < used {
            lanes.push(starting(Lane::new)?);
        }
        let lanes: Vec<Mutex<&mut Lane>> = lanes[..used].iter_mut().map(Mutex::new).collect();
        let (parts, failure) = (Mutex::new(parts), Mutex::new(None));
        self.caller.broadcast(used, &|index, stopped| {
            let mut lane = lock(&lanes[index]);
            let mut claimed =
                std::iter::repeat_with(|| lock(&parts).by_ref().take(claim).collect())
                    .take_while(|parts: &Vec<Part>| !parts.is_empty())
                    .flatten()
                    .take_while(|_| !stopped());
            let worked = started.bind().and_then(|()| work(&mut lane, &mut claimed));
            if let Err(error) = worked.and(lane.finish()) {
                *lock(&failure) = Some(error);
            }
        });
        let interrupt = self.caller.stopped().then(Error::interrupted);
        lock(&failure).take().or(interrupt).map_or(Ok(()), Err)
    }

    /// Sets `to` from `fill(column, first row, values)`, which many threads call.
    ///
    /// The caller must first wait for the allocation of `to` and for all queued work on it.
    pub fn upload<T: Copy + Send + Sync>(
        &self,
        to: Out<T>,
        fill: &(dyn Fn(usize, usize, &mut [T]) + Sync),
    ) -> Result<()> {
        MOVED.fetch_add(to.len() * size_of::<T>(), Relaxed);
        let most = self.parts_for(to.view());
        self.in_lanes(to.tiles(most), |lane, parts| {
            lane.upload(parts, |row, col, values| {
                values.columns_mut().zip(col..).for_each(|(run, col)| fill(col, row, run));
            })
        })
    }

    /// Sets `to` from `from` by `convert`, which many threads call on runs of values.
    ///
    /// The caller must first wait for the work that writes `from`.
    pub fn download<T: Copy + Sync, U: Send + Sync>(
        &self,
        from: In<T>,
        to: ViewMut<U>,
        convert: &(dyn Fn(&[T], &mut [U]) + Sync),
    ) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        MOVED.fetch_add(from.len() * size_of::<T>(), Relaxed);
        self.in_lanes(to.tiles(self.parts_for(from)), |lane, parts| {
            let paired = parts
                .map(|(row, col, to)| (from.part(row..row + to.rows(), col..col + to.cols()), to));
            lane.download(paired, |values, to| {
                to.columns_mut()
                    .enumerate()
                    .for_each(|(col, run)| convert(values.column(col), run));
            })
        })
    }

    /// Copies a slice to a new one-column matrix.
    pub fn send<T: Copy + Send + Sync>(&self, values: &[T]) -> Result<DeviceMatrix<T>> {
        let mut matrix = self.matrix(values.len(), 1)?;
        if !values.is_empty() {
            self.finish()?;
            self.upload(matrix.view_mut(), &|_, row, to| {
                to.copy_from_slice(&values[row..row + to.len()]);
            })?;
        }
        Ok(matrix)
    }

    /// Copies a matrix to a new vector, once all queued work is done.
    pub fn fetch<T: Copy + Default + Send + Sync>(&self, from: In<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values
            .try_reserve_exact(from.len())
            .map_err(|_| Error::host_shortage(from.len() * size_of::<T>()))?;
        values.resize(from.len(), T::default());
        self.finish()?;
        let to = ViewMut::new(&mut values, from.rows(), from.cols());
        self.download(from, to, &|from, to| to.copy_from_slice(from))?;
        Ok(values)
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
