//! Loads and launches our own kernels.

use crate::context::{Context, Handle, Started};
use crate::lock::lock;
use crate::program::{Program, THREADS};
use crate::routine::driver;
use crate::status::Status;
use cudarc::driver::sys;
use gpurs_array::{Kind, Result};
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;

/// The blocks of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    blocks: (usize, usize),
    threads: u32,
    /// Whether all blocks must run at once, because they wait for each other.
    together: bool,
}

impl Grid {
    pub const THREADS: usize = THREADS;

    pub fn blocks(across: usize, down: usize) -> Self {
        Self { blocks: (across, down), threads: Self::THREADS as u32, together: false }
    }

    /// For a kernel that strides over `count` items.
    pub fn over(count: usize) -> Self {
        Self::blocks(count.div_ceil(Self::THREADS).min(1 << 14), 1)
    }

    /// For a kernel that uses `EACH_CELL` on a matrix of this shape.
    pub fn cells((rows, cols): (usize, usize)) -> Self {
        let across = rows.div_ceil(4 * THREADS).min(1 << 12);
        Self::blocks(across, cols.min((1 << 15) / across.max(1)))
    }

    /// For a kernel that sums each column in parts, a block each: as many parts as it takes to fill
    /// the card. Also gives that number.
    pub fn down_columns((rows, cols): (usize, usize)) -> (usize, Self) {
        let parts = (2048 / cols.max(1)).min(rows / 4096).max(1);
        (parts, Self::blocks(parts, cols.min(1 << 15)))
    }

    /// With another number of threads in each block.
    pub fn of(self, threads: usize) -> Self {
        Self { threads: threads as u32, ..self }
    }

    pub fn together(self) -> Self {
        Self { together: true, ..self }
    }
}

impl Started {
    pub(crate) fn module(
        &self,
        program: &Program,
        folder: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<sys::CUmodule> {
        let kept = lock(&self.modules).entry(program.key.clone()).or_default().clone();
        let load = || {
            let (code, mut module) =
                (program.machine_code(self.card.platform()?, folder)?, null_mut());
            // SAFETY: `code` is a whole cubin, which the driver copies.
            unsafe { driver!(sys::cuModuleLoadData(&mut module, code.as_ptr().cast())) }
                .check("loading kernels")?;
            Ok(Handle(module.cast()))
        };
        Ok(kept.get_or_make(load)?.0.cast())
    }
}

impl Context<'_> {
    /// Queues a kernel, for [`crate::kernels`]. A grid without blocks does nothing.
    ///
    /// # Safety
    /// `arguments` must address values of the types that the kernel takes.
    #[doc(hidden)]
    pub unsafe fn launch(
        &self,
        program: &Program,
        name: &'static str,
        grid: Grid,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let (x, y) = (grid.blocks.0 as u32, grid.blocks.1 as u32);
        if x == 0 || y == 0 {
            return Ok(());
        }
        if grid.together && !self.card().can_cooperate {
            return Err(Kind::Unavailable.error("this GPU cannot run cooperative kernels"));
        }
        let module = self.started.module(program, || self.caller.cache_folder())?;
        let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("a name ends in NUL");
        let (mut kernel, stream, at) = (null_mut(), self.started.stream, arguments.as_mut_ptr());
        // SAFETY: the handles are live, and the driver copies the arguments before it returns.
        let status = unsafe {
            driver!(sys::cuModuleGetFunction(&mut kernel, module, name.as_ptr()))
                .check("finding a kernel")?;
            if grid.together {
                driver!(sys::cuLaunchCooperativeKernel(
                    kernel,
                    x,
                    y,
                    1,
                    grid.threads,
                    1,
                    1,
                    0,
                    stream,
                    at
                ))
            } else {
                driver!(sys::cuLaunchKernel(
                    kernel,
                    x,
                    y,
                    1,
                    grid.threads,
                    1,
                    1,
                    0,
                    stream,
                    at,
                    null_mut()
                ))
            }
        };
        status.check(name.to_str().unwrap_or("a kernel"))
    }
}
