# One fit of rows in memory. The design and every per-row value stay on the device. A family with
# functions of the user's own has those run here.

# The report of its step control, what row_values() gives, and as `last` the `ending` of
# glm/whole.rs. `data` is from initialise_family(), and `how` has the `control`, `singular_ok`,
# `single` and any `parent`. It is one native call, unless R has something to do between the steps.
fit_by_irls <- function(x, family, data, how, ending) {
  start <- if (is.null(data$etastart)) as_start(data$start)
  eta <- if (is.null(start)) starting_eta(family, data)
  parts <- if (isTRUE(how$singular_ok) && isFALSE(how$control$trace)) native_family(family)
  if (is.null(parts)) {
    fit <- with_engine(x, data, family, how$single, parent = how$parent, function(engine) {
      state <- if (is.null(start)) engine$start_at(eta) else engine$move(start)
      fit <- c(irls(engine, state, start, how$control, how$singular_ok), row_values(engine))
      tol <- irls_tolerance(how$control)
      fit$last <- switch(ending, triangle = engine$reduce(), decomposition = engine$decompose(tol))
      fit
    })
  } else {
    columns <- list(y = data$y, prior = data$weights, offset = data$offset, eta = eta)
    control <- native_control(how$control)
    request <- list(parts = parts, control = control, start = start, ending = ending)
    fit <- checked(native_glm_fit(x, how$single, how$parent, columns, request))
    tell_of(fit$step_control, colnames(x))
    if (ending == "decomposition") {
      attributes(fit$last$fit$qr) <- last_attributes(x, fit$last)
    }
    fit <- c(fit$step_control, fit)
  }
  warn_of_extreme_means(family, fit$mu)
  fit
}

# Those of the `last` decomposition's matrix. They are set as it arrives: once a second list holds
# it, setting them copies it.
last_attributes <- function(x, last) pivoted_attributes(x, last$fit$pivot, last$rows, bare = TRUE)

# The value of `work(engine)`. If the dispatcher gives up the GPU on the way, it begins again.
# `parent` may say that `x` is some `columns` of a `design`, and hold that one's `copy` on the card.
with_engine <- function(x, rows, family, single, work, parent = NULL) {
  handle <- checked(native_irls_open(x, single, parent))
  on.exit(native_irls_close(handle))
  attempt <- function() work(memory_engine(handle, x, rows, family))
  withRestarts(attempt(), gpurs_restart = attempt)
}

# `rows` has the response `y`, the `weights` and the `offset`.
memory_engine <- function(handle, x, rows, family) {
  set <- function(...) checked(native_irls_set(handle, list(...)))
  get <- function(column) checked(native_irls_get(handle, column))
  parts <- native_family(family)
  steps <- if (is.null(parts)) {
    steps_in_r(handle, rows, family, get)
  } else {
    native_steps(handle, parts)
  }
  set(y = rows$y, prior = rows$weights, offset = rows$offset)
  list(
    start_at = function(eta) {
      set(eta = eta)
      steps$evaluate()
    },
    move = function(coefficients) {
      checked(native_irls_predict(handle, x, as.double(coefficients)))
      steps$evaluate()
    },
    weigh = steps$weigh,
    solve = function(tol, singular_ok) {
      solved <- checked(native_irls_solve(handle, x, steps$weigh(), tol), colnames(x))
      if (!singular_ok && anyNA(solved)) {
        abort_aliased(x, solved)
      }
      solved
    },
    reduce = function() checked(native_irls_reduce(handle, x)),
    get = get,
    decompose = function(tol) {
      last <- checked(native_irls_decompose(handle, x, tol), colnames(x))
      attributes(last$fit$qr) <- last_attributes(x, last)
      last
    }
  )
}

# The two row-wise steps, for a family whose formulas are native.
native_steps <- function(handle, parts) {
  list(
    evaluate = function() {
      sums <- checked(native_irls_step(handle, "evaluate", parts))
      list(deviance = sums[1], valid = sums[2] == 0)
    },
    weigh = function() checked(native_irls_step(handle, "weigh", parts))
  )
}

# The same for another family, whose values the native code is given.
steps_in_r <- function(handle, rows, family, get) {
  y <- fetched(rows$y, NULL)
  weights <- fetched(rows$weights, NULL)
  given <- function(step, first, second) {
    in_full <- function(values) if (length(values) == 1L) rep(values, length(y)) else values
    checked(native_irls_step_given(handle, step, in_full(first), in_full(second)))
  }
  list(
    evaluate = function() {
      eta <- get("eta")
      mu <- family$linkinv(eta)
      given("evaluate", mu, family$mu.eta(eta))
      deviance <- as.double(sum(family$dev.resids(y, mu, weights)))
      list(deviance = deviance, valid = is_valid_for(family, eta, mu))
    },
    weigh = function() given("weigh", family$mu.eta(get("eta")), family$variance(get("mu")))
  )
}

# What a fit keeps of each row, at the point last evaluated and weighed.
row_values <- function(engine) {
  list(
    eta = engine$get("eta"),
    mu = engine$get("mu"),
    residuals = engine$get("residual"),
    weights = engine$get("root_weight")^2
  )
}
