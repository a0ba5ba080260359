# A small glm.fit() in which nothing goes wrong, with R's own family and QR and so with its bits. At
# any sign of trouble, R begins the fit again.

stock_families <- c(
  c("gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian"),
  c("quasi", "quasibinomial", "quasipoisson")
)

usual_control <- list(epsilon = 1e-8, maxit = 25, trace = FALSE)

quick_glm_fit <- function(frame) {
  control <- frame$control
  if (!identical(control, usual_control)) {
    control <- do.call(stats::glm.control, control)
  }
  x <- frame$x
  if (
    !identical(class(x), c("matrix", "array")) || !is.double(x) || ncol(x) < 2L || control$trace
  ) {
    return(NULL)
  }
  given <- eval(irls_arguments, frame)
  is_stock <- is.list(given$family) && isTRUE(given$family$family %in% stock_families)
  if (is_stock && NROW(given$y) == nrow(x) && is_flag(given$intercept)) {
    here <- environment()
    give_up <- function(condition) call_from(here, "return", NULL)
    giving(withCallingHandlers(
      untroubled_fit(x, given, control),
      warning = give_up,
      error = give_up
    ))
  }
}

# The arguments, or NULL if there are starting values.
irls_arguments <- quote(
  if (is.null(start) && is.null(etastart) && is.null(mustart)) {
    list(
      y = y,
      weights = if (!missing(weights)) weights,
      offset = if (!missing(offset)) offset,
      family = family,
      intercept = intercept
    )
  }
)

untroubled_fit <- function(x, given, control) {
  n <- nrow(x)
  p <- ncol(x)
  family <- unclass(given$family)
  labels <- if (is.matrix(given$y)) rownames(given$y) else names(given$y)
  y <- if (is.matrix(given$y)) given$y else `names<-`(given$y, NULL)
  weights <- given$weights %or% rep.int(1, n)
  state <- list(
    y = y,
    weights = weights,
    nobs = n,
    family = given$family,
    start = NULL,
    etastart = NULL,
    mustart = NULL
  )
  state <- list2env(state, new.env(FALSE, environment(stats::glm.fit)))
  eval(family$initialize, state)
  y <- `names<-`(state$y, NULL)
  weights <- `names<-`(state$weights, NULL)
  offset <- given$offset
  is_bare <- function(v) is.null(attributes(v)) && length(v) == n
  if (
    !is_bare(y) || !is_bare(weights) || !(is.null(offset) || is_bare(offset)) || min(weights) <= 0
  ) {
    return(NULL)
  }
  last <- irls_steps(x, y, weights, offset, family, `names<-`(state$mustart, NULL), control)
  mu <- last$mu
  is_extreme <- switch(
    family$family,
    binomial = max(mu) > 1 - least_mean_margin || min(mu) < least_mean_margin,
    poisson = min(mu) < least_mean_margin,
    FALSE
  )
  if (is.null(last) || is_extreme) {
    return(NULL)
  }
  solved <- last$solved
  columns <- dimnames(x)[[2L]]
  triangle <- solved$qr[seq_len(p), , drop = FALSE]
  triangle[.row(c(p, p)) > .col(c(p, p))] <- 0
  dimnames(triangle) <- list(columns, columns)
  # Of what `x` has, R's copy keeps only the names.
  attributes(solved$qr) <- list(dim = c(n, p), dimnames = dimnames(x))
  level <- if (given$intercept) {
    sum(weights * y) / sum(weights)
  } else {
    family$linkinv(offset %or% numeric(n))
  }
  named <- function(values) `names<-`(values, labels)
  list(
    coefficients = `names<-`(solved$coefficients, columns),
    residuals = named((y - mu) / family$mu.eta(last$eta)),
    fitted.values = named(mu),
    effects = `names<-`(solved$effects, c(columns, character(n - p))),
    R = triangle,
    rank = p,
    qr = `class<-`(solved[c("qr", "rank", "qraux", "pivot", "tol")], "qr"),
    family = given$family,
    linear.predictors = named(last$eta),
    deviance = last$deviance,
    aic = family$aic(y, state$n, mu, weights, last$deviance) + 2 * p,
    null.deviance = sum(family$dev.resids(y, level, weights)),
    iter = last$count,
    weights = named(last$roots^2),
    # This and `y` are copied, since data.table may change the user's in place.
    prior.weights = named(copied_vector(weights)),
    df.residual = n - p,
    df.null = n - as.integer(given$intercept),
    y = named(copied_vector(y)),
    converged = TRUE,
    boundary = FALSE
  )
}

# R warns of means that are nearer than this to what the family allows.
least_mean_margin <- 10 * .Machine$double.eps

# The state after the last step, or NULL unless whole steps lead there.
irls_steps <- function(x, y, weights, offset, family, start, control) {
  tolerance <- min(1e-7, control$epsilon / 1000)
  eta <- family$linkfun(start)
  attributes(x) <- list(dim = dim(x))
  before <- solved <- roots <- NULL
  for (count in 0:control$maxit) {
    mu <- family$linkinv(eta)
    deviance <- sum(family$dev.resids(y, mu, weights))
    if (!is.finite(deviance) || !family$valideta(eta) || !family$validmu(c(min(mu), max(mu)))) {
      return(NULL)
    }
    if (count && abs(deviance - before) / (0.1 + abs(deviance)) < control$epsilon) {
      return(list(
        eta = eta,
        mu = mu,
        deviance = deviance,
        solved = solved,
        roots = roots,
        count = count
      ))
    }
    slope <- family$mu.eta(eta)
    roots <- sqrt(weights * slope^2 / family$variance(mu))
    # This refuses values that are not finite, such as a slope of zero gives.
    solved <- stats::.lm.fit(
      x * roots,
      ((if (is.null(offset)) eta else eta - offset) + (y - mu) / slope) * roots,
      tolerance
    )
    if (solved$rank < ncol(x)) {
      return(NULL)
    }
    eta <- `dim<-`(x %*% solved$coefficients, NULL) + if (is.null(offset)) 0 else offset
    before <- deviance
  }
}
