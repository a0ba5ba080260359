# Records the replaced calls, for gpuProfile() and for comparing with base R.

clock <- function() as.double(Sys.time())

# `entries` has an environment for each call, and `open` those that are still running. The seconds
# spent `comparing` count for no call. `blas` has batches of counts, and `errors` those of gpurs.
# `brief` counts each function's brief calls since the last of the `statements` began. `rounds`
# tells how forks have fared with loops.
new_call_record <- function(compare) {
  list2env(list(
    compare = compare,
    comparing = 0,
    began = clock(),
    count = 0L,
    entries = new.env(),
    open = list(),
    blas = list(),
    statements = list(),
    rounds = list(),
    brief = new.env(),
    skipped = character(),
    errors = character()
  ))
}

# Notes that a statement begins, which has the number `line` in its file or its block.
mark_statement <- function(code, line) {
  record <- acceleration$record
  if (is.null(record)) {
    return()
  }
  collect_blas_counts()
  mark <- list(code = code, line = as.integer(line), start = clock(), batches = length(record$blas))
  record$statements[[length(record$statements) + 1L]] <- mark
  for (name in Filter(function(name) is_skipped(record, name), names(record$brief))) {
    set_code_of(name, "eager")
  }
  record$brief <- new.env()
}

# A loop of brief calls would take far longer if each were recorded.
is_skipped <- function(record, name) isTRUE(record$brief[[name]] >= 20L) && !is_forced()

note_duration <- function(record, name, seconds) {
  if (!is.null(record) && seconds < 0.02) {
    record$brief[[name]] <- 1L + (record$brief[[name]] %or% 0L)
    if (is_skipped(record, name)) {
      record$skipped <- union(record$skipped, name)
      set_code_of(name, "usual")
    }
  }
}

# Begins the record of the call in `frame`, and returns it. `reason` is given for a call that is
# left to R. Within another replaced call, such a one is just a part of that.
record_call <- function(name, frame, reason) {
  record <- acceleration$record
  if (is.null(record) || acceleration$is_suspended || (length(record$open) && !is.null(reason))) {
    return(NULL)
  }
  row <- replacements[[name]]
  f <- call_from(frame, sys.function)
  first <- names(formals(f))[[1L]]
  has_first <- !first %in% c("formula", "...") && !call_from(frame, missing, as.name(first))
  entry <- list2env(list(name = frame$.Generic %or% name, own = name, reason = reason, inner = 0))
  entry$size <- if (has_first) describe_size(frame[[first]])
  is_within_compared <- any(vapply(record$open, function(outer) !is.null(outer$again), NA))
  if (record$compare && is.null(reason) && !is.null(row$compared) && !is_within_compared) {
    entry$again <- repetition(frame, f, row)
  }
  entry$package <- calling_package(call_from(frame, parent.frame))
  entry$depth <- length(record$open)
  record$open <- c(record$open, entry)
  record$count <- record$count + 1L
  record$entries[[as.character(record$count)]] <- entry
  on_exit_of(frame, function() finish_call(record, entry, returnValue(frame), frame))
  entry$locals <- keeping_exits(frame)
  entry$comparing <- record$comparing
  list2env(list(spent = native_seconds_spent(), taken = acceleration$taken, start = clock()), entry)
}

# `value` is the frame itself if the call did not return.
finish_call <- function(record, entry, value, frame) {
  entry$total <- clock() - entry$start - (record$comparing - entry$comparing)
  record$open <- record$open[seq_len(entry$depth)]
  note_duration(record, entry$own, entry$total)
  spent <- native_seconds_spent() - entry$spent
  is_taken <- is.null(entry$reason) && acceleration$taken > entry$taken
  entry$device <- if (!is_taken) {
    "R"
  } else if (spent[2L] > spent[1L]) {
    "gpu"
  } else {
    "cpu"
  }
  handover <- if (!is_taken) entry$handover
  entry$reason <- entry$reason %or% handover %or% reason_for(entry$device, value, any(spent > 0))
  entry$size <- entry$size %or% describe_size(value)
  if (!is.null(entry$again) && is_taken && !identical(value, frame) && !is_deferred(value)) {
    began <- clock()
    list2env(entry$again(value), entry)
    record$comparing <- record$comparing + clock() - began
  }
  if (!is.null(entry$again)) {
    entry$again <- acceleration$frames <- NULL
  }
  for (outer in utils::tail(record$open, 1L)) {
    outer$inner <- outer$inner + entry$total
  }
}

host_reason <- "it needs no device"

# Why a call that has just given `value` ran where it did.
reason_for <- function(device, value, has_run) {
  if (device == "R") {
    small_reason
  } else if (is_deferred(value)) {
    "its work is part of a later call"
  } else if (!has_run) {
    host_reason
  } else if (gpuLastRun()$device == device && native_last_run()$operation != "") {
    gpuLastRun()$reason
  } else {
    "most of its work ran there"
  }
}

# The rows and columns of a matrix or a fit, or NULL.
describe_size <- function(x) {
  shape <- if (inherits(x, "lm")) {
    c(NROW(x$residuals), NROW(x$coefficients))
  } else if (inherits(x, "dist")) {
    rep(attr(x, "Size"), 2L)
  } else if (inherits(x, "qr")) {
    dim(x$qr)
  } else if (inherits(x, "formula") || is.environment(x)) {
    NULL
  } else {
    dim(x) %or% if (is.atomic(x)) length(x)
  }
  if (length(shape)) paste(sprintf("%.0f", shape), collapse = " x ")
}

# The finished calls, in the order in which they began.
recorded_calls <- function(record) {
  entries <- mget(as.character(seq_len(record$count)), record$entries)
  entries <- Filter(function(entry) !is.null(entry$total), entries)
  column <- function(name, absent) {
    vapply(entries, function(entry) entry[[name]] %or% absent, absent, USE.NAMES = FALSE)
  }
  total <- column("total", 0)
  calls <- data.frame(
    call = column("name", ""),
    package = column("package", NA_character_),
    depth = column("depth", 0L),
    size = column("size", NA_character_),
    device = column("device", ""),
    reason = column("reason", ""),
    seconds = pmax(0, total - column("inner", 0)),
    start = column("start", 0) - record$began,
    total = total
  )
  if (record$compare) {
    calls$base <- column("base", NA_real_)
    calls$difference <- column("difference", NA_real_)
  }
  calls
}

# Moves the counts of the routines to the record that they were made for.
collect_blas_counts <- function() {
  if (!is.null(record <- acceleration$record)) {
    record$blas <- c(record$blas, list(list2DF(native_take_blas_counts())))
  }
}

# The calls of each routine by each package, with the longest first.
recorded_routines <- function(record) {
  counts <- do.call(rbind, record$blas)
  key <- paste(counts$routine, counts$package, counts$device, counts$reason)
  key <- factor(key, unique(key))
  found <- counts[!duplicated(key), ]
  totals <- list(times = sum, seconds = sum, base = sum, difference = max)
  for (name in names(totals)) {
    found[[name]] <- vapply(split(counts[[name]], key), totals[[name]], 0, USE.NAMES = FALSE)
  }
  is_kept <- record$compare | !names(found) %in% c("base", "difference")
  `rownames<-`(found[order(-found$seconds), is_kept], NULL)
}

# The lines of a table, from a list of columns. Doubles are seconds.
table_lines <- function(columns) {
  cells <- Map(names(columns), columns, f = function(name, x) {
    text <- ifelse(is.na(x), "", if (is.double(x)) sprintf("%.3f", x) else x)
    format(c(name, text), justify = if (is.character(x)) "left" else "right")
  })
  trimws(do.call(paste, c(unname(cells), sep = "  ")), "right")
}
