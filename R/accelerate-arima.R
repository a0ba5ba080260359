# arima() under useGpu(). R's own code makes the fit, and the two routines that its search repeats
# are ours. They have R's bits, so the search takes the same steps.

# By the name of R's routine, one with its arguments. It gives NULL to leave the call to R's.
arima_routines <- list(
  getQ0 = function(phi, theta) {
    if (length(phi) && max(length(phi), length(theta) + 1L) %in% 4:350) {
      found <- checked(native_arima_covariance(phi, theta))
      if (is.finite(sum(found))) found
    }
  },
  ARIMA_Like = function(y, model, unchanged, has_residuals) {
    if (!has_residuals && !unchanged && is.double(y) && !any(is.nan(y), model$a != 0)) {
      checked(native_arima_likelihood(y, model$phi, model$theta, model$Delta, model$Pn))
    }
  }
)

# In place of .Call().
arima_call <- function(routine, ...) {
  ours <- arima_routines[[routine$name]]
  (if (!is.null(ours)) ours(...)) %or% .Call(routine, ...)
}

arima_trial <- new.env(parent = emptyenv())

# Whether R's routines round as ours do. A compiler may fuse their multiplications and additions.
has_arima_bits <- function() {
  agrees <- function(routine, ...) {
    identical(arima_routines[[routine$name]](...), .Call(routine, ...))
  }
  home <- asNamespace("stats")
  try_model <- function(delta) {
    model <- stats::makeARIMA(sin(1:5) / 5, cos(1:3) / 3, delta)
    agrees(home$C_getQ0, model$phi, model$theta) &&
      agrees(home$C_ARIMA_Like, replace(tan(1:30), c(9, 10, 20), NA), model, 0L, FALSE)
  }
  arima_trial$agrees <- arima_trial$agrees %or% (try_model(numeric()) && try_model(c(1, 0, 1, -1)))
}

# About the length of the state, or zero if R is to judge the arguments.
arima_state_size <- function(x, order, seasonal) {
  seasonal <- if (is.list(seasonal)) seasonal else list(order = seasonal)
  period <- seasonal$period[1L]
  orders <- list(order, seasonal$order)
  if (!all(vapply(orders, is.numeric, NA), lengths(orders) == 3L)) {
    return(0)
  }
  lags <- order +
    seasonal$order * if (isTRUE(period > 0) && is.numeric(period)) period else stats::frequency(x)
  max(lags[-2L] + 0:1) + lags[2L]
}

arima_locals <- function(frame) {
  check <- function() has_arima_bits() || decline("this R rounds its filter in another way")
  # R's filter is as quick for a short state.
  is_long <- isTRUE(arima_state_size(frame$x, frame$order, frame$seasonal) >= 10) || is_forced()
  if (is_long && isTRUE(package_attempt(frame)(check(), Inf))) list(.Call = arima_call)
}

arima_replacement <- function() {
  replacement(
    "arima",
    "a filter that skips the zeros of seasonal polynomials",
    "a model of few lags",
    quote(!missing(seasonal) && is.numeric(x) && length(x) >= 24L),
    prepare = arima_locals,
    compared = function(found, ...) found[c("coef", "sigma2", "var.coef", "loglik")],
    has_device = FALSE
  )
}
