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
  found <- checked(native_mixed_search(
    model,
    as.double(start),
    !all(start %in% 0:1),
    wants_hessian
  ))
  if (is.null(found)) {
    decline("gpurs's search did not converge")
  }
  found
}

# lme4's optimiser stops some four digits from the optimum that was `found`. So that an unchanged
# script prints the same digits, `optimise()` runs it on our linear criterion, if that is ten times
# as fast as lme4's or all but instant. With many parameters, or where it stops far off, its path
# hangs on rounding.
retraced <- function(optimise, model, rho, found) {
  seconds <- checked(native_mixed_seconds(model))
  count <- length(found$par)
  if (count > 10L || (10 * seconds[1L] > seconds[2L] && count^2 * seconds[1L] > 2e-3)) {
    return(NULL)
  }
  run <- keeping_warnings(optimise(native_devfun(model, rho)))
  if (!length(run$warnings) && run$value$fval < found$value + 1e-4) run$value
}

# A search's result as lme4's optwrap() gives it. Since its second version lme4 takes no derivatives
# of a singular fit.
as_optimum <- function(found, value, lower, options) {
  is_spared <- "force.calc.derivs" %in%
    names(formals(of_lme4("optwrap"))) &&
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

# optwrap(), for a deviance function of lme4's. lme4's own last evaluation sets up the fit, and
# checks the criterion.
own_optimiser <- function(attempt) {
  function(optimizer, fn, par, lower = -Inf, ...) {
    rho <- environment(fn)
    # lme4 changes its parameters in place.
    par <- par + 0
    operations <- mixed_operations(length(rho$resp$y), length(par), is.null(rho$lp0))
    optimum <- attempt(optimum_of(fn, par, lower, list(optimizer = optimizer, ...)), operations)
    optimum %or% of_lme4("optwrap")(optimizer, fn, par, lower, ...)
  }
}

optimum_of <- function(devfun, start, lower, options) {
  check_optimiser(options$optimizer, options$control, options$verbose)
  model <- open_devfun(environment(devfun), length(start))
  on.exit(native_mixed_close(model))
  constant <- criterion_constant(model, environment(devfun)$resp)
  found <- search_mixed(model, start, options)
  value <- unless_failing(devfun(found$par), function(error) NA)
  check_criterion(found$value + constant, value)
  as_optimum(found, value, lower, options)
}

# For glmer(). Whether gpurs takes the fit is settled before lme4 factors anything.
generalised_locals <- function(attempt) {
  is_taken <- FALSE
  list(
    mkGlmerDevfun = function(...) {
      given <- parent.frame()
      parts <- list(...)
      control <- given$control
      operations <- mixed_operations(nrow(parts$X), length(parts$reTrms$theta), FALSE)
      is_taken <<- isTRUE(attempt(operations = operations, {
        check_is_fit(given$devFunOnly, control$optimizer)
        check_laplace(parts$family, stats::model.weights(parts$fr), given$nAGQ, control$compDev)
        check_optimiser(unlist(control$optimizer), control$optCtrl, given$verbose)
        if (nrow(parts$reTrms$Zt) > 1e4) {
          native_mixed_close(open_weighted(parts$reTrms, rep(1, nrow(parts$X))))
        }
        TRUE
      }))
      do.call(of_lme4("mkGlmerDevfun"), parts, envir = given)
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
