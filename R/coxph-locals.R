# survival's own coxph() does a fit, so that it has survival's checks, messages and object in any
# version. It runs with these variables of ours in front of survival's.

# The functions of survival's for which gpurs has its own, with the same arguments.
cox_steps <- function() {
  list(
    coxph.fit = cox_fitter(2L),
    agreg.fit = cox_fitter(3L),
    aeqSurv = without_near_ties,
    residuals.coxph = cox_residuals,
    concordancefit = harrell_concordance
  )
}

# For gpuCoxph(). useGpu() replaces those functions themselves. Only a fitter that declines is worth
# a record.
cox_step_locals <- function(attempt) {
  standing_in <- function(ours, name) {
    is_fitter <- endsWith(name, ".fit")
    function(x, ...) {
      found <- if (is_fitter) attempt(ours(x, ...)) else unrecorded(attempt(ours(x, ...)))
      theirs <- call(name, quote(if (is_deferred(x)) as.matrix(x) else x), quote(...))
      found %or% eval(theirs, mget(name, asNamespace("survival")), environment())
    }
  }
  Map(standing_in, cox_steps(), names(cox_steps()))
}

# Shorter ways to the frame and the design. `evaluate` is the eval() of the frame's request.
cox_frame_locals <- function(attempt, evaluate = eval) {
  method <- function(action) function(object, ...) sparing(action, parent.frame())(object)
  list(
    # Older versions of survival leave missing values to model.frame(), and newer ones omit them.
    eval = function(expr, envir = parent.frame()) cox_frame(expr, envir, parent.frame(), evaluate),
    na.omit.data.frame = method(stats::na.omit),
    na.exclude.data.frame = method(stats::na.exclude),
    model.matrix = function(object, data, ...) {
      design <- attempt(cox_design(object, data, parent.frame()), 100 * nrow(data) * ncol(data))
      design %or% stats::model.matrix(object, data, ...)
    },
    is.finite = function(x) {
      if (identical(substitute(x), quote(X))) is_finite_throughout(design_of(x)) else is.finite(x)
    },
    `[.Surv` = unnamed_part
  )
}

# The model frame for the call of coxph() in `frame`.
cox_frame <- function(request, caller, frame, evaluate) {
  if (!is.call(request) || !identical(request[[1L]], quote(stats::model.frame))) {
    return(eval(request, caller))
  }
  action <- if (is.null(request$na.action)) {
    default_na_action(if (!is.null(request$data)) frame$data)
  } else if (!is.function(request$na.action)) {
    frame$na.action
  }
  if (!is.null(action <- omitting_action(action))) {
    request$na.action <- sparing(action, frame)
  }
  evaluate(request, caller)
}

# An `action` that omits rows, without its copy of a complete frame. Unless the fit in `frame` keeps
# that, only its weights must be safe from what data.table changes in place.
sparing <- function(action, frame) {
  force(action)
  force(frame)
  function(object) {
    if (!isFALSE(frame$model) || !all(vapply(object, is_complete_column, NA))) {
      return(action(object))
    }
    if (!is.null(object[["(weights)"]])) {
      object[["(weights)"]] <- copied_vector(object[["(weights)"]])
    }
    object
  }
}

# The design for the call of coxph() in `frame`. It is formed only if the fit keeps it or needs it,
# and then without the columns that survival drops.
cox_design <- function(terms, data, frame) {
  reason <- if (isTRUE(frame$multi)) {
    "the model has several states"
  } else if (any(vapply(data, inherits, NA, "coxph.penalty"))) {
    "the model has penalised terms"
  } else if (identical(frame$method, "exact")) {
    "the ties are exact"
  }
  if (!is.null(reason)) {
    parent.env(frame) <- asNamespace("survival")
    decline(reason)
  }
  encoded <- names(Filter(is_encoded, .subset(data, variable_names(terms))))
  if (length(encoded)) {
    abort_input("survival misreads the class of ", quote_names(encoded), ". Use as.double()")
  }
  design <- terms_design(terms, data)
  if (!is.list(design)) {
    return(design)
  }
  x <- deferred_design(list2env(list(design = design), parent = emptyenv()))
  has_events <- any(bare_column(frame$Y, ncol(frame$Y)) == 1, na.rm = TRUE)
  if (!isFALSE(frame$x) || !has_events || !call_from(frame, missing, quote(init))) {
    deferred <- x$columns
    x$columns <- function(picks) as.matrix(deferred(picks))
  }
  x
}
