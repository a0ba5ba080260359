//! Every way an operation can fail.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Input,
    Singular,
    HostMemory,
    DeviceMemory,
    /// A driver, card or library is missing. The message gives the cure.
    Unavailable,
    /// There is a GPU and there is CUDA, but the one cannot run the other.
    Unsuited,
    /// A GPU that should have worked did not.
    Fault,
    /// Work of several calls has moved to the CPU, and must begin again. The message is a warning
    /// for the user, or empty.
    Restart,
    /// A panic.
    Internal,
    Interrupted,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The rows or columns for which `{1}` and `{2}` stand in the message. The caller knows their
    /// names.
    pub places: Vec<usize>,
    /// The numbers that the message tells of, for programs.
    pub facts: Vec<(&'static str, f64)>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Kind {
    #[cold]
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), places: Vec::new(), facts: Vec::new() }
    }
}

impl Error {
    pub fn at(self, places: &[usize]) -> Self {
        Self { places: places.into(), ..self }
    }

    pub fn with(mut self, name: &'static str, value: f64) -> Self {
        self.facts.push((name, value));
        self
    }

    pub fn interrupted() -> Self {
        Kind::Interrupted.error("interrupted")
    }

    pub fn host_shortage(bytes: usize) -> Self {
        let (amount, unit) = if bytes < 1_000_000_000 { (1e6, "MB") } else { (1e9, "GB") };
        let amount = bytes as f64 / amount;
        Kind::HostMemory
            .error(format!("this needs another {amount:.1} {unit} of memory, more than is free"))
            .with("bytes", bytes as f64)
    }

    pub fn device_shortage(purpose: &str) -> Self {
        Kind::DeviceMemory.error(format!("the GPU has too little free memory for {purpose}"))
    }

    pub fn fault(call: &str, status: &str) -> Self {
        Kind::Fault.error(format!("the GPU failed in {call}: {status}"))
    }
}
