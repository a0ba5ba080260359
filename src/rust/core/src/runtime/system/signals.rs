//! Threads and signals.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Starts a thread that takes no Ctrl-C, nor do those that it starts. R's handler may jump to a
/// frame of R's own thread.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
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
