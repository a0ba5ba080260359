# What happens when a copy offers its call: it is left to R, is given our methods or our own
# variables, or is taken over.

# What a copy calls first. Says whether gpurs has the result. `work` is about how many operations R
# would take, or is negative for a call that gpurs has no part in.
enter <- function(name, work, generic = NULL) {
  is_left <- work < 0 || is_small(work, is_recorded = TRUE)
  if (is_left && is.null(reach$watch)) {
    return(FALSE)
  }
  frame <- parent.frame()
  rule <- rules[[name]]
  if (!is.null(generic)) {
    method <- if (!is_left) dispatch_to_copies(generic, frame, sys.function(-1L))
    if (is.null(method) && !is.null(rule)) {
      watch_call(name, frame, if (is_left && work >= 0) small_reason else class_reason)
    }
    return(!is.null(method) && skips_dispatch(method, frame, sys.function(-1L)))
  }
  row <- watch_call(name, frame, if (is_left) small_reason)
  if (is_left) {
    return(FALSE)
  }
  if (!is.null(rule$locals)) {
    add_locals(frame, rule$locals(frame))
  }
  !is.null(rule$ours) && take_over(rule, frame, sys.function(-1L), row)
}

# Whether so many operations are left to R. gpuLastRun() tells of a call that `is_recorded`.
is_small <- function(work, is_recorded = FALSE) work < reach$least && native_leave_to_r(is_recorded)

small_reason <- "the call is small"
class_reason <- "gpurs has nothing for its class"

# Lets one running call see some variables of its own, in front of its enclosure.
add_locals <- function(frame, locals) {
  parent.env(frame) <- list2env(locals, parent = parent.env(frame))
}

# Evaluates a call as if the function that owns `frame` had made it.
call_from <- function(frame, f, ...) do.call(f, list(...), envir = frame)

# A registered method wins over any on the search path. But UseMethod() takes the table of methods
# from the generic's top environment, so one call can be given a table that holds our copies. Gives
# the name of the object's first method, if that is one.
dispatch_to_copies <- function(generic, frame, f) {
  first <- names(formals(f))[[1L]]
  object <- if (first != "..." && !call_from(frame, missing, as.name(first))) {
    frame[[first]]
  } else if (identical(names(formals(f))[2L], "...") && call_from(frame, ...length)) {
    call_from(frame, ...elt, 1L)
  } else {
    return(NULL)
  }
  names <- paste0(generic, ".", c(.class2(object), "default"))
  methods <- mget(names, parent.env(frame)$.__S3MethodsTable__., ifnotfound = list(NULL))
  methods <- methods[lengths(methods) > 0L]
  copies <- Map(replacement_of, methods, names(methods))
  has_copy <- lengths(copies) > 0L
  if (any(has_copy)) {
    methods[has_copy] <- copies[has_copy]
    add_locals(frame, list(.packageName = "gpurs", .__S3MethodsTable__. = list2env(methods)))
  }
  if (isTRUE(has_copy[1L])) names(methods)[[1L]]
}

# For a call by lapply() or its kin, UseMethod() would find base's method beside the caller before
# it looked in any table. So that call goes straight to the copy. Says whether it does.
skips_dispatch <- function(method, frame, f) {
  caller <- topenv(call_from(frame, parent.frame))
  if (!identical(caller, .BaseNamespaceEnv) || is.null(caller[[method]])) {
    return(FALSE)
  }
  names <- stats::setNames(nm = supplied_names(frame, f))
  dots <- if ("..." %in% names(formals(f))) quote(...)
  call <- as.call(c(as.name(method), lapply(names, as.name), dots))
  add_locals(frame, list(.gpurs_result = function() eval(call, frame)))
  TRUE
}

# The names of the arguments that the call in `frame` was given, other than in its dots.
supplied_names <- function(frame, f) {
  names <- setdiff(names(formals(f)), "...")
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

# Runs the rule's own function on the arguments in `frame`, and says whether it gave a result.
take_over <- function(rule, frame, f, row) {
  arguments <- mget(supplied_names(frame, f), frame)
  if ("frame" %in% names(formals(rule$ours))) {
    arguments$frame <- frame
  }
  has_dots <- "..." %in% names(formals(f)) && call_from(frame, ...length) > 0L
  outcome <- attempt(frame, {
    if (has_dots) {
      decline("gpurs does not take all of its arguments")
    }
    for (value in arguments) {
      is_odd <- is.complex(value) || length(attr(value, "dimnames")) == 1L
      if (is_odd || (is.object(value) && !all(class(value) %in% rule$classes))) {
        decline(class_reason)
      }
    }
    names <- stats::setNames(nm = names(arguments))
    result <- eval(as.call(c(rule$ours, lapply(names, as.name))), arguments)
    NULL
  })
  if (is.null(outcome$reason)) {
    # Nothing here may keep the result, or R would copy it at the user's first change.
    give_result <- function() {
      value <- result
      result <<- NULL
      value
    }
    add_locals(frame, list(.gpurs_result = give_result))
    return(TRUE)
  }
  row$reason <- outcome$reason
  for (name in names(Filter(is_deferred, arguments))) {
    frame[[name]] <- as.matrix(frame[[name]])
  }
  FALSE
}

# Leaves the work that is being attempted to R.
decline <- function(reason) {
  signalCondition(structure(list(message = reason), class = c("gpurs_declined", "condition")))
}

# The `value` of `expr`, which is work in R's place, or else the `reason` why R must do it. Only a
# lack of memory, time or the chosen device is an error. Warnings wait until the work has succeeded,
# since R would give them again, and then blame the call in `frame`.
attempt <- function(frame, expr, is_work = TRUE) {
  if (reach$is_suspended) {
    return(list(reason = "R is being compared"))
  }
  warnings <- list()
  keep <- function(warning) {
    warnings[[length(warnings) + 1L]] <<- warning
    tryInvokeRestart("muffleWarning")
  }
  refused <- function(condition) {
    checked(native_settings())
    if (inherits(condition, "gpurs_error_device")) {
      stop(condition)
    }
    list(reason = conditionMessage(condition))
  }
  outcome <- tryCatch(
    unless_failing(list(value = withCallingHandlers(expr, warning = keep)), refused),
    gpurs_declined = refused
  )
  if (is.null(outcome$reason)) {
    reach$taken <- reach$taken + is_work
    for (condition in warnings) {
      if (identical(class(condition), c("warning", "condition"))) {
        condition <- simpleWarning(conditionMessage(condition), call_from(frame, sys.call))
      }
      warning(condition)
    }
  }
  outcome
}
