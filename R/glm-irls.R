# Takes one fit through iteratively reweighted least squares, and gives R's warnings on the way. The
# native code decides its steps: see glm/step_control.rs.
#
# The numbers come from an engine, a list of functions. `move(coefficients)` evaluates the model
# there and returns its `deviance` and whether it is `valid`. `solve(tol, singular_ok)` returns
# the weighted least-squares coefficients at the last point evaluated, with NA for aliased columns.

# `state` is the evaluation of the starting point, and `start` its coefficients if it has any.
irls <- function(engine, state, start, control, singular_ok) {
  steps <- checked(native_step_control_open(native_control(control), as_start(start)))
  repeat {
    report <- checked(native_step_control_evaluated(steps, state$deviance, state$valid))
    wanted <- tell_of(report)
    if (wanted == "stop") {
      return(report)
    }
    if (wanted == "solve") {
      solved <- engine$solve(irls_tolerance(control), singular_ok)
      report$point <- checked(native_step_control_solved(steps, as.double(solved)))
    }
    state <- engine$move(report$point)
  }
}

as_start <- function(start) if (!is.null(start)) as.double(start)

native_control <- function(control) {
  as.double(c(control$epsilon[1], control$maxit[1], isTRUE(as.logical(control$trace))))
}

# In R's words, by what causes them.
glm_warnings <- c(
  diverged = "step size truncated due to divergence",
  out_of_bounds = "step size truncated: out of bounds",
  unconverged = "glm.fit: algorithm did not converge",
  boundary = "glm.fit: algorithm stopped at boundary value",
  probabilities = "glm.fit: fitted probabilities numerically 0 or 1 occurred",
  rates = "glm.fit: fitted rates numerically 0 occurred"
)

# Gives the trace, warnings and error of the step control's report. Returns what it wants next.
tell_of <- function(report, labels = NULL) {
  for (at in report$events) {
    switch(
      at$name,
      stepped = cat("Deviance = ", at$deviance, " Iterations - ", at$iteration, "\n", sep = ""),
      halved = cat("Step halved: new deviance = ", at$deviance, "\n", sep = ""),
      warn_as_stats(glm_warnings[[at$name]])
    )
  }
  wanted <- checked(report$wanted, labels)
  if (wanted == "stop" && !report$converged) {
    warn_as_stats(glm_warnings[["unconverged"]])
  }
  if (wanted == "stop" && report$boundary) {
    warn_as_stats(glm_warnings[["boundary"]])
  }
  wanted
}

# Which of the warnings R gives if this family's means reach an end of their range, if any.
extreme_warning <- function(family) {
  switch(family$family[1L], binomial = "probabilities", poisson = "rates")
}

# `low` and `high` say of each fit whether it has means next to 0, and next to 1 or beyond.
is_extreme <- function(cause, low, high) low | (cause == "probabilities" & high)

# `means` may be just the least and the greatest.
warn_of_extreme_means <- function(family, means) {
  cause <- extreme_warning(family)
  margin <- 10 * .Machine$double.eps
  if (!is.null(cause) && is_extreme(cause, min(means) < margin, max(means) > 1 - margin)) {
    warn_as_stats(glm_warnings[[cause]])
  }
}

irls_control <- function(control, single) {
  usual <- stats::glm.control()
  if (if (length(control)) identical(control, usual) else !single) {
    return(usual)
  }
  control <- lapply(as.list(control), decoded)
  if (single && !"epsilon" %in% names(control)) {
    control$epsilon <- 1e-5
  }
  as_input_error(do.call(stats::glm.control, control))
}

irls_tolerance <- function(control) min(1e-7, control$epsilon / 1000)
