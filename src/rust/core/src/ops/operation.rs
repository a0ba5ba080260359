//! What an operation must supply, and how it reaches the device that the dispatcher chose.

#[cfg(test)]
use crate::backend::test_device::{self, TestDevice};
use crate::backend::{Backend, Cpu, Gpu, program};
use crate::runtime::Job;
use crate::runtime::dispatch::{self, Cost, Placement, Profile};
use gpurs_array::Result;
use gpurs_cuda::{Precision, Program};

pub trait Operation: Sized {
    type Output;

    fn profile(&self) -> &'static Profile;
    fn cost(&self) -> Cost;
    /// This may follow a GPU part that failed half way.
    fn on_cpu(&mut self, cpu: &Cpu) -> Result<Self::Output>;
    /// `T` is `f32` only if the cost allows that.
    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<Self::Output>;

    #[cfg(test)]
    fn on_test_device<T: Precision>(&mut self, _: &TestDevice<T>) -> Result<Self::Output> {
        Err(gpurs_array::Kind::Unavailable.error("the test device runs no kernels"))
    }

    /// The programs of its own that this call will launch, to be compiled while the card starts.
    fn programs<T: Precision>(&self) -> Vec<Program> {
        (self.profile().programs)()
    }

    /// Starts the card if an operation like this one, which is still to come, may run there.
    fn expect(&self, job: &Job) {
        dispatch::expect(job, self.profile(), Some(self.cost()), || all_programs(self));
    }

    fn run(mut self, job: &Job) -> Result<Self::Output> {
        dispatch::run(
            job,
            (self.profile(), self.cost()),
            &mut self,
            all_programs,
            |operation, placement| {
                at(job, placement, |place| match place {
                    Place::Cpu(cpu) => operation.on_cpu(cpu),
                    Place::Double(gpu) => operation.on_gpu(gpu),
                    Place::Single(gpu) => operation.on_gpu(gpu),
                    #[cfg(test)]
                    Place::TestDouble(device) => operation.on_test_device(device),
                    #[cfg(test)]
                    Place::TestSingle(device) => operation.on_test_device(device),
                })
            },
        )
    }
}

/// An operation's own programs, and the backend's if it does dense algebra.
fn all_programs(operation: &impl Operation) -> Vec<Program> {
    let (mut own, dense) = if operation.cost().single {
        (operation.programs::<f32>(), vec![program::<f32>(), program::<f64>()])
    } else {
        (operation.programs::<f64>(), vec![program::<f64>()])
    };
    own.extend(dense.into_iter().filter(|_| !operation.profile().libraries.is_empty()));
    own
}

/// An operation that is written once, for any backend.
pub trait DenseOperation {
    type Output;

    fn profile(&self) -> &'static Profile;
    fn cost(&self) -> Cost;

    /// See [`Operation::programs`].
    fn programs<T: Precision>(&self) -> Vec<Program> {
        (self.profile().programs)()
    }

    fn on<B: Backend>(&mut self, backend: &B) -> Result<Self::Output>;
}

impl<D: DenseOperation> Operation for D {
    type Output = D::Output;

    fn profile(&self) -> &'static Profile {
        DenseOperation::profile(self)
    }

    fn cost(&self) -> Cost {
        DenseOperation::cost(self)
    }

    fn programs<T: Precision>(&self) -> Vec<Program> {
        DenseOperation::programs::<T>(self)
    }

    fn on_cpu(&mut self, cpu: &Cpu) -> Result<D::Output> {
        self.on(cpu)
    }

    fn on_gpu<T: Precision>(&mut self, gpu: &Gpu<T>) -> Result<D::Output> {
        self.on(gpu)
    }

    #[cfg(test)]
    fn on_test_device<T: Precision>(&mut self, device: &TestDevice<T>) -> Result<D::Output> {
        self.on(device)
    }
}

pub enum Place<'a> {
    Cpu(Cpu<'a>),
    Double(Gpu<'a, f64>),
    Single(Gpu<'a, f32>),
    #[cfg(test)]
    TestDouble(TestDevice<'a, f64>),
    #[cfg(test)]
    TestSingle(TestDevice<'a, f32>),
}

/// Evaluates an expression that is generic in its backend at a [`Place`].
macro_rules! on_backend {
    ($place:expr, |$backend:ident| $body:expr) => {
        match $place {
            Place::Cpu($backend) => $body,
            Place::Double($backend) => $body,
            Place::Single($backend) => $body,
            #[cfg(test)]
            Place::TestDouble($backend) => $body,
            #[cfg(test)]
            Place::TestSingle($backend) => $body,
        }
    };
}
pub(crate) use on_backend;

fn at<R>(job: &Job, placement: Placement, work: impl FnOnce(&Place) -> Result<R>) -> Result<R> {
    match placement {
        Placement::Cpu => work(&Place::Cpu(Cpu(job))),
        #[cfg(test)]
        Placement::Gpu { single } if test_device::is_installed() => work(&match single {
            false => Place::TestDouble(TestDevice::new(job)),
            true => Place::TestSingle(TestDevice::new(job)),
        }),
        Placement::Gpu { single } => dispatch::on_card(job, |context| {
            work(&match single {
                false => Place::Double(Gpu::new(context, job)),
                true => Place::Single(Gpu::new(context, job)),
            })
        }),
    }
}

/// A later step of an operation that takes several calls. See [`dispatch::resume`].
pub fn resume<R>(
    job: &Job,
    placement: &mut Placement,
    work: impl FnOnce(&Place) -> Result<R>,
) -> Result<R> {
    dispatch::resume(job, placement, |placement| at(job, placement, work))
}
