# The course of iteratively reweighted least squares: when to halve a step, stop and warn.
#
# The numbers come from an engine, a list of two functions. `move(coefficients)` evaluates the model
# there and returns its `deviance` and whether it is `valid`. `solve()` returns the weighted
# least-squares coefficients at the last point evaluated, with NA for aliased columns.

# `state` is the evaluation of the starting point, and `previous` its coefficients if it has any.
irls <- function(engine, state, previous, control) {
  if (!state$valid) {
    abort_input("cannot find valid starting values: please specify some")
  }
  for (iteration in seq_len(control$maxit)) {
    before <- state$deviance
    solved <- engine$solve()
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
    abort_input("no valid set of coefficients has been found: please supply starting values")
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
  abort_input("cannot correct step size: please supply other starting values")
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

# In the order of `Column` in glm/mod.rs.
irls_columns <- c(
  y = 1L,
  prior = 2L,
  offset = 3L,
  eta = 4L,
  mu = 5L,
  residual = 6L,
  working = 7L,
  root_weight = 8L
)

# An engine for data in memory. The design and every per-row value stay on the device, unless the
# family has functions of the user's own. Those then run here, and only least squares runs there.
memory_engine <- function(handle, x, y, weights, offset, family, tol = NULL, singular_ok = TRUE) {
  set <- function(column, values) checked(native_irls_set(handle, irls_columns[[column]], values))
  get <- function(column) checked(native_irls_get(handle, irls_columns[[column]]))
  code <- native_family(family)
  informative <- NULL
  set("y", y)
  set("prior", weights)
  set("offset", offset)

  evaluate <- function() {
    if (is.null(code)) {
      return(evaluate_in_r(family, y, weights, get, set))
    }
    sums <- checked(native_irls_step(handle, code, FALSE))
    list(deviance = sums[1], valid = sums[2] == 0)
  }
  weigh <- function() {
    if (is.null(code)) {
      return(weigh_in_r(family, weights, offset, get, set))
    }
    checked(native_irls_step(handle, code, TRUE))
  }
  solve <- function() {
    counts <- weigh()
    check_weighing(counts)
    informative <<- if (counts[1] < length(y)) which(get("root_weight") != 0)
    coefficients <- checked(native_irls_solve(handle, payload(x), informative, tol), colnames(x))
    if (!singular_ok && anyNA(coefficients)) {
      abort_aliased(x, coefficients)
    }
    coefficients
  }
  list(
    start_at = function(eta) {
      set("eta", eta)
      evaluate()
    },
    move = function(coefficients) {
      checked(native_irls_predict(handle, payload(x), as.double(coefficients)))
      evaluate()
    },
    solve = solve,
    weigh = weigh,
    reduce = function() checked(native_irls_reduce(handle, payload(x))),
    get = get,
    decompose = function() {
      fit <- checked(native_irls_decompose(handle, payload(x), informative, tol), colnames(x))
      attributes(fit$qr) <- pivoted_attributes(x, fit$pivot, informative, bare = TRUE)
      fit
    }
  )
}

# `counts` are the rows that inform the fit, and those whose working values are unusable.
check_weighing <- function(counts) {
  if (counts[2] > 0) {
    abort_input(
      "the family's variance is not positive, or its working values are not finite, in ",
      counts[2],
      " rows. Give other starting values, or another link"
    )
  }
  if (counts[1] == 0) abort_input("no observations are informative")
}

evaluate_in_r <- function(family, y, weights, get, set) {
  eta <- get("eta")
  mu <- family$linkinv(eta)
  set("mu", mu)
  set("residual", (y - mu) / family$mu.eta(eta))
  list(deviance = sum(family$dev.resids(y, mu, weights)), valid = is_valid_for(family, eta, mu))
}

weigh_in_r <- function(family, weights, offset, get, set) {
  step <- working_values(family, get("eta"), get("mu"), get("residual"), weights, offset)
  set("working", step$working)
  set("root_weight", step$root_weight)
  step$counts
}

working_values <- function(family, eta, mu, residual, weights, offset) {
  slope <- family$mu.eta(eta)
  variance <- family$variance(mu)
  idle <- which(weights == 0 | slope == 0)
  working <- replace(eta - offset + residual, idle, 0)
  root_weight <- sqrt(replace(weights * slope^2 / variance, idle, 0))
  list(
    working = working,
    root_weight = root_weight,
    counts = c(
      length(eta) - length(idle),
      sum(weights > 0 & (is.na(variance) | variance == 0 | !is.finite(working * root_weight)))
    )
  )
}
