# The course of iteratively reweighted least squares: when to halve a step, stop and warn.
#
# The numbers come from an engine, a list of two functions. `move(coefficients)` evaluates the model
# there and returns its `deviance` and whether it is `valid`. `solve(tol, singular_ok)` returns
# the weighted least-squares coefficients at the last point evaluated, with NA for aliased columns.

# `state` is the evaluation of the starting point, and `previous` its coefficients if it has any.
irls <- function(engine, state, previous, control, singular_ok) {
  if (!state$valid) {
    abort_input("the fit would begin outside the family's range. Give starting values in `start`")
  }
  for (iteration in seq_len(control$maxit)) {
    before <- state$deviance
    solved <- engine$solve(irls_tolerance(control), singular_ok)
    coefficients <- replace(solved, is.na(solved), 0)
    state <- c(engine$move(coefficients), list(coefficients = coefficients, boundary = FALSE))
    if (control$trace) {
      cat("Deviance = ", state$deviance, " Iterations - ", iteration, "\n", sep = "")
    }
    state <- halve_until(
      engine,
      state,
      previous,
      control,
      function(at) is.finite(at$deviance),
      "step size truncated due to divergence"
    )
    state <- halve_until(
      engine,
      state,
      previous,
      control,
      function(at) at$valid,
      "step size truncated: out of bounds"
    )
    converged <- isTRUE(
      abs(state$deviance - before) / (0.1 + abs(state$deviance)) < control$epsilon
    )
    if (converged) {
      break
    }
    previous <- state$coefficients
  }
  if (!converged) {
    warn_as_stats("glm.fit: algorithm did not converge")
  }
  if (state$boundary) {
    warn_as_stats("glm.fit: algorithm stopped at boundary value")
  }
  state$coefficients[is.na(solved)] <- NA
  c(state, list(iter = iteration, converged = converged))
}

halve_until <- function(engine, state, previous, control, acceptable, warning_text) {
  if (acceptable(state)) {
    return(state)
  }
  if (is.null(previous)) {
    abort_input(
      "the first iteration left the family's range, and there is no earlier point to return to. ",
      "Give starting values in `start`"
    )
  }
  warn_as_stats(warning_text)
  for (halving in seq_len(control$maxit)) {
    coefficients <- (state$coefficients + previous) / 2
    state <- c(engine$move(coefficients), list(coefficients = coefficients, boundary = TRUE))
    if (acceptable(state)) {
      if (control$trace) {
        cat("Step halved: new deviance = ", state$deviance, "\n", sep = "")
      }
      return(state)
    }
  }
  abort_input(
    "a step that was halved ",
    control$maxit,
    " times still leaves the family's range. ",
    "Try other starting values, or raise `maxit`",
    fields = list(halvings = control$maxit)
  )
}

# `means` may be just the least and the greatest.
warn_of_extreme_means <- function(family, means) {
  margin <- 10 * .Machine$double.eps
  if (family$family == "binomial" && (min(means) < margin || max(means) > 1 - margin)) {
    warn_as_stats("glm.fit: fitted probabilities numerically 0 or 1 occurred")
  }
  if (family$family == "poisson" && min(means) < margin) {
    warn_as_stats("glm.fit: fitted rates numerically 0 occurred")
  }
}

irls_control <- function(control, single) {
  control <- lapply(as.list(control), decoded)
  if (single && !"epsilon" %in% names(control)) {
    control$epsilon <- 1e-5
  }
  as_input_error(do.call(stats::glm.control, control))
}

irls_tolerance <- function(control) min(1e-7, control$epsilon / 1000)

# `counts` are the rows that inform the fit, and those whose working values are unusable.
check_weighing <- function(counts) {
  if (counts[2] > 0) {
    abort_input(
      "the family's variance is not positive, or its working values are not finite, in ",
      counts[2],
      " rows. Give other starting values, or another link",
      fields = list(rows = counts[[2]])
    )
  }
  if (counts[1] == 0) {
    abort_input("every row has a working weight of zero, so nothing can be fitted")
  }
}
