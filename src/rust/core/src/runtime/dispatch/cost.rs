//! What an operation will cost, from what is known for free.

#[derive(Clone, Copy, Default)]
pub struct Work {
    /// Floating-point operations in BLAS and LAPACK.
    pub blas: f64,
    /// Arithmetic steps in our own vector loops and kernels.
    pub loops: f64,
    /// Bytes read or written in the device's own memory.
    pub bytes: f64,
    /// Stages that must follow one another, such as pivots or merges.
    pub steps: f64,
}

impl std::ops::Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            blas: self.blas + other.blas,
            loops: self.loops + other.loops,
            bytes: self.bytes + other.bytes,
            steps: self.steps + other.steps,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub(super) cpu: Work,
    pub(super) gpu: Work,
    /// Bytes of input and of result in host memory.
    pub(super) read: f64,
    pub(super) written: f64,
    pub(crate) single: bool,
    /// The data is on the card or was asked to be, which settles the choice.
    pub(super) resident: bool,
    /// Why only the CPU can give R's result, whatever the settings.
    pub(super) needs_cpu: Option<&'static str>,
}

impl Cost {
    pub(crate) fn new(work: Work) -> Self {
        Self {
            cpu: work,
            gpu: work,
            read: 0.0,
            written: 0.0,
            single: false,
            resident: false,
            needs_cpu: None,
        }
    }

    /// For an operation whose GPU path does other work than its CPU path.
    pub(crate) fn on_gpu(self, gpu: Work) -> Self {
        Self { gpu, ..self }
    }

    pub(crate) fn on_cpu(self, cpu: Work) -> Self {
        Self { cpu, ..self }
    }

    pub(crate) fn reading_bytes(self, bytes: f64, is_on_card: bool) -> Self {
        Self { read: self.read + if is_on_card { 0.0 } else { bytes }, ..self }.resident(is_on_card)
    }

    pub(crate) fn writing(self, bytes: f64, stays_on_card: bool) -> Self {
        Self { written: if stays_on_card { 0.0 } else { bytes }, ..self }
    }

    /// For a call between others of the CPU's BLAS. The CPU finds its operands in the cache and its
    /// threads awake, while those threads slow down the card's transfers. The factors are measured.
    pub(crate) fn among_cached(self) -> Self {
        const WAKING: f64 = 12e6;
        Self { read: WAKING + 2.0 * self.read + 4.0 * self.written, ..self }
    }

    pub(crate) fn single(self, single: bool) -> Self {
        Self { single, ..self }
    }

    pub(crate) fn needing_cpu(self, needs_cpu: Option<&'static str>) -> Self {
        Self { needs_cpu, ..self }
    }

    pub(crate) fn resident(self, resident: bool) -> Self {
        Self { resident: self.resident || resident, ..self }
    }
}
