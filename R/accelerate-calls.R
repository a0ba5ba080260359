# What happens when a stub hands over its call: it is left to R, is given variables of ours, or is
# taken over.

# Says how the stub is to go on: with the "original" code, with its "source", or with our "result".
handle_call <- function(name, is_large) {
  if (acceleration$is_working) {
    return("original")
  }
  frame <- parent.frame()
  row <- replacements[[name]]
  began <- if (is_large) clock()
  locals <- if (!is_large && acceleration$state == "usual") {
    row$quick(frame)
  } else {
    locals_for(name, frame, is_large)
  }
  if (is_large && !is.null(locals$.result) && (clock() - began > 5e-3 || takes_small_arrays())) {
    hand_package_function(calling_frame(frame))
  }
  if (is.null(locals)) {
    return("original")
  }
  if (is.null(locals$.result)) {
    add_locals(frame, locals)
    return("source")
  }
  frame$.result <- locals$.result
  "result"
}

# The locals for a call that is large, or for any while calls are recorded or the card is forced.
locals_for <- function(name, frame, is_large) {
  row <- replacements[[name]]
  is_recorded <- row$role != "step" && acceleration$state == "eager"
  taking <- if (is_recorded) {
    recorded_taking(name, frame, is_large)
  } else if (is_large || is_forced()) {
    list()
  }
  if (is.null(taking)) {
    return(if (!is.null(row$quick)) row$quick(frame))
  }
  locals <- c(if (!is.null(row$prepare)) row$prepare(frame), taking$entry$locals)
  if (is.null(row$ours)) locals else take_over(row, frame, taking$entry) %or% locals
}

# Records a call if that is worth while. Gives a list of its `entry`, or NULL if it is left as a
# small one.
recorded_taking <- function(name, frame, is_large) {
  record <- acceleration$record
  if (is_skipped(record, name)) {
    return(if (is_large) list())
  }
  is_slight <- !is_large && !acceleration$takes_all
  # No small call within a package goes to the card, or is worth a record.
  is_within <- is_slight && !is.na(calling_package(call_from(frame, parent.frame)))
  is_left <- is_slight && replacements[[name]]$role == "call" && native_leave_to_r()
  entry <- if (!is_within) record_call(name, frame, if (is_left) small_reason)
  if (is.null(entry)) {
    note_duration(record, name, 0)
  }
  if (!is_within && !is_left) list(entry = entry)
}

# The package whose code runs in `frame` or has called it, passing over R's own. NA for the user's.
calling_package <- function(frame) package_of(calling_frame(frame))

package_of <- function(frame) {
  home <- topenv(frame, NULL)
  name <- if (isNamespace(home)) environmentName(home) else NA_character_
  # The tests run in a copy of our namespace.
  if (identical(home, topenv())) "base" else replace(name, name %in% "gpurs", NA)
}

calling_frame <- function(frame) {
  passed <- c("base", "stats", "splines", "methods", "parallel", "utils")
  frames <- NULL
  while (package_of(frame) %in% passed) {
    # eval() lists an environment again, so the first of its places counts.
    frames <- frames %or% sys.frames()
    n <- Position(function(other) identical(other, frame), frames, nomatch = 0L)
    parent <- if (n) sys.parents()[n] else 0L
    frame <- if (parent < n) sys.frame(parent) else globalenv()
  }
  frame
}

# The same for R's own call of the BLAS, as the native code asks for it.
blas_caller <- function() calling_package(sys.frame(max(0L, sys.nframe() - 1L)))

# Whether gpurs is to take calls of any size.
is_forced <- function() acceleration$takes_all || !native_leave_to_r()

# The same for arithmetic and the functions of arrays, which have R's bits and need no record.
takes_small_arrays <- function() acceleration$takes_all && is.null(acceleration$record)

# Whether so many operations are left to R.
is_small <- function(work) work < 1e6 && !is_forced()

small_reason <- "the call is small"
class_reason <- "gpurs has nothing for its class"
arguments_reason <- "gpurs does not take all of its arguments"

# The locals by which a function's own clean-up does not displace ours, if it has any.
keeping_exits <- function(frame) {
  ours <- call_from(frame, sys.on.exit)
  set <- function(expr = NULL, add = FALSE, ...) {
    if (!add) {
      call_from(frame, on.exit, ours)
    }
    call_from(frame, on.exit, substitute(expr), TRUE)
  }
  if (mentions(body(call_from(frame, sys.function)), "on.exit")) list(on.exit = set)
}

# The names of the arguments that the call in `frame` was given, other than in its dots.
supplied_names <- function(frame, f) {
  names <- forcing_order(f)
  names[!vapply(names, function(name) call_from(frame, missing, as.name(name)), NA)]
}

# Whether the call in `frame` is written as the first argument of a call of `f`, which alone will
# see its value. One that was passed on in dots may be seen again.
is_argument_of <- function(frame, f) {
  outer <- call_from(frame, sys.nframe) - 1L
  if (outer < 1L || !identical(sys.function(outer), f)) {
    return(FALSE)
  }
  is_own <- function(code) identical(as.list(code), as.list(call_from(frame, sys.call)))
  first <- call_from(sys.frame(outer), substitute, as.name(names(formals(f))[[1L]]))
  is_own(first) && any(vapply(Filter(is.call, as.list(sys.call(outer))), is_own, NA))
}

# Runs the row's own function on the arguments in `frame`. Gives the locals that hold its result, or
# NULL. `entry` is the record of the call, if there is one.
take_over <- function(row, frame, entry) {
  f <- call_from(frame, sys.function)
  names <- supplied_names(frame, f)
  # An error in an argument is the user's, so each is evaluated before the attempt.
  is_odd <- vapply(names, is_odd_argument, NA, frame, row$classes)
  taken <- names(formals(row$ours))
  has_dots <- "..." %in% names(formals(f)) && call_from(frame, ...length) > 0L
  arguments <- lapply(`names<-`(names, names), as.name)
  arguments$frame <- if ("frame" %in% taken) frame
  arguments$dots <- if ("dots" %in% taken) quote(list(...))
  result <- NULL
  outcome <- attempt(frame, {
    if ((has_dots && !"dots" %in% taken) || !("..." %in% taken || all(names %in% taken))) {
      decline(arguments_reason)
    }
    if (any(is_odd)) {
      decline(class_reason)
    }
    result <- unreplaced(do.call(row$ours, arguments, envir = frame), !row$makes_frames)
    NULL
  })
  if (is.null(outcome$reason)) {
    return(list(.result = function() {
      # Nothing here may keep the result, or R would copy it at the user's first change. For work as
      # quick as a copy, that goes for the arguments too.
      value <- result
      result <<- NULL
      for (name in if (!row$has_device) names) {
        frame[[name]] <- NULL
      }
      value
    }))
  }
  entry$reason <- outcome$reason
  for (name in names) {
    if (is_deferred(frame[[name]])) {
      frame[[name]] <- as.matrix(frame[[name]])
    }
  }
  NULL
}

is_odd_argument <- function(name, frame, classes) {
  value <- frame[[name]]
  is.complex(value) ||
    length(attr(value, "dimnames")) == 1L ||
    (is.object(value) && !all(class(value) %in% classes))
}

# Evaluates `expr` with R's own functions, or if not `is_working` with their replacements again.
unreplaced <- function(expr, is_working = TRUE) {
  before <- acceleration$is_working
  on.exit(acceleration$is_working <- before)
  acceleration$is_working <- is_working
  expr
}

# The `value` of `expr`, which is work in R's place, or else the `reason` why R must do it. Only a
# lack of memory, time or the chosen device is an error. Warnings wait until the work has succeeded,
# since R would give them again, and then blame the call in `frame`.
attempt <- function(frame, expr, is_work = TRUE) {
  if (acceleration$is_suspended) {
    return(list(reason = "R is being compared"))
  }
  warnings <- list()
  keep <- function(warning) {
    warnings[[length(warnings) + 1L]] <<- warning
    tryInvokeRestart("muffleWarning")
  }
  refused <- function(condition) {
    if (inherits(condition, "error")) {
      checked(native_settings())
    }
    if (inherits(condition, "gpurs_error_device")) {
      stop(condition)
    }
    if (!inherits(condition, c("gpurs_declined", "gpurs_error_input", "gpurs_error_singular"))) {
      on_exit_of(frame, judge_error, frame, conditionMessage(condition))
    }
    list(reason = conditionMessage(condition))
  }
  outcome <- tryCatch(
    unless_failing(list(value = unreplaced(withCallingHandlers(expr, warning = keep))), refused),
    gpurs_declined = refused
  )
  if (is.null(outcome$reason)) {
    acceleration$taken <- acceleration$taken + is_work
    for (condition in warnings) {
      if (identical(class(condition), c("warning", "condition"))) {
        condition <- simpleWarning(conditionMessage(condition), call_from(frame, sys.call))
      }
      warning(condition)
    }
  }
  outcome
}

# How another package's call in `frame` attempts work that would take it so many `operations`.
package_attempt <- function(frame) {
  function(work, operations) {
    if (is_small(operations)) {
      return(NULL)
    }
    # The package may need less memory than gpurs, as lme4 does for a dense block.
    outcome <- attempt(frame, {
      tryCatch(work, gpurs_error_memory = function(error) decline(conditionMessage(error)))
    })
    if (!is.null(outcome$reason)) {
      hand_back(package_of(frame), outcome$reason)
    }
    outcome$value
  }
}

# Tells gpuLastRun() and any profile that a `package` did the work of the running call.
hand_back <- function(package, reason) {
  record_handover(package, reason)
  for (entry in utils::tail(acceleration$record$open, 1L)) {
    entry$handover <- reason
  }
}

# An error that gpurs did not mean to raise is the input's if R's own code fails too, and else a
# bug.
judge_error <- function(frame, message) {
  if (!identical(returnValue(frame), frame)) {
    name <- deparse(call_from(frame, sys.call)[[1L]], nlines = 1L)
    report_bug(paste0("gpurs failed in ", name, "(), so R's own code was used: ", message))
  }
}
