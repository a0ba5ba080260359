//! Lists of many lengths in one vector, and loops over them.

use super::job::Job;
use super::worker::Worker;
use gpurs_array::{Result, ranges};
use std::ops::{Index, Range};

pub struct Lists<T> {
    /// Where each begins, and where the last ends.
    pub starts: Vec<usize>,
    pub items: Vec<T>,
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, list: usize) -> &[T] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}

impl<T> Lists<T> {
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Lists of these lengths, whose items are still to be set.
    pub fn of_lengths(job: &Job, lengths: impl ExactSizeIterator<Item = usize>) -> Result<Self> {
        let starts = running_totals(job, lengths)?;
        Ok(Self { items: job.filled(T::default(), starts[starts.len() - 1])?, starts })
    }

    /// Sorts items into `count` lists. `pairs` gives each with its list, and is called twice.
    pub fn grouped<I: Iterator<Item = (usize, T)>>(
        job: &Job,
        count: usize,
        pairs: impl Fn() -> I,
    ) -> Result<Self> {
        let mut filled = job.filled(0, count)?;
        job.paced(pairs()).for_each(|(list, _)| filled[list] += 1);
        job.check()?;
        let mut lists = Self::of_lengths(job, filled.iter().copied())?;
        filled.copy_from_slice(&lists.starts[..count]);
        job.paced(pairs()).for_each(|(list, item)| {
            lists.items[filled[list]] = item;
            filled[list] += 1;
        });
        job.check().map(|()| lists)
    }
}

/// Zero, and the sum up to each length.
pub fn running_totals(
    job: &Job,
    lengths: impl ExactSizeIterator<Item = usize>,
) -> Result<Vec<usize>> {
    let mut totals = job.vector(lengths.len() + 1)?;
    totals.push(0);
    lengths.for_each(|length| totals.push(totals[totals.len() - 1] + length));
    Ok(totals)
}

/// Cuts a loop that takes so many `steps` in all into tasks, whatever the number of threads.
pub fn tasks(all: Range<usize>, steps: usize) -> Vec<Range<usize>> {
    let len = all.len().div_ceil((steps >> 14).clamp(1, 256));
    ranges(all.len(), len).map(|part| all.start + part.start..all.start + part.end).collect()
}

/// The results of `task` on each of the [`tasks`].
pub fn map_tasks<R: Send + Default>(
    job: &Job,
    parts: Vec<Range<usize>>,
    task: impl Fn(&Worker, Range<usize>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    job.map_items(parts.into_iter(), usize::MAX, |worker, _, part| task(worker, part.clone()))
}

/// Runs `task(list, its values)` on the lists in `all`. A list's values begin at `start(list)`,
/// where those of the first are the first of `values`.
pub fn each_list<T: Send>(
    job: &Job,
    (all, steps): (Range<usize>, usize),
    (mut values, start): (&mut [T], impl Fn(usize) -> usize + Sync),
    task: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    let parts = tasks(all, steps).into_iter().map(|part| {
        let own = values.split_off_mut(..start(part.end) - start(part.start));
        (part, own.expect("values for each list"))
    });
    job.each(parts.collect::<Vec<_>>().into_iter(), |worker, (part, mut values)| {
        for list in part {
            let own = values.split_off_mut(..start(list + 1) - start(list));
            task(list, own.expect("values for each list"));
            if steps >> 30 != 0 {
                worker.check()?;
            }
        }
        Ok(())
    })
}

/// The place in `whole` of each item of `part`. Both are sorted.
#[inline(always)]
pub fn places<'a>(part: &'a [u32], whole: &'a [u32]) -> impl Iterator<Item = usize> + 'a {
    let mut next = 0;
    part.iter().map(move |&item| {
        if whole[next] != item {
            next += whole[next..].partition_point(|&other| other < item);
        }
        next += 1;
        next - 1
    })
}
