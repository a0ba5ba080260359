//! The one path between host and device memory.
//!
//! A matrix is cut into pieces. Each thread owns a lane: a stream and a ring of two pinned slots.
//! It fills or drains one slot while the other travels, so host copies, page faults and the bus
//! all work at once, beside whatever the card is computing.

use crate::block::DeviceBlock;
use crate::context::{Context, Mark, lock, make_stream};
use crate::error::{Error, Result, Status};
use crate::loader::starting;
use crate::memory::DeviceMatrix;
use cudarc::driver::sys::{self, CUmemorytype};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Large enough to keep the bus full, small enough to stay in cache and to pin quickly.
const SLOT_BYTES: usize = 2 << 20;
/// Below this, waking another thread costs more than the copy it would take over.
const LEAST_PIECE_BYTES: usize = 512 << 10;
const MOST_LANES: usize = 16;

struct Slot {
    memory: *mut c_void,
    /// Reached when the slot's last copy has finished.
    arrived: Mark,
}

pub(crate) struct Lane {
    stream: sys::CUstream,
    slots: [Slot; 2],
}

// SAFETY: a transfer locks the card's lanes and gives each to one thread.
unsafe impl Sync for Lane {}

/// Part of one column, or some whole columns.
struct Piece {
    rows: Range<usize>,
    cols: Range<usize>,
}

impl Slot {
    /// Calls `visit(column, first row, values)` on each column of a piece held in this slot.
    ///
    /// # Safety
    /// No copy of this slot may be under way.
    unsafe fn visit<T>(&self, piece: &Piece, visit: impl Fn(usize, usize, &mut [T])) {
        let len = piece.rows.len() * piece.cols.len();
        // SAFETY: a piece is at most a slot long, and the caller vouches for exclusive use.
        let values = unsafe { std::slice::from_raw_parts_mut(self.memory.cast::<T>(), len) };
        for (col, run) in piece.cols.clone().zip(values.chunks_exact_mut(piece.rows.len())) {
            visit(col, piece.rows.start, run);
        }
    }
}

impl Lane {
    fn new() -> Result<Self> {
        let mut memory = std::ptr::null_mut();
        // SAFETY: the call writes only `memory`. Flags 0: write-combined memory is slow to read.
        unsafe { sys::cuMemHostAlloc(&mut memory, 2 * SLOT_BYTES, 0) }.check("pinned buffers")?;
        let slot = |offset: usize| -> Result<Slot> {
            Ok(Slot { memory: memory.wrapping_byte_add(offset), arrived: Mark::new()? })
        };
        Ok(Self { stream: make_stream()?, slots: [slot(0)?, slot(SLOT_BYTES)?] })
    }

    /// Queues the copy of `part` from a slot (`up`) or to it. A piece of several columns must be
    /// within the card's pitch.
    fn copy<T>(&self, slot: &Slot, part: DeviceBlock<T>, up: bool) -> Result<()> {
        let (address, width) = (part.start() as u64, part.rows() * size_of::<T>());
        let bytes = width * part.cols();
        let host = (CUmemorytype::CU_MEMORYTYPE_HOST, width);
        let device = (CUmemorytype::CU_MEMORYTYPE_DEVICE, part.stride() * size_of::<T>());
        let (from, to) = if up { (host, device) } else { (device, host) };
        let strided = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.0,
            srcHost: slot.memory,
            srcDevice: address,
            srcArray: std::ptr::null_mut(),
            srcPitch: from.1,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.0,
            dstHost: slot.memory,
            dstDevice: address,
            dstArray: std::ptr::null_mut(),
            dstPitch: to.1,
            WidthInBytes: width,
            Height: part.cols(),
        };
        // SAFETY: the part fits the slot, and the transfer waits for the copy before it returns.
        let status = unsafe {
            match (part.is_contiguous(), up) {
                (true, true) => sys::cuMemcpyHtoDAsync_v2(address, slot.memory, bytes, self.stream),
                (true, false) => {
                    sys::cuMemcpyDtoHAsync_v2(slot.memory, address, bytes, self.stream)
                }
                (false, _) => sys::cuMemcpy2DAsync_v2(&strided, self.stream),
            }
        };
        status.check("a transfer")?;
        slot.arrived.place(self.stream)
    }
}

/// How a `rows` by `cols` matrix is cut into pieces of at most `most` values.
struct Cut {
    rows: usize,
    cols: usize,
    height: usize,
    width: usize,
}

impl Cut {
    /// `apart` keeps each piece to one column.
    fn new(rows: usize, cols: usize, most: usize, apart: bool) -> Self {
        let width = if apart { 1 } else { (most / rows).max(1) };
        Self { rows, cols, height: rows.div_ceil(rows.div_ceil(most)), width }
    }

    fn count(&self) -> usize {
        self.rows.div_ceil(self.height) * self.cols.div_ceil(self.width)
    }

    fn piece(&self, index: usize) -> Piece {
        let down = self.rows.div_ceil(self.height);
        let (row, col) = (index % down * self.height, index / down * self.width);
        Piece {
            rows: row..self.rows.min(row + self.height),
            cols: col..self.cols.min(col + self.width),
        }
    }
}

type Pieces<'a> = &'a mut dyn Iterator<Item = Piece>;

impl Context<'_> {
    /// Shares the pieces of `block` among the lanes, and returns when every copy has ended.
    fn in_lanes<T>(
        &self,
        block: DeviceBlock<T>,
        work: impl Fn(&Lane, Pieces) -> Result<()> + Sync,
    ) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let threads = self.caller.threads().min(MOST_LANES);
        let share = block.len() * size_of::<T>() / (2 * threads);
        let most = share.clamp(LEAST_PIECE_BYTES, SLOT_BYTES) / size_of::<T>();
        let apart = block.stride() * size_of::<T>() > self.card().most_pitch;
        let cut = Cut::new(block.rows(), block.cols(), most, apart);
        let used = threads.min(cut.count());
        // Neighbouring pieces share a huge page, so a lane claims several at a time.
        let claim = (cut.count() / (4 * used)).clamp(1, 8);

        let mut lanes = lock(&self.started.lanes);
        while lanes.len() < used {
            lanes.push(starting(Lane::new)?);
        }
        let (lanes, next, failure) = (&lanes[..], AtomicUsize::new(0), Mutex::new(None));
        self.caller.broadcast(used, &|index| {
            let lane = &lanes[index];
            let mut pieces = std::iter::repeat_with(|| next.fetch_add(claim, Relaxed))
                .flat_map(|first| first..first + claim)
                .take_while(|&index| index < cut.count() && !self.caller.stopped())
                .map(|index| cut.piece(index));
            let worked = self.started.bind().and_then(|()| work(lane, &mut pieces));
            // SAFETY: the stream is live.
            let ended = unsafe { sys::cuStreamSynchronize(lane.stream) }.check("a transfer");
            if let Err(error) = worked.and(ended) {
                *lock(&failure) = Some(error);
            }
        });
        let interrupt = self.caller.stopped().then_some(Error::Interrupted);
        lock(&failure).take().or(interrupt).map_or(Ok(()), Err)
    }

    /// Sets `to` from `fill(column, first row, values)`, which many threads call.
    ///
    /// The caller must first wait for the allocation of `to` and for all queued work on it.
    pub fn upload<T: Copy + Sync>(
        &self,
        to: DeviceBlock<T>,
        fill: &(dyn Fn(usize, usize, &mut [T]) + Sync),
    ) -> Result<()> {
        self.in_lanes(to, |lane, pieces| {
            for (piece, slot) in pieces.zip(lane.slots.iter().cycle()) {
                slot.arrived.block_until_reached()?;
                // SAFETY: the slot's last copy has finished.
                unsafe { slot.visit(&piece, fill) };
                lane.copy(slot, to.part(piece.rows, piece.cols), true)?;
            }
            Ok(())
        })
    }

    /// Hands `from` to `drain(column, first row, values)`, which many threads call.
    ///
    /// The caller must first wait for the work that writes `from`.
    pub fn download<T: Copy + Sync>(
        &self,
        from: DeviceBlock<T>,
        drain: &(dyn Fn(usize, usize, &[T]) + Sync),
    ) -> Result<()> {
        let empty = |(piece, slot): (Piece, &Slot)| {
            slot.arrived.block_until_reached()?;
            // SAFETY: the slot's copy has finished.
            unsafe { slot.visit(&piece, |col, row, values: &mut [T]| drain(col, row, values)) };
            Ok(())
        };
        self.in_lanes(from, |lane, pieces| {
            let mut travelling = None;
            for (piece, slot) in pieces.zip(lane.slots.iter().cycle()) {
                lane.copy(slot, from.part(piece.rows.clone(), piece.cols.clone()), false)?;
                travelling.replace((piece, slot)).map_or(Ok(()), empty)?;
            }
            travelling.map_or(Ok(()), empty)
        })
    }

    /// Copies a slice to a new one-column matrix.
    pub fn send<T: Copy + Sync>(&self, values: &[T]) -> Result<DeviceMatrix<T>> {
        let matrix = self.matrix(values.len(), 1)?;
        if !values.is_empty() {
            self.finish()?;
            self.upload(matrix.block(), &|_, row, to| {
                to.copy_from_slice(&values[row..row + to.len()]);
            })?;
        }
        Ok(matrix)
    }

    /// Copies a block to a new vector, once all queued work is done.
    pub fn fetch<T: Copy + Default + Send + Sync>(&self, from: DeviceBlock<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values
            .try_reserve_exact(from.len())
            .map_err(|_| Error::HostMemory(from.len() * size_of::<T>()))?;
        values.resize(from.len(), T::default());
        let to = crate::HostBlock::new(&mut values, from.rows(), from.cols());
        self.finish()?;
        self.download(from, &|col, row, run| {
            // SAFETY: pieces do not overlap.
            unsafe { to.run_mut(col, row..row + run.len()) }.copy_from_slice(run);
        })?;
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::Cut;

    #[test]
    fn pieces_cover_each_value_once_and_fit_a_slot() {
        for (rows, cols) in (1..40).flat_map(|rows| (1..12).map(move |cols| (rows, cols))) {
            let cut = Cut::new(rows, cols, 16, cols % 2 == 0);
            let mut seen = vec![0; rows * cols];
            for piece in (0..cut.count()).map(|index| cut.piece(index)) {
                assert!((1..=16).contains(&(piece.rows.len() * piece.cols.len())));
                assert!(cols % 2 == 1 || piece.cols.len() == 1);
                for col in piece.cols {
                    piece.rows.clone().for_each(|row| seen[row + col * rows] += 1);
                }
            }
            assert!(seen.iter().all(|&count| count == 1), "{rows} x {cols}");
        }
    }
}
