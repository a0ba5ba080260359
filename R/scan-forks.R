# Reads large files in forked copies of this process, since parsing and the user's code each need
# R's one thread. Whatever a fork cannot do, this process does again from the start.

# Forks gain nothing on fewer `bytes` or `threads`. One that sleeps for so many `seconds` is taken
# to hang. Tests lower all three.
fork_limits <- list2env(list(bytes = 2^28, threads = 4, seconds = 20))

# How many forks should read a source.
count_forks <- function(source) {
  settings <- fork_settings()
  description <- describe_source(source)
  # The parser of text has threads of its own, so with nothing else to do forks take longer to gain.
  is_plain <- description$is_text && is.null(source$transform)
  is_large <- isTRUE(description$size > fork_limits$bytes * if (is_plain) 8 else 1)
  threads <- min(settings$threads %or% 0, description$threads)
  if (!is_large || threads < fork_limits$threads) {
    return(0)
  }
  # A card that is demanded and absent is an error at the first chunk, which forks would put off.
  if (settings$device == "gpu" && !gpuInfo()$available) {
    return(0)
  }
  # A collection in a fork copies all of R's small objects.
  each <- heap_bytes()$objects + 3e8
  min(threads, floor(settings$free / 2 / each), na.rm = TRUE)
}

is_fork <- function() !is.null(process$report)

# Ends the work of a fork that this process would do better, or alone can do.
leave_fork <- function() if (is_fork()) stop("this is for the main process")

# A pool as in scan-workers.R. Once it is told to `fall_back()`, it reads in this process.
forked_pool <- function(source, blueprint, count, stores) {
  dir.create(folder <- tempfile("gpurs"))
  narrow <- replace(source, "bytes", min(source$bytes, max(4 * source$bytes / count, 2^22), 2^24))
  narrow[c("is_partition", "is_forked", "folder")] <- list(TRUE, TRUE, folder)
  sources <- divide_source(narrow, count)
  local <- NULL
  reports <- file.path(folder, paste0("report", seq_along(sources)))
  results <- file.path(folder, paste0("result", seq_along(sources)))
  # An answer names the formula's environment, which would otherwise travel with all that it holds.
  name_shared <- function(x) if (identical(x, blueprint$env)) "env"
  work <- function(k, step, ...) {
    process$report <- reports[k]
    trial_limits$rows <- min(trial_limits$rows, 2^15)
    options(gpurs.device = "cpu", gpurs.threads = 1L, arrow.use_threads = FALSE)
    partition <- new_partition(sources[[k]], blueprint, file.path(folder, k))
    partition$hands_over <- TRUE
    answer <- tryCatch(step(partition, ...), error = identity)
    saveRDS(answer, results[k], compress = FALSE, refhook = name_shared)
  }
  ask <- function(step, ..., skipped = NULL) {
    if (!is.null(local)) {
      return(local$ask(step, ...))
    }
    forks <- integer()
    on.exit({
      end_progress()
      native_end_forks(unname(forks))
    })
    list(step, ...)
    unlink(results)
    running <- setdiff(seq_along(sources), skipped)
    for (k in running) {
      suspendInterrupts(forks[[as.character(k)]] <- start_fork(work(k, step, ...)))
    }
    # The rows that are stored will go to the card.
    if (stores) {
      checked(native_start())
    }
    answers <- vector("list", length(sources))
    waiting <- fork_monitor(reports)
    while (length(running)) {
      native_pause()
      for (k in running[vapply(forks[as.character(running)], has_ended, NA)]) {
        answer <- suppressWarnings(readRDS(results[k], function(name) blueprint$env))
        answers[[k]] <- if (inherits(answer, "error")) stop(answer) else answer
        running <- setdiff(running, k)
      }
      waiting(forks)
    }
    answers
  }
  close <- function() {
    on.exit(unlink(folder, recursive = TRUE))
    files <- dir(folder, full.names = TRUE, recursive = TRUE)
    if (is.null(local)) checked(native_remove(lapply(files, charToRaw))) else local$close()
  }
  fall_back <- function() {
    close()
    local <<- local_pool(source, blueprint)
  }
  list(ask = ask, close = close, fall_back = fall_back)
}

# A function of the forks. It shows their progress, and fails if one hangs.
fork_monitor <- function(reports) {
  began <- Sys.time()
  hangs <- hang_monitor(fork_limits$seconds)
  function(forks) {
    done <- do.call(rbind, c(list(0:1 * 0), lapply(reports, \(x) as.double(read_words(x)[1:2]))))
    show_rows(sum(done[, 1], na.rm = TRUE), began, sum(done[, 2], na.rm = TRUE) / length(reports))
    if (hangs(forks)) {
      stop("a fork hangs")
    }
  }
}
