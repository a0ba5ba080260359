# Running other packages' functions with variables of ours.

# Lets one running call see some variables of its own, in front of its enclosure.
add_locals <- function(frame, locals) {
  parent.env(frame) <- list2env(locals, parent = parent.env(frame))
}

# Evaluates a call as if the function that owns `frame` had made it.
call_from <- function(frame, f, ...) do.call(f, list(...), envir = frame)

# Has `f(...)` called when the function that owns `frame` ends.
on_exit_of <- function(frame, f, ...) call_from(frame, on.exit, as.call(list(f, ...)), TRUE)

# Takes such variables away again when the call ends, since its result may keep its frame.
forget_locals_on_exit <- function(frame, enclosure) {
  force(enclosure)
  on_exit_of(frame, function() parent.env(frame) <- enclosure)
}

# A copy of a function that sees these variables before those of its enclosure.
with_locals <- function(f, locals) `environment<-`(f, list2env(locals, parent = environment(f)))

# Evaluates a call with `f` in place of the function that it names. Conditions keep that name.
eval_as <- function(call, f, envir) {
  renamed <- function(condition) {
    if (is.call(condition$call) && identical(condition$call[[1L]], f)) {
      condition$call[[1L]] <- call[[1L]]
      condition
    }
  }
  withCallingHandlers(
    eval(as.call(c(f, as.list(call)[-1L])), envir),
    error = function(error) if (!is.null(error <- renamed(error))) stop(error),
    warning = function(found) {
      if (!is.null(found <- renamed(found))) {
        warning(found)
        tryInvokeRestart("muffleWarning")
      }
    }
  )
}
