//! How a confined fork tells its parent why it has ended.

use gpurs_array::named;

named! {
    /// Its place in this list is the process's code.
    pub enum Obstacle {
        None = "none",
        Failure = "failure",
        System = "system",
        Library = "library",
        Connection = "connection",
        Pointer = "pointer",
        Card = "card",
        Memory = "memory",
        Change = "change",
        Condition = "condition",
        Draws = "draws",
        Threads = "threads",
    }
}

/// Ends a fork at once, without the exit handlers of the process that it copies.
pub fn give_up(obstacle: Obstacle) -> ! {
    // SAFETY: the call takes a number.
    unsafe { libc::_exit(obstacle as i32) }
}
