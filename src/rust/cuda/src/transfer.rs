//! The one way between host and device memory: by the mailbox if that has room, or else by lanes.

use crate::argument::{In, Out};
use crate::context::{Context, Spent};
use crate::memory::DeviceMatrix;
use crate::startup::startup_seconds;
use crate::stream::Mark;
use gpurs_array::{Error, Kind, Owner, Result, View, ViewMut};
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

static UPLOADED: AtomicUsize = AtomicUsize::new(0);
static DOWNLOADED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that this process has moved across the bus: to the card, and from it.
pub fn bytes_moved() -> [usize; 2] {
    [UPLOADED.load(Relaxed), DOWNLOADED.load(Relaxed)]
}

/// Runs a transfer. It holds its buffers while it looks for interrupts, so a
/// handler's own transfer is refused rather than left to wait for them.
fn alone(transfer: impl FnOnce() -> Result<()>) -> Result<()> {
    thread_local! {
        static TURN: RefCell<()> = const { RefCell::new(()) };
    }
    TURN.with(|turn| {
        let busy = |_| Kind::Unavailable.error("the GPU is busy with the interrupted call's data");
        let _turn = turn.try_borrow_mut().map_err(busy)?;
        transfer()
    })
}

impl Context<'_> {
    /// Counts the time of an operand's or a result's transfer, less any start-up within it.
    pub fn timed<R>(&self, what: Spent, transfer: impl FnOnce() -> R) -> R {
        let (began, startup) = (Instant::now(), startup_seconds());
        let result = transfer();
        self.caller.count(what, began.elapsed().as_secs_f64() - (startup_seconds() - startup));
        result
    }

    /// Waits as long as an upload to `to` must, whose allocation and queued work come before `mark`.
    pub fn wait_to_upload<T>(&self, mark: &Mark, to: In<T>) -> Result<()> {
        if self.fits_mailbox(to) { Ok(()) } else { self.wait(mark) }
    }

    /// Sets `to` from `fill(column, first row, values)`, which many threads call.
    ///
    /// The caller must first call [`Context::wait_to_upload`].
    pub fn upload<T: Copy + Send + Sync>(
        &self,
        to: Out<T>,
        fill: &(dyn Fn(usize, usize, &mut [T]) + Sync),
    ) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        let fill = |row: usize, col: usize, values: ViewMut<T>| {
            values.columns_mut().zip(col..).for_each(|(run, col)| fill(col, row, run));
        };
        alone(|| {
            UPLOADED.fetch_add(to.len() * size_of::<T>(), Relaxed);
            if self.fits_mailbox(to.view()) {
                return self.post(to, fill);
            }
            let most = self.parts_for(to.view());
            self.in_lanes(to.tiles(most), |lane, parts| lane.upload(parts, fill))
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
        if to.is_empty() {
            return Ok(());
        }
        let drain = |values: View<T>, to: ViewMut<U>| {
            to.columns_mut().enumerate().for_each(|(col, run)| convert(values.column(col), run));
        };
        alone(|| {
            DOWNLOADED.fetch_add(from.len() * size_of::<T>(), Relaxed);
            if self.fits_mailbox(from) {
                return self.receive(from, to, drain);
            }
            self.in_lanes(to.tiles(self.parts_for(from)), |lane, parts| {
                let paired = parts.map(|(row, col, to)| {
                    (from.part(row..row + to.rows(), col..col + to.cols()), to)
                });
                lane.download(paired, drain)
            })
        })
    }

    /// Copies a slice to a new one-column matrix.
    pub fn send<T: Copy + Send + Sync>(&self, values: &[T]) -> Result<DeviceMatrix<T>> {
        let mut matrix = self.matrix(values.len(), 1)?;
        if !values.is_empty() {
            self.wait_to_upload(&self.mark()?, matrix.view())?;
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
        let to = ViewMut::new(&mut values, from.rows(), from.cols());
        self.finish()?;
        self.download(from, to, &|from, to| to.copy_from_slice(from))?;
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_within_another_is_refused_and_a_later_one_is_not() {
        let nested = alone(|| alone(|| Ok(())));
        assert_eq!(nested.unwrap_err().kind, Kind::Unavailable);
        assert!(alone(|| Ok(())).is_ok());
    }
}
