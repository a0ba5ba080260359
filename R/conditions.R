# The call by which the user entered the package.
user_call <- function() {
  frames <- seq_len(sys.nframe())
  ours <- vapply(frames, function(i) identical(environment(sys.function(i)), topenv()), NA)
  parents <- sys.parents()
  frame <- max(frames[ours])
  while (parents[frame] > 0L && ours[parents[frame]]) {
    frame <- parents[frame]
  }
  sys.call(frame)
}

# Raises a `gpurs_error` whose message is the parts pasted together.
abort <- function(kind, ..., fields = list()) {
  condition <- c(list(message = paste0(...), call = user_call()), fields)
  class(condition) <- c(paste0("gpurs_error_", kind), "gpurs_error", "error", "condition")
  stop(condition)
}

abort_input <- function(...) abort("input", ...)

warn <- function(..., class = NULL) {
  warning(warningCondition(paste0(...), class = class, call = user_call()))
}

# Gives a warning that base R also gives, in the user's language, so that handlers match it.
warn_as_stats <- function(text) warning(gettext(text, domain = "R-stats"), call. = FALSE)

# Lets each distinct warning through once, however many chunks give it.
warning_once <- function(expr) {
  seen <- character()
  withCallingHandlers(expr, warning = function(warning) {
    if (conditionMessage(warning) %in% seen) {
      tryInvokeRestart("muffleWarning")
    }
    seen <<- c(seen, conditionMessage(warning))
  })
}

warn_fallback <- function(message) warn(message, class = "gpurs_warning_device")

# The value of a native call, or the condition that it reports. `labels` names the rows or columns
# that a failure may refer to.
checked <- function(result, labels = NULL) {
  if (!is.object(result)) {
    return(result)
  }
  if (inherits(result, "gpurs_notice")) {
    warn_fallback(result$message)
    return(result$value)
  }
  if (result$kind == "interrupt") {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  message <- result$message
  if (length(result$places)) {
    names <- result$places
    if (!is.null(labels)) {
      names <- paste0(names, " (", dQuote(labels[names], FALSE), ")")
    }
    slots <- gregexpr("[{][0-9][}]", message)
    regmatches(message, slots) <- list(names)
  }
  abort(result$kind, message, fields = list(places = result$places))
}

# For work that takes several native calls, and so cannot fall back within one of them.
again_on_cpu_if_needed <- function(work) {
  retry <- function(error) {
    if (checked(native_settings())$device != "auto" || !native_last_run()$on_gpu) {
      stop(error)
    }
    old <- options(gpurs.device = "cpu")
    on.exit(options(old))
    if (inherits(error, "gpurs_error_device")) {
      warn_fallback(paste0(conditionMessage(error), ". The CPU was used instead"))
    }
    result <- work()
    native_restore_run(native_save_run(), conditionMessage(error))
    result
  }
  tryCatch(work(), gpurs_error_memory = retry, gpurs_error_device = retry)
}
