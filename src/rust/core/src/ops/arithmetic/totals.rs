//! Sums and means of an expression's rows or columns, in R's order and with its 64-bit mantissa.

use super::nearest::BLOCK;
use super::program::{Program, Reader};
use super::rules::STORED_NA;
use crate::ops::scale::Statistic;
use crate::ops::scale::sums::without_gaps;
use crate::runtime::{Extended, GRAIN, Job, simd};
use gpurs_array::{NA, Result, is_na, ranges};
use std::ops::Range;

/// Rows are added up from tiles of so many columns.
const WIDTH: usize = 32;

#[derive(Clone, Copy)]
pub struct Totals {
    pub shape: (usize, usize),
    pub of_rows: bool,
    /// Not `Squares`, and `CorrectedMean` only for a single column.
    pub statistic: Statistic,
    pub skips_gaps: bool,
    /// Whether the values are integers, whose sums are exact in any order.
    pub is_whole: bool,
}

/// The values of one line so far.
#[derive(Clone, Copy, Default)]
struct Tally {
    sum: Extended,
    /// What is taken off each value.
    centre: Extended,
    count: usize,
    has_na: bool,
    has_nan: bool,
}

impl Tally {
    /// Takes a block at most.
    #[inline(always)]
    fn add(&mut self, run: &[f64], is_whole: bool) {
        if run.iter().fold(false, |any, value| any | value.is_nan()) {
            self.add_among_gaps(run, is_whole);
        } else {
            self.add_known(run, is_whole);
        }
    }

    #[inline(always)]
    fn add_known(&mut self, run: &[f64], is_whole: bool) {
        self.count += run.len();
        if is_whole {
            self.sum.add_about(&[simd::sum_of(run, |value| value)], self.centre);
        } else {
            self.sum.add_about(run, self.centre);
        }
    }

    #[inline(always)]
    fn add_among_gaps(&mut self, run: &[f64], is_whole: bool) {
        for &value in run {
            self.has_na |= is_na(value);
            self.has_nan |= value.is_nan() & !is_na(value);
        }
        let mut buffer = [0.0; BLOCK];
        buffer[..run.len()].copy_from_slice(run);
        let known = without_gaps([&mut buffer[..run.len()]]);
        self.add_known(&buffer[..known], is_whole);
    }

    fn mean(&self) -> Extended {
        self.sum / Extended::of(self.count as f64)
    }
}

impl Totals {
    /// What a line comes to. Which of NA and NaN prevails is up to R's compiler.
    fn finish(&self, program: &Program, tally: &Tally, value: Extended) -> f64 {
        let value = value.narrowed();
        let is_mixed = tally.has_na && (tally.has_nan || tally.sum.narrowed().is_nan());
        // R makes an infinity of a sum that would round to the largest double.
        if (is_mixed && !self.skips_gaps) || value.abs() == f64::MAX {
            program.doubt();
        }
        match (self.skips_gaps, tally.has_na, tally.has_nan) {
            (false, true, _) if self.is_whole && self.statistic == Statistic::CorrectedMean => {
                STORED_NA
            }
            (false, true, _) => NA,
            (false, _, true) => f64::NAN,
            _ => value,
        }
    }

    fn of_tally(&self, program: &Program, tally: &Tally) -> f64 {
        let is_sum = self.statistic == Statistic::Sum;
        self.finish(program, tally, if is_sum { tally.sum } else { tally.mean() })
    }

    /// Sets one value for each line.
    pub fn write(&self, job: &Job, program: &Program, out: &mut [f64]) -> Result<()> {
        let (rows, cols) = self.shape;
        if self.of_rows {
            let height = rows.div_ceil(job.settings.threads).clamp(16, BLOCK);
            let count = height * (GRAIN / (height * cols)).max(1);
            job.try_each_chunk(out, count, |worker, first, out| {
                let (mut reader, mut tile) = (program.reader(worker)?, vec![0.0; height * WIDTH]);
                for (out, first) in out.chunks_mut(height).zip((first..).step_by(height)) {
                    let mut tallies = vec![Tally::default(); out.len()];
                    for cols in ranges(cols, WIDTH).take_while(|_| !program.is_doubted()) {
                        worker.check()?;
                        self.add_tile(&mut reader, &mut tile, (first, cols), &mut tallies);
                    }
                    let found = tallies.iter().map(|tally| self.of_tally(program, tally));
                    out.iter_mut().zip(found).for_each(|(out, value)| *out = value);
                }
                Ok(())
            })
        } else if self.statistic == Statistic::CorrectedMean {
            let tally = self.tally_long(job, program, 0..rows, Extended::default())?;
            let mut mean = tally.mean();
            if mean.narrowed().is_finite() && !self.is_whole {
                mean = mean + self.tally_long(job, program, 0..rows, mean)?.mean();
            }
            out[0] = self.finish(program, &tally, mean);
            Ok(())
        } else if cols < job.settings.threads {
            for (col, out) in out.iter_mut().enumerate() {
                let cells = col * rows..(col + 1) * rows;
                let tally = self.tally_long(job, program, cells, Extended::default())?;
                *out = self.of_tally(program, &tally);
            }
            Ok(())
        } else {
            job.try_each_chunk(out, job.tile_for(self.shape).1, |worker, first, out| {
                let mut reader = program.reader(worker)?;
                let (mut tally, mut left, mut done) = (Tally::default(), rows, 0);
                let blocks = worker.paced(blocks_of(first * rows..(first + out.len()) * rows));
                for cells in blocks.take_while(|_| !program.is_doubted()) {
                    let mut block = reader.read(cells, &[]);
                    simd::vectorised(
                        #[inline(always)]
                        || {
                            while !block.is_empty() {
                                let run = block.split_off(..left.min(block.len())).expect("a part");
                                tally.add(run, self.is_whole);
                                left -= run.len();
                                if left == 0 {
                                    out[done] = self.of_tally(program, &tally);
                                    (tally, left, done) = (Tally::default(), rows, done + 1);
                                }
                            }
                        },
                    );
                }
                Ok(())
            })
        }
    }

    /// Adds some columns to the tallies of the rows from `first` on.
    fn add_tile(
        &self,
        reader: &mut Reader,
        tile: &mut [f64],
        (first, cols): (usize, Range<usize>),
        tallies: &mut [Tally],
    ) {
        for (place, col) in cols.clone().enumerate() {
            let start = col * self.shape.0 + first;
            let block = reader.read(start..start + tallies.len(), &[]);
            tile.chunks_exact_mut(WIDTH).zip(block).for_each(|(row, &value)| row[place] = value);
        }
        simd::vectorised(
            #[inline(always)]
            || {
                for (tally, row) in tallies.iter_mut().zip(tile.chunks_exact(WIDTH)) {
                    tally.add(&row[..cols.len()], self.is_whole);
                }
            },
        );
    }

    /// The tally of one line. A thread adds up a slab while the others evaluate the next.
    fn tally_long(
        &self,
        job: &Job,
        program: &Program,
        cells: Range<usize>,
        centre: Extended,
    ) -> Result<Tally> {
        enum Task<'a> {
            Add(&'a mut Tally, &'a [f64]),
            Evaluate(usize, &'a mut [f64]),
        }
        const PART: usize = GRAIN / 16;
        let size = (cells.len() / 8).clamp(4 * PART, 2 * GRAIN).next_multiple_of(PART);
        let mut tally = Tally { centre, ..Tally::default() };
        let (mut ready, mut next) = (job.vector(size)?, job.vector(size)?);
        let slabs = ranges(cells.len(), size).chain(std::iter::once(0..0));
        for slab in slabs.take_while(|_| !program.is_doubted()) {
            next.resize(slab.len(), 0.0);
            let parts = next.chunks_mut(PART).zip((cells.start + slab.start..).step_by(PART));
            let tasks = std::iter::once(Task::Add(&mut tally, &ready))
                .chain(parts.map(|(part, first)| Task::Evaluate(first, part)));
            job.each(tasks.collect::<Vec<_>>().into_iter(), |worker, task| {
                match task {
                    Task::Add(tally, values) => simd::vectorised(
                        #[inline(always)]
                        || values.chunks(BLOCK).for_each(|run| tally.add(run, self.is_whole)),
                    ),
                    Task::Evaluate(first, part) => program.write_part(worker, first, part)?,
                }
                Ok(())
            })?;
            std::mem::swap(&mut ready, &mut next);
        }
        Ok(tally)
    }
}

fn blocks_of(cells: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    ranges(cells.len(), BLOCK).map(move |block| cells.start + block.start..cells.start + block.end)
}
