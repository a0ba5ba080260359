//! An expression of arithmetic on arrays, in one pass on the host's threads and with R's bits.
//!
//! Each thread takes all steps on a block of cells that stays in its cache, so no step's values
//! reach memory. Nothing is dispatched: a pass costs less than bringing its operands to a card.

mod nearest;
mod program;
mod rules;
#[cfg(test)]
mod tests;
mod totals;

pub use program::{Program, Step};
pub use rules::{Function, Routine, Rule, STORED_NA};
pub use totals::Totals;
