//! The steps of an expression, and one thread's evaluation of them on a block of cells at a time.

use super::nearest::{BLOCK, ROUNDER};
use super::rules::{Function, Remark, STORED_NA, keep_gaps, narrow};
use crate::data::Values;
use crate::runtime::{Job, Worker, simd};
use gpurs_array::Result;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// Each of the values `each` times in turn, and that again and again.
    Repeated { values: Values<'a>, each: usize },
    /// A matrix of zeros, with the values again and again along its diagonal.
    Diagonal { values: Values<'a>, rows: usize },
    /// What the result's memory holds before it is written.
    Overwritten,
    Apply {
        function: Function,
        /// Earlier steps. A function of fewer operands names its last one again.
        operands: [usize; 3],
        gives_integers: bool,
        /// Which operand is the result where the first two are both missing.
        prevailing: Option<usize>,
    },
}

/// How a result is stored.
pub trait Cell: Send + Sized {
    fn of(value: f64) -> Self;
    /// Nothing, unless the cells are doubles.
    fn as_reals(cells: &[Self]) -> &[f64];
}

impl Cell for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn as_reals(cells: &[Self]) -> &[f64] {
        cells
    }
}

impl Cell for i32 {
    /// A cast would not vectorise.
    #[inline(always)]
    fn of(value: f64) -> Self {
        if value.is_nan() { Self::MIN } else { (value + ROUNDER).to_bits() as Self }
    }

    fn as_reals(_: &[Self]) -> &[f64] {
        &[]
    }
}

pub struct Program<'a> {
    steps: Vec<Step<'a>>,
    warnings: Vec<AtomicBool>,
    doubt: AtomicBool,
}

impl<'a> Program<'a> {
    /// The last step gives the result.
    pub fn new(steps: Vec<Step<'a>>) -> Self {
        let warnings = steps.iter().map(|_| AtomicBool::new(false)).collect();
        Self { steps, warnings, doubt: AtomicBool::new(false) }
    }

    /// The steps at which R would have warned, of all cells that have been evaluated.
    pub fn warnings(&self) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(|&step| self.warnings[step].load(Relaxed))
    }

    /// Whether the results are to be discarded, since only R can give them.
    pub fn is_doubted(&self) -> bool {
        self.doubt.load(Relaxed)
    }

    pub(super) fn doubt(&self) {
        self.doubt.store(true, Relaxed);
    }

    /// Sets the cells of the result.
    pub fn write<T: Cell>(&self, job: &Job, out: &mut [T]) -> Result<()> {
        let is_costly =
            |step: &Step| matches!(step, Step::Apply { function: Function::Routine(_), .. });
        let parts = if self.steps.iter().any(is_costly) { 8 } else { 1 };
        let len = (job.tile_for((out.len(), 1)).0 / parts).next_multiple_of(BLOCK);
        job.try_each_chunk(out, len, |worker, first, part| self.write_part(worker, first, part))
    }

    pub(super) fn write_part<T: Cell>(
        &self,
        worker: &Worker,
        first: usize,
        out: &mut [T],
    ) -> Result<()> {
        let mut reader = self.reader(worker)?;
        let blocks = out.chunks_mut(BLOCK).zip((first..).step_by(BLOCK));
        for (out, first) in blocks.take_while(|_| !self.is_doubted()) {
            let values = reader.read(first..first + out.len(), T::as_reals(out));
            simd::vectorised(
                #[inline(always)]
                || out.iter_mut().zip(values).for_each(|(out, &value)| *out = T::of(value)),
            );
        }
        Ok(())
    }

    pub(super) fn reader(&self, worker: &Worker) -> Result<Reader<'_>> {
        let mut blocks = worker.filled(Block([0.0; BLOCK]), self.steps.len())?;
        for (step, block) in self.steps.iter().zip(&mut blocks) {
            if let Step::Repeated { values, .. } = step
                && values.count() == 1
            {
                block.0.fill(value_at(*values, 0));
            }
        }
        Ok(Reader { program: self, blocks })
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block([f64; BLOCK]);

#[inline(always)]
fn widened(value: i32) -> f64 {
    if value == i32::MIN { STORED_NA } else { value.into() }
}

#[inline(always)]
fn value_at(values: Values, at: usize) -> f64 {
    match values {
        Values::Real(values) => values[at],
        Values::Integer(values) => widened(values[at]),
    }
}

#[inline(always)]
fn repeat(values: Values, each: usize, first: usize, mut out: &mut [f64]) {
    let count = values.count();
    let (mut at, mut done) = (first / each % count, first % each);
    while !out.is_empty() {
        let len = out.len().min(if each == 1 { count - at } else { each - done });
        let run = out.split_off_mut(..len).expect("a part of the block");
        match values {
            _ if each > 1 => run.fill(value_at(values, at)),
            Values::Real(values) => run.copy_from_slice(&values[at..][..len]),
            Values::Integer(values) => {
                run.iter_mut().zip(&values[at..]).for_each(|(out, &value)| *out = widened(value));
            }
        }
        (at, done) = (if each > 1 && at + 1 < count { at + 1 } else { 0 }, 0);
    }
}

pub(super) struct Reader<'a> {
    program: &'a Program<'a>,
    blocks: Vec<Block>,
}

impl Reader<'_> {
    /// The result for a block of cells at most. `old` is what their memory holds, if a step reads
    /// that.
    pub fn read<'r>(&'r mut self, cells: Range<usize>, old: &[f64]) -> &'r [f64] {
        simd::vectorised(
            #[inline(always)]
            || {
                for step in 0..self.blocks.len() {
                    self.take_step(step, &cells, old);
                }
            },
        );
        let last = self.blocks.len() - 1;
        lent(&self.program.steps[last], &cells).unwrap_or(&self.blocks[last].0[..cells.len()])
    }

    #[inline(always)]
    fn take_step(&mut self, step: usize, cells: &Range<usize>, old: &[f64]) {
        let (program, (earlier, own)) = (self.program, self.blocks.split_at_mut(step));
        let out = &mut own[0].0[..cells.len()];
        match program.steps[step] {
            Step::Repeated { values, each } => {
                if values.count() > 1 && lent(&program.steps[step], cells).is_none() {
                    repeat(values, each, cells.start, out);
                }
            }
            Step::Diagonal { values, rows } => {
                out.fill(0.0);
                for k in cells.start.div_ceil(rows + 1)..cells.end.div_ceil(rows + 1).min(rows) {
                    out[k * (rows + 1) - cells.start] = value_at(values, k % values.count());
                }
            }
            Step::Overwritten => out.copy_from_slice(old),
            Step::Apply { function, operands, gives_integers, prevailing } => {
                let of = |k: usize| {
                    lent(&program.steps[k], cells).unwrap_or(&earlier[k].0[..cells.len()])
                };
                let operands = [of(operands[0]), of(operands[1]), of(operands[2])];
                let mut remark = function.apply(operands, out);
                if let Some(first) = prevailing {
                    keep_gaps(operands[first], operands[1 - first], out);
                }
                if gives_integers && remark == Remark::None {
                    remark = narrow(out);
                }
                match remark {
                    Remark::None => (),
                    Remark::Warning if program.warnings[step].load(Relaxed) => (),
                    Remark::Warning => program.warnings[step].store(true, Relaxed),
                    Remark::Doubt => program.doubt(),
                }
            }
        }
    }
}

/// A step's cells, if they lie side by side in its operand.
#[inline(always)]
fn lent<'a>(step: &Step<'a>, cells: &Range<usize>) -> Option<&'a [f64]> {
    match step {
        Step::Repeated { values: Values::Real(values), each: 1 } => values.get(cells.clone()),
        _ => None,
    }
}
