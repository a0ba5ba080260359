# What follows a fit: the variances of its random effects, profiles, and lmerTest's derivatives.

# For ranef(). lme4 solves a system for each level, in one of two ways, and these send it the way
# that can be replaced.
covariance_locals <- function(attempt) {
  list(
    rePos = list(new = function(fit) list(terms = list(1:2))),
    arrange.condVar = function(fit, whole) {
      found <- attempt(conditional_variances(fit), 1e3 * length(fit@u)^2)
      found %or% of_lme4("arrange.condVar")(fit, whole)
    }
  )
}

# For each factor an array of its levels' covariances, or a list of them if it has several terms.
conditional_variances <- function(fit) {
  if (inherits(fit, "nlmerMod")) {
    decline("the model is not linear in its effects")
  }
  model <- open_weighted(fit@pp, fit@pp$Xwts^2)
  on.exit(native_mixed_close(model))
  values <- checked(native_mixed_covariances(model, fit@pp$theta))
  if (is.null(values)) {
    decline("its system has no factor")
  }
  sizes <- unname(lengths(fit@cnms))
  values <- split(values * stats::sigma(fit)^2, rep(seq_along(sizes), diff(fit@Gp) * sizes))
  arrays <- Map(function(x, size) array(x, c(size, size, length(x) / size^2)), values, sizes)
  by_factor <- split(stats::setNames(arrays, as.character(fit@cnms)), attr(fit@flist, "assign"))
  by_factor <- lapply(by_factor, function(arrays) if (length(arrays) > 1L) arrays else arrays[[1L]])
  stats::setNames(by_factor, names(fit@flist))
}

# A deviance function for lmerTest's derivatives, or NULL.
quick_devfun <- function(devfun, attempt) {
  rho <- environment(devfun)
  operations <- mixed_operations(length(rho$resp$y), length(rho$pp$theta), TRUE)
  attempt(native_devfun(open_devfun(rho, length(rho$pp$theta)), rho), operations)
}

# For profile(). It minimises over the other parameters with lme4's optimiser, on our criterion.
# Only a linear model's fixed effects are profiled by refits, which are our search's.
profile_locals <- function(attempt) {
  refitting <- own_optimiser(attempt)
  list(
    devfun2 = function(fm, ...) {
      # The splines of a profile keep the frame that made them, which must hold nothing of ours.
      frame <- parent.frame()
      profiled <- call_from(frame, of_lme4("devfun2"), fm, ...)
      forget_locals_on_exit(frame, asNamespace("lme4"))
      on_exit_of(frame, function() frame$dd <- profiled)
      quick <- if (inherits(fm, "lmerMod")) quick_linear_profile else quick_laplace_profile
      operations <- 100 * mixed_operations(stats::nobs(fm), length(fm@theta), TRUE)
      attempt(quick(profiled), operations) %or% profiled
    },
    optwrap = function(optimizer, fn, par, ...) {
      search <- if (is.null(environment(fn)$resp)) of_lme4("optwrap") else refitting
      search(optimizer, fn, par, ..., calc.derivs = FALSE)
    }
  )
}

quick_linear_profile <- function(profiled) {
  rho <- environment(profiled)
  devfun <- native_devfun(open_devfun(rho, length(rho$pp$theta)), rho)
  own <- mget(c("pp", "resp"), environment(devfun))
  own$fm <- `attr<-`(rho$fm, "pp", own$pp)
  own$.Call <- function(routine, pp, resp, theta) devfun(theta)
  # profile() takes these two from the function's environment.
  pp <- rho$pp
  n <- rho$n # nolint: object_usage_linter.
  quick <- function(pars) {
    value <- eval(body(profiled), c(own, list(pars = pars)), rho)
    pp$setDelb(own$pp$beta(1))
    value
  }
  checked_profile(quick, profiled, length(pp$theta) + 1L)
}

quick_laplace_profile <- function(profiled) {
  devfun <- environment(profiled)$d0
  count <- length(attr(profiled, "optimum"))
  model <- open_devfun(environment(devfun), count)
  constant <- criterion_constant(model, environment(devfun)$resp)
  own <- function(pars) {
    found <- checked(native_mixed_evaluate(model, as.double(pars)))
    if (is.null(found)) devfun(pars) else found$value + constant
  }
  locals <- replace(as.list(environment(profiled))[c("pp", "n")], "d0", list(own))
  checked_profile(with_locals(profiled, locals), profiled, count)
}

checked_profile <- function(quick, profiled, count) {
  optimum <- attr(profiled, "optimum")[seq_len(count)]
  check_criterion(quick(optimum), profiled(optimum))
  `attributes<-`(quick, attributes(profiled))
}
