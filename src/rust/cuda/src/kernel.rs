//! Loads and launches our own kernels.

use crate::block::DeviceBlock;
use crate::compiler::{Program, machine_code};
use crate::context::{Context, lock};
use crate::error::{Result, Status};
use crate::loader::starting;
use cudarc::driver::sys;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

/// A value whose bytes are a kernel's parameter: `Block`, `Index`, `int` or `double`.
pub trait Argument {}

impl<T> Argument for DeviceBlock<'_, T> {}
impl Argument for usize {}
impl Argument for i32 {}
impl Argument for f64 {}

/// The blocks of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    blocks: (usize, usize),
    threads: u32,
    /// Whether all blocks must run at once, because they wait for each other.
    together: bool,
}

impl Grid {
    /// `THREADS` in `common.cuh`.
    pub const THREADS: usize = 256;

    pub fn blocks(across: usize, down: usize) -> Self {
        Self { blocks: (across, down), threads: Self::THREADS as u32, together: false }
    }

    /// For a kernel that strides over `count` items.
    pub fn over(count: usize) -> Self {
        Self::blocks(count.div_ceil(Self::THREADS).min(1 << 14), 1)
    }

    /// For a kernel that uses `EACH_CELL` on a matrix of this shape.
    pub fn cells<T>(block: DeviceBlock<T>) -> Self {
        let across = block.rows().div_ceil(4 * Self::THREADS).min(1 << 12);
        Self::blocks(across, block.cols().min((1 << 15) / across.max(1)))
    }

    /// With another number of threads in each block.
    pub fn of(self, threads: usize) -> Self {
        Self { threads: threads as u32, ..self }
    }

    pub fn together(self) -> Self {
        Self { together: true, ..self }
    }
}

impl Context<'_> {
    fn module(&self, program: Program) -> Result<sys::CUmodule> {
        if let Some(&module) = lock(&self.started.modules).get(&program) {
            return Ok(module);
        }
        starting(|| {
            let folder = self.caller.cache_folder();
            let code = machine_code(program, self.card().platform()?, folder.as_deref())?;
            let mut module = null_mut();
            // SAFETY: `code` is a whole cubin, which the driver copies.
            unsafe { sys::cuModuleLoadData(&mut module, code.as_ptr().cast()) }
                .check("loading kernels")?;
            lock(&self.started.modules).insert(program, module);
            Ok(module)
        })
    }

    /// Queues a kernel. A grid without blocks does nothing.
    ///
    /// The arguments must match the kernel's parameters. A mismatch cannot touch host memory that
    /// Rust owns, but it gives wrong values or a fault on the card.
    pub fn launch(
        &self,
        program: Program,
        name: &'static CStr,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let (x, y) = (grid.blocks.0 as u32, grid.blocks.1 as u32);
        if x == 0 || y == 0 {
            return Ok(());
        }
        let module = self.module(program)?;
        let mut addresses: Vec<*mut c_void> =
            arguments.iter().map(|&value| std::ptr::from_ref(value).cast_mut().cast()).collect();
        let (mut kernel, stream, at) = (null_mut(), self.started.stream, addresses.as_mut_ptr());
        // SAFETY: the handles are live, and the driver copies the arguments before it returns.
        let status = unsafe {
            sys::cuModuleGetFunction(&mut kernel, module, name.as_ptr())
                .check("finding a kernel")?;
            if grid.together {
                sys::cuLaunchCooperativeKernel(kernel, x, y, 1, grid.threads, 1, 1, 0, stream, at)
            } else {
                sys::cuLaunchKernel(kernel, x, y, 1, grid.threads, 1, 1, 0, stream, at, null_mut())
            }
        };
        status.check(name.to_str().unwrap_or("a kernel"))
    }
}
