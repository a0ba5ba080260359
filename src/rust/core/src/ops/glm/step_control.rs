//! Step control for iteratively reweighted least squares: when to halve a step, and when to stop.
//!
//! It has no rows. Whoever has them evaluates the model at its point, solves the weighted least
//! squares there, and tells it the outcome. So one fit, a fit in chunks and a batch all follow it.

use gpurs_array::{Error, Kind, NA, named};

#[derive(Clone, Copy)]
pub struct Control {
    pub epsilon: f64,
    pub most_iterations: usize,
    /// Whether every deviance is an event.
    pub trace: bool,
}

impl Control {
    /// That of the rank rule.
    pub fn tolerance(self) -> f64 {
        (self.epsilon / 1000.0).min(1e-7)
    }
}

named! {
    pub enum Event {
        Stepped = "stepped",
        /// The step is halved for a deviance that is not finite.
        Diverged = "diverged",
        /// It is halved for values that the family does not accept.
        OutOfBounds = "out_of_bounds",
        Halved = "halved",
    }
}

named! {
    pub enum Next {
        Evaluate = "evaluate",
        /// At the point just evaluated.
        Solve = "solve",
        Stop = "stop",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Start,
    FirstStep,
    Halvings(usize),
    UnusableRows(usize),
    NoWeight,
    /// What is wrong with the data.
    Data(&'static str),
}

impl Failure {
    /// Takes the two sums of the step `Weigh`.
    pub fn check_weighing([informative, unusable]: [f64; 2]) -> Result<(), Self> {
        if unusable > 0.0 {
            return Err(Self::UnusableRows(unusable as usize));
        }
        if informative > 0.0 { Ok(()) } else { Err(Self::NoWeight) }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        const ADVICE: &str = "Give starting values in `start`";
        match failure {
            Failure::Start => Kind::Input
                .error(format!("the fit would begin outside the family's range. {ADVICE}")),
            Failure::FirstStep => Kind::Input.error(format!(
                "the first iteration left the family's range, and there is no earlier point to \
                 return to. {ADVICE}"
            )),
            Failure::Halvings(count) => Kind::Input
                .error(format!(
                    "a step that was halved {count} times still leaves the family's range. Try \
                     other starting values, or raise `maxit`"
                ))
                .with("halvings", count as f64),
            Failure::UnusableRows(count) => Kind::Input
                .error(format!(
                    "the family's variance is not positive, or its working values are not finite, \
                     in {count} rows. Give other starting values, or another link"
                ))
                .with("rows", count as f64),
            Failure::NoWeight => Kind::Input
                .error("every row has a working weight of zero, so nothing can be fitted"),
            Failure::Data(cause) => Kind::Input.error(cause),
        }
    }
}

pub struct StepControl {
    pub control: Control,
    /// The coefficients, with zero for aliased columns. Starting values of the rows have none.
    pub point: Option<Vec<f64>>,
    /// The point at which the least squares were last solved.
    pub solved_at: Option<Vec<f64>>,
    is_aliased: Vec<bool>,
    /// At the point that was last accepted.
    pub deviance: f64,
    pub iteration: usize,
    pub converged: bool,
    /// Whether the last step was halved.
    pub boundary: bool,
    /// Why the step is being halved, and how many times it has been.
    halving: Option<(Event, usize)>,
    /// Each with the iteration and the deviance. The caller may take them away.
    pub events: Vec<(Event, usize, f64)>,
}

impl StepControl {
    /// The first thing to do is to evaluate `start`.
    pub fn new(control: Control, start: Option<&[f64]>) -> Self {
        Self {
            control,
            point: start.map(Vec::from),
            solved_at: None,
            is_aliased: Vec::new(),
            deviance: f64::NAN,
            iteration: 0,
            converged: false,
            boundary: false,
            halving: None,
            events: Vec::new(),
        }
    }

    /// Takes the least-squares coefficients, with NA for aliased columns. They are evaluated next.
    pub fn solved(&mut self, coefficients: &[f64]) {
        let point = coefficients.iter().map(|&value| if value.is_nan() { 0.0 } else { value });
        std::mem::swap(&mut self.solved_at, &mut self.point);
        let room = self.point.get_or_insert_default();
        room.clear();
        room.extend(point);
        self.is_aliased.clear();
        self.is_aliased.extend(coefficients.iter().map(|value| value.is_nan()));
        (self.iteration, self.boundary) = (self.iteration + 1, false);
    }

    /// Takes the deviance at the point, and whether the family accepts the values there.
    pub fn evaluated(&mut self, deviance: f64, is_valid: bool) -> Result<Next, Failure> {
        if self.iteration == 0 {
            self.deviance = deviance;
            return if is_valid { Ok(Next::Solve) } else { Err(Failure::Start) };
        }
        let faults = [(Event::Diverged, !deviance.is_finite()), (Event::OutOfBounds, !is_valid)];
        // Each fault is cured in its turn, and not looked for again.
        let mut unchecked = &faults[..];
        if let Some((cause, count)) = self.halving.take() {
            let place = usize::from(cause == Event::OutOfBounds);
            if faults[place].1 {
                return self.halve(cause, count);
            }
            self.note(Event::Halved, deviance);
            unchecked = &faults[place + 1..];
        } else {
            self.note(Event::Stepped, deviance);
        }
        if let Some(&(cause, _)) = unchecked.iter().find(|(_, is_there)| *is_there) {
            let next = self.halve(cause, 0)?;
            self.note(cause, deviance);
            return Ok(next);
        }
        let change = (deviance - self.deviance).abs() / (0.1 + deviance.abs());
        (self.deviance, self.converged) = (deviance, change < self.control.epsilon);
        let goes_on = !self.converged && self.iteration < self.control.most_iterations;
        Ok(if goes_on { Next::Solve } else { Next::Stop })
    }

    fn halve(&mut self, cause: Event, count: usize) -> Result<Next, Failure> {
        let (point, previous) =
            self.point.as_mut().zip(self.solved_at.as_ref()).ok_or(Failure::FirstStep)?;
        if count == self.control.most_iterations {
            return Err(Failure::Halvings(count));
        }
        point.iter_mut().zip(previous).for_each(|(value, old)| *value = (*value + old) / 2.0);
        (self.halving, self.boundary) = (Some((cause, count + 1)), true);
        Ok(Next::Evaluate)
    }

    fn note(&mut self, event: Event, deviance: f64) {
        if self.control.trace || matches!(event, Event::Diverged | Event::OutOfBounds) {
            self.events.push((event, self.iteration, deviance));
        }
    }

    /// The point, with NA for the columns that were last found to be aliased.
    pub fn coefficients(&self) -> impl ExactSizeIterator<Item = f64> {
        let pairs = self.point.as_deref().unwrap_or_default().iter().zip(&self.is_aliased);
        pairs.map(|(&value, &is_aliased)| if is_aliased { NA } else { value })
    }
}
