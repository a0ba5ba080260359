//! Small transfers. Each is one copy on the card's own stream, so an upload waits for nothing.

use crate::argument::{In, Out};
use crate::context::Context;
use crate::lanes::part_shape;
use crate::lock::lock;
use crate::pinned::Pinned;
use crate::stream::block_until_idle;
use gpurs_array::{Result, View, ViewMut};
use std::sync::{Mutex, MutexGuard};

const MOST_BYTES: usize = 2 << 20;
/// Several uploads can be under way before one has to wait for room.
const BOX_BYTES: usize = 4 * MOST_BYTES;
/// What one thread fills or drains at a time.
const PIECE_BYTES: usize = 64 << 10;

impl Context<'_> {
    pub(crate) fn fits_mailbox<T>(&self, matrix: In<T>) -> bool {
        matrix.len() * size_of::<T>() <= MOST_BYTES && !self.is_beyond_pitch(matrix)
    }

    fn mailbox(&self) -> Result<MutexGuard<'_, (Pinned, usize)>> {
        Ok(lock(self.started.mailbox.get_or_make(|| Ok(Mutex::new((Pinned::new(BOX_BYTES)?, 0))))?))
    }

    /// Runs `task(first row, first column, tile)` on tiles that cover a matrix, in parallel.
    fn in_pieces<T: Send + Sync>(
        &self,
        whole: ViewMut<T>,
        task: impl Fn(usize, usize, ViewMut<T>) + Sync,
    ) {
        let most = part_shape(whole.rows(), PIECE_BYTES / size_of::<T>(), false);
        let tiles = whole.tiles(most);
        let (count, tiles) = (tiles.len().min(self.caller.threads()), Mutex::new(tiles));
        self.caller.broadcast(count, &|_, _| {
            let claimed = std::iter::from_fn(|| lock(&tiles).next());
            claimed.for_each(|(row, col, tile)| task(row, col, tile));
        });
    }

    /// Sets `to` from `fill(first row, first column, values)`, after the work queued so far.
    pub(crate) fn post<T: Send + Sync>(
        &self,
        to: Out<T>,
        fill: impl Fn(usize, usize, ViewMut<T>) + Sync,
    ) -> Result<()> {
        let bytes = (to.len() * size_of::<T>()).next_multiple_of(256);
        if self.mailbox()?.1 + bytes > BOX_BYTES {
            self.finish()?;
        }
        let (memory, used) = &mut *self.mailbox()?;
        if *used + bytes > BOX_BYTES {
            block_until_idle(self.started.stream)?;
            *used = 0;
        }
        let room = memory.part(*used..*used + bytes);
        *used += bytes;
        // SAFETY: the room is ours until the stream is idle, in whose order the card uses `to`.
        unsafe {
            self.in_pieces(room.contents(to.shape()), fill);
            room.copy(to.view(), true, self.started.stream)
        }
    }

    /// Hands the values of `from` to `drain`, each tile with its part of `to`.
    pub(crate) fn receive<T: Sync, U: Send + Sync>(
        &self,
        from: In<T>,
        to: ViewMut<U>,
        drain: impl Fn(View<T>, ViewMut<U>) + Sync,
    ) -> Result<()> {
        let (memory, used) = &mut *self.mailbox()?;
        // If the wait fails, the copy may yet arrive.
        *used = BOX_BYTES;
        // SAFETY: the copy comes after all uploads on the stream, and ends before it is read.
        let values = unsafe {
            memory.copy(from, false, self.started.stream)?;
            block_until_idle(self.started.stream)?;
            memory.contents::<T>(to.shape())
        };
        *used = 0;
        self.in_pieces(to, |row, col, to| {
            drain(values.view().part(row..row + to.rows(), col..col + to.cols()), to);
        });
        Ok(())
    }
}
