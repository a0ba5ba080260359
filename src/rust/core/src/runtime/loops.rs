//! Parallel loops. A task owns what it writes, as a slice or a view that was split off for it.

use super::job::Job;
use super::threads::{Wakeful, broadcast};
use super::worker::{GRAIN, Worker};
use gpurs_array::{Result, ViewMut};
use gpurs_cuda::lock;
use std::sync::{Mutex, OnceLock};

impl Job<'_> {
    /// Runs `task` on the items in parallel, until one fails.
    pub fn each<I>(
        &self,
        items: impl ExactSizeIterator<Item = I> + Send,
        task: impl Fn(&Worker, I) -> Result<()> + Sync,
    ) -> Result<()> {
        let (threads, count) = (self.settings.threads, items.len());
        let (items, mut failure) = (Mutex::new(items), OnceLock::new());
        broadcast(self, threads.min(count), Wakeful::Briefly, &|worker, _| {
            let outcome = std::iter::from_fn(|| lock(&items).next())
                .take_while(|_| failure.get().is_none() && !worker.stopped())
                .try_for_each(|item| task(worker, item));
            if let Err(error) = outcome {
                failure.get_or_init(|| error);
            }
        });
        self.check()?;
        failure.take().map_or(Ok(()), Err)
    }

    /// Runs `task(worker, start, chunk)` on consecutive chunks of `values`, until one fails.
    pub fn try_each_chunk<T: Send>(
        &self,
        values: &mut [T],
        len: usize,
        task: impl Fn(&Worker, usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let len = len.max(1);
        self.each(values.chunks_mut(len).enumerate(), |worker, (index, chunk)| {
            task(worker, index * len, chunk)
        })
    }

    /// The same, for a brief task that cannot fail.
    pub fn each_chunk<T: Send>(
        &self,
        values: &mut [T],
        len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        self.try_each_chunk(values, len, |_, start, chunk| {
            task(start, chunk);
            Ok(())
        })
    }

    /// The results of `task(worker, index, item)` for all items. A task takes about `steps` steps.
    pub fn map_items<I: Send, R: Send + Default>(
        &self,
        items: impl ExactSizeIterator<Item = I>,
        steps: usize,
        task: impl Fn(&Worker, usize, &mut I) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = self.listed((0..items.len()).map(|_| R::default()))?;
        let (mut items, len) = (self.listed(items)?, (GRAIN / steps.max(1)).max(1));
        let chunks = results.chunks_mut(len).zip(items.chunks_mut(len)).enumerate();
        self.each(chunks, |worker, (chunk, (results, items))| {
            for ((result, item), index) in results.iter_mut().zip(items).zip(chunk * len..) {
                *result = task(worker, index, item)?;
            }
            Ok(())
        })?;
        Ok(results)
    }

    /// The results of `task(0..count)`, for a brief task that cannot fail.
    pub fn map<R: Send + Default>(
        &self,
        count: usize,
        steps: usize,
        task: impl Fn(usize) -> R + Sync,
    ) -> Result<Vec<R>> {
        self.map_items(std::iter::repeat_n((), count), steps, |_, index, ()| Ok(task(index)))
    }

    /// The shape of the tiles in which threads share a matrix: part of a column, or some columns.
    pub(crate) fn tile_for(&self, (rows, cols): (usize, usize)) -> (usize, usize) {
        // Large tasks keep threads from faulting in the same huge page. Small ones are worth sharing
        // too, since their values are in new pages or in other cores' caches.
        let grain = (rows * cols / (8 * self.settings.threads)).clamp(GRAIN / 8, 16 * GRAIN);
        (grain, grain / rows.max(1))
    }

    /// Runs `task(column, first row, values)` on runs that cover a matrix.
    pub(crate) fn each_run<T: Send + Sync>(
        &self,
        matrix: ViewMut<T>,
        task: impl Fn(usize, usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let most = self.tile_for(matrix.shape());
        self.each(matrix.tiles(most), |_, (row, col, tile)| {
            tile.columns_mut().zip(col..).for_each(|(run, col)| task(col, row, run));
            Ok(())
        })
    }
}
