//! A decoded call, as an operation for the dispatcher.

use super::answer::Answer;
use super::operands::Stored;
use crate::backend::Backend;
use crate::ops::operation::{DenseOperation, Operation};
use crate::runtime::Job;
use crate::runtime::dispatch::{Cost, Profile};
use gpurs_array::Result;

pub trait Call {
    fn profile(&self) -> &'static Profile;
    fn cost(&self) -> Cost;
    /// Changes nothing that the original would read. `None` leaves the call to that.
    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>>;

    /// Sees to it that the whole answer is kept apart, so that it can be compared.
    fn keep_apart(&mut self) {}
}

/// Adds what an output costs that comes back through new memory, and is copied from there.
pub fn with_staged(cost: Cost, output: &Stored) -> Cost {
    cost.reading_bytes(2.0 * output.bytes(), false)
}

pub enum Outcome {
    Answered(Answer),
    /// The CPU was chosen, where the original is as fast.
    ForTheCpu,
    Unusual,
}

struct Dispatched<'a, C> {
    call: &'a C,
    uses_cpu: bool,
}

impl<C: Call> DenseOperation for Dispatched<'_, C> {
    type Output = Outcome;

    fn profile(&self) -> &'static Profile {
        self.call.profile()
    }

    fn cost(&self) -> Cost {
        self.call.cost().among_cached()
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Outcome> {
        if backend.device().is_none() && !self.uses_cpu && !backend.job().uses_faer() {
            return Ok(Outcome::ForTheCpu);
        }
        Ok(self.call.answer(backend)?.map_or(Outcome::Unusual, Outcome::Answered))
    }
}

/// With `uses_cpu`, or with faer, the CPU takes the same steps as a card would.
pub fn dispatch(job: &Job, call: &impl Call, uses_cpu: bool) -> Result<Outcome> {
    Dispatched { call, uses_cpu }.run(job)
}
