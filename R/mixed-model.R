# The native model behind one of lme4's deviance functions. Its environment `rho` has the predictors
# in `pp` and the response in `resp`.

# The `sizes` and `levels` of the terms, if the parameters are each term's whole lower triangle.
term_shapes <- function(pp, to_theta = NULL) {
  lambda <- pp$Lambdat
  heights <- diff(lambda@p)
  firsts <- which(heights == 1L)
  of_level <- diff(c(firsts, length(heights) + 1L))
  is_new <- !duplicated(pp$Lind[lambda@p[firsts] + 1L])
  sizes <- of_level[is_new]
  levels <- diff(c(which(is_new), length(firsts) + 1L))
  counts <- (sizes * (sizes + 1L)) %/% 2L
  places <- Map(sizes, levels, cumsum(counts) - counts, f = function(size, levels, before) {
    cells <- lower.tri(diag(size), diag = TRUE)
    rep(t(replace(cells * 0L, cells, before + seq_len(sum(cells))))[t(cells)], levels)
  })
  probe <- seq_along(pp$theta) / (1 + length(pp$theta))
  is_plain <- identical(unlist(places), pp$Lind) &&
    identical(lambda@i, sequence(heights, seq_along(heights) - heights)) &&
    (is.null(to_theta) || identical(unless_failing(to_theta(probe), identity), probe))
  if (!is_plain) {
    decline("its covariances are structured")
  }
  list(sizes = sizes, levels = levels)
}

# A model from the `sizes` and `levels` of its terms, the `starts`, `effects` and `values` of each
# row of Z, the fixed effects `x`, and the response's `y`, `weights` and `offset`. A linear one has
# the degrees of freedom that `reml` takes. A generalised one has its `family`, and what its inner
# steps need.
open_model <- function(...) {
  model <- checked(native_mixed_open(list(...)))
  if (is.character(model)) {
    decline(model)
  }
  model
}

# The same with the terms and Z of lme4's predictors.
open_mixed <- function(pp, ..., to_theta = NULL) {
  shapes <- term_shapes(pp, to_theta)
  z <- pp$Zt
  open_model(
    sizes = shapes$sizes,
    levels = shapes$levels,
    starts = z@p,
    effects = z@i,
    values = z@x,
    ...
  )
}

# A model of weights alone, which has the structure and the covariances of a fit with those.
open_weighted <- function(pp, weights) {
  x <- matrix(0, length(weights), 0L)
  open_mixed(pp, x = x, y = weights, weights = weights, offset = weights, reml = 0)
}

# That of a deviance function of `count` parameters.
open_devfun <- function(rho, count) {
  resp <- rho$resp
  open <- function(...) {
    open_mixed(
      rho$pp,
      x = rho$pp$X,
      y = resp$y,
      weights = resp$weights,
      ...,
      to_theta = rho$mkTheta
    )
  }
  if (!inherits(resp, "glmResp")) {
    if (any(resp$weights == 0)) {
      decline("some weights are zero")
    }
    return(open(offset = resp$offset, reml = as.double(resp$REML)))
  }
  check_laplace(resp$family, resp$weights, rho$nAGQ, rho$compDev)
  open(
    offset = rho$baseOffset %or% resp$offset,
    family = native_family(resp$family),
    start = rho$lp0,
    tolerance = as.double(rho$tolPwrss),
    most_steps = as.double(rho$maxit %or% 100),
    solves_fixed = count == length(rho$pp$theta)
  )
}

check_laplace <- function(family, weights, points, is_compiled) {
  if (isTRUE(points > 1L)) {
    decline("`nAGQ` is above 1")
  }
  variance <- native_family(family)$variance
  if (is.null(variance)) {
    decline("its family or link is not one of R's")
  }
  # lme4's likelihood then weighs only some of its terms, and is no function of the deviance.
  if (variance == "negative_binomial" && any(weights != 1)) {
    decline("a negative binomial has weights")
  }
  if (!is_compiled) {
    decline("`compDev` is FALSE")
  }
}

# What lme4's criterion has beyond the native one.
criterion_constant <- function(model, resp) {
  if (!inherits(resp, "glmResp")) {
    return(0)
  }
  resp$aic() - checked(native_mixed_likelihood(model, resp$resDev()))
}

is_same_criterion <- function(a, b) isTRUE(abs(a - b) <= 1e-6 + 1e-8 * abs(b))

check_criterion <- function(ours, theirs) {
  if (!is_same_criterion(ours, theirs)) {
    decline("its criterion differs from gpurs's")
  }
}

# About as many as lme4 would take, for a model of so many rows and parameters.
mixed_operations <- function(rows, count, is_linear) rows * count^2 * if (is_linear) 100 else 5e4

evaluate_linear <- function(model, theta) {
  found <- checked(native_mixed_evaluate(model, as.double(theta)))
  if (is.null(found)) {
    abort("singular", "the fixed effects cannot be told from the random ones at these variances")
  }
  found
}
