//! Decides which float64 products a card emulates on its integer tensor cores.
//!
//! The choice rests on the shape and on timings that are taken once and kept, so it is the same at
//! each call. cuBLAS emulates only `gemm`, so `Algebra` goes on halving a factorisation or a
//! triangular solve while the product between the halves would be emulated.

use crate::runtime::dispatch::GpuRates;
use crate::runtime::{Float64, Job, random};
use gpurs_array::{Kind, Owner, Result};
use gpurs_cuda::{Accuracy, Context, product_operations, starting};
use std::cell::RefCell;
use std::time::Instant;

/// The products that are timed: next to nothing, and then those whose time goes to the result, to
/// the operands and to the arithmetic. The last is timed natively too.
const TRIALS: [[usize; 3]; 4] = [[128; 3], [2048, 2048, 128], [128, 128, 32768], [2048; 3]];

/// Seconds, for the call and for each of the things named.
#[derive(Clone, Copy)]
struct Rates {
    call: f64,
    result_value: f64,
    operand_value: f64,
    operation: f64,
    native_operation: f64,
}

/// The values of the result and of the operands, and the operations. Tensor cores work in tiles.
fn amounts(shape: [usize; 3]) -> [f64; 3] {
    let [rows, cols, depth] = shape.map(|size| size.next_multiple_of(128) as f64);
    [rows * cols, (rows + cols) * depth, 2.0 * rows * cols * depth]
}

impl Rates {
    /// From the seconds of [`TRIALS`].
    fn new([call, flat, deep, cube, native]: [f64; 5]) -> Self {
        let result_value = (flat - call).max(0.0) / amounts(TRIALS[1])[0];
        let operand_value = (deep - call).max(0.0) / amounts(TRIALS[2])[1];
        let [results, operands, operations] = amounts(TRIALS[3]);
        let arithmetic = cube - call - results * result_value - operands * operand_value;
        let operation = arithmetic.max(cube / 2.0) / operations;
        Self { call, result_value, operand_value, operation, native_operation: native / operations }
    }

    /// Better than any card does. It spares the timing where emulation cannot be worth much.
    fn at_best(card: GpuRates) -> Self {
        let value = 100.0 / card.bytes;
        let (operation, native_operation) = (1.0 / card.blas[1], 1.0 / card.blas[0]);
        Self {
            call: 1e-4,
            result_value: value,
            operand_value: value / 2.0,
            operation: operation / 3.0,
            native_operation,
        }
    }

    fn favour_emulating(self, shape: [usize; 3]) -> bool {
        let [results, operands, operations] = amounts(shape);
        let slicing = self.call + results * self.result_value + operands * self.operand_value;
        slicing + operations * self.operation < product_operations(shape) * self.native_operation
    }
}

fn time_trials(context: &Context) -> Result<Vec<f64>> {
    const VALUES: usize = 1 << 22;
    let (mut operand, mut result) = (context.workspace(VALUES, 1)?, context.workspace(VALUES, 1)?);
    context.wait_to_upload(&context.mark()?, operand.view())?;
    context.upload(operand.view_mut(), &|_, first, run| {
        run.iter_mut().zip(first..).for_each(|(value, cell)| *value = random::centred(1, cell));
    })?;
    let mut time = |[rows, cols, depth]: [usize; 3], is_emulated: bool| {
        let (a, b) = (operand.view().reshape(depth, rows), operand.view().reshape(depth, cols));
        (0..3).try_fold(f64::INFINITY, |least, _| {
            let (began, c) = (Instant::now(), result.view_mut().reshape(rows, cols));
            if is_emulated {
                context.emulated_gemm(Accuracy::Termwise, 1.0, (a, true), (b, false), 0.0, c)?;
            } else {
                context.gemm(1.0, (a, true), (b, false), 0.0, c)?;
            }
            context.finish().map(|()| least.min(began.elapsed().as_secs_f64()))
        })
    };
    TRIALS
        .map(|shape| (shape, true))
        .into_iter()
        .chain([(TRIALS[3], false)])
        .map(|(shape, is_emulated)| time(shape, is_emulated))
        .collect()
}

/// The card's rates, or `None` while it has too little free memory to time them.
fn measured(job: &Job, context: &Context) -> Result<Option<Rates>> {
    thread_local! {
        static KNOWN: RefCell<Vec<(usize, Rates)>> = const { RefCell::new(Vec::new()) };
    }
    let known = KNOWN.with_borrow(|all| all.iter().find(|(id, _)| *id == context.id()).copied());
    if let Some((_, rates)) = known {
        return Ok(Some(rates));
    }
    let apart = || {
        context.count_emulated()?;
        context.finish()?;
        let seconds = starting(|| job.uncounted(|| time_trials(context)));
        context.forget_emulated();
        seconds
    };
    match context.lasting_timings(&format!("{TRIALS:?}"), apart) {
        Err(error) if error.kind == Kind::DeviceMemory => Ok(None),
        seconds => {
            let rates = Rates::new(seconds?.try_into().expect("a time for each trial"));
            KNOWN.with_borrow_mut(|all| all.push((context.id(), rates)));
            Ok(Some(rates))
        }
    }
}

/// Whether a product of so many rows, columns and terms is to be emulated.
pub fn is_chosen(job: &Job, context: &Context, shape: [usize; 3]) -> Result<bool> {
    let (card, is_of_matrices) = (context.card(), shape.iter().all(|&size| size > 1));
    let is_possible = || is_of_matrices && card.check_emulation().is_ok();
    Ok(match job.settings.float64 {
        Float64::Native => false,
        Float64::Emulated => is_possible(),
        Float64::Auto => {
            Rates::at_best(GpuRates::of(card)).favour_emulating(shape)
                && is_possible()
                && measured(job, context)?.is_some_and(|rates| rates.favour_emulating(shape))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_float64_is_emulated_in_products_that_are_large_in_every_direction() {
        let slow = Rates::new([1.5e-4, 3e-3, 3e-3, 8e-3, 43e-3]);
        for shape in [[8192; 3], [1024; 3], [8192, 8192, 256], [512, 512, 100_000]] {
            assert!(slow.favour_emulating(shape), "{shape:?}");
        }
        for shape in [[200; 3], [8192, 8192, 16], [20, 20, 1_000_000], [1_000_000, 8, 100]] {
            assert!(!slow.favour_emulating(shape), "{shape:?}");
        }
    }

    #[test]
    fn fast_float64_is_never_emulated() {
        let fast = Rates::new([1e-4, 3e-4, 6e-4, 1.2e-3, 3.2e-4]);
        assert!((7..17).all(|power| !fast.favour_emulating([1 << power; 3])));
    }

    #[test]
    fn the_rates_give_back_the_times_that_they_came_from() {
        let with_native = |native| Rates::new([1e-4, 1e-3, 1e-3, 8e-3, native]);
        assert!(with_native(8.1e-3).favour_emulating(TRIALS[3]));
        assert!(!with_native(7.9e-3).favour_emulating(TRIALS[3]));
    }
}
