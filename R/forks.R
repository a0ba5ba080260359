# Forked copies of this process, for work that needs R's one thread.

# The `home` is the process that loaded gpurs. A fork that reads has a `report` file for its
# progress.
process <- new.env(parent = emptyenv())

has_forks <- function() .Platform$OS.type == "unix" && file.exists("/proc/self/stat")

# The user's `settings`, or NULL if this process is not to fork.
fork_settings <- function() {
  settings <- checked(native_settings())
  is_able <- identical(Sys.getpid(), process$home) && has_forks()
  if (check_flag(getOption("gpurs.fork", TRUE), "gpurs.fork") && is_able) settings
}

# Evaluates `expr` in a new fork, and gives its process. None if the system refuses.
start_fork <- function(expr) {
  fork <- native_fork()
  if (fork == 0L) {
    on.exit(native_give_up("failure"))
    expr
    native_give_up("none")
  }
  fork[fork > 0L]
}

# The words of a file, but for a process's name in brackets. None if the file is gone.
read_words <- function(file) {
  # Ctrl-C at the wrong moment would leave the connection open.
  lines <- suspendInterrupts(suppressWarnings(tryCatch(readLines(file), error = \(error) NULL)))
  unlist(strsplit(sub("[(].*[)] ", "", lines, useBytes = TRUE), " ", fixed = TRUE))
}

# A fork's process, its state, and its ticks in user and kernel code. NULL if it is gone.
fork_status <- function(fork) read_words(sprintf("/proc/%d/stat", fork))[c(1, 2, 13, 14)]

has_ended <- function(fork) c(fork_status(fork)[2], "Z")[1] == "Z"

# A function that says whether one of some forks has slept for so many `seconds`, as it may in a
# library whose threads it has not inherited.
hang_monitor <- function(seconds) {
  checked_at <- Sys.time()
  before <- NULL
  function(forks) {
    if (seconds_since(checked_at) < seconds) {
      return(FALSE)
    }
    now <- lapply(forks, fork_status)
    hangs <- any(vapply(intersect(now, before), function(one) "S" %in% one, NA))
    before <<- now
    checked_at <<- Sys.time()
    hangs
  }
}
