# Records the replaced calls, for gpuProfile() and for comparing with base R.

clock <- function() as.double(Sys.time())

# `rows` has an environment for each call, and `open` those that are still running. The seconds
# spent `comparing` count for no call.
new_call_record <- function(compare) {
  list2env(list(
    compare = compare,
    comparing = 0,
    began = clock(),
    count = 0L,
    rows = new.env(),
    open = list()
  ))
}

# Begins the record of the call in `frame`, and returns it. `reason` is given for a call that is
# left to R. Within another replaced call, such a one is just a part of that.
watch_call <- function(name, frame, reason) {
  watch <- reach$watch
  if (is.null(watch) || reach$is_suspended || (length(watch$open) && !is.null(reason))) {
    return(NULL)
  }
  rule <- rules[[name]]
  f <- call_from(frame, sys.function)
  first <- names(formals(f))[[1L]]
  has_first <- !first %in% c("formula", "...") && !call_from(frame, missing, as.name(first))
  row <- list2env(list(name = frame$.Generic %or% name, reason = reason, inner = 0))
  row$size <- if (has_first) describe_size(frame[[first]])
  is_within_compared <- any(vapply(watch$open, function(outer) !is.null(outer$again), NA))
  if (watch$compare && is.null(reason) && !is.null(rule$compared) && !is_within_compared) {
    row$again <- repetition(frame, f, rule)
  }
  row$depth <- length(watch$open)
  watch$open <- c(watch$open, row)
  watch$count <- watch$count + 1L
  watch$rows[[as.character(watch$count)]] <- row
  finish <- function() finish_call(watch, row, returnValue(frame), frame)
  call_from(frame, on.exit, as.call(list(finish)), TRUE)
  # The function's own clean-up must not displace ours.
  add_locals(frame, list(on.exit = \(expr, ...) call_from(frame, on.exit, substitute(expr), TRUE)))
  row$comparing <- watch$comparing
  list2env(list(spent = native_seconds_spent(), taken = reach$taken, start = clock()), row)
}

# `value` is the frame itself if the call did not return.
finish_call <- function(watch, row, value, frame) {
  row$total <- clock() - row$start - (watch$comparing - row$comparing)
  watch$open <- watch$open[seq_len(row$depth)]
  spent <- native_seconds_spent() - row$spent
  is_taken <- is.null(row$reason) && reach$taken > row$taken
  row$device <- if (!is_taken) {
    "R"
  } else if (spent[2L] > spent[1L]) {
    "gpu"
  } else {
    "cpu"
  }
  row$reason <- row$reason %or% reason_for(row$device, value, any(spent > 0))
  row$size <- row$size %or% describe_size(value)
  if (!is.null(row$again) && is_taken && !identical(value, frame) && !is_deferred(value)) {
    began <- clock()
    list2env(row$again(value), row)
    watch$comparing <- watch$comparing + clock() - began
  }
  if (!is.null(row$again)) {
    row$again <- reach$frames <- NULL
  }
  for (outer in utils::tail(watch$open, 1L)) {
    outer$inner <- outer$inner + row$total
  }
}

# Why a call that has just given `value` ran where it did.
reason_for <- function(device, value, has_run) {
  if (device == "R") {
    small_reason
  } else if (is_deferred(value)) {
    "its work is part of a later call"
  } else if (!has_run) {
    "it needs no device"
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
watched_calls <- function(watch) {
  rows <- mget(as.character(seq_len(watch$count)), watch$rows)
  rows <- Filter(function(row) !is.null(row$total), rows)
  column <- function(name, absent) {
    vapply(rows, function(row) row[[name]] %or% absent, absent, USE.NAMES = FALSE)
  }
  total <- column("total", 0)
  calls <- data.frame(
    call = column("name", ""),
    depth = column("depth", 0L),
    size = column("size", NA_character_),
    device = column("device", ""),
    reason = column("reason", ""),
    seconds = pmax(0, total - column("inner", 0)),
    start = column("start", 0) - watch$began,
    total = total
  )
  if (watch$compare) {
    calls$base <- column("base", NA_real_)
    calls$difference <- column("difference", NA_real_)
  }
  calls
}

# The lines of a table, from a list of columns. Doubles are seconds.
table_lines <- function(columns) {
  cells <- Map(names(columns), columns, f = function(name, x) {
    text <- ifelse(is.na(x), "", if (is.double(x)) sprintf("%.3f", x) else x)
    format(c(name, text), justify = if (is.character(x)) "left" else "right")
  })
  trimws(do.call(paste, c(unname(cells), sep = "  ")), "right")
}
