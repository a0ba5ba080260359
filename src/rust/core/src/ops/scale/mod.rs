//! Columns' moments and sums, and the columns standardised.

mod moments;
pub(super) mod sums;
#[cfg(test)]
mod tests;

pub use moments::Moments;
pub(super) use sums::without_gaps;
pub use sums::{Statistic, Sums};

use super::operation::{DenseOperation, Operation};
use crate::backend::{Backend, Cpu, Gpu, Staging};
use crate::data::{Array, Source};
use crate::runtime::dispatch::{Cost, Profile, Work};
use crate::runtime::{Extended, Job};
use gpurs_array::Result;
use gpurs_cuda::Precision;

/// There is nothing to calibrate: a few passes over memory are fastest where the data lies.
pub(super) static SCALE: Profile = Profile {
    name: "Scale",
    libraries: &[],
    gpu_call: 1.5e-4,
    gpu_step: 6e-6,
    is_factorisation: false,
    workloads: &[],
    programs: || vec![moments::Kernels::new().program, sums::Kernels::new().program],
};

struct Describe<'a> {
    x: Source<'a>,
    centres: Option<&'a [f64]>,
}

impl Operation for Describe<'_> {
    type Output = Vec<Moments>;

    fn profile(&self) -> &'static Profile {
        &SCALE
    }

    fn cost(&self) -> Cost {
        Cost::new(Work { bytes: 3.0 * self.x.bytes(), ..Work::default() }).reading([&self.x])
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Vec<Moments>> {
        moments::on_cpu(cpu.job(), self.x.on_host(cpu.job())?, self.centres)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Vec<Moments>> {
        let gpu = &gpu.double();
        moments::on_gpu(gpu, gpu.hold(self.x)?.view(), self.centres)
    }
}

/// The moments of each column about its centre, or else about its mean. Data on the host is read
/// there whatever the settings, since an upload would read it too.
pub fn moments(job: &Job, x: Source, centres: Option<&[f64]>) -> Result<Vec<Moments>> {
    let mut describe = Describe { x, centres };
    if x.is_resident() { describe.run(job) } else { describe.on_cpu(&Cpu(job)) }
}

struct Add<'a> {
    x: Source<'a>,
    statistic: Statistic,
}

impl Operation for Add<'_> {
    type Output = Sums;

    fn profile(&self) -> &'static Profile {
        &SCALE
    }

    fn cost(&self) -> Cost {
        Cost::new(Work { bytes: self.x.bytes(), ..Work::default() }).reading([&self.x])
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Sums> {
        sums::on_cpu(cpu.job(), self.x.on_host(cpu.job())?, self.statistic)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Sums> {
        sums::on_gpu(&gpu.double(), self.x, self.statistic, false, true)
    }
}

/// R's statistic of the values of each column that are not missing, found where they lie.
pub fn sums(job: &Job, x: Source, statistic: Statistic) -> Result<Sums> {
    let (mut add, suits_card) = (Add { x, statistic }, sums::suits_card(x.cols(), x.rows()));
    if x.is_resident() && suits_card {
        return add.run(job);
    }
    if x.is_resident() && matches!(statistic, Statistic::Sum | Statistic::Mean) {
        let columns = moments(job, x, Some(&job.filled(0.0, x.cols())?))?;
        if columns.iter().all(Moments::is_exact) {
            let divisor = |of: &Moments| if statistic == Statistic::Mean { of.count } else { 1.0 };
            let exact = |of: &Moments| [Extended::of(of.sum).over(divisor(of)), of.count];
            return job.listed(columns.iter().map(exact));
        }
    }
    add.on_cpu(&Cpu(job))
}

/// Whether every value is finite. A resident matrix is not downloaded for this.
pub fn is_finite(job: &Job, x: Source) -> Result<bool> {
    if !x.is_resident() {
        return x.is_finite(job);
    }
    let is_clear = |of: &Moments| {
        of.count == x.rows() as f64 && of.least > -f64::INFINITY && of.greatest < f64::INFINITY
    };
    Ok(moments(job, x, Some(&job.filled(0.0, x.cols())?))?.iter().all(is_clear))
}

struct Scale<'a> {
    x: Source<'a>,
    resident: bool,
}

impl DenseOperation for Scale<'_> {
    type Output = Array;

    fn profile(&self) -> &'static Profile {
        &SCALE
    }

    fn cost(&self) -> Cost {
        Cost::new(Work { bytes: self.x.bytes(), ..Work::default() })
            .on_gpu(Work { bytes: 2.0 * self.x.bytes(), ..Work::default() })
            .reading([&self.x])
            .writing(self.x.bytes(), self.resident)
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Array> {
        backend.deliver(self.x, self.resident)
    }
}

/// The values of a source that is [`Source::standardised`].
pub fn scale(job: &Job, x: Source, resident: bool) -> Result<Array> {
    Scale { x, resident }.run(job)
}
