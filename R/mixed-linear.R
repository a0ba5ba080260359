# A linear fit, for which lme4 factors its sparse matrix once or not at all.

# From so many rows, that factor waits until it is needed.
least_postponed_rows <- 5e4

# For lmer(). Until the search is over, a list of the terms stands in for lme4's predictors.
linear_locals <- function(attempt, is_faithful) {
  original <- usual_start <- NULL
  list(
    mkLmerDevfun = function(...) {
      given <- parent.frame()
      parts <- list(...)
      original <<- function() of_lme4("mkLmerDevfun")(...)
      usual_start <<- function() given$start %or% moment_start(parts$reTrms, unname(parts$fr[[1L]]))
      operations <- mixed_operations(nrow(parts$X), length(parts$reTrms$theta), TRUE)
      is_taken <- attempt(operations = operations, {
        check_is_fit(given$devFunOnly, given$control$optimizer)
        check_optimiser(given$control$optimizer, given$control$optCtrl, given$verbose)
        TRUE
      })
      if (is.null(is_taken)) {
        return(original())
      }
      unfactored_devfun(parts$fr, parts$X, parts$reTrms, parts$REML)
    },
    optimizeLmer = function(devfun, ...) {
      rho <- environment(devfun)
      if (!is.list(rho$pp)) {
        return(of_lme4("optimizeLmer")(devfun, ...))
      }
      options <- list(...)
      start <- linear_start(options$start, rho)
      optimise <- function(devfun) {
        do.call(of_lme4("optimizeLmer"), c(devfun, replace(options, "start", list(usual_start()))))
      }
      optimum <- attempt(linear_optimum(rho, start, options, if (is_faithful) optimise), Inf)
      if (is.null(optimum)) {
        list2env(as.list(environment(original())), rho)
      }
      optimum %or% of_lme4("optimizeLmer")(devfun, ...)
    }
  )
}

# For refit() and refitML(). The second asks for new predictors, and gets a list of their terms.
mixed_refit_locals <- function(attempt, is_faithful) {
  list(
    new = function(class, ...) if (class == "merPredD") list(...) else methods::new(class, ...),
    optwrap = function(optimizer, fn, par, lower, ...) {
      rho <- environment(fn)
      if (inherits(rho$resp, "glmResp")) {
        return(own_optimiser(attempt)(optimizer, fn, par, lower, ...))
      }
      rho$lower <- lower
      options <- list(optimizer = optimizer, ...)
      optimise <- function(devfun) of_lme4("optwrap")(optimizer, devfun, par + 0, lower, ...)
      optimum <- attempt(operations = mixed_operations(length(rho$resp$y), length(par), TRUE), {
        check_optimiser(optimizer, options$control, 0L)
        linear_optimum(rho, par, options, if (is_faithful) optimise)
      })
      if (is.list(rho$pp)) {
        rho$pp <- do.call(of_lme4("merPredD")$new, rho$pp)
      }
      optimum %or% optimise(fn)
    }
  )
}

unfactored_devfun <- function(frame, x, terms, is_reml) {
  rho <- new.env(parent = asNamespace("lme4"))
  rho$pp <- c(terms[c("Zt", "theta", "Lambdat", "Lind")], list(X = x, delb = numeric(ncol(x))))
  # The names that a response takes from its rows would be spelt out, and then dropped.
  unnamed <- list(model.response = function(data) unname(stats::model.response(data)))
  response_of <- with_locals(of_lme4("mkRespMod"), unnamed)
  rho$resp <- response_of(frame, REML = if (is_reml) ncol(x) else 0L)
  rho$lower <- terms$lower
  if (!is.null(terms$reCovs)) {
    rho$upper <- terms$upper
    rho$mkPar <- of_lme4("mkMkPar")(terms$reCovs)
    rho$mkTheta <- of_lme4("mkMkTheta")(terms$reCovs)
  }
  of_lme4("mkdevfun")(rho, 0L)
}

linear_start <- function(start, rho) {
  start_of <- of_lme4("getStart")
  if ("rho" %in% names(formals(start_of))) start_of(start, rho, 0L) else start_of(start, rho$pp)
}

# Where lme4 starts if each factor has only an intercept: at the variances of the rows' group means,
# beside what those leave of the variance of `y`. Otherwise NULL.
moment_start <- function(terms, y) {
  if (!all(terms$cnms == "(Intercept)") || length(terms$flist) != length(terms$lower)) {
    return(NULL)
  }
  between <- vapply(terms$flist, USE.NAMES = FALSE, FUN.VALUE = 0, function(group) {
    codes <- as.integer(group)
    stats::var((c(rowsum(as.double(y), codes)) / tabulate(codes))[codes])
  })
  within <- stats::var(as.double(y)) - sum(between)
  if (isTRUE(within > 0)) sqrt(between / within)
}

# Also leaves `rho` as lme4's deviance function would at the optimum. See retraced() for `optimise`,
# which may be NULL.
linear_optimum <- function(rho, start, options, optimise) {
  if (any(start < rho$lower)) {
    decline("`start` is out of bounds")
  }
  model <- open_devfun(rho, length(start))
  on.exit(native_mixed_close(model))
  found <- search_mixed(model, start, options)
  optimum <- if (!is.null(optimise)) retraced(optimise, model, rho, found)
  if (!is.null(optimum)) {
    found <- evaluate_linear(model, optimum$par)
  }
  native_mixed_close(model)
  pp <- solved_predictors(rho$pp, rho$resp, found)
  if (length(rho$resp$y) >= least_postponed_rows) {
    `environment<-`(postpone_factor, baseenv())(pp, answers_at(found), effects_of(pp))
  }
  check_criterion(found$value, rho$resp$objective(pp$ldL2(), pp$ldRX2(), pp$sqrL(1)))
  rho$pp <- pp
  optimum %or% as_optimum(found, found$value, rho$lower, options)
}

# lme4's predictors at a solution, as they are when read from a file: whole but for the factor,
# which lme4 makes when it needs it. The response gets its means.
solved_predictors <- function(terms, resp, found) {
  lambda <- terms$Lambdat
  lambda@x <- found$par[terms$Lind]
  x <- `attributes<-`(terms$X, list(dim = dim(terms$X)))
  z <- with_column_names(terms$Zt, NULL)
  roots <- resp$sqrtXwt
  weighted <- `attr<-`(z, "x", z@x * if (all(roots == 1)) 1 else rep(roots, diff(z@p)))
  scaled <- lambda %*% weighted
  response <- roots * (resp$y - resp$offset)
  # lme4 changes these in place, so none may share its values with another object.
  fields <- list(
    Ptr = methods::new("externalptr"),
    X = terms$X,
    Zt = terms$Zt,
    Lambdat = lambda,
    Lind = terms$Lind,
    theta = found$par + 0,
    Xwts = roots + 0,
    V = x * roots,
    Ut = with_column_names(weighted, terms$Zt@Dimnames[[2L]]),
    LamtUt = with_column_names(scaled, terms$Zt@Dimnames[[2L]]),
    Utr = as.vector(scaled %*% response),
    RZX = matrix(0, nrow(z), ncol(x)),
    beta0 = numeric(ncol(x)),
    delb = found$beta + 0,
    u0 = numeric(nrow(z)),
    delu = found$u + 0
  )
  fields$VtV <- crossprod(fields$V) * upper.tri(diag(ncol(x)), diag = TRUE)
  fields$Vtr <- c(crossprod(fields$V, response))
  if (!setequal(names(fields), names(of_lme4("merPredD")$fields()))) {
    decline("this version of it keeps other parts of a fit")
  }
  pp <- of_lme4("merPredD")$new()
  list2env(fields, as.environment(pp))
  resp$updateMu(c(x %*% found$beta) + as.vector(Matrix::crossprod(z, effects_of(pp))))
  pp
}

effects_of <- function(pp) as.vector(Matrix::crossprod(pp$Lambdat, pp$delu))

# What the methods of lme4's predictors give at a solution.
answers_at <- function(found) {
  count <- length(found$beta)
  factor <- matrix(found$fixed_factor, count, count)
  inverse <- if (count) backsolve(factor, diag(count)) else factor
  list(
    ldL2 = found$determinant,
    ldRX2 = 2 * sum(log(diag(factor))),
    RX = factor,
    RXdiag = diag(factor),
    RXi = inverse,
    unsc = tcrossprod(inverse)
  )
}

# Has the predictors `pp` give the `answers` and their estimates without lme4's factor. Whatever
# else is asked makes the factor, and puts lme4's methods back. This is saved with the fit, so it
# may use nothing of gpurs's.
postpone_factor <- function(pp, answers, effects) {
  force(effects)
  giving <- function(value) {
    force(value)
    function() value
  }
  ours <- c(
    lapply(answers, giving),
    beta = function(fac) fac * pp$delb,
    u = function(fac) fac * pp$delu,
    b = function(fac) fac * effects,
    sqrL = function(fac) sum((fac * pp$delu)^2),
    copy = function(...) unserialize(serialize(pp, NULL)),
    initializePtr = function() {
      list2env(theirs, as.environment(pp))
      makeActiveBinding("RZX", field, as.environment(pp))
      pp$initializePtr()
    }
  )
  theirs <- Map(function(name) do.call(`$`, list(pp, name)), names(ours))
  field <- activeBindingFunction("RZX", as.environment(pp))
  list2env(ours, as.environment(pp))
  waking <- function(...) {
    ours$initializePtr()
    field(...)
  }
  makeActiveBinding("RZX", waking, as.environment(pp))
}

# A linear deviance function like that of `rho`, on a native model. As in lme4's, the `pp` and
# `resp` in its environment answer for the parameters that it was last given.
native_devfun <- function(model, rho) {
  found <- NULL
  answering <- function(name) function() answers_at(found)[[name]]
  pp <- list2env(c(
    Map(answering, c("ldL2", "ldRX2", "RX", "RXi", "unsc")),
    list(V = rho$pp$V, X = rho$pp$X, theta = rho$pp$theta + 0, delb = rho$pp$delb),
    ptr = function() NULL,
    copy = function() pp,
    beta = function(fac) fac * found$beta,
    sqrL = function(fac) sum((fac * found$u)^2)
  ))
  resp <- list(y = rho$resp$y, weights = rho$resp$weights, REML = rho$resp$REML, ptr = pp$ptr)
  resp$wrss <- function() found$penalised - pp$sqrL(1)
  bounds <- c("lower", "upper", "mkPar", "mkTheta")
  list2env(mget(intersect(bounds, names(rho)), rho), environment())
  function(theta) {
    pp$theta <- as.double(theta)
    found <<- evaluate_linear(model, pp$theta)
    found$value
  }
}
