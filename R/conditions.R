# The call by which the user entered the package: the innermost call of an entry point, unless the
# package's own code made that on behalf of another.
user_call <- function() {
  parents <- sys.parents()
  functions <- lapply(seq_along(parents), sys.function)
  homes <- lapply(functions, environment)
  entries <- which(vapply(functions, is_entry_point, NA))
  if (!length(entries)) {
    return(NULL)
  }
  is_ours <- function(frame) {
    frame > 0L && !is.null(homes[[frame]]) && identical(topenv(homes[[frame]]), topenv())
  }
  while (length(entries) > 1L && is_ours(parents[max(entries)])) {
    entries <- entries[-length(entries)]
  }
  sys.call(max(entries))
}

# The body of a function that users call. Its errors blame that call, and memory that R cannot
# allocate within it gives `gpurs_error_memory`.
entry_point <- function(body) withCallingHandlers(body, error = memory_handler())

is_entry_point <- function(f) {
  code <- body(f)
  code <- if (is.call(code) && identical(code[[1]], quote(`{`))) code[[length(code)]] else code
  is.call(code) && identical(code[[1]], quote(entry_point))
}

# Raises a `gpurs_error` whose message is the parts pasted together. `fields` has the facts that the
# message tells of, for programs.
abort <- function(kind, ..., fields = list()) {
  condition <- c(list(message = paste0(...), call = user_call()), fields)
  class(condition) <- c(paste0("gpurs_error_", kind), "gpurs_error", "error", "condition")
  stop(condition)
}

abort_input <- function(...) abort("input", ...)

# For an argument that is wrong by itself.
abort_argument <- function(name, ..., fields = list()) {
  abort_input("`", name, "` ", ..., fields = c(list(argument = name), fields))
}

abort_shape <- function(name, x, ...) abort_argument(name, ..., ", but is ", describe_shape(x))

abort_no_rows <- function(...) abort_input("there are no complete rows to fit", ...)

# `operands` is a named list of the two.
abort_nonconforming <- function(operands) {
  sizes <- vapply(operands, describe_shape, "")
  described <- paste0("`", names(operands), "` is ", sizes, collapse = " and ")
  shapes <- lapply(operands, function(x) dim(x) %or% length(x))
  abort_input(described, ", which do not conform", fields = list(shapes = shapes))
}

warn <- function(..., class = NULL) {
  warning(warningCondition(paste0(...), class = class, call = user_call()))
}

# For arguments that cannot be honoured. chkDots() does the same for those that are not known.
warn_disregarded <- function(names, reason) {
  if (length(names)) warn(quote_names(names), " will be disregarded: ", reason)
}

# The same for those of the names `given` that neither are nor begin one that is `known`.
warn_unknown <- function(given, known, reason) {
  given <- setdiff(given, "")
  warn_disregarded(given[is.na(pmatch(given, setdiff(known, "...")))], reason)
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

# The `value` of `expr`, and the distinct messages of the `warnings` that it would have given.
keeping_warnings <- function(expr) {
  seen <- character()
  value <- withCallingHandlers(expr, warning = function(warning) {
    if (!inherits(warning, "gpurs_warning_device")) {
      seen <<- union(seen, conditionMessage(warning))
      tryInvokeRestart("muffleWarning")
    }
  })
  list(value = value, warnings = seen)
}

warn_fallback <- function(message) warn(message, class = "gpurs_warning_device")

# The numbers of some rows or columns, with their names if there are any.
describe_place <- function(places, labels) {
  if (is.null(labels)) places else paste0(places, " (", dQuote(labels[places], FALSE), ")")
}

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
  if (result$kind == "jump") {
    native_resume_jump()
  }
  if (result$kind == "restart") {
    lapply(Filter(nzchar, result$message), warn_fallback)
    invokeRestart("gpurs_restart")
  }
  message <- result$message
  if (length(result$places)) {
    slots <- gregexpr("[{][0-9][}]", message)
    regmatches(message, slots) <- list(describe_place(result$places, labels))
  }
  abort(result$kind, message, fields = c(list(places = result$places), result$facts))
}

# Leaves the work that is being attempted to R.
decline <- function(reason) {
  signalCondition(structure(list(message = reason), class = c("gpurs_declined", "condition")))
}

record_handover <- function(package, reason) {
  native_record_handover(paste(package, "did the work, as", reason))
}

# A way to attempt work in a package's place: it gives the value of `work`, or NULL once that has
# declined. useGpu() has another, which also gives up on errors and on few `operations`.
handing_over_to <- function(package) {
  function(work, operations) {
    tryCatch(work, gpurs_declined = function(declined) {
      record_handover(package, conditionMessage(declined))
      NULL
    })
  }
}

# Says where bad input was met, unless it `is_of_all_rows`.
at_place <- function(place, expr) {
  withCallingHandlers(expr, gpurs_error_input = function(error) {
    if (!isTRUE(error$is_of_all_rows)) {
      error[c("message", "place")] <- list(paste0(sprintf("in %s: ", place), error$message), place)
      stop(error)
    }
  })
}

need_package <- function(package, purpose) {
  if (isNamespaceLoaded(package)) {
    return(invisible())
  }
  unless_failing(loadNamespace(package), function(error) {
    problem <- if (nzchar(system.file(package = package))) {
      paste(", which is installed but does not load:", conditionMessage(error))
    } else {
      sprintf(". Run install.packages(\"%s\")", package)
    }
    abort_input(purpose, " needs the ", package, " package", problem)
  })
}
