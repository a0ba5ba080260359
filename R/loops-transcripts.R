# What a fork's iterations print and warn of, which its parent repeats in their turn.

# Diverts this process's output for good. The `events` are warnings, and text named by its stream.
new_transcript <- function() {
  connections <- list(output = rawConnection(raw(), "w"), message = rawConnection(raw(), "w"))
  for (stream in names(connections)) {
    sink(connections[[stream]], type = stream)
  }
  # The parent's warnings that wait to be shown would otherwise be shown by any try() that fails.
  try(stop("shown to nobody"))
  transcript <- list2env(list(streams = connections, events = list()))
  take_transcript(transcript)
  transcript
}

note_output <- function(transcript) {
  output <- rawConnectionValue(transcript$streams$output)
  message <- rawConnectionValue(transcript$streams$message)
  if (length(output) && length(message)) {
    # Their order is not known.
    native_give_up("connection")
  }
  if (length(output) || length(message)) {
    stream <- if (length(output)) "output" else "message"
    note_event(transcript, `names<-`(rawToChar(c(output, message)), stream))
    seek(transcript$streams[[stream]], 0)
    truncate(transcript$streams[[stream]])
  }
}

note_event <- function(transcript, event) {
  transcript$events[[length(transcript$events) + 1L]] <- event
}

# A handler for the conditions that leave an iteration. One of a `handled` class ends the fork.
condition_noter <- function(transcript, handled) {
  level <- getOption("warn")
  function(condition) {
    if (inherits(condition, handled)) {
      native_give_up(if (inherits(condition, "error")) "failure" else "condition")
    }
    restart <- computeRestarts()[[1L]]
    if (restart[[1L]] == "muffleWarning" && getOption("warn") >= 0) {
      if (getOption("warn") != level || level >= 2) {
        native_give_up("condition")
      }
      note_output(transcript)
      note_event(transcript, condition)
      invokeRestart(restart)
    }
  }
}

take_transcript <- function(transcript) {
  note_output(transcript)
  events <- transcript$events
  transcript$events <- list()
  events
}

replay_transcript <- function(events) {
  for (event in events) {
    if (is.object(event)) {
      warning(event)
    } else {
      cat(event, file = if (names(event) == "output") stdout() else stderr())
    }
  }
}
