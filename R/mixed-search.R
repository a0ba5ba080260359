# gpurs's search in place of lme4's optimisers.

# The message of a search, by which a fit is known as ours.
own_search <- "gpurs's Newton search converged"

# lme4 keeps what it has told an optimiser with the fit, and gives that to a refit.
check_optimiser <- function(optimizer, control, verbose) {
  if (!is.character(optimizer) || !all(optimizer %in% c("nloptwrap", "bobyqa", "Nelder_Mead"))) {
    decline("another optimiser was asked for")
  }
  limits <- unlist(control[intersect(names(control), c("maxfun", "maxeval"))])
  traces <- unlist(control[intersect(names(control), c("print_level", "iprint", "verbose"))])
  if (length(limits) + length(traces) < length(control) || any(limits < 1e4, traces != 0)) {
    decline("`optCtrl` has settings for its optimiser")
  }
  if (any(verbose > 0)) {
    decline("`verbose` asks for its optimiser's steps")
  }
  if (any(vapply(sys.frames(), is_frame_of_all_fit, NA))) {
    decline("allFit() compares its optimisers")
  }
}

# allFit() may have forked, but its frame is still on the stack.
is_frame_of_all_fit <- function(frame) {
  exists("meth.tab", frame, inherits = FALSE) && identical(topenv(frame), asNamespace("lme4"))
}

# The least criterion from `start`. `options` are those that lme4 has for its optimiser.
search_mixed <- function(model, start, options) {
  wants_hessian <- !isFALSE(options$calc.derivs)
  found <- checked(native_mixed_search(model, as.double(start), !all(start %in% 0:1), wants_hessian))
  if (is.null(found)) {
    decline("gpurs's search did not converge")
  }
  found
}

# lme4's optimiser stops some four digits from the optimum. An unchanged script, for which gpurs
# `is_faithful`, keeps that optimiser and so prints the same digits, wherever our criterion alone makes
# a linear fit of `count` parameters ten times as fast or all but instant.
keeps_optimiser <- function(model, count, is_faithful) {
  seconds <- checked(native_mixed_seconds(model))
  is_faithful && (10 * seconds[1L] <= seconds[2L] || count^2 * seconds[1L] < 2e-3)
}

# A search's result as lme4's optwrap() gives it. Since its second version lme4 takes no derivatives
# of a singular fit.
as_optimum <- function(found, value, lower, options) {
  is_spared <- "force.calc.derivs" %in% names(formals(of_lme4("optwrap"))) &&
    !isTRUE(options$force.calc.derivs) &&
    any(found$par - lower < of_lme4("getSingTol")())
  derivs <- if (!isFALSE(options$calc.derivs) && !is_spared) {
    list(gradient = found$gradient, Hessian = matrix(found$hessian, length(found$par)))
  }
  structure(
    list(par = found$par, fval = value, feval = found$evaluations, conv = 0, message = own_search),
    optimizer = options$optimizer,
    control = options$control %or% list(),
    warnings = list(),
    derivs = derivs
  )
}

# optwrap(), for a deviance function of lme4's. lme4's own last evaluation sets up the fit, and checks
# the criterion.
own_optimiser <- function(attempt, is_faithful = FALSE) {
  function(optimizer, fn, par, lower = -Inf, ...) {
    rho <- environment(fn)
    options <- list(optimizer = optimizer, ...)
    # lme4 changes its parameters in place.
    par <- par + 0
    is_linear <- is.null(rho$lp0)
    operations <- mixed_operations(length(rho$resp$y), length(par), is_linear)
    optimise <- function(devfun) of_lme4("optwrap")(optimizer, devfun, par, lower, ...)
    found <- attempt(operations = operations, {
      check_optimiser(optimizer, options$control, options$verbose)
      model <- open_devfun(rho, length(par))
      optimum <- if (keeps_optimiser(model, length(par), is_faithful && is_linear)) {
        optimise(native_devfun(model, rho))
      } else {
        constant <- criterion_constant(model, rho$resp)
        found <- search_mixed(model, par, options)
        as_optimum(found, found$value + constant, lower, options)
      }
      native_mixed_close(model)
      value <- unless_failing(fn(optimum$par), function(error) NA)
      check_criterion(optimum$fval, value)
      `$<-`(optimum, "fval", value)
    })
    found %or% optimise(fn)
  }
}

# For glmer(). Whether gpurs takes the fit is settled before lme4 factors anything.
generalised_locals <- function(attempt) {
  is_taken <- FALSE
  list(
    mkGlmerDevfun = function(fr, X, reTrms, family, ...) {
      given <- parent.frame()
      control <- given$control
      operations <- mixed_operations(nrow(X), length(reTrms$theta), FALSE)
      is_taken <<- isTRUE(attempt(operations = operations, {
        check_is_fit(given$devFunOnly, control$optimizer)
        check_laplace(family, stats::model.weights(fr), given$nAGQ, control$compDev)
        check_optimiser(unlist(control$optimizer), control$optCtrl, given$verbose)
        if (nrow(reTrms$Zt) > 1e4) {
          native_mixed_close(open_weighted(reTrms, rep(1, nrow(X))))
        }
        TRUE
      }))
      call_from(given, of_lme4("mkGlmerDevfun"), fr, X, reTrms, family, ...)
    },
    optimizeGlmer = function(...) {
      locals <- if (is_taken) list(optwrap = own_optimiser(attempt)) else list()
      with_locals(of_lme4("optimizeGlmer"), locals)(...)
    }
  )
}

check_is_fit <- function(is_devfun_only, optimizer) {
  if (is_devfun_only || !length(optimizer)) {
    decline("no search was asked for")
  }
}
