# The numbers behind irls(), for rows in memory. The design and every per-row value stay on the
# device. A family with functions of the user's own has those run here.

# The value of `work(engine)`. If the dispatcher gives up the GPU on the way, it begins again.
# `parent` may say that `x` is some `columns` of a `design`, and hold that one's `copy` on the card.
with_engine <- function(x, rows, family, single, work, parent = NULL) {
  handle <- checked(native_irls_open(x, single, parent$design, parent$columns, parent$copy))
  on.exit(native_irls_close(handle))
  attempt <- function() work(memory_engine(handle, x, rows, family))
  withRestarts(attempt(), gpurs_restart = attempt)
}

# `rows` has the response `y`, the `weights` and the `offset`.
memory_engine <- function(handle, x, rows, family) {
  set <- function(column, values) checked(native_irls_set(handle, column, values))
  get <- function(column) checked(native_irls_get(handle, column))
  steps <- family_steps(handle, rows, family, get)
  informative <- NULL
  set("y", rows$y)
  set("prior", rows$weights)
  set("offset", rows$offset)
  list(
    start_at = function(eta) {
      set("eta", eta)
      steps$evaluate()
    },
    move = function(coefficients) {
      checked(native_irls_predict(handle, x, as.double(coefficients)))
      steps$evaluate()
    },
    weigh = steps$weigh,
    solve = function(tol, singular_ok) {
      counts <- steps$weigh()
      check_weighing(counts)
      informative <<- if (counts[1] < nrow(x)) which(get("root_weight") != 0)
      solved <- checked(native_irls_solve(handle, x, informative, tol), colnames(x))
      if (!singular_ok && anyNA(solved)) {
        abort_aliased(x, solved)
      }
      solved
    },
    reduce = function() checked(native_irls_reduce(handle, x)),
    get = get,
    decompose = function(tol) {
      fit <- checked(native_irls_decompose(handle, x, informative, tol), colnames(x))
      attributes(fit$qr) <- pivoted_attributes(x, fit$pivot, informative, bare = TRUE)
      fit
    }
  )
}

# The two row-wise steps. The native code does both, and is given what it cannot compute.
family_steps <- function(handle, rows, family, get) {
  parts <- native_family(family)
  if (!is.null(parts)) {
    native <- function(step) {
      checked(native_irls_step(handle, step, parts$link, parts$lambda, parts$variance, parts$theta))
    }
    return(list(
      evaluate = function() {
        sums <- native("evaluate")
        list(deviance = sums[1], valid = sums[2] == 0)
      },
      weigh = function() native("weigh")
    ))
  }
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
      deviance <- sum(family$dev.resids(y, mu, weights))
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
