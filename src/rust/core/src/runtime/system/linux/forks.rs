//! Forked copies of this process, and the memory through which they answer.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};

/// Gives the new process's number, or `None` in that process. It ends with the calling thread.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the libraries that have threads have registered what a fork must do about them.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: the request takes a signal.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            }
            // If memory runs out, the system is to end the fork.
            std::fs::write("/proc/self/oom_score_adj", "1000").ok();
            Ok(None)
        }
        process => Ok(Some(process)),
    }
}

/// Ends the forks and waits for them. Gives the code of each that had ended by itself.
pub fn end_forks(processes: &[i32]) -> Vec<Option<i32>> {
    // SAFETY: the numbers stay those of our children until they have been waited for.
    unsafe {
        processes.iter().for_each(|&process| _ = libc::kill(process, libc::SIGKILL));
        let wait = |&process: &i32| loop {
            let mut status = 0;
            if libc::waitpid(process, &mut status, 0) == process {
                break libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
            }
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                break None;
            }
        };
        processes.iter().map(wait).collect()
    }
}

/// Keeps each fork with its threads on a core of its own, if there is just one for each and for
/// this process. Otherwise their libraries' threads would wait for each other on every core. If not
/// `is_pinned`, they may use any again.
pub fn pin_forks(processes: &[i32], is_pinned: bool) {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: zeros are an empty set, and the calls touch only the sets.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sched_getaffinity(0, size, &mut all);
        let cores: Vec<usize> = (0..8 * size).filter(|&core| libc::CPU_ISSET(core, &all)).collect();
        if cores.len() != processes.len() + 1 {
            return;
        }
        for (process, &core) in processes.iter().zip(&cores[1..]) {
            let mut own = if is_pinned { std::mem::zeroed() } else { all };
            libc::CPU_SET(core, &mut own);
            let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
            for thread in threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            {
                libc::sched_setaffinity(thread, size, &own);
            }
        }
    }
}

#[repr(C)]
struct Slot {
    /// The process that has taken the task, or zero.
    taker: AtomicI32,
    /// Where its answer is. The length is zero until all of it is there.
    offset: AtomicU64,
    len: AtomicU64,
}

/// Tasks that a process and its forks share out, each of which a fork may answer.
pub struct Tasks {
    /// One for each task, and a last whose `len` is that of the file.
    slots: *const [Slot],
    answers: File,
}

impl Tasks {
    pub fn new(count: usize) -> io::Result<Self> {
        let answers = memory_file()?;
        let (access, sharing) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        let bytes = (count + 1) * size_of::<Slot>();
        // SAFETY: the memory is new, and zeros are slots.
        match unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, sharing, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => {
                Ok(Self { slots: std::ptr::slice_from_raw_parts(start.cast(), count + 1), answers })
            }
        }
    }

    fn slots(&self) -> (&Slot, &[Slot]) {
        // SAFETY: the memory is mapped until this is dropped.
        unsafe { &*self.slots }.split_last().expect("a slot for the file")
    }

    pub(super) fn descriptor(&self) -> i32 {
        self.answers.as_raw_fd()
    }

    /// Takes a task unless another process has. Gives the process that has it.
    pub fn take(&self, task: usize) -> i32 {
        let own = std::process::id() as i32;
        self.slots().1[task].taker.compare_exchange(0, own, SeqCst, SeqCst).err().unwrap_or(own)
    }

    /// Takes the last task that is free.
    pub fn take_last(&self) -> Option<usize> {
        let own = std::process::id() as i32;
        let takes = |slot: &Slot| slot.taker.compare_exchange(0, own, SeqCst, SeqCst).is_ok();
        self.slots().1.iter().rposition(takes)
    }

    pub fn answer(&self, task: usize, bytes: &[u8]) -> io::Result<()> {
        let (file, slots) = self.slots();
        let offset = file.len.fetch_add(bytes.len() as u64, SeqCst);
        self.answers.write_all_at(bytes, offset)?;
        slots[task].offset.store(offset, SeqCst);
        slots[task].len.store(bytes.len() as u64, SeqCst);
        Ok(())
    }

    /// Zero until the task has been answered.
    pub fn answer_len(&self, task: usize) -> usize {
        self.slots().1[task].len.load(SeqCst) as usize
    }

    /// Reads the start of an answer.
    pub fn read(&self, task: usize, bytes: &mut [u8]) -> io::Result<()> {
        self.answers.read_exact_at(bytes, self.slots().1[task].offset.load(SeqCst))
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that was made, and nothing borrows it.
        unsafe { libc::munmap(self.slots.cast_mut().cast(), self.slots.len() * size_of::<Slot>()) };
    }
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name ends in NUL, and the descriptor is new.
    match unsafe { libc::syscall(libc::SYS_memfd_create, c"gpurs".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()),
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
    }
}
