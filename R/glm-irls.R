# Takes one fit through iteratively reweighted least squares, and gives R's warnings on the way. The
# native code decides its course: see glm/course.rs.
#
# The numbers come from an engine, a list of functions. `move(coefficients)` evaluates the model
# there and returns its `deviance` and whether it is `valid`. `solve(tol, singular_ok)` returns
# the weighted least-squares coefficients at the last point evaluated, with NA for aliased columns.

# `state` is the evaluation of the starting point, and `start` its coefficients if it has any.
irls <- function(engine, state, start, control, singular_ok) {
  course <- new_course(control, start)
  repeat {
    wanted <- after_events(course, native_course_evaluated(course, state$deviance, state$valid))
    if (wanted == "stop") {
      return(course_outcome(course))
    }
    if (wanted == "solve") {
      solved <- engine$solve(irls_tolerance(control), singular_ok)
      checked(native_course_solved(course, as.double(solved)))
    }
    state <- engine$move(checked(native_course_state(course))$point)
  }
}

new_course <- function(control, start) {
  checked(native_course_open(native_control(control), if (!is.null(start)) as.double(start)))
}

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

# The value of a native call that advances a course, once its trace and warnings have been given.
after_events <- function(course, result, labels = NULL) {
  # A jump that was caught must be resumed before any other call.
  events <- if (!is.object(result) || !identical(result$kind, "jump")) native_course_events(course)
  for (event in events) {
    switch(
      event$name,
      stepped = cat(
        "Deviance = ",
        event$deviance,
        " Iterations - ",
        event$iteration,
        "\n",
        sep = ""
      ),
      halved = cat("Step halved: new deviance = ", event$deviance, "\n", sep = ""),
      warn_as_stats(glm_warnings[[event$name]])
    )
  }
  checked(result, labels)
}

course_outcome <- function(course) {
  outcome <- checked(native_course_state(course))
  if (!outcome$converged) {
    warn_as_stats(glm_warnings[["unconverged"]])
  }
  if (outcome$boundary) {
    warn_as_stats(glm_warnings[["boundary"]])
  }
  outcome
}

# For fits that have means at the `low` or the `high` end of a probability's range, whether each of
# R's two warnings is due.
extreme_means <- function(family, low, high) {
  list(
    probabilities = family$family == "binomial" & (low | high),
    rates = family$family == "poisson" & low
  )
}

# `means` may be just the least and the greatest.
warn_of_extreme_means <- function(family, means) {
  margin <- 10 * .Machine$double.eps
  is_due <- extreme_means(family, min(means) < margin, max(means) > 1 - margin)
  for (cause in names(is_due)) {
    if (is_due[[cause]]) warn_as_stats(glm_warnings[[cause]])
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
