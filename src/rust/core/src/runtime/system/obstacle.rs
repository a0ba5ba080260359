//! How a confined fork tells its parent why it has ended.

use super::forks::end_this_fork;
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

pub fn give_up(obstacle: Obstacle) -> ! {
    end_this_fork(obstacle as i32)
}
