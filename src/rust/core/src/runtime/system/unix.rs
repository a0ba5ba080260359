//! What Linux and macOS have in common.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The address of a function that a loaded library has, or null.
pub fn address(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in NUL.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// The path with these bytes, which need not be UTF-8.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Has `handler` called before each fork, on the thread that forks.
pub fn before_forks(handler: extern "C" fn()) {
    // SAFETY: the C library forgets the handler if this library is unloaded.
    unsafe { libc::pthread_atfork(Some(handler), None, None) };
}

/// Starts a thread that takes no Ctrl-C, nor do those that it starts. R's handler may jump to a
/// frame of R's own thread.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    // SAFETY: the calls write only the two sets, and the caller's mask is put back.
    unsafe {
        let (mut interrupt, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut interrupt);
        libc::sigaddset(&mut interrupt, libc::SIGINT);
        libc::pthread_sigmask(libc::SIG_BLOCK, &interrupt, &mut before);
        let spawned = std::thread::Builder::new().spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

/// Has a profiler sample by the clock on the wall. R's own timer counts the time of every thread,
/// and none in which all wait.
///
/// Sends `SIGPROF` to the thread that made it, in place of the process's timer, until it is
/// dropped.
pub struct Ticker(Option<(Sender<()>, JoinHandle<()>)>, u32);

impl Ticker {
    pub fn start(interval: Duration) -> std::io::Result<Self> {
        // SAFETY: the call takes nothing.
        let (target, (sender, stop)) = (unsafe { libc::pthread_self() } as usize, channel());
        let thread = spawn(move || {
            let mut next = Instant::now() + interval;
            let wait =
                |until: Instant| stop.recv_timeout(until.saturating_duration_since(Instant::now()));
            while wait(next) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the target waits for this thread before it ends.
                unsafe { libc::pthread_kill(target as libc::pthread_t, libc::SIGPROF) };
                next = (next + interval).max(Instant::now());
            }
        })?;
        // SAFETY: a timer of zeros is one that is off.
        unsafe { libc::setitimer(libc::ITIMER_PROF, &std::mem::zeroed(), std::ptr::null_mut()) };
        Ok(Self(Some((sender, thread)), std::process::id()))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        match self.0.take() {
            Some((sender, thread)) if self.1 == std::process::id() => {
                drop(sender);
                thread.join().ok();
            }
            // A forked child has not inherited the thread.
            inherited => std::mem::forget(inherited),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_thread_takes_no_interrupt_and_its_parent_still_does() {
        // SAFETY: the calls write only `mask`.
        let is_blocked = || unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            libc::sigismember(&mask, libc::SIGINT) == 1
        };
        let before = is_blocked();
        spawn(move || assert!(is_blocked())).unwrap().join().unwrap();
        assert_eq!(is_blocked(), before);
    }
}
